//! A capture that was cut short replays up to its cut.

use std::fs;

use gpureel_format::Reel;
use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::harness::Gpu;
use crate::recording::{Recording, number};

impl Recording {
    /// Checks that `info` and the replay both give these words as the reason for the cut, and gives the replay's report.
    #[track_caller]
    pub fn replays_up_to_a_cut(&self, verdict: &str, words: &str) -> Value {
        let info = self.json("info");
        self.has(&info, json!({"replayable": true, "not_replayable_because": []}));
        assert!(info["cut_short_because"].to_string().contains(words), "{info}\nafter {self}");
        let report = self.replay("", verdict);
        self.has(&report, json!({"cut_short_because": info["cut_short_because"]}));
        report
    }
}

fn cut_short(gpu: Gpu, flags: &str, case: &[&str]) -> Recording {
    let program = gpu.stack.compile(include_str!("programs/cut_short.hip"), gpu.architecture, &[]);
    gpu.record(format!("capture {flags}").trim_end(), &program, case)
}

#[needs(rocm)]
#[test]
fn a_killed_program_replays_to_its_last_launch() {
    for gpu in Gpu::of_each_stack() {
        let capture = cut_short(gpu, "", &["killed"]);
        assert!(capture.run.stderr.contains("gpureel replay --sim"), "{capture}");
        let report = capture.replays_up_to_a_cut("identical", "ended before it had handed over");
        capture.has(&report, json!({"launches": 11, "checks": 10}));

        let said = capture.then("replay --sim").stdout;
        assert!(said.starts_with("identical up to a cut: 11 launches"), "{said}");
        assert!(said.contains("cut: the capture ends after launch 11, since"), "{said}");
        let search = capture.then("find nan --sim");
        assert!(
            search.status.success() && search.stdout.contains("cut: the capture ends after launch 11"),
            "{search}"
        );
    }
}

#[needs(rocm)]
#[test]
fn a_call_that_cannot_be_replayed_ends_the_replay_before_it() {
    for gpu in Gpu::of_each_stack() {
        let capture = cut_short(gpu, "", &["collective"]).passes();
        capture.has(&capture.whole(), json!({"launches": 21}));
        let report = capture.replays_up_to_a_cut("identical", "comes from other ranks");
        capture.has(&report, json!({"launches": 10, "checks": 10}));
    }
}

#[needs(rocm)]
#[test]
fn a_capture_stops_within_its_size_and_the_program_runs_on() {
    let capture = cut_short(Gpu::of_each_stack().last().unwrap(), "--max-size 8M", &["large"]).passes();
    assert!(capture.run.stderr.contains("its --max-size; recording has stopped"), "{capture}");
    let bytes = capture.file.metadata().unwrap().len();
    assert!((7 << 20..=8 << 20).contains(&bytes), "{bytes} bytes after {capture}");
    assert!(Reel::open(&capture.file).unwrap().is_closed());
    let report = capture.replays_up_to_a_cut("identical", "to keep the file within 8388608 bytes");
    assert!((1..64).contains(&number(&report["checks"])), "{report}");
}

/// Whatever is lost of a file's end, the rest is refused or matches. It never differs.
#[needs(rocm)]
#[test]
fn a_file_that_lost_its_end_replays_as_far_as_it_says_and_its_extract_is_whole() {
    let capture = cut_short(Gpu::of_each_stack().last().unwrap(), "", &["slow"]).passes();
    let whole = fs::read(&capture.file).unwrap();
    let ends = Vec::from_iter(
        Reel::open(&capture.file).unwrap().chunks().iter().map(|chunk| chunk.offset + chunk.size()),
    );
    let mut launches = Vec::new();
    for end in ends {
        fs::write(&capture.file, &whole[..end as usize]).unwrap();
        let planned = capture.then("replay --dry-run --json");
        let Ok(planned) = serde_json::from_str::<Value>(&planned.stdout) else {
            assert!(launches.is_empty() && planned.status.code() == Some(3), "{planned}");
            continue;
        };
        if number(&planned["checks"]) > 0 && launches.last() != Some(&planned["launches"]) {
            launches
                .push(capture.replays_up_to_a_cut("identical", "the file was cut short")["launches"].take());
        }
    }
    assert!(launches.len() >= 2 && launches.last() == Some(&json!(30)), "{launches:?}");

    let (extract, _) = capture.extract("--launch 3");
    extract.has(&extract.replays_as("identical"), json!({"cut_short_because": []}));
}
