//! Operators, modules and tensors: of real PyTorch on the CPU, of XLA's ranges, and of pools that a program marks.

#[allow(dead_code, reason = "the simulator's own tests use the rest")]
#[path = "../simulator/harness.rs"]
mod harness;
#[allow(dead_code, reason = "the tests of HIP use the rest")]
#[path = "../hip/recording.rs"]
mod recording;

mod marked_pools;
mod pytorch;
mod unknown_pytorch;
mod xla;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::{Run, gpureel};
use crate::recording::Recording;

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frameworks/programs").join(name)
}

/// Builds one of the programs in C.
fn cc(name: &str, output: PathBuf, flags: &[&str]) -> PathBuf {
    let mut command = Command::new("cc");
    command.arg(source(name)).arg("-o").arg(&output).args(flags).arg("-ldl");
    assert!(command.status().unwrap().success());
    output
}

fn nvtx_headers() -> String {
    format!("-I{}", gpureel_test_support::nvidia_packages().join("nvtx/include").display())
}

fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

impl Recording {
    /// Records a program that needs no GPU. `subcommand` has its flags.
    fn of(subcommand: &str, program: &Path, arguments: &[&str]) -> Recording {
        let folder = folder();
        let file = folder.path().join("run.reel");
        let run = Run::of(gpureel(&format!("{subcommand} -o")).arg(&file).arg(program).args(arguments));
        assert!(run.status.success(), "{run}");
        Recording { run, file, folder }
    }

    /// Each row of a query, as an object.
    #[track_caller]
    fn query(&self, sql: &str) -> Vec<Value> {
        let run = Run::of(gpureel("query --json").arg(&self.file).arg(sql));
        let result: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run}"));
        let cells = |row: &Value| row.as_array().unwrap().clone();
        let names = || cells(&result["columns"]).into_iter().map(|name| recording::text(&name).to_owned());
        cells(&result["rows"]).iter().map(|row| Value::Object(names().zip(cells(row)).collect())).collect()
    }

    /// What a subcommand prints, with each run of spaces and line ends as one space.
    fn words(&self, subcommand: &str) -> String {
        Vec::from_iter(self.then(subcommand).stdout.split_whitespace()).join(" ")
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
