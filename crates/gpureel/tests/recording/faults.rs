//! Whatever goes wrong, the program runs on and the file says what is missing.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use gpureel_format::fact::Ending;
use gpureel_session::{Session, hook, shield};
use rustix::process::Signal;

use crate::guest::{self, launch, launch_call, pause, poll};
use crate::harness::*;

fn seeded() -> fastrand::Rng {
    fastrand::Rng::with_seed(std::env::var("SEED").unwrap().parse().unwrap())
}

#[test]
fn a_killed_program_leaves_every_call_that_had_returned() {
    for seed in 0..12 {
        let site = Site::new();
        let subcommand = ["trace --ring-size 64M", "capture --ring-size 4K"][seed % 2];
        let mut command = site.recording(subcommand, |session| {
            let returned = File::create("returned").unwrap();
            for count in 1..=100_000u64 {
                launch_call(session);
                returned.write_all_at(&count.to_ne_bytes(), 0).unwrap();
                if count == 1 {
                    std::thread::spawn(|| {
                        std::thread::sleep(Duration::from_micros(seeded().u64(..10_000)));
                        guest::raise(libc::SIGKILL);
                    });
                }
            }
            loop {
                std::thread::park();
            }
        });
        let ended = run(command.env("SEED", seed.to_string()));
        assert_eq!(ended.status.signal(), Some(libc::SIGKILL));
        ended.says_once("incomplete");

        let returned = u64::from_ne_bytes(fs::read(site.path("returned")).unwrap().try_into().unwrap());
        let reel = site.reel();
        let launches: Vec<_> = calls(&reel).iter().map(|call| call.launch).collect();
        assert!((returned..=returned + 1).contains(&(launches.len() as u64)), "seed {seed}");
        assert!(launches.iter().copied().eq(1..=launches.len() as u64));
        assert_eq!((reel.is_complete(), lost(&reel)), (false, 0));
        assert_eq!(reel.facts().end.map(|end| (end.ending, end.status)), Some((Ending::Signalled, 9)));
    }
}

/// Makes 5,001 calls, all but the first after a pause.
fn calls_after_a_pause(session: &'static Session) {
    poll(session, 1);
    pause();
    poll(session, 5000);
    pause();
}

#[test]
fn a_trace_counts_what_a_full_ring_drops() {
    let site = Site::new();
    let mut running = Running::until_pause(&mut site.recording("trace --ring-size 4K", calls_after_a_pause));
    running.signal_recorder(Signal::STOP);
    // The recorder is still stopped when the program ends.
    running.resume();
    running.finish().expect_status(0).says_once("larger --ring-size");
    let reel = site.reel();
    assert!(lost(&reel) > 0);
    assert_eq!(calls(&reel).len() as u64 + lost(&reel), 5001);
}

#[test]
fn a_capture_waits_for_room_and_loses_nothing() {
    let (reel, _) = record("capture --ring-size 4K", |session| {
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| launch(session, 1000)))));
    });
    let mut launches: Vec<_> = kernels(&reel).iter().map(|kernel| kernel.launch).collect();
    launches.sort();
    assert!(launches.into_iter().eq(1..=4000));
    assert_eq!((calls(&reel).len(), lost(&reel), reel.is_complete()), (4000, 0, true));
}

#[test]
fn a_capture_gives_up_on_a_recorder_that_is_stopped_or_killed() {
    // Side by side, since each takes the guest's whole patience.
    let [stopped, killed] = [Signal::STOP, Signal::KILL].map(|signal| {
        let site = Site::new();
        let mut running =
            Running::until_pause(&mut site.recording("capture --ring-size 4K", calls_after_a_pause));
        site.reel_once(|reel| calls(reel).len() == 1);
        running.signal_recorder(signal);
        running.resume();
        (site, running)
    });
    let [stopped, killed] = [stopped, killed].map(|(site, running)| {
        let ended = running.finish().expect_status(0);
        ended.says_once("so recording ends here");
        ended.says_once("incomplete");
        site.reel()
    });
    assert!(stopped.is_closed() && failures(&stopped)[0].contains("killed or stopped"));
    assert!(!killed.is_closed() && calls(&killed).len() == 1);
    assert!(!stopped.is_complete() && !killed.is_complete());
}

#[test]
fn a_recorder_killed_before_any_call_leaves_no_file() {
    let site = Site::new();
    let running = Running::until_pause(&mut site.recording("trace", |_| pause()));
    running.signal_recorder(Signal::KILL);
    running.finish().expect_status(0).says_only(&["nothing was recorded", "killed"]);
    assert!(!site.path(FILE).exists());
}

#[test]
fn the_recorder_outlives_the_command_and_a_schedulers_sigterm() {
    let site = Site::new();
    let running = Running::until_pause(&mut site.recording("trace", |session| {
        pause();
        launch(session, 5);
    }));
    running.signal_recorder(Signal::TERM);
    running.signal(Signal::KILL);
    running.finish();
    let reel = site.reel_once(|reel| reel.is_closed());
    assert_eq!((kernels(&reel).len(), reel.is_complete()), (5, true));
    assert_eq!(reel.facts().end.unwrap().ending, Ending::Unknown);
}

#[test]
fn a_full_disk_is_said_once_and_stops_only_the_recording() {
    let site = Site::new();
    std::os::unix::fs::symlink("/dev/full", site.path(FILE)).unwrap();
    let ended = run(&mut site.recording("capture --force --ring-size 4K", |session| {
        while gpureel_session::session().is_some() {
            poll(session, 1);
        }
        std::process::exit(7);
    }));
    ended.expect_status(7).says_only(&["cannot write out.reel", "No space left", "runs on"]);
}

/// Overwrites random words of this process's shared memory, among those that are in use.
fn scribble(random: &mut fastrand::Rng, most_words: usize) {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let (start, _) =
        maps.lines().find(|line| line.contains("memfd:gpureel")).unwrap().split_once('-').unwrap();
    let region = usize::from_str_radix(start, 16).unwrap() as *mut u64;
    // The header's first page and its cursors, the arena's first page, and the first thread's ring.
    let arena = size_of::<gpureel_ring::Header>().next_multiple_of(4096);
    let (offset, bytes) = [(0, 4608), (arena, 4096), (arena + (32 << 20), 4096)][random.usize(..3)];
    for _ in 0..random.usize(1..most_words) {
        let word = random.u64(..) >> random.u32(..64);
        // SAFETY: the word is in the mapping, which holds nothing but atomic integers.
        unsafe { region.byte_add(offset).add(random.usize(..bytes / 8)).write_volatile(word) };
    }
}

#[test]
fn a_program_that_scribbles_over_its_rings_cannot_hurt_the_recorder() {
    let mut noticed = 0;
    for seed in 0..24 {
        let site = Site::new();
        let mut command = site.recording("capture --ring-size 4K", |session| {
            pause();
            for at in 0..6 {
                session.fact(gpureel_format::fact::Library::default());
                crate::payloads::upload(session, at, b"some data");
                session.intern(format!("{at:500}").as_bytes());
            }
            scribble(&mut seeded(), 200);
        });
        let mut running = Running::start(command.env("SEED", seed.to_string()));
        running.await_pause();
        // Stopped, it cannot take the messages before they are overwritten.
        running.signal_recorder(Signal::STOP);
        let ended = running.finish().expect_status(0);
        assert!(!ended.stderr.contains("the recorder"), "seed {seed}: {ended:?}");
        noticed += usize::from(ended.stderr.contains("overwrote"));
        if site.path(FILE).exists() {
            let reel = site.reel();
            assert!(reel.is_closed() && calls(&reel).len() <= 6, "seed {seed}");
            assert!(failures(&reel).is_empty() || !reel.is_complete());
        }
    }
    assert!(noticed >= 12, "{noticed}");
}

/// The recorder is running, and the messages that are overwritten are of every family.
fn scribble_while_recording(seeds: u64) {
    for seed in 0..seeds {
        let site = Site::new();
        let mut command = site.recording("trace --ring-size 4K", |session| {
            std::thread::spawn(|| {
                for at in 0.. {
                    session.device_event(launch_call(session));
                    session.lost(&format!("cause {}", at % 50), 1);
                }
            });
            let mut random = seeded();
            for _ in 0..random.usize(1..20) {
                std::thread::sleep(Duration::from_micros(random.u64(..3000)));
                scribble(&mut random, 4);
            }
            std::process::exit(7);
        });
        let ended = run(command.env("SEED", seed.to_string())).expect_status(7);
        assert!(
            !ended.stderr.contains("the recorder met") && !ended.stderr.contains("killed;"),
            "{seed}: {ended:?}"
        );
        if site.path(FILE).exists() {
            assert!(site.reel().is_closed(), "seed {seed}");
            run(&mut site.gpureel(&format!("summary {FILE}"))).expect_status(0);
        }
    }
}

#[test]
fn a_program_that_scribbles_while_the_recorder_reads_cannot_hurt_it() {
    scribble_while_recording(10);
}

#[test]
#[ignore = "takes a minute: cargo xtask soak"]
fn nor_can_a_thousand_that_scribble_while_the_recorder_reads() {
    scribble_while_recording(1000);
}

#[test]
fn a_panic_stops_the_recording_and_not_the_program() {
    let (reel, ended) = record("trace", |session| {
        poll(session, 1);
        assert_eq!(hook(|_| (hook(|_| 1), shield(|_| 2), hook(|_| 3))), Some((None, Some(2), None)));
        let before = gpureel_session::now();
        assert_eq!(hook(|_| panic!("the index is out of range")), None::<()>);
        assert!(gpureel_session::session().is_none() && gpureel_session::attach().is_none());
        assert!(shield(|_| ()).is_none() && gpureel_session::now() >= before);
        poll(session, 1);
        session.fail("a second failure");
    });
    ended.says_once("the index is out of range");
    assert!(!ended.stderr.contains("thread '") && !ended.stderr.contains("second"), "{ended:?}");
    assert_eq!((calls(&reel).len(), failures(&reel).len(), reel.is_complete()), (1, 1, false));
}

#[test]
fn a_program_may_close_every_descriptor() {
    let (reel, _) = record("trace", |session| {
        for descriptor in 0..1024 {
            // SAFETY: nothing in this guest owns a descriptor.
            unsafe { libc::close(descriptor) };
        }
        launch(session, 4);
    });
    assert_eq!((kernels(&reel).len(), reel.is_complete()), (4, true));
}
