//! Every report shows what its file lacks.

use gpureel_format::fact::{Device, Loss, Mode, Process, ProcessEnd};
use gpureel_format::{DeviceId, ProcessId};
use serde_json::{Value, json};

use crate::file::{File, SUBCOMMANDS, assert_has};
use crate::sample::{self, CHILD, MAIN};

#[track_caller]
fn assert_every_report_shows(file: &File, words: &str, keys: Value) {
    for subcommand in SUBCOMMANDS {
        let text = file.text(subcommand);
        assert!(text.contains(words), "{subcommand} does not say {words:?}:\n{text}");
        assert_has(&file.json(subcommand), keys.clone());
    }
}

#[test]
fn losses_add_up_by_cause() {
    let mut writer = sample::recording(Mode::Trace);
    let ring = writer.intern(b"a ring was full");
    let buffer = writer.intern(b"a buffer was full");
    for (process, cause, events) in [(MAIN, buffer, 5), (MAIN, ring, 1000), (CHILD, ring, 234)] {
        writer.fact(&Loss { process, cause, events }.into());
    }
    let losses =
        json!([{"cause": "a ring was full", "events": 1234}, {"cause": "a buffer was full", "events": 5}]);
    let keys = json!({"complete": true, "lost_events": 1239, "losses": losses});
    assert_every_report_shows(&File::of(writer), "1,234", keys);
}

#[test]
fn what_a_cut_file_lost_is_unknown() {
    let bytes = sample::recording(Mode::Capture).finish().unwrap();
    let file = File::with_bytes(&bytes[..bytes.len() - 30]);
    assert_every_report_shows(&file, "cut short", json!({"complete": false, "lost_events": null}));
    assert_has(&file.json("info"), json!({"replayable": false, "launch_calls": 4}));
}

#[test]
fn a_process_that_did_not_finish_is_named() {
    let process = ProcessId(3);
    for (end, words) in [(None, "process 700 outlasted"), (Some(false), "process 700 ended before")] {
        let mut writer = sample::recording(Mode::Trace);
        writer.fact(&Process { id: process, pid: 700, ..Process::default() }.into());
        if let Some(complete) = end {
            writer.fact(&ProcessEnd { process, complete, ..ProcessEnd::default() }.into());
        }
        assert_every_report_shows(&File::of(writer), words, json!({"complete": false, "lost_events": null}));
    }
}

#[test]
fn simulated_times_are_labelled() {
    let mut writer = sample::recording(Mode::Trace);
    writer.fact(&Device { id: DeviceId(2), simulated: true, ..Device::default() }.into());
    assert_every_report_shows(&File::of(writer), "say nothing about hardware", json!({"simulated": true}));
}
