//! What the tests of other formats need from outside the repository.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

use crate::places::{python_readers, root};

fn skip(why: &str) {
    // Not `eprintln`, which the test harness hides when a test passes.
    let _ = writeln!(io::stderr(), "skipping a test: {why}");
}

/// Whether a program is installed, or for `python3` the packages that read our exports. One that is missing
/// is mentioned, and is a failure if `CI` is `true`.
pub fn has_reader(program: &str) -> bool {
    let runs = Command::new(program).arg("--version").output().is_ok_and(|it| it.status.success());
    let is_there = runs && (program != "python3" || python_readers().join("installed.txt").exists());
    expect(is_there, &format!("{program} or its packages are not installed"))
}

fn expect(is_there: bool, what_is_missing: &str) -> bool {
    if !is_there {
        let missing = format!("{what_is_missing}; `cargo xtask setup` installs them");
        assert!(env::var_os("CI").is_none_or(|ci| ci != "true"), "{missing}");
        skip(&missing);
    }
    is_there
}

/// The folder of the viewer's front end, if its packages are installed. It is missed as a reader is.
pub fn front_end() -> Option<PathBuf> {
    let folder = root().join("crates/viewer/web");
    expect(folder.join("node_modules").exists(), "the viewer's packages are not installed").then_some(folder)
}

/// The folder of other people's real traces, which are not part of the repository.
pub fn corpus() -> Option<PathBuf> {
    let folder = env::var_os("GPUREEL_CORPUS").map(PathBuf::from);
    if folder.is_none() {
        skip("GPUREEL_CORPUS does not name a folder of real traces");
    }
    folder
}
