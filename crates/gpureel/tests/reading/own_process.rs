//! The library finds its command once in a process, from the environment. A test that chooses one needs its own process.

use std::path::Path;
use std::process::Command;
use std::{env, thread};

const IS_OWN_PROCESS: &str = "GPUREEL_TEST_HAS_OWN_PROCESS";

/// Runs the calling test again in a new process, in which the library is to use `command` and `body` is called.
pub fn with_command(command: &Path, body: impl FnOnce()) {
    if env::var_os(IS_OWN_PROCESS).is_some() {
        return body();
    }
    let test = thread::current().name().unwrap().to_owned();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--include-ignored", &test])
        .env(IS_OWN_PROCESS, "1")
        .env("GPUREEL_COMMAND", command)
        // A replay finds the fetched releases of ROCm there.
        .env("CONDA_PREFIX", gpureel_test_support::rocm_prefixes())
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains("ok. 1 passed"), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
}
