//! A temporary folder, and the commands that run in it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;
use tempfile::TempDir;

pub struct Folder(TempDir);

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// One of `files/`.
pub fn text(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/files").join(name)).unwrap()
}

/// The same, where SQL gives the database that it makes.
pub fn fixture(name: &str) -> Vec<u8> {
    if name.ends_with(".sql") { database(&text(name)) } else { text(name).into() }
}

pub fn database(sql: &str) -> Vec<u8> {
    let folder = Folder::new();
    rusqlite::Connection::open(folder.path("db"))
        .unwrap()
        .execute_batch(&format!("BEGIN; {sql}; COMMIT"))
        .unwrap();
    folder.read("db")
}

#[track_caller]
pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    /// With one file, whose name, `trace`, says nothing of its format.
    pub fn with(bytes: impl AsRef<[u8]>) -> Folder {
        let folder = Folder::new();
        folder.write("trace", bytes);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command
    }

    /// Runs gpureel, with words that are separated by spaces and then with others as they are.
    pub fn run_with(&self, words: &str, others: &[&str]) -> Output {
        self.command(env!("CARGO_BIN_EXE_gpureel"))
            .args(words.split_whitespace())
            .args(others)
            .output()
            .unwrap()
    }

    pub fn run(&self, words: &str) -> Output {
        self.run_with(words, &[])
    }

    #[track_caller]
    pub fn text(&self, words: &str) -> String {
        stdout(self.run(words))
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.text(words)).unwrap()
    }

    /// The rows of a query on a file.
    #[track_caller]
    pub fn ask_of(&self, file: &str, sql: &str) -> Value {
        serde_json::from_str::<Value>(&stdout(self.run_with("query --json", &[file, sql]))).unwrap()["rows"]
            .take()
    }

    #[track_caller]
    pub fn ask(&self, sql: &str) -> Value {
        self.ask_of("trace", sql)
    }

    /// Checks for status 2, no results, and a message with these words in it.
    #[track_caller]
    pub fn refuses(&self, words: &str, others: &[&str], cause: &str) {
        let output = self.run_with(words, others);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && output.stdout.is_empty() && message.contains(cause),
            "{words}: {message}"
        );
    }

    /// Runs `readers/read.py`.
    #[track_caller]
    pub fn python(&self, arguments: &[&str]) -> Value {
        let mut python = self.command("python3");
        // Without the machine's own packages, so that the pinned ones have to be enough.
        python.arg("-S");
        python
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/readers/read.py"))
            .args(arguments);
        serde_json::from_str(&stdout(
            python.env("PYTHONPATH", gpureel_test_support::python_readers()).output().unwrap(),
        ))
        .unwrap()
    }
}
