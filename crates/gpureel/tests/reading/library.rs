//! The Rust API's calls that need no GPU.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use gpureel::{DiffOptions, ErrorKind, Gate, ReplayOptions, Trace};
use serde_json::Value;

use crate::diff::{after, before, run};
use crate::file::File;
use crate::own_process::with_command;

fn open(file: &File) -> Trace {
    Trace::open(&file.path).unwrap()
}

fn real_capture() -> PathBuf {
    gpureel_test_support::root().join("testdata/h200/chase.reel")
}

fn gate(percent: f64) -> DiffOptions {
    let mut options = DiffOptions::default();
    options.fail_over = Some(percent);
    options
}

#[test]
fn a_diff_lists_the_changes_and_its_gate_judges_them() {
    let before = before();
    let after = after();
    let diff = open(&before).diff(&open(&after), &DiffOptions::default()).unwrap();
    let largest = &diff.by_kernel[0];
    assert_eq!((&*largest.name, largest.before_ns, largest.after_ns), ("gemm", 500_000, 800_000));
    assert_eq!(diff.regressions, []);
    let from_command = after.json(&format!("diff {}", before.path.display()));
    assert_eq!(serde_json::from_str::<Value>(&diff.to_json()).unwrap(), from_command);

    let regressions = |options| {
        let diff = open(&before).diff(&open(&after), &options).unwrap();
        Vec::from_iter(diff.regressions.into_iter().map(|change| change.name))
    };
    assert_eq!(regressions(gate(4.0)), ["kernel_time_ns"]);
    assert_eq!(regressions(gate(6.0)), [""; 0]);
    let mut by_span = gate(6.0);
    by_span.gate = Gate::Span;
    assert_eq!(regressions(by_span), ["span_ns"]);
}

#[test]
fn the_gate_passes_no_run_that_lost_events_or_did_less() {
    let before = before();
    for (after, why) in
        [(run(&[("gemm", 1)], 0, 3), "has lost events"), (run(&[("same", 100)], 0, 0), "lacks the kernels")]
    {
        let error = open(&before).diff(&open(&after), &gate(5.0)).unwrap_err();
        assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains(why), "{error}");
    }
    assert_eq!(open(&before).diff(&open(&before), &gate(f64::NAN)).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn the_dependency_graph_is_the_commands() {
    let file = before();
    let graph = open(&file).deps(None, None).unwrap();
    assert_eq!((graph.node_count, graph.critical_path_ns, graph.truncated), (5, 1_000_000, false));
    assert_eq!(serde_json::from_str::<Value>(&graph.to_json()).unwrap(), file.json("deps"));
    assert_eq!(graph.to_dot(), file.text("deps --dot"));
    assert!(open(&file).deps(None, Some(2)).unwrap().truncated);
    assert_eq!(open(&file).deps(Some("nowhere"), None).unwrap_err().kind(), ErrorKind::Unavailable);
}

#[test]
fn a_stripped_copy_has_the_times_and_replaces_nothing_unasked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stripped.reel");
    let capture = Trace::open(real_capture()).unwrap();
    assert!(capture.strip(&path, false).unwrap() < real_capture().metadata().unwrap().len());

    let stripped = Trace::open(&path).unwrap();
    assert_eq!(stripped.summary().unwrap().by_kernel, capture.summary().unwrap().by_kernel);
    assert!(stripped.info().unwrap().to_json().contains(r#""host_data":false"#));
    assert_eq!(capture.strip(&path, false).unwrap_err().kind(), ErrorKind::Write);
    assert_eq!(stripped.strip(&path, true).unwrap_err().kind(), ErrorKind::Write);
    capture.strip(&path, true).unwrap();
}

#[test]
fn a_file_that_is_passed_over_is_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let trace = Trace::open(real_capture()).unwrap();
    assert_eq!(trace.warnings(), [""; 0]);
    fs::copy(real_capture(), folder.path().join("run.reel")).unwrap();
    trace.export(folder.path().join("run.json"), None, false).unwrap();
    let job = Trace::open(folder.path()).unwrap();
    assert!(
        job.warnings().iter().any(|warning| warning.contains("run.json is passed over")),
        "{:?}",
        job.warnings()
    );
}

#[test]
fn a_command_of_another_version_is_refused_with_both_versions() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let command = folder.path().join("gpureel");
    fs::write(&command, "#!/bin/sh\necho gpureel 0.0.7\n").unwrap();
    fs::set_permissions(&command, PermissionsExt::from_mode(0o700)).unwrap();
    with_command(&command, || {
        let error = Trace::open(real_capture()).unwrap().replay(&ReplayOptions::default()).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Unavailable, "{message}");
        assert!(
            message.contains(concat!("this library is gpureel ", env!("CARGO_PKG_VERSION"))),
            "{message}"
        );
        assert!(message.contains("/gpureel is gpureel 0.0.7"), "{message}");
    });
}
