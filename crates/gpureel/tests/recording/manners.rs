//! The program cannot tell that it is being recorded, and the shell cannot either.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use gpureel_format::Reel;
use rustix::fs::{CWD, Mode};
use rustix::process::{Pid, Signal};
use rustix::pty::{self, OpenptFlags};

use crate::guest::{self, launch, pause, poll};
use crate::harness::*;
use crate::payloads::{noise, upload};

#[test]
fn streams_and_exit_status_are_the_programs() {
    let site = Site::new();
    let mut running = Running::start(site.gpureel("trace sh -c").arg("cat; echo complaint >&2; exit 41"));
    running.0.stdin.as_mut().unwrap().write_all(b"input").unwrap();
    let ended = running.finish().expect_status(41);
    assert_eq!(ended.stdout, "input");
    assert!(ended.stderr.starts_with("complaint\ngpureel: "), "{ended:?}");
}

#[test]
fn a_program_that_dies_by_a_signal_is_incomplete_and_so_dies_the_command() {
    let site = Site::new();
    let ended = run(&mut site.recording("trace", |session| {
        poll(session, 1);
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable).unwrap();
        guest::raise(libc::SIGSEGV);
    }));
    assert_eq!((ended.status.signal(), ended.status.core_dumped()), (Some(libc::SIGSEGV), false));
    assert_eq!((calls(&site.reel()).len(), site.reel().is_complete()), (1, false));
}

#[test]
fn the_program_starts_with_the_signals_and_descriptors_that_it_would_have() {
    fn state(command: &mut Command, ignored: &'static [libc::c_int]) -> String {
        // SAFETY: these functions are async-signal-safe, and the set is a local.
        let prepare = move || unsafe {
            for &signal in ignored.iter() {
                libc::signal(signal, libc::SIG_IGN);
            }
            let mut blocked = std::mem::zeroed();
            libc::sigaddset(&mut blocked, libc::SIGUSR1);
            libc::sigprocmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
            Ok(())
        };
        // SAFETY: between `fork` and `exec`, `prepare` calls only async-signal-safe functions.
        run(unsafe { command.pre_exec(prepare) }).expect_status(0).stdout
    }
    let site = Site::new();
    for program in [&["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"][..], &["ls", "/proc/self/fd"]] {
        for ignored in [&[][..], &[libc::SIGINT, libc::SIGHUP, libc::SIGPIPE, libc::SIGCHLD]] {
            let plain = state(site.program(program[0]).args(&program[1..]), ignored);
            assert_eq!(state(site.gpureel("trace --").args(program), ignored), plain);
        }
    }
}

#[test]
fn the_recorder_holds_none_of_the_programs_pipes() {
    let site = Site::new();
    let mut shell = site.program("sh");
    // The command is killed, and the program lets go of the pipe but runs on. A signal that the command has
    // passed on shows that it has told the recorder of the program.
    let script = r#"exec "$0" trace sh -c 'trap "kill -9 $PPID; exec cat >/dev/null 7>&-" TERM
        kill $PPID; while sleep 0.01; do :; done' 7>&1"#;
    let mut running = Running::start(shell.args(["-c", script, env!("CARGO_BIN_EXE_gpureel")]));
    assert_eq!(running.0.stdout.as_mut().unwrap().read(&mut [0]).unwrap(), 0);
    assert!(site.path("sh.reel").exists(), "the recorder is still running");
    running.finish();
    eventually(|| (!site.path("sh.reel").exists()).then_some(()));
}

#[test]
fn sigterm_and_sighup_are_forwarded() {
    for signal in [Signal::TERM, Signal::HUP] {
        let site = Site::new();
        let mut running = Running::until_pause(&mut site.recording("trace", |session| {
            poll(session, 1);
            pause();
        }));
        running.signal(signal);
        let _stdin = running.0.stdin.take();
        assert_eq!(running.finish().status.signal(), Some(signal.as_raw()));
        assert_eq!(site.reel().facts().end.unwrap().status, signal.as_raw() as u32);
    }
}

#[test]
fn an_interrupt_from_the_terminal_is_the_programs_to_handle() {
    let site = Site::new();
    let mut command = site.recording("trace", |session| {
        // SAFETY: ignoring a signal runs no code.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
        pause();
        launch(session, 2);
    });
    let running = Running::until_pause(command.process_group(0));
    rustix::process::kill_process_group(Pid::from_child(&running.0), Signal::INT).unwrap();
    running.finish().expect_status(0);
    assert_eq!((kernels(&site.reel()).len(), site.reel().is_complete()), (2, true));
}

#[test]
fn our_library_goes_before_the_users_and_their_options_after_ours() {
    let site = Site::new();
    let mut command = site.gpureel("trace printenv CUDA_INJECTION64_PATH LD_PRELOAD ASAN_OPTIONS");
    let stdout =
        run(command.env("LD_PRELOAD", "libm.so.6").env("ASAN_OPTIONS", "a=1")).expect_status(0).stdout;
    let library = stdout.lines().next().unwrap();
    assert_eq!(stdout, format!("{library}\n{library}:libm.so.6\nverify_asan_link_order=0:a=1\n"));
    let mut with_two = site.gpureel("trace --sim printenv ASAN_OPTIONS");
    assert_eq!(run(with_two.env_remove("ASAN_OPTIONS")).stdout, "verify_asan_link_order=0\n");
    assert!(run(&mut site.gpureel("trace cat /proc/self/maps")).stdout.contains("/libgpureel-"));
}

#[test]
fn the_library_is_repaired_and_goes_elsewhere_if_the_cache_will_not_do() {
    let site = Site::new();
    // Not in the site, whose own path may hold a space.
    let temporary = tempfile::tempdir().unwrap();
    let library = |cache: &str| {
        let mut command = site.gpureel("trace printenv CUDA_INJECTION64_PATH");
        command.env("XDG_CACHE_HOME", temporary.path().join(cache)).env("TMPDIR", temporary.path());
        run(&mut command).expect_status(0).stdout.trim_end().to_owned()
    };
    let usual = library("cache");
    assert!(usual.contains("/cache/gpureel/"), "{usual}");
    fs::write(&usual, "damaged").unwrap();
    assert!(fs::read(library("cache")).unwrap().starts_with(b"\x7fELF"));

    fs::write(temporary.path().join("file"), "").unwrap();
    fs::create_dir_all(temporary.path().join("shared/gpureel")).unwrap();
    rustix::fs::chmod(temporary.path().join("shared/gpureel"), Mode::from(0o777)).unwrap();
    let own = temporary.path().join(format!("gpureel-{}", rustix::process::geteuid().as_raw()));
    for cache in ["with space", "with:colon", "file", "shared"] {
        assert!(library(cache).starts_with(own.to_str().unwrap()), "{cache}");
    }
}

#[test]
fn a_progress_bar_shows_while_a_backlog_is_written() {
    let site = Site::new();
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&screen).unwrap();
    let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let terminal = rustix::fs::open(pty::ptsname(&screen, []).unwrap(), flags, Mode::empty()).unwrap();
    // The output is a pipe, so the backlog stays until the test reads it.
    rustix::fs::mkfifoat(CWD, site.path(FILE), Mode::RWXU).unwrap();
    let mut command = site.recording("capture --force", |session| upload(session, 0, &noise(0, 3 << 20)));
    let running = Running::start(command.stderr(terminal).env("TERM", "xterm"));
    drop(command);
    let mut output = File::open(site.path(FILE)).unwrap();

    let mut screen = File::from(screen);
    let mut shown = Vec::new();
    let mut await_words = |words: &str| {
        while !String::from_utf8_lossy(&shown).contains(words) {
            let mut byte = [0];
            screen.read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
    };
    await_words("gpureel: writing ");
    let mut file = Vec::new();
    output.read_to_end(&mut file).unwrap();
    await_words("gpureel: wrote out.reel");
    running.finish().expect_status(0);
    assert!(Reel::from_bytes(file).unwrap().is_complete());
}
