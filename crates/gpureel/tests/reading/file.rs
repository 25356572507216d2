//! A file on disk, and the binary that reads it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use gpureel_format::Writer;
use serde_json::Value;
use tempfile::TempDir;

pub const SUBCOMMANDS: [&str; 3] = ["info", "summary", "view"];
/// The other subcommands and forms that read one file.
pub const ANALYSES: [&str; 7] = [
    "deps",
    "deps --dot",
    "timeline",
    "summary --csv",
    "summary --by range,line,stream,process,gap",
    "summary --range *",
    "timeline --from 1ns",
];

pub struct File {
    pub path: PathBuf,
    _directory: TempDir,
}

/// `words` is a subcommand and its flags.
pub fn gpureel(words: &str, path: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpureel"));
    command.args(words.split(' ')).arg(path).env_remove("COLUMNS");
    command
}

/// The stdout of a command that has to succeed.
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

impl File {
    pub fn of(writer: Writer<Vec<u8>>) -> File {
        File::with_bytes(&writer.finish().unwrap())
    }

    pub fn with_bytes(bytes: &[u8]) -> File {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("test.reel");
        std::fs::write(&path, bytes).unwrap();
        File { path, _directory: directory }
    }

    pub fn run(&self, words: &str) -> Output {
        gpureel(words, &self.path).output().unwrap()
    }

    pub fn text(&self, words: &str) -> String {
        stdout(&mut gpureel(words, &self.path))
    }

    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{words} --json"))).unwrap()
    }
}

/// Asserts that `actual` has each key of `expected`, with the same value.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(key), Some(value), "in {key:?}");
    }
}
