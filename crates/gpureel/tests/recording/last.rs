//! `trace --last`. The guests say when their calls were made, so no test waits for time to pass.

use std::os::unix::process::ExitStatusExt;

use gpureel_format::event::{Call, Kernel, Role};
use gpureel_format::{Reel, Time};
use gpureel_session::Session;
use rustix::process::Signal;

use crate::guest::{self, pause};
use crate::harness::*;

const SECOND: u64 = 1_000_000_000;

/// Launch N is made after N seconds, and its kernel ends half a second later.
fn launch_each_second(session: &'static Session, count: u64) {
    guest::flush_kernels(session);
    for _ in 0..count {
        let launch = session.next_launches(1);
        let start = Time(launch * SECOND);
        let name = session.intern(format!("k{}", launch % 7).as_bytes());
        session.call(Call { start, id: launch, role: Role::Launch, launch, launches: 1, ..Call::default() });
        session.device_event(Kernel { start, duration: SECOND / 2, call: launch, name, ..Kernel::default() });
    }
}

/// Checks that a file has launch `last` and the 30 before it, and counts the events of all the others.
#[track_caller]
fn assert_ends_with(reel: &Reel, last: u64) {
    assert_eq!(Vec::from_iter(calls(reel).iter().map(|call| call.launch)), Vec::from_iter(last - 30..=last));
    let kernels =
        kernels(reel).into_iter().map(|kernel| (kernel.launch, reel.text(kernel.name).into_owned()));
    assert!(kernels.eq((last - 30..=last).map(|launch| (launch, format!("k{}", launch % 7)))));
    assert_eq!(
        reel.facts().omissions.iter().map(|omission| omission.earlier_events).sum::<u64>(),
        2 * (last - 31)
    );
}

fn says(running: &mut Running, words: &str) {
    let line = read_line(running.0.stderr.as_mut().unwrap());
    assert!(line.contains(words), "{line}");
}

#[test]
fn it_is_written_at_exit_and_every_report_says_what_was_left_out() {
    let site = Site::new();
    let mut command =
        site.recording("trace --last 30s --ring-size 64M", |session| launch_each_second(session, 100_000));
    run(&mut command).expect_status(0).says_once("the last 30.0 s of a run with 100,000 kernels");
    assert_ends_with(&site.reel(), 100_000);
    assert!(site.reel().is_complete() && site.reel().size() < 4096);

    run(&mut site.gpureel(&format!("export {FILE} -o out.sqlite"))).expect_status(0);
    for words in ["info out.reel", "summary out.reel", "view out.reel", "query out.sqlite SELECT(1)"] {
        let Ended { stdout, stderr, .. } = run(&mut site.gpureel(words)).expect_status(0);
        assert!((stdout + &stderr).contains("199,938 earlier events (--last)"), "{words}");
    }
}

#[test]
fn it_is_written_when_the_program_crashes() {
    let site = Site::new();
    let ended = run(&mut site.recording("trace --last 30s", |session| {
        launch_each_second(session, 100);
        guest::raise(libc::SIGKILL);
    }));
    assert_eq!(ended.status.signal(), Some(libc::SIGKILL));
    assert_ends_with(&site.reel(), 100);
    assert!(!site.reel().is_complete() && !site.path("out.1.reel").exists());
}

#[test]
fn the_first_crash_of_a_child_is_kept_though_the_program_runs_on() {
    let site = Site::new();
    let mut running = Running::until_pause(&mut site.recording("trace --last 30s", |session| {
        let [program, arguments @ ..] = guest::command(|session| {
            launch_each_second(session, 100);
            guest::raise(libc::SIGKILL);
        });
        let crash =
            || assert!(!std::process::Command::new(&program).args(&arguments).status().unwrap().success());
        crash();
        pause();
        crash();
        launch_each_second(session, 500);
    }));
    says(&mut running, "kill -USR1");
    says(&mut running, "a child has died; saved the recent past in out.1.reel");
    running.finish().expect_status(0);
    assert_ends_with(&Reel::open(site.path("out.1.reel")).unwrap(), 100);
    assert!(!site.path("out.2.reel").exists());
    assert!(calls(&site.reel()).iter().map(|call| call.launch).eq(470..=500));
}

#[test]
fn each_signal_writes_a_file_of_its_own_and_overwrites_none() {
    let site = Site::new();
    std::fs::write(site.path("out.2.reel"), "another's").unwrap();
    let mut running = Running::until_pause(&mut site.recording("trace --last 30s", |session| {
        for _ in 0..3 {
            pause();
            launch_each_second(session, 100);
        }
    }));
    let advice = format!("kill -USR1 {}", running.0.id());
    says(&mut running, &advice);
    running.signal(Signal::USR1);
    says(&mut running, "nothing has been recorded yet");
    for (name, last) in [("out.1.reel", 100), ("out.3.reel", 200)] {
        running.resume();
        running.await_pause();
        running.signal(Signal::USR1);
        says(&mut running, name);
        let snapshot = Reel::open(site.path(name)).unwrap();
        assert_ends_with(&snapshot, last);
        assert!(snapshot.is_closed() && !snapshot.is_complete());
    }
    assert_eq!(site.path(FILE).metadata().unwrap().len(), 0);
    running.finish().expect_status(0);
    assert_ends_with(&site.reel(), 300);
    assert_eq!(std::fs::read(site.path("out.2.reel")).unwrap(), b"another's");
}

#[test]
fn what_it_cannot_do_is_refused_before_the_program_runs() {
    for (flags, cause) in [
        ("trace --last 30", "with its unit"),
        ("trace --last 0s", "with its unit"),
        ("trace --last 30s --format ctf", "needs a .reel file"),
        ("trace --last 30s --start signal", "takes SIGUSR1"),
        ("capture --last 30s", "--last"),
    ] {
        let site = Site::new();
        let ended = run(&mut site.gpureel(&format!("{flags} -- touch ran"))).expect_status(2);
        assert!(ended.stderr.contains(cause) && !site.path("ran").exists(), "{ended:?}");
    }
}
