//! `open` and `report`, through the real binary. The page's own tests are in `crates/viewer/web/tests`.

mod files;
mod report;
mod server;

use std::process::Command;

use gpureel_test_needs::needs;

const GPUREEL: &str = env!("CARGO_BIN_EXE_gpureel");

#[needs(front_end)]
#[test]
fn the_page_passes_its_tests_in_chromium() {
    let front_end = gpureel_test_support::front_end();
    let folder = files::folder();
    let mut npm = Command::new("npm");
    npm.current_dir(front_end).arg("test").env("GPUREEL", GPUREEL).env("GPUREEL_FILES", folder.path());
    let output = npm.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}{stderr}");
}
