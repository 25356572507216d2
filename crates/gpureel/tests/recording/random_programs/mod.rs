//! Random programs of several threads and streams are captured and replayed, and must leave the same memory.
//!
//! The capture, the recorder, the file and the replay are the real ones. Only the `Runtime` and the `Backend` are test
//! doubles. The oracle is the program's own memory, which is read from the model GPU and not through the capture.
//! `GPUREEL_TEST_SEEDS` sets how many programs are tried.

mod backend;
mod gpu;
mod hooks;
mod interleavings;
mod program;
mod runtime;

use std::collections::BTreeMap;
use std::sync::Arc;

use gpureel_format::Reel;
use gpureel_format::op::Op;
use gpureel_replay::{Options, Plan, Progress, Replay, Report, Restorations, Verdict};

use self::backend::BackendDouble;
use self::gpu::Mix;
use crate::guest::Guest;
use crate::harness::{Site, obstacles, run};

const GPU_NAME: &str = "model";
const SEED_VARIABLE: &str = "GPUREEL_TEST_SEED";
const FINAL_MEMORY: &str = "memory.json";

/// The contents of each device buffer, by its address.
type FinalMemory = BTreeMap<u64, Vec<u8>>;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("GPUREEL_TEST_SEEDS").map_or(25, |count| count.parse().unwrap())
}

fn capture(guest: Guest, seed: u64, flags: &str) -> (Reel, FinalMemory) {
    let site = Site::new();
    run(site.recording(&format!("capture {flags}"), guest).env(SEED_VARIABLE, seed.to_string()))
        .expect_status(0);
    assert_eq!(obstacles(&site.reel()), [""; 0], "seed {seed}");
    (site.reel(), serde_json::from_slice(&std::fs::read(site.path(FINAL_MEMORY)).unwrap()).unwrap())
}

/// Gives the verdict, and whether the memory is as `expected`.
fn replay(reel: &Reel, options: Options, backend: BackendDouble, expected: &FinalMemory) -> (Report, bool) {
    let plan = Plan::new(reel, reel.facts().processes[0].id).unwrap();
    let mut replay =
        Replay::new(reel, &plan, (options, Vec::new()), backend, Arc::new(Progress::default())).unwrap();
    while replay.advance(|_| ()).unwrap() {}
    replay.run_to_idle().unwrap();
    let mut memory = FinalMemory::new();
    for (&address, contents) in expected {
        let read = memory.entry(address).or_default();
        replay.read(address..address + contents.len() as u64, |piece| read.extend(piece)).unwrap();
    }
    (replay.finish().unwrap(), memory == *expected)
}

/// The threads interleave differently in each run, so a seed alone does not bring a failure back.
fn print_operations(reel: &Reel) {
    let mut ops = reel.ops(reel.facts().processes[0].id);
    while let Some(op) = ops.read().unwrap() {
        match op {
            Op::Launch(launch) => println!(
                "Launch {} in {:?}: {:?}",
                launch.launch,
                launch.stream,
                Mix::decode(launch.arguments)
            ),
            other => println!("{:.170}", format!("{other:?}")),
        }
    }
}

fn assert_replays(guest: Guest, seed: u64, flags: &str) {
    let (reel, memory) = capture(guest, seed, flags);
    let orders = [
        Options::default(),
        Options { serial: true, ..Options::default() },
        Options { shuffle: Some(seed), ..Options::default() },
    ];
    for options in orders {
        let (report, is_same) = replay(&reel, options, BackendDouble::new(!seed), &memory);
        if !is_same || report.verdict != Verdict::Identical {
            print_operations(&reel);
            panic!("seed {seed}, same memory: {is_same}, {options:?}, {report:?}");
        }
    }
}

#[test]
fn a_whole_program_leaves_the_same_memory_in_a_replay() {
    seeds().for_each(|seed| assert_replays(program::run, seed, ""));
}

#[test]
fn a_window_that_opens_while_threads_are_calling_leaves_the_same_memory() {
    seeds().for_each(|seed| assert_replays(program::run, seed, &format!("--start launch:{}", 2 + seed % 30)));
}

#[test]
fn results_that_are_stored_while_threads_are_calling_are_those_that_a_replay_gives() {
    for seed in seeds() {
        let (reel, memory) = capture(program::run, seed, "--exact");
        let (report, is_same) = replay(&reel, Options::default(), BackendDouble::new(!seed), &memory);
        let Restorations { restored_launches, restored_differing, .. } = report.restorations;
        if !is_same
            || report.verdict != Verdict::Identical
            || restored_launches == 0
            || restored_differing > 0
        {
            print_operations(&reel);
            panic!("seed {seed}, same memory: {is_same}, {report:?}");
        }
    }
}

#[test]
fn a_replay_that_leaves_out_the_waits_between_streams_is_caught() {
    let is_caught = |seed| {
        let (reel, memory) = capture(program::run, seed, "");
        let mut backend = BackendDouble::new(seed);
        backend.ignores_stream_waits = true;
        // Without its waits, work can also touch memory that has been freed, at which the model panics.
        let replayed = std::panic::AssertUnwindSafe(|| replay(&reel, Options::default(), backend, &memory));
        std::panic::catch_unwind(replayed).is_ok_and(|(_, is_same)| !is_same)
    };
    assert!((0..25).any(is_caught));
}
