//! What a guest records is what the file holds.

use std::sync::Barrier;
use std::thread;

use gpureel_format::event::{Call, Kernel, Memcpy, Memset, Role};
use gpureel_format::fact::{Device, Ending, Library, Link, Mode};
use gpureel_format::op::Free;
use gpureel_format::{DeviceId, ProcessId, Time};
use gpureel_session::Session;

use crate::guest::{self, launch, launch_call, poll};
use crate::harness::*;

#[test]
fn fills_alone_are_work_on_a_gpu() {
    let site = Site::new();
    let mut command =
        site.recording("trace", |session| (0..2).for_each(|_| session.device_event(Memset::default())));
    run(&mut command).expect_status(0).says_once("): 0 kernels, 0 copies, 2 fills\ngpureel: next: ");
}

#[test]
fn a_trace_describes_itself() {
    let site = Site::new();
    let mut command = site.recording("trace", |session| {
        assert_eq!(
            (session.mode(), session.wants_ops(), session.knows_new_memory()),
            (Mode::Trace, false, false)
        );
        session.intern(b"never used");
        session.fact(Library { name: session.intern(b"libgpu"), ..Library::default() });
        launch(session, 3);
        session.device_event(Memcpy::default());
        session.op(Free { order: session.next_order(), address: 1 });
        session.obstacle("a trace has none");
    });
    let ended = run(command.env("SECRET", "hunter2")).expect_status(0);
    ended.says_once("): 3 kernels, 1 copy\ngpureel: next: `gpureel summary out.reel`\n");

    let reel = site.reel();
    let facts = reel.facts();
    let recording = facts.recording.unwrap();
    let end = facts.end.unwrap();
    assert!(reel.is_complete());
    assert!(reel.text(recording.command).contains("\0--guest\0"));
    assert_eq!(reel.text(recording.directory), site.0.path().canonicalize().unwrap().to_string_lossy());
    assert_eq!(facts.processes[0].command, recording.command);
    assert!(reel.text(facts.host.unwrap().system).starts_with("Linux"));
    assert_eq!((facts.libraries[0].process, &*reel.text(facts.libraries[0].name)), (ProcessId(1), "libgpu"));
    assert_eq!((end.ending, end.status), (Ending::Exited, 0));
    assert_eq!(kernels(&reel).iter().map(|kernel| kernel.launch).collect::<Vec<_>>(), [1, 2, 3]);
    for call in calls(&reel) {
        assert!(facts.processes[0].attached < call.start && call.start < end.time);
        assert_eq!(call.thread, facts.processes[0].pid);
    }
    assert!(facts.obstacles.is_empty() && reel.ops(ProcessId(1)).read().unwrap().is_none());
    let mut strings = reel.strings().map(String::from_utf8_lossy);
    assert!(!strings.any(|text| text.contains("hunter2") || text == "never used"));
}

#[test]
fn a_string_may_be_longer_than_a_message() {
    fn long() -> Vec<u8> {
        (0..2_500_001u32).map(|at| (at % 251) as u8).collect()
    }
    let (reel, _) = record("trace", |session| {
        let name = session.intern(&long());
        assert_eq!(name, session.intern(&long()));
        session.call(Call { name, error: session.intern(b"short"), ..Call::default() });
    });
    assert!(reel.bytes(calls(&reel)[0].name) == long());
    assert_eq!(reel.text(calls(&reel)[0].error), "short");
}

#[test]
fn more_threads_than_rings_lose_nothing() {
    const THREADS: usize = 1040;
    let (reel, _) = record("trace", |session| {
        let all_alive = Barrier::new(THREADS);
        thread::scope(|scope| {
            for _ in 0..THREADS {
                let worker = thread::Builder::new().name("worker".into()).stack_size(128 << 10);
                let work = || {
                    poll(session, 10);
                    all_alive.wait();
                    poll(session, 10);
                };
                worker.spawn_scoped(scope, work).unwrap();
            }
        });
    });
    let calls = calls(&reel);
    let threads = &reel.facts().threads;
    assert_eq!((calls.len(), threads.len(), lost(&reel)), (THREADS * 20, THREADS, 0));
    assert!(threads.iter().all(|thread| reel.text(thread.name) == "worker"));
    assert_eq!(calls.iter().filter(|call| call.thread == threads[THREADS - 1].tid).count(), 20);
}

#[test]
fn short_lived_threads_share_a_ring_and_record_their_teardown() {
    struct CallsWhenDropped;
    impl Drop for CallsWhenDropped {
        fn drop(&mut self) {
            gpureel_session::hook(|session| poll(session, 1)).unwrap();
        }
    }
    thread_local!(static LOCAL: CallsWhenDropped = const { CallsWhenDropped });

    let (reel, _) = record("trace", |session| {
        for _ in 0..10_000 {
            thread::spawn(|| LOCAL.with(|_| poll(session, 1))).join().unwrap();
        }
        // Their messages take 3.3 MB. A ring each would have touched 1,024 pages more than these.
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        if let Some(shared) = status.lines().find_map(|line| line.strip_prefix("RssShmem:")) {
            assert!(shared.trim_end_matches("kB").trim().parse::<u32>().unwrap() < 4096, "{shared}");
        }
    });
    assert_eq!((calls(&reel).len(), reel.facts().threads.len()), (20_000, 10_000));
}

#[test]
fn kernels_find_their_calls_in_either_order_and_in_graphs() {
    let (reel, _) = record("trace", |session| {
        guest::flush_kernels(session);
        let kernel = |at, call, node| {
            session.device_event(Kernel { start: Time(at), call, node, ..Kernel::default() })
        };
        let call = |id, role, launches| {
            session.call(Call {
                id,
                role,
                launch: session.next_launches(launches),
                launches,
                ..Call::default()
            });
        };
        call(10, Role::Launch, 1);
        kernel(1, 10, 0);
        kernel(2, 11, 0);
        call(11, Role::Launch, 1);
        kernel(3, 12, 3);
        call(12, Role::GraphLaunch, 3);
        kernel(4, 12, 1);
        kernel(5, 12, 0);
        kernel(6, 99, 0);
    });
    assert_eq!(kernels(&reel).iter().map(|kernel| kernel.launch).collect::<Vec<_>>(), [1, 2, 5, 3, 0, 0]);
    assert_eq!((lost(&reel), obstacles(&reel).len()), (0, 0));
}

#[test]
fn a_kernel_with_no_call_spoils_a_capture() {
    let (reel, ended) = record("capture", |session| {
        guest::flush_kernels(session);
        session.call(Call { id: 1, role: Role::Fill, ..Call::default() });
        for (call, name) in [(1, "the_drivers_fill"), (2, "stray"), (3, "stray")] {
            session.device_event(Kernel { call, name: session.intern(name.as_bytes()), ..Kernel::default() });
        }
    });
    assert_eq!(obstacles(&reel), ["the kernel stray ran, but its launch was not recorded"]);
    ended.says_once("not replayable: the kernel stray ran");
}

#[test]
fn a_launch_with_no_kernel_is_lost_once() {
    let (reel, ended) = record("trace", |session| {
        launch(session, 2);
        for _ in 0..5 {
            launch_call(session);
        }
        session.lost("the vendor's buffer was full", 1);
        session.lost("the vendor's buffer was full", 2);
    });
    assert!(reel.is_complete());
    let by_vendor = reel.facts().losses.iter().filter(|loss| reel.text(loss.cause).contains("vendor"));
    assert_eq!((by_vendor.map(|loss| loss.events).sum(), lost(&reel)), (3u64, 5));
    ended.says_once("lost 5 events\n");
}

#[test]
fn obstacles_are_kept_once_each_and_end_the_operations() {
    let (reel, ended) = record("capture --no-zero", |session| {
        assert!(session.wants_ops() && !session.knows_new_memory());
        session.op(Free { order: 1, address: 1 });
        for at in 0..100 {
            session.obstacle(&format!("reason {}.", at / 2));
        }
        assert!(!session.wants_ops());
        session.op(Free { order: 2, address: 2 });
        poll(session, 1);
    });
    assert_eq!(obstacles(&reel), (0..32).map(|at| format!("reason {at}.")).collect::<Vec<_>>());
    let mut ops = reel.ops(ProcessId(1));
    assert_eq!(ops.read().unwrap(), Some(Free { order: 1, address: 1 }.into()));
    assert_eq!(ops.read().unwrap(), None);
    assert!(!reel.facts().recording.unwrap().zeroed && !ended.stderr.contains("gpureel replay"));
}

#[test]
fn a_gpu_has_one_id_whatever_each_process_calls_it() {
    fn see(session: &Session, uuids: [&str; 2]) {
        session.fact(Link { from: DeviceId(0), to: DeviceId(1), ..Link::default() });
        session.fact(Link { from: DeviceId(1), to: DeviceId(0), ..Link::default() });
        for (id, uuid) in (0..).map(DeviceId).zip(uuids) {
            session.fact(Device { id, uuid: session.intern(uuid.as_bytes()), ..Device::default() });
        }
        session.call(Call { start: gpureel_session::now(), device: Some(DeviceId(0)), ..Call::default() });
    }
    let (reel, _) = record("trace", |session| {
        see(session, ["first", "second"]);
        guest::fork(|| see(guest::attach(), ["second", "first"]));
    });
    let facts = reel.facts();
    assert_eq!((facts.devices.len(), facts.links.len()), (2, 2));
    let uuid = |call: &Call| reel.text(facts.device(call.device.unwrap()).unwrap().uuid);
    assert_eq!(calls(&reel).iter().map(uuid).collect::<Vec<_>>(), ["first", "second"]);
}
