//! A file is read while it is being written.

use serde_json::Value;

use crate::guest::{launch, pause};
use crate::harness::*;

#[test]
fn every_reader_gives_what_has_been_written_so_far() {
    let site = Site::new();
    let mut running = Running::until_pause(&mut site.recording("trace", |session| {
        for _ in 0..2 {
            launch(session, 300);
            pause();
        }
    }));
    let json = |words: &str| -> Value {
        serde_json::from_str(&run(&mut site.gpureel(words)).expect_status(0).stdout).unwrap()
    };
    site.reel_once(|reel| kernels(reel).len() == 300);
    for subcommand in ["info", "summary"] {
        let report = json(&format!("{subcommand} --json {FILE}"));
        assert!(report["kernels"] == 300 && report["lost_events"].is_null(), "{report}");
        assert!(report["incomplete_because"][0].as_str().unwrap().contains("still being written"));
    }
    assert_eq!(json(&format!("query --json {FILE} SELECT(max(launch))FROM[kernels]"))["rows"][0][0], 300);
    for subcommand in ["view", "timeline", "deps", "export --format perfetto", "report"] {
        run(&mut site.gpureel(&format!("{subcommand} {FILE}"))).expect_status(0);
    }

    // One that was opened earlier keeps to what was there.
    let earlier = site.reel();
    running.resume();
    running.await_pause();
    site.reel_once(|reel| kernels(reel).len() == 600);
    running.finish().expect_status(0);
    assert_eq!((kernels(&earlier).len(), site.reel().is_complete()), (300, true));
}

#[test]
fn a_reader_that_races_the_recorder_sees_only_whole_beginnings() {
    const CALLS: u64 = 150_000;
    let site = Site::new();
    let running = Running::start(&mut site.recording("capture", |session| {
        for _ in 0..CALLS {
            crate::guest::launch_call(session);
        }
        pause();
    }));
    let mut seen = 0;
    eventually(|| {
        let reel = match gpureel_format::Reel::open(site.path(FILE)) {
            Err(gpureel_format::Error::Io(_) | gpureel_format::Error::TooShort(_)) if seen == 0 => {
                return None;
            }
            opened => opened.unwrap(),
        };
        let calls = calls(&reel);
        assert!(calls.len() >= seen && calls.iter().map(|call| call.launch).eq(1..=calls.len() as u64));
        seen = calls.len();
        (seen as u64 == CALLS).then_some(())
    });
    running.finish().expect_status(0);
}
