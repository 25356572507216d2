//! A recorder's hold on its output, and the old file that lies there.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use gpureel_format::event::Call;
use gpureel_format::{Reel, Text};
use rustix::process::Signal;

use crate::guest::{self, Guest, launch, pause, poll};
use crate::harness::*;

const OLD: &[u8] = b"an earlier recording";

fn hidden_drafts(site: &Site) -> usize {
    let names = site.0.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(".gpureel-")).count()
}

#[test]
fn a_second_writer_on_one_output_is_refused() {
    let before_first_call: Guest = |session| {
        pause();
        launch(session, 3);
    };
    let after_launches: Guest = |session| {
        launch(session, 3);
        pause();
    };
    for (guest, has_launched) in [(before_first_call, false), (after_launches, true)] {
        for has_old_file in [false, true] {
            let site = Site::new();
            if has_old_file {
                fs::write(site.path(FILE), OLD).unwrap();
            }
            let first = Running::until_pause(&mut site.recording("trace --force", guest));
            if has_launched {
                site.reel_once(|reel| calls(reel).len() == 3);
            }

            let second = run(&mut site.gpureel(&format!("trace --force -o {FILE} touch ran")));
            second.expect_status(2).says_only(&["another gpureel is recording into it"]);
            assert!(!site.path("ran").exists());
            let mut export = site.gpureel(&format!("export --force -o {FILE}"));
            let export = run(export.arg(gpureel_test_support::root().join("testdata/golden/v1.reel")));
            export.expect_status(2).says_only(&["another gpureel is recording into it"]);

            first.finish().expect_status(0);
            assert_eq!(
                (kernels(&site.reel()).len(), site.reel().is_complete(), hidden_drafts(&site)),
                (3, true, 0)
            );
        }
    }
}

#[test]
fn the_old_file_stays_if_the_program_fails_before_any_gpu_work() {
    let exits_with_error: Guest = |session| {
        poll(session, 1);
        std::process::exit(4);
    };
    let finds_no_gpu: Guest = |session| session.call(Call { id: 1, result: 100, ..Call::default() });
    for (guest, status) in [(exits_with_error, 4), (finds_no_gpu, 0)] {
        let site = Site::new();
        fs::write(site.path(FILE), OLD).unwrap();
        let ended = run(&mut site.recording("capture --force", guest)).expect_status(status);
        ended.says_only(&["still holds what it held before"]);
        assert_eq!((fs::read(site.path(FILE)).unwrap(), hidden_drafts(&site)), (OLD.into(), 0));

        // With nothing to lose, the failed calls are worth having.
        fs::remove_file(site.path(FILE)).unwrap();
        run(&mut site.recording("capture --force", guest));
        assert_eq!(calls(&site.reel()).len(), 1);
    }
}

#[test]
fn a_killed_recorder_leaves_the_old_file_before_any_work_and_its_own_after() {
    let site = Site::new();
    fs::write(site.path(FILE), OLD).unwrap();
    let running = Running::until_pause(&mut site.recording("trace --force", |session| {
        poll(session, 1);
        pause();
    }));
    running.signal_recorder(Signal::KILL);
    running.finish().says_once("nothing was recorded");
    assert_eq!((fs::read(site.path(FILE)).unwrap(), hidden_drafts(&site)), (OLD.into(), 0));

    fs::hard_link(site.path(FILE), site.path("backup")).unwrap();
    let running = Running::until_pause(&mut site.recording("trace --force", |session| {
        launch(session, 2);
        pause();
    }));
    site.reel_once(|reel| calls(reel).len() == 2);
    running.signal_recorder(Signal::KILL);
    running.finish();
    assert_eq!((calls(&site.reel()).len(), site.reel().is_complete()), (2, false));
    assert_eq!(fs::read(site.path("backup")).unwrap(), OLD);
}

#[test]
fn a_trace_and_its_snapshots_are_private() {
    let site = Site::new();
    let running = Running::until_pause(&mut site.recording("trace --last 1h", |session| {
        poll(session, 1);
        pause();
    }));
    running.signal(Signal::USR1);
    eventually(|| Reel::open(site.path("out.1.reel")).ok());
    running.finish().expect_status(0);
    for name in [FILE, "out.1.reel"] {
        assert_eq!(site.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn an_earlier_ctf_trace_stays_until_there_is_a_new_one_and_has_one_writer() {
    let site = Site::new();
    let record = |guest: Guest| {
        let mut command = site.gpureel("trace --format ctf --force -o ctf --");
        command.args(guest::command(guest));
        command
    };
    let events = || fs::read(site.path("ctf/events_0")).unwrap();
    run(&mut record(|session| launch(session, 2))).expect_status(0);
    let earlier = events();
    fs::write(site.path("ctf/.recording.reel"), OLD).unwrap();

    run(&mut site.gpureel("trace --format ctf --force -o ctf ./typo")).expect_status(127);
    run(&mut site.gpureel("trace --format ctf --force -o ctf true"))
        .says_once("ctf still holds what it held");
    assert_eq!(fs::read(site.path("ctf/.recording.reel")).unwrap(), OLD);
    fs::remove_file(site.path("ctf/.recording.reel")).unwrap();
    run(&mut record(|session| session.call(Call { id: 1, result: 100, ..Call::default() })));
    assert!(events() == earlier && site.path("ctf").read_dir().unwrap().count() == 2);

    let first = Running::until_pause(&mut record(|session| {
        pause();
        launch(session, 50);
    }));
    run(&mut record(|session| launch(session, 1))).expect_status(2).says_once("another gpureel is recording");
    first.finish().expect_status(0);
    assert!(events().len() > earlier.len());
    assert_eq!(site.path("ctf/metadata").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_recorded_step_has_the_work_of_pytorchs_backward_thread() {
    let site = Site::new();
    run(&mut site.recording("trace", |session| {
        session.push_range(Text::NONE, b"step");
        launch(session, 1);
        for (name, launches) in [("pt_autograd_0", 2), ("pt_data_pin", 4)] {
            let thread = std::thread::Builder::new().name(name.into());
            thread.spawn(move || launch(session, launches)).unwrap().join().unwrap();
        }
        session.pop_range(Text::NONE);
    }))
    .expect_status(0);
    let summary = run(&mut site.gpureel(&format!("summary --json --range step {FILE}"))).stdout;
    let summary: serde_json::Value = serde_json::from_str(&summary).unwrap();
    assert!(summary["kernels"] == 3 && summary["other_threads_work"]["calls"] == 4, "{summary}");
}
