//! How `summary` shows steps, and its first screen.

use gpureel_format::event::{Call, Kernel, Range, Role};
use gpureel_format::fact::Mode;
use gpureel_format::{DeviceId, ProcessId, Time};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::file::{File, assert_has, gpureel, stdout};
use crate::sample;

const US: u64 = 1000;

/// Each rank has 12 steps of 400 µs: 40 launches, of which the last is a collective. The host stalls for 50 ms after the
/// first, and for 2 ms after the seventh, in a call named `stall`.
fn training(ranks: u32, stall: &str) -> File {
    let mut writer = sample::empty(Mode::Trace);
    let launch = writer.intern(b"cuLaunchKernel");
    let stall = writer.intern(stall.as_bytes());
    for rank in 0..ranks {
        let process = ProcessId(rank + 1);
        let mut now = 0;
        let mut id = 0;
        for step in 1..=12 {
            let name = writer.intern(format!("step {step}").as_bytes());
            let range = Range { start: Time(now), duration: 399 * US, name, ..Range::default() };
            writer.event(process, &range.into()).unwrap();
            for place in 0..40 {
                let (name, duration) = match place {
                    39 => ("ncclAllReduce".into(), 9 * US),
                    _ => (format!("kernel_{}", place % 13), US + place % 13 * 100),
                };
                id += 1;
                let start = Time(now);
                let call = Call {
                    id,
                    start,
                    duration: US,
                    name: launch,
                    role: Role::Launch,
                    launches: 1,
                    ..Call::default()
                };
                let name = writer.intern(name.as_bytes());
                let device = DeviceId(rank);
                let kernel =
                    Kernel { start: start.after(US), duration, name, call: id, device, ..Kernel::default() };
                writer.event(process, &call.into()).unwrap();
                writer.event(process, &kernel.into()).unwrap();
                now += 10 * US;
            }
            let duration = match step {
                1 => 50_000 * US,
                7 => 2000 * US,
                _ => continue,
            };
            writer
                .event(process, &Call { start: Time(now), duration, name: stall, ..Call::default() }.into())
                .unwrap();
            now += duration;
        }
    }
    File::of(writer)
}

#[test]
fn json_has_the_step_and_a_row_for_each() {
    let summary = training(1, "cuModuleLoad").json("summary");
    assert_has(
        &summary["steps"],
        json!({"count": 11, "median_ns": 400 * US, "min_ns": 400 * US, "max_ns": 2400 * US, "startup_ns": 50_400 * US}),
    );
    assert_has(
        &summary["by_step"][6],
        json!({"step": 7, "name": "step 7", "duration_ns": 2400 * US, "host_ns": 399 * US, "work": 40,
               "exposed_communication_ns": 9 * US, "slow": true, "warmup": false}),
    );
}

#[test]
fn first_screen() {
    insta::assert_snapshot!(training(1, "cuModuleLoad").text("summary"));
}

#[test]
fn first_screen_of_several_ranks() {
    insta::assert_snapshot!(training(2, "cuModuleLoad").text("summary"));
}

#[test]
fn table_of_steps() {
    let file = training(1, "cuModuleLoad");
    insta::assert_snapshot!(file.text("summary --by step"));
    let csv = file.text("summary --by step --csv");
    let mut table = csv::Reader::from_reader(csv.as_bytes());
    let column = table.headers().unwrap().iter().position(|key| key == "duration_ns").unwrap();
    let durations =
        Vec::from_iter(table.records().map(|row| row.unwrap()[column].parse::<u64>().unwrap() / US));
    assert_eq!(durations, [50_400, 400, 400, 400, 400, 400, 2400, 400, 400, 400, 400, 400]);
}

#[test]
fn the_first_screen_has_the_step_and_advice_in_thirty_lines_of_plain_text() {
    for ranks in [1, 8, 40] {
        let file = training(ranks, &"\x1b[2J\n".repeat(40));
        for width in [80, 120] {
            let text = stdout(gpureel("summary", &file.path).env("COLUMNS", width.to_string()));
            assert!(text.lines().count() <= 30 && !text.contains('\x1b'), "{text}");
            assert!(text.lines().all(|line| line.width() <= width), "{text}");
            assert!(text.starts_with("A step takes 400 µs") && text.contains("\nAdvice\n1. "), "{text}");
        }
    }
}

#[test]
fn top_asks_for_the_whole_report() {
    let file = training(1, "cuModuleLoad");
    let whole = file.text("summary --all");
    assert!(whole.contains("Call on the host") && !file.text("summary").contains("Call on the host"));
    assert_eq!(file.text("summary --top 15"), whole);
}
