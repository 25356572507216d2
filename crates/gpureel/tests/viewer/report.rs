//! What `report` writes, and when it refuses to.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{GPUREEL, files};

/// The exit status and the commentary.
fn report(folder: &Path, words: &str) -> (i32, String) {
    let output =
        Command::new(GPUREEL).current_dir(folder).arg("report").args(words.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_page_keeps_to_its_size_and_says_when_that_cost_detail() {
    let folder = files::folder();
    let size = |name: &str| fs::metadata(folder.path().join(name)).unwrap().len();
    let (status, said) = report(folder.path(), "many.reel -o whole.html");
    assert!(status == 0 && !said.contains("COARSENED") && size("whole.html") > 100_000, "{said}");
    let (status, said) = report(folder.path(), "many.reel -o small.html --max-size 105kB");
    assert!(status == 0 && said.contains("COARSENED") && size("small.html") <= 105_000, "{said}");
}

#[test]
fn it_refuses_with_the_cause_and_writes_nothing() {
    let folder = files::folder();
    fs::write(folder.path().join("report.html"), "mine").unwrap();
    for (words, cause) in [
        ("sample.reel", "--force"),
        ("sample.reel -o sample.reel --force", "it is the trace itself"),
        ("sample.reel --force --max-size 1kB", "raise --max-size"),
        (
            "sample.reel --force --finding foreign.json",
            "it is of another file: this one has no such launch 41",
        ),
        ("sample.reel --force --finding sample.reel", "it is not what `gpureel find --json` prints"),
        ("empty.reel --force --max-size 1kB", "raise --max-size"),
        ("sample.reel --force --max-size 10", "give a size with its unit"),
        ("absent.reel --force", "cannot read absent.reel"),
        ("sample.reel -o absent/out.html", "cannot write absent/out.html"),
    ] {
        let (status, said) = report(folder.path(), words);
        assert!(status == 2 && said.contains(cause), "{words}: {said}");
    }
    let page = || fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert_eq!(page(), "mine");
    assert_eq!(report(folder.path(), "sample.reel --force").0, 0);
    assert!(page().starts_with("<!doctype html>") && !page().contains("onerror"));
}
