use std::io::{BufRead, BufReader};
use std::process::Stdio;

use gpureel_format::event::{Call, Kernel, Range, RangeKind};
use gpureel_format::fact::{Frame, FrameKind, Mode, Stack};
use gpureel_format::{Class, Reel, StackId, Time};
use serde_json::json;

use crate::file::{File, assert_has, gpureel};
use crate::sample::{self, GEMM, MAIN};

/// The microsecond at which each listed event starts, which no two of the sample's share.
fn starts(file: &File, flags: &str) -> Vec<u64> {
    let view = file.json(&format!("view {flags}"));
    view["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["start_ns"].as_u64().unwrap() / 1000)
        .collect()
}

/// Kernel `n` starts at `n` microseconds, and each thousand have a chunk.
fn many_kernels(count: u64) -> Vec<u8> {
    let mut writer = sample::empty(Mode::Trace);
    for launch in 1..=count {
        writer
            .event(MAIN, &Kernel { start: Time(launch * 1000), launch, ..Kernel::default() }.into())
            .unwrap();
        if launch % 1000 == 0 {
            writer.flush().unwrap();
        }
    }
    writer.finish().unwrap()
}

#[test]
fn layout() {
    insta::assert_snapshot!(sample::trace().text("view"));
}

#[test]
fn json_has_every_field_of_each_kind() {
    insta::assert_snapshot!(sample::trace().text("view --json --from 4.1us --to 51us"));
}

#[test]
fn each_kernel_is_tied_to_one_call_of_its_process() {
    let view = sample::trace().json("view");
    let of_kind = |kind: &'static str| {
        view["events"].as_array().unwrap().iter().filter(move |event| event["kind"] == kind)
    };
    assert_eq!(of_kind("kernel").count(), 5);
    for kernel in of_kind("kernel") {
        let issued =
            |call: &&serde_json::Value| call["pid"] == kernel["pid"] && call["call_id"] == kernel["call_id"];
        let [call] = of_kind("call").filter(issued).collect::<Vec<_>>()[..] else { panic!("{kernel}") };
        let [first, count] = ["launch", "launches"].map(|key| call[key].as_u64().unwrap());
        assert!((first..first + count).contains(&kernel["launch"].as_u64().unwrap()));
    }
}

#[test]
fn each_filter_keeps_what_it_names() {
    let file = sample::trace();
    let cases: &[(&str, &[u64])] = &[
        ("--kind kernel", &[20, 21, 30, 60, 76]),
        ("--kind memcpy,memset", &[10, 50, 90, 100]),
        ("--kind call,memset --pid 600", &[9, 50]),
        ("--pid 601", &[]),
        ("--name cuMem", &[1, 2, 7]),
        ("--name gemm", &[4, 30]),
        ("--name add<float> --kind kernel", &[20, 21, 60, 76]),
        ("--name 15CUDAFunctor --kind call", &[3, 5, 9]),
        ("--thread 501", &[4]),
        ("--device 1", &[21, 50, 100]),
        ("--stream 8", &[4, 30, 76]),
        ("--call 6", &[6, 60, 76]),
        ("--launch 4", &[6, 76]),
        ("--launch 2..3", &[4, 6, 30, 60]),
        ("--launch 3..", &[6, 60, 76]),
        ("--launch ..1 --pid 500", &[3, 20]),
        ("--from 0.045ms --to 60us", &[30, 50, 60]),
        ("--from 110000ns", &[100]),
        ("--from 0 --to 2µs", &[1, 2]),
        ("--failed", &[7]),
    ];
    for (flags, expected) in cases {
        assert_eq!(starts(&file, flags), *expected, "{flags}");
    }
}

#[test]
fn the_limit_is_reported_only_when_it_cuts() {
    let file = File::with_bytes(&many_kernels(101));
    let cut = file.run("view");
    assert_eq!(String::from_utf8(cut.stdout).unwrap().lines().count(), 1 + 100);
    assert!(String::from_utf8(cut.stderr).unwrap().contains("stopped after 100 events"));
    assert_has(&file.json("view"), json!({"truncated": true}));
    for flags in ["view --limit 101", "view --limit 0"] {
        assert_eq!(file.run(flags).stderr, b"");
        assert_has(&file.json(flags), json!({"truncated": false}));
    }
    assert_eq!(starts(&file, "--limit 0").len(), 101);
}

#[test]
fn no_match_is_said_and_is_not_an_error() {
    let output = sample::trace().run("view --name nothing");
    assert!(output.status.success() && output.stdout.is_empty());
    assert_eq!(output.stderr, b"gpureel: no event matches\n");
}

#[test]
fn full_names_are_not_cut() {
    let file = sample::trace();
    assert!(!file.text("view").contains(GEMM));
    assert!(file.text("view --full-names").contains(GEMM));
}

#[test]
fn chunks_outside_a_filter_are_not_read() {
    let mut bytes = many_kernels(3000);
    let reel = Reel::from_bytes(bytes.clone()).unwrap();
    let first = reel.chunks().iter().find(|chunk| chunk.class == Some(Class::Device)).unwrap();
    bytes[(first.offset + first.size() - 1) as usize] ^= 1;
    let file = File::with_bytes(&bytes);

    assert_eq!(file.run("view").status.code(), Some(2));
    assert_eq!(starts(&file, "--launch 2500"), [2500]);
    assert_eq!(starts(&file, "--from 3ms"), [3000]);
    assert_eq!(starts(&file, "--kind call"), [0; 0]);
}

#[test]
fn a_closed_pipe_is_quiet() {
    let file = File::with_bytes(&many_kernels(20_000));
    for words in ["view --limit 0", "view --limit 0 --json"] {
        let mut child =
            gpureel(words, &file.path).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn ranges_are_listed_and_chosen_like_calls() {
    let mut writer = sample::recording(Mode::Trace);
    let name = writer.intern(b"aten::mm");
    let detail = writer.intern(b"[[2, 3], [3, 4]]");
    let range = Range { start: Time(0), duration: 5, thread: 77, name, detail, ..Range::default() };
    writer.event(MAIN, &Range { kind: RangeKind::Operator, ..range }.into()).unwrap();
    let file = File::of(writer);
    for flags in ["--kind range", "--thread 77", "--name aten::", "--kind range,kernel --to 1us"] {
        assert_eq!(starts(&file, flags), [0], "{flags}");
    }
    let expected = json!({"kind": "range", "name": "aten::mm", "range_kind": "operator", "domain": null});
    assert_has(&file.json("view")["events"][0], expected);
    assert!(file.text("view").contains("range    aten::mm  [operator, [[2, 3], [3, 4]]]"));
}

#[test]
fn a_stack_is_shown_from_the_inside_out_and_a_circular_one_ends() {
    let mut writer = sample::empty(Mode::Trace);
    let [function, file, module] =
        ["step", "train.py", "libfoo.so"].map(|text| writer.intern(text.as_bytes()));
    let outer = Frame { kind: FrameKind::Python, function, file, line: 40, ..Frame::default() };
    let frames = [outer, Frame { module, address: 0x1a2b, ..Frame::default() }]
        .map(|frame| writer.intern_frame(frame));
    writer.fact(&Stack { caller: StackId(1), frame: frames[0] }.into());
    let mut intern =
        || frames.iter().fold(StackId::NONE, |caller, &frame| writer.intern_stack(caller, frame));
    let stack = intern();
    let again = intern();
    assert_eq!((stack, again), (StackId(3), StackId(3)));
    writer.event(MAIN, &Call { stack, ..Call::default() }.into()).unwrap();
    writer.event(MAIN, &Call { start: Time(1), stack: StackId(1), ..Call::default() }.into()).unwrap();

    let text = File::of(writer).text("view --stacks");
    let frames = Vec::from_iter(text.lines().filter_map(|line| line.trim().strip_prefix("from ")));
    assert_eq!(frames, ["0x1a2b (libfoo.so)", "step (train.py:40)", "step (train.py:40)"]);
}
