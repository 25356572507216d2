//! Process trees, and the ways in which a process ends.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gpureel_session::Flush;
use rustix::process::Signal;

use crate::guest::{self, Guest, launch, launch_call, pause, poll};
use crate::harness::*;

fn child(guest: Guest) -> Command {
    let [program, arguments @ ..] = guest::command(guest);
    let mut command = Command::new(program);
    command.args(arguments);
    command
}

#[test]
fn a_fork_child_abandons_its_parents_session_and_starts_afresh() {
    let (reel, _) = record("trace", |parent| {
        poll(parent, 1);
        guest::fork(|| {
            assert!(gpureel_session::session().is_none() && gpureel_session::hook(|_| ()).is_none());
            poll(parent, 1);
            launch(guest::attach(), 2);
        });
        assert!(std::ptr::eq(parent, guest::attach()));
        launch(parent, 1);
    });
    assert_eq!((kernels_by_process(&reel), calls(&reel).len()), (vec![1, 2], 4));
    let processes = &reel.facts().processes;
    assert_eq!(processes[1].parent_pid, processes[0].pid);
    assert!(reel.is_complete());
}

#[test]
fn a_fork_child_that_only_exits_leaves_its_parent_alone() {
    let (reel, _) = record("trace", |session| {
        launch(session, 2);
        guest::fork(|| std::process::exit(0));
        guest::fork(|| ());
        launch(session, 1);
    });
    assert_eq!((kernels_by_process(&reel), reel.is_complete()), (vec![3], true));
}

#[test]
fn spawned_children_and_execs_land_in_one_file() {
    let (reel, _) = record("trace", |session| {
        launch(session, 1);
        assert!(child(|session| launch(session, 2)).status().unwrap().success());
        panic!("{}", child(|session| launch(session, 3)).exec());
    });
    assert_eq!((kernels_by_process(&reel), reel.is_complete()), (vec![1, 2, 3], true));
    assert_eq!(reel.facts().processes[0].pid, reel.facts().processes[2].pid);
}

#[test]
fn recording_goes_on_after_an_exec_that_fails() {
    let (reel, _) = record("trace", |session| {
        launch(session, 1);
        assert_eq!(Command::new("./no such program").exec().kind(), std::io::ErrorKind::NotFound);
        launch(session, 2);
    });
    assert_eq!((kernels_by_process(&reel), reel.is_complete(), lost(&reel)), (vec![3], true, 0));
}

#[test]
fn a_killed_child_is_incomplete_only_if_it_issued_device_work() {
    let (reel, ended) = record("trace", |_| {
        let idle: Guest = |session| {
            poll(session, 1);
            guest::raise(libc::SIGKILL);
        };
        let busy: Guest = |session| {
            launch(session, 1);
            // It takes back the last flush that it caused.
            let _ = Command::new("./no such program").exec();
            guest::raise(libc::SIGKILL);
        };
        assert!([idle, busy].into_iter().all(|guest| !child(guest).status().unwrap().success()));
    });
    let mut ends: Vec<_> =
        reel.facts().process_ends.iter().map(|end| (end.process.0, end.complete)).collect();
    ends.sort();
    assert_eq!(ends, [(1, true), (2, true), (3, false)]);
    ended.says_once("incomplete");
}

#[test]
fn flushes_are_regular_and_the_last_is_the_last() {
    static PERIODIC: AtomicU32 = AtomicU32::new(0);
    extern "C" fn after_the_last_flush() {
        let before = PERIODIC.load(SeqCst);
        std::thread::sleep(Duration::from_millis(700));
        assert_eq!(PERIODIC.load(SeqCst), before);
        gpureel_session::hook(|session| poll(session, 1));
    }
    let (reel, ended) = record("trace", |session| {
        // SAFETY: the handler is in this binary.
        unsafe { libc::atexit(after_the_last_flush) };
        session.flush_with(std::time::Duration::from_millis(500), |_, why| match why {
            Flush::Periodic => _ = PERIODIC.fetch_add(1, SeqCst),
            Flush::Last => println!("last, re-entered: {}", gpureel_session::hook(|_| ()).is_none()),
        });
        session.device_event(launch_call(session));
        eventually(|| (PERIODIC.load(SeqCst) > 0).then_some(()));
    });
    assert_eq!(ended.stdout, "last, re-entered: true\n");
    assert_eq!((calls(&reel).len(), reel.is_complete()), (2, true));
}

#[test]
fn an_exit_from_within_a_hook_does_not_wait_for_ever_for_its_locks() {
    static LOCK: Mutex<()> = Mutex::new(());
    let (reel, _) = record("trace", |session| {
        session.flush_with(std::time::Duration::from_millis(500), |_, _| drop(LOCK.lock()));
        gpureel_session::hook(|session| {
            let _held = LOCK.lock();
            launch_call(session);
            std::process::exit(0)
        });
    });
    assert_eq!((calls(&reel).len(), reel.is_complete()), (1, false));
}

/// Starts a program whose child is left paused, and waits until the user has been told of it.
fn outlived(site: &Site) -> Running {
    let mut running = Running::start(&mut site.recording("trace", |_| {
        let mut survivor = child(|session| {
            launch(session, 1);
            pause();
            launch(session, 1);
        });
        #[expect(clippy::zombie_processes, reason = "it is to outlive this process")]
        let survivor = survivor.stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(read_line(survivor.stdout.unwrap()), "ready\n");
    }));
    assert!(read_line(running.0.stderr.as_mut().unwrap()).contains("waiting for 1 child"));
    running
}

#[test]
fn a_child_that_outlives_the_program_is_waited_for() {
    let site = Site::new();
    outlived(&site).finish().expect_status(0);
    assert_eq!((kernels_by_process(&site.reel()), site.reel().is_complete()), (vec![0, 2], true));
}

#[test]
fn an_interrupt_ends_that_wait() {
    let site = Site::new();
    let running = outlived(&site);
    running.signal(Signal::INT);
    let reel = site.reel_once(|reel| reel.is_closed());
    assert_eq!((calls(&reel).len(), reel.is_complete()), (1, false));
    running.finish().expect_status(0).says_once("incomplete");
}
