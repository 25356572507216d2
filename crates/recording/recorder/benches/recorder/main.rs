//! What the rings and the recorder cost, with no GPU: `cargo bench -p gpureel-recorder [-- WORD...]`.
//!
//! This one program is the supervisor, the recorder and the recorded guest. It exits with 1 if it misses a target.

mod guest;

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs};

use gpureel_format::{BLOCK_BYTES, Contents, Reel};
use gpureel_recorder::{Finished, Outcome, RecordingJob};

const ROUNDS: usize = 5;

struct Recorded {
    /// What the guest gave.
    answer: f64,
    /// When the file was finished, by [`guest::seconds`].
    finished: f64,
    outcome: Outcome,
    /// The recorder's peak resident memory, with the pages that it shares with the guest.
    megabytes: f64,
    events: u64,
}

fn job(guest: &str) -> RecordingJob {
    let command = [env::current_exe().unwrap().into(), "guest".into(), guest.into()].into();
    let mut job = RecordingJob { command, ..RecordingJob::default() };
    if guest.starts_with("upload") {
        job.options.mode = gpureel_recorder::Mode::Capture;
        job.options.no_zero = true;
    }
    job
}

fn record(job: RecordingJob) -> Recorded {
    let folder = tempfile::tempdir().unwrap();
    let [file, answer, peak] = ["run.reel", "answer", "peak"].map(|name| folder.path().join(name));
    let mut recorder = Command::new(env::current_exe().unwrap());
    recorder.arg("recorder").env("ANSWER", &peak);
    let job = RecordingJob { output: file.clone().into(), ..job };
    let environment = [("ANSWER", answer.clone().into())];
    let ended = gpureel_recorder::supervise(&job, &environment, recorder, drop).unwrap();
    let (finished, (status, Finished::Recorded(outcome))) = (guest::seconds(), ended) else {
        panic!("no file")
    };

    let reel = Reel::open(file).unwrap();
    assert!(status.success() && reel.is_complete());
    let records = |chunk: &gpureel_format::Chunk| {
        if let Contents::Records(contents) = chunk.contents { contents.records } else { 0 }
    };
    let events = reel.chunks().iter().map(records).sum::<u64>()
        + reel.facts().omissions.iter().map(|omission| omission.earlier_events).sum::<u64>();
    Recorded { answer: read(&answer), finished, outcome, megabytes: read(&peak), events }
}

/// The recorder answers only after it has said that the file is finished.
fn read(path: &Path) -> f64 {
    let attempt = |_| {
        let number = fs::read_to_string(path).ok().and_then(|text| text.parse().ok());
        if number.is_none() {
            std::thread::sleep(Duration::from_millis(10));
        }
        number
    };
    (0..1000).find_map(attempt).expect("a process gave no answer")
}

fn peak_megabytes() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Prints a row, and gives its median.
fn row(what: &str, samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    let least = samples[0];
    let median = samples[samples.len() / 2];
    let most = samples[samples.len() - 1];
    println!("{what:<64} {median:>10.3} ({least:.3}, {most:.3})");
    median
}

fn rounds(count: usize, job: RecordingJob) -> Vec<Recorded> {
    (0..count).map(|_| record(job.clone())).collect()
}

/// The guest makes calls alone, and so is recorded as with `--host-only`.
fn calls(guest: &str) -> Vec<Recorded> {
    let mut job = job(guest);
    job.options.host_only = true;
    rounds(ROUNDS, job)
}

fn ring() -> bool {
    row("ns to put a call into the ring", calls("cost").iter().map(|run| run.answer)) <= 25.0
}

fn rate() -> bool {
    // The pace is a little over, since the guest never makes up for time that it loses.
    let runs = [("calls", 1.0, calls("calls 20000000 5300000")), {
        ("calls and kernels", 2.0, rounds(ROUNDS, job("launches 10000000 3200000")))
    }];
    let met = runs.map(|(what, events_a_launch, runs)| {
        assert!(runs.iter().all(|run| run.events + run.outcome.lost == 20_000_000));
        let rate = row(
            &format!("million {what} a second"),
            runs.iter().map(|run| run.answer * events_a_launch / 1e6),
        );
        row("  lost, of 20 million", runs.iter().map(|run| run.outcome.lost as f64)) == 0.0 && rate >= 5.0
    });
    met == [true; 2]
}

fn memory() -> bool {
    let peak = |millions: u64, last_ns: Option<u64>| {
        let mut job = job(&format!("launches {millions}000000 1000000"));
        job.options.last_ns = last_ns;
        let runs = rounds(3, job);
        assert!(runs.iter().all(|run| run.outcome.kernels == millions * 1_000_000));
        let flag = if last_ns.is_some() { ", with --last 1s" } else { "" };
        row(
            &format!("MB in the recorder at {millions} million launches{flag}"),
            runs.iter().map(|run| run.megabytes),
        )
    };
    let short = peak(1, None);
    let long = peak(20, None);
    let recent = peak(20, Some(1_000_000_000));
    long.max(short) <= 1.1 * long.min(short) && long.max(recent) < 200.0
}

/// The worst case: no kernel is delivered before the exit.
fn exit() -> bool {
    let runs = rounds(ROUNDS, job("exit 100000 250000"));
    assert!(runs.iter().all(|run| run.outcome.kernels == 100_000));
    row(
        "s from the exit to a finished trace of 100,000 kernels",
        runs.iter().map(|run| run.finished - run.answer),
    ) <= 0.2
}

/// Writes blocks as the recorder does, but from one batch that is already there.
fn plain_writes() -> f64 {
    let mut file = tempfile::tempfile().unwrap();
    let batch = vec![1; 16 * BLOCK_BYTES];
    let began = guest::seconds();
    for block in batch.chunks(BLOCK_BYTES).cycle().take(1024) {
        file.write_all(block).unwrap();
    }
    f64::from(1 << 30) / 1e9 / (guest::seconds() - began)
}

/// The target is for 16 cores, and is not held against fewer.
fn payloads() -> bool {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let met = [("random", 1024), ("weights", 1024), ("repeated", 64)].map(|(kind, most_blocks)| {
        let runs = rounds(ROUNDS, job(&format!("upload {kind} 1024")));
        let blocks = runs[0].outcome.file_bytes.unwrap() >> 20;
        assert!((most_blocks / 2..=most_blocks).contains(&blocks), "{blocks}");
        let rates = runs.iter().map(|run| f64::from(1 << 30) / 1e9 / (run.finished - run.answer));
        row(&format!("GB/s of {kind} data on {cores} cores: 1,024 MiB into {blocks}"), rates) >= 3.0
    });
    row("GB/s of plain writes to a file, which bound those of new data", (0..ROUNDS).map(|_| plain_writes()));
    cores < 16 || met == [true; 3]
}

fn main() -> ExitCode {
    let words = Vec::from_iter(env::args().skip(1).filter(|word| word != "--bench"));
    let answer = |number: f64| fs::write(env::var_os("ANSWER").unwrap(), number.to_string()).unwrap();
    match words.first().map(String::as_str) {
        Some("guest") => answer(guest::run(&Vec::from_iter(words[1].split(' ')))),
        Some("recorder") => answer(gpureel_recorder::serve().map(|()| peak_megabytes()).unwrap()),
        _ => return measure(&words),
    }
    ExitCode::SUCCESS
}

fn measure(wanted: &[String]) -> ExitCode {
    type Measure = fn() -> bool;
    let all: [(&str, Measure); 5] =
        [("ring", ring), ("rate", rate), ("memory", memory), ("exit", exit), ("payloads", payloads)];
    if let Some(word) = wanted.iter().find(|&word| all.iter().all(|(name, _)| name != word)) {
        eprintln!("there is no measure {word}; choose from {}", all.map(|(name, _)| name).join(", "));
        return ExitCode::from(2);
    }
    println!("{:<68} median (least, most)", "");
    let chosen =
        all.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name));
    let missed = Vec::from_iter(chosen.filter(|(_, measure)| !measure()).map(|(name, _)| name));
    if !missed.is_empty() {
        println!("MISSED: {}", missed.join(", "));
    }
    u8::from(!missed.is_empty()).into()
}
