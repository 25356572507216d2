use gpureel_format::event::{Call, Role};
use gpureel_format::fact::{End, Ending, Failure, Mode, Obstacle};
use gpureel_format::{BlockList, BlockRef, Payload, Time, Writer, op};
use serde_json::json;

use crate::file::{File, assert_has};
use crate::sample::{self, CHILD, MAIN};

fn reasons(writer: Writer<Vec<u8>>) -> Vec<String> {
    let info = File::of(writer).json("info");
    let reasons: Vec<String> = serde_json::from_value(info["not_replayable_because"].clone()).unwrap();
    assert_eq!(info["replayable"], reasons.is_empty());
    reasons
}

#[test]
fn layout() {
    // Sizes depend on the version of zstd.
    let text = File::of(sample::recording(Mode::Capture)).text("info");
    insta::assert_snapshot!(text.split_once("File  ").unwrap().0);
}

#[test]
fn only_calls_that_issued_a_kernel_are_launch_calls() {
    assert_has(
        &sample::trace().json("info"),
        json!({
            "format_version": 1, "mode": "trace", "command": ["python3", "train.py", "--name", "it's new"],
            "calls": 9, "launch_calls": 4, "launches": 5, "kernels": 5,
            "exit_status": 0, "signal": null, "duration_ns": 200_000, "complete": true, "lost_events": 0,
        }),
    );
}

#[test]
fn a_signal_is_not_an_exit_status() {
    let mut writer = sample::empty(Mode::Trace);
    writer.fact(&End { time: Time(5000), ending: Ending::Signalled, status: 9 }.into());
    let file = File::of(writer);
    assert_has(&file.json("info"), json!({"exit_status": null, "signal": 9}));
    assert!(file.text("info").contains("after 5.00 µs, by signal 9"));
}

#[test]
fn on_nvidia_any_unfinished_launch_of_a_stream_can_be_the_stuck_one() {
    for (launches, is_in_doubt) in [(1, false), (2, true)] {
        let mut writer = sample::empty(Mode::Trace);
        let call = Call { role: Role::Launch, launches: 1, stream: 7, ..Call::default() };
        for id in 1..=launches {
            writer.event(MAIN, &Call { id, launch: id, ..call }.into()).unwrap();
        }
        let text = File::of(writer).text("info");
        assert!(text.contains("Unfinished  launch 1,"), "{text}");
        assert_eq!(text.contains("a stuck kernel can be any of these"), is_in_doubt, "{text}");
    }
}

#[test]
fn the_parts_of_a_file_add_up_to_its_length() {
    let mut writer = sample::recording(Mode::Capture);
    writer.payload(b"some weights").unwrap();
    let file = File::of(writer);
    let bytes = &file.json("info")["file_bytes"];
    let text = file.text("info");
    let parts = ["events", "operations", "payloads", "dictionary", "other"];
    let sizes = parts.map(|part| bytes[part].as_u64().unwrap());
    assert!(!sizes.contains(&0));
    assert_eq!(bytes["total"], sizes.iter().sum::<u64>());
    assert_eq!(bytes["total"], file.path.metadata().unwrap().len());
    assert!(parts.iter().all(|part| text.split_once("File  ").unwrap().1.contains(part)), "{text}");
}

#[test]
fn a_process_that_issued_no_work_does_not_stop_a_replay() {
    assert_eq!(reasons(sample::recording(Mode::Capture)), [""; 0]);
}

#[test]
fn nor_do_two_that_did() {
    let mut writer = sample::recording(Mode::Capture);
    writer.op(CHILD, &op::Fill { order: 2, ..Default::default() }.into()).unwrap();
    assert_eq!(reasons(writer), [""; 0]);
}

#[test]
fn a_trace_or_an_empty_capture_is_not_replayable() {
    assert!(reasons(sample::recording(Mode::Trace))[0].contains("`gpureel capture`"));
    assert!(reasons(sample::empty(Mode::Capture))[0].contains("no operations"));
}

#[test]
fn each_failure_and_obstacle_is_named_once() {
    let mut writer = sample::recording(Mode::Capture);
    let reason = writer.intern(b"it calls cuIpcOpenMemHandle");
    let message = writer.intern(b"no room");
    writer.fact(&Obstacle { process: MAIN, reason, last_order: 0 }.into());
    writer.fact(&Obstacle { process: CHILD, reason, last_order: 0 }.into());
    writer.fact(&Failure { process: CHILD, message }.into());
    assert_eq!(reasons(writer), ["recording failed in process 600: no room", "it calls cuIpcOpenMemHandle"]);
}

#[test]
fn an_upload_needs_its_blocks_and_a_check_does_not() {
    let mut list = Vec::new();
    BlockRef::of(b"never written").append_to(&mut list);
    let payload = Payload::Blocks(BlockList(&list));
    let with = |op: op::Op<'_>| {
        let mut writer = sample::recording(Mode::Capture);
        writer.op(MAIN, &op).unwrap();
        reasons(writer)
    };
    assert!(
        with(op::Upload { order: 2, data: payload, ..Default::default() }.into())[0]
            .contains("lacks a block")
    );
    assert!(with(op::Download { order: 2, expected: payload, ..Default::default() }.into()).is_empty());
}
