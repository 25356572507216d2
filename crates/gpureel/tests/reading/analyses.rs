//! The forms that `summary`, `deps` and `timeline` print, and what they take.

use gpureel_format::Time;
use gpureel_format::event::{Kernel, Range};
use gpureel_format::fact::Mode;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::file::{File, assert_has, gpureel, stdout};
use crate::sample::{self, MAIN};

/// The sample, with a range around its first launch, and one more kernel.
fn with_kernel(name: &str) -> File {
    let mut writer = sample::recording(Mode::Trace);
    let step = writer.intern(b"step 1");
    let name = writer.intern(name.as_bytes());
    let range = Range { start: Time(2500), duration: 1000, thread: 500, name: step, ..Range::default() };
    writer.event(MAIN, &range.into()).unwrap();
    writer
        .event(MAIN, &Kernel { start: Time(110_000), duration: 90_000, name, ..Kernel::default() }.into())
        .unwrap();
    File::of(writer)
}

#[test]
fn tables_on_request() {
    insta::assert_snapshot!(with_kernel("k").text("summary --by range,stream,process,line"));
}

#[test]
fn csv_has_a_value_in_every_column_that_the_json_has() {
    let file = with_kernel("k");
    let summary = file.json("summary");
    for (by, list) in ["kernel", "call", "range", "stream", "device", "process", "gap"]
        .map(|by| (by, format!("by_{by}")))
        .into_iter()
        .chain([("copy", "by_memcpy".into())])
    {
        let text = file.text(&format!("summary --csv --by {by}"));
        let mut table = csv::Reader::from_reader(text.as_bytes());
        let keys = table.headers().unwrap().clone();
        let rows = summary[&list].as_array().unwrap();
        let records = Vec::from_iter(table.records().map(Result::unwrap));
        assert!(!rows.is_empty() && records.len() == rows.len(), "{by}");
        for (key, cell) in keys.iter().zip(&records[0]) {
            let nested = key.strip_suffix("_mean_ns").map(|timing| &rows[0][timing]["mean_ns"]);
            let value = rows[0].get(key).or(nested).unwrap_or_else(|| panic!("{by} has no {key}"));
            assert_eq!(
                cell,
                value.as_str().map_or(value.to_string().replace("null", ""), String::from),
                "{key}"
            );
        }
    }
}

#[test]
fn a_name_is_no_formula_in_csv_and_no_syntax_in_dot() {
    let file = with_kernel(r#"=cmd"]; x [\N &lt;"#);
    assert!(file.text("summary --csv").contains(r#""'=cmd""]; x [\N &lt;",1,90000,"#));
    assert!(file.text("deps --dot").contains(r#"[label="=cmd\"]; x [\\N &amp;lt;\n90.0 µs""#));
}

#[test]
fn a_time_or_a_range_selects() {
    let file = with_kernel("k");
    assert_has(&file.json("summary --range step*"), json!({"kernels": 1, "calls": 1, "span_ns": 20_000}));
    assert_has(&file.json("summary --from 35us --to 65us"), json!({"kernels": 3, "kernel_time_ns": 25_000}));
    assert_has(&file.json("timeline --range step*"), json!({"from_ns": 20_000, "to_ns": 40_000}));
    assert_has(&file.json("deps --range step*"), json!({"node_count": 1}));
}

#[test]
fn what_cannot_be_done_says_why() {
    let file = sample::trace();
    for (words, status, reason) in [
        ("summary --range step", 3, "no range is named step"),
        ("deps --from 2s --to 1s", 2, "swap them"),
        ("summary --csv --by kernel,call", 2, "one table"),
        ("timeline --width 10", 2, "--width"),
        ("summary missing.reel", 2, "cannot read missing.reel"),
    ] {
        let output = file.run(words);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(status) && message.contains(reason), "{words}: {message}");
    }
}

#[test]
fn timeline_fills_its_width_in_either_alphabet() {
    let file = sample::trace();
    let ascii = file.text("timeline --ascii --width 85");
    assert!(ascii.is_ascii());
    insta::assert_snapshot!(ascii);
    for width in [60, 133] {
        let text = stdout(gpureel("timeline", &file.path).env("COLUMNS", width.to_string()));
        assert_eq!(text.lines().map(|line| line.width()).max(), Some(width), "{text}");
    }
}

#[test]
fn deps_in_words_and_in_dot() {
    let file = sample::trace();
    insta::assert_snapshot!(file.text("deps --to 80us") + &file.text("deps --dot --to 80us"));
    let cut = file.json("deps --limit 2");
    assert_has(&cut, json!({"truncated": true, "node_count": 9}));
    assert_eq!(cut["nodes"].as_array().unwrap().len(), 2);
}

#[test]
fn a_folder_is_one_job_which_is_as_complete_as_its_files() {
    let file = sample::trace();
    let whole = sample::recording(Mode::Trace).finish().unwrap();
    let folder = file.path.parent().unwrap();
    let summary = || serde_json::from_str(&stdout(&mut gpureel("summary --json", folder))).unwrap();
    std::fs::write(folder.join("train.log"), "no trace").unwrap();
    std::fs::write(folder.join("second.reel"), &whole).unwrap();
    let job = summary();
    assert_has(&job, json!({"kernels": 10, "complete": true, "busy_ns": 72_000}));
    assert_has(&job["files"][1], json!({"processes": [3, 4], "aligned_on": "wall_clock", "shift_ns": 0}));

    std::fs::write(folder.join("second.reel"), &whole[..whole.len() - 1]).unwrap();
    assert_has(&summary(), json!({"kernels": 10, "complete": false}));
}
