//! Each mistake gets one message that says what to do.

use std::fs;
use std::path::Path;

use crate::guest::{self, poll};
use crate::harness::*;

#[test]
fn a_program_that_cannot_be_run() {
    let site = Site::new();
    fs::write(site.path("notes"), "").unwrap();
    for (program, status, words) in [
        ("no-such-program", 127, "no such program; check its name and PATH"),
        ("notes", 127, "write ./notes"),
        ("./notes", 126, "name an executable file"),
    ] {
        run(site.gpureel("trace -o out.reel --").arg(program))
            .expect_status(status)
            .says_only(&[program, words]);
        assert!(!site.path(FILE).exists());
    }
}

#[test]
fn an_output_that_cannot_be_written_stops_the_program_from_running() {
    let site = Site::new();
    fs::write(site.path("touch.reel"), "precious").unwrap();
    for (flags, words) in [
        ("", "touch.reel exists; overwrite it with --force"),
        ("-o missing/out.reel", "cannot write missing/out.reel: No such file"),
        ("-o .", "Is a directory"),
        ("-o . --force", "Is a directory"),
    ] {
        run(&mut site.gpureel(&format!("capture {flags} -- touch ran")))
            .expect_status(2)
            .says_only(&[words, "-o"]);
    }
    assert!(!site.path("ran").exists());
    assert_eq!(fs::read(site.path("touch.reel")).unwrap(), b"precious");
}

#[test]
fn another_profiler() {
    let site = Site::new();
    let ended = run(site.gpureel("trace touch ran").env("CUDA_INJECTION64_PATH", "theirs.so"));
    ended.expect_status(3).says_only(&["another profiler", "theirs.so", "unset"]);
    assert!(!site.path("ran").exists() && !site.path("touch.reel").exists());
}

#[test]
fn a_ring_that_is_too_small_or_too_large_for_the_limits() {
    let site = Site::new();
    run(&mut site.gpureel("trace --ring-size 100 true")).expect_status(2).says_once("from 4K to 1G");
    let script = "ulimit -v 16000000; exec \"$0\" trace --ring-size 1G true";
    let ended = run(site.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_gpureel")]));
    ended.expect_status(3).says_only(&["ulimit -v", "--ring-size"]);
}

#[test]
fn a_program_that_makes_no_gpu_call_leaves_things_as_they_were() {
    let has_gpu = Path::new("/dev/nvidiactl").exists() || Path::new("/dev/dxg").exists();
    let words = if has_gpu { "the program never touched a GPU" } else { "this machine has no NVIDIA driver" };
    let site = Site::new();
    run(&mut site.gpureel("trace false")).expect_status(1).says_only(&["nothing was recorded", words]);
    assert!(!site.path("false.reel").exists());

    fs::write(site.path(FILE), "precious").unwrap();
    let ended = run(&mut site.recording("capture --force", |session| _ = session.intern(b"attached")));
    ended.expect_status(0).says_only(&[words, "still holds what it held before"]);
    assert_eq!(fs::read(site.path(FILE)).unwrap(), b"precious");
}

#[test]
fn a_failure_is_told_once_however_many_processes_meet_it() {
    const MESSAGE: &str = "the vendor's library is missing; install it";
    let site = Site::new();
    let ended = run(&mut site.recording("trace", |session| {
        guest::fork(|| guest::attach().fail(MESSAGE));
        session.fail(MESSAGE);
        poll(session, 1);
        std::process::exit(5);
    }));
    ended.expect_status(5).says_only(&[MESSAGE]);
    assert!(!site.path(FILE).exists());
}

#[test]
fn a_process_that_comes_after_its_recorder_has_gone() {
    let site = Site::new();
    let ended = run(&mut site.gpureel("trace printenv GPUREEL_RECORDER"));
    let socket = ended.stdout.trim_end().to_owned();
    let mut command = site.recording("trace", |_| {
        let socket = std::env::var("FORMER_RECORDER").unwrap();
        guest::fork(|| {
            // SAFETY: a fork child has one thread.
            unsafe { std::env::set_var("GPUREEL_RECORDER", socket) };
            assert!(gpureel_session::attach().is_none() && gpureel_session::attach().is_none());
        });
    });
    run(command.env("FORMER_RECORDER", socket)).expect_status(0).says_once("the recorder cannot be reached");
}

#[test]
fn the_default_output_is_named_for_the_program_and_advice_can_be_pasted() {
    let site = Site::new();
    let [program, arguments @ ..] = guest::command(|session| poll(session, 1));
    std::os::unix::fs::symlink(program, site.path("it's mine.v2")).unwrap();
    let ended = run(site.gpureel("trace").arg("./it's mine.v2").args(arguments)).expect_status(0);
    ended.says_once(r"`gpureel summary 'it'\''s mine.v2.reel'`");
    assert!(site.path("it's mine.v2.reel").exists());
}
