use std::process::Output;

use gpureel_format::Time;
use gpureel_format::event::Kernel;
use gpureel_format::fact::{Loss, Mode, Omission};
use serde_json::{Value, json};

use crate::file::{File, assert_has};
use crate::sample::{self, MAIN};

/// Each kernel is a name and its microseconds. They run in turn, `gap` apart.
pub fn run(kernels: &[(&str, u64)], gap: u64, lost: u64) -> File {
    let mut writer = sample::empty(Mode::Trace);
    let mut start = Time(0);
    writer.fact(&Loss { events: lost, ..Loss::default() }.into());
    for &(name, microseconds) in kernels {
        let name = writer.intern(name.as_bytes());
        let duration = microseconds * 1000;
        writer.event(MAIN, &Kernel { name, start, duration, ..Kernel::default() }.into()).unwrap();
        start = start.after(duration + gap * 1000);
    }
    File::of(writer)
}

pub fn before() -> File {
    run(&[("gemm", 500), ("add", 100), ("add", 100), ("old", 200), ("same", 100)], 0, 0)
}

/// Its kernels take 5% longer in all.
pub fn after() -> File {
    run(&[("gemm", 800), ("add", 145), ("new", 5), ("same", 100)], 100, 0)
}

fn diff(flags: &str, before: &File, after: &File) -> Output {
    after.run(&format!("diff{flags} {}", before.path.display()))
}

#[test]
fn every_kind_of_change_is_listed_by_its_size() {
    let report: Value = serde_json::from_slice(&diff(" --json", &before(), &after()).stdout).unwrap();
    let rows = report["by_kernel"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(rows.map(|row| json!([row["name"], row["trend"], row["change_ns"]]))),
        json!([
            ["gemm", "slower", 300_000],
            ["old", "gone", -200_000],
            ["add", "faster", -55_000],
            ["new", "appeared", 5000],
            ["same", "same", 0]
        ])
    );
    assert_has(
        &report["totals"][0],
        json!({"name": "kernel_time_ns", "before_calls": 5, "after_ns": 1_050_000}),
    );
    insta::assert_snapshot!(String::from_utf8(diff("", &before(), &after()).stdout).unwrap());
}

#[test]
fn the_gate_fails_only_over_its_limit() {
    let before = before();
    let after = after();
    for (flags, status, words) in [
        ("5%", 0, ""),
        ("4.9%", 1, "kernel_time_ns went from 1.00 ms to 1.05 ms"),
        ("4% --gate busy", 1, "busy_ns"),
        ("30% --gate span", 1, "span_ns"),
        ("35% --gate span", 0, ""),
        ("59% --gate any-kernel", 1, "gemm went"),
        ("60% --gate any-kernel", 0, ""),
        ("5", 2, "such as 5%"),
    ] {
        let output = diff(&format!(" --fail-over {flags}"), &before, &after);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(status) && message.contains(words), "{flags}: {message}");
    }
    assert_eq!(diff(" --fail-over 0%", &after, &before).status.code(), Some(0));
}

#[test]
fn missing_work_does_not_pass_the_gate() {
    for (after, words) in
        [(run(&[("gemm", 1)], 0, 4), "has lost events"), (run(&[], 0, 0), "has no GPU work")]
    {
        let output = diff(" --fail-over 5%", &before(), &after);
        assert!(output.status.code() == Some(3) && String::from_utf8_lossy(&output.stderr).contains(words));
        assert_eq!(diff("", &before(), &after).status.code(), Some(0));
    }
}

#[test]
fn part_of_a_run_is_judged_only_against_another_part() {
    let none = Omission::default();
    for omission in [Omission { windowed: true, ..none }, Omission { cut: true, ..none }] {
        let mut writer = sample::empty(Mode::Trace);
        writer.fact(&omission.into());
        writer.event(MAIN, &Kernel { duration: 1000, ..Kernel::default() }.into()).unwrap();
        let part = File::of(writer);

        let output = diff(" --fail-over 5%", &before(), &part);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(3) && message.contains("is part of a run"), "{message}");
        assert_eq!(diff(" --fail-over 5%", &part, &part).status.code(), Some(0));
        assert!(String::from_utf8_lossy(&diff("", &before(), &part).stdout).contains("LEFT OUT: "));
    }
}
