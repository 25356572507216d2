//! Keeps the supervisor's use of signals from showing in the program.

use std::ffi::c_int;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1};
use rustix::process::DumpableBehavior;
use signal_hook::iterator::Signals;

/// The signals that would end the supervisor before its program.
const CAUGHT: [c_int; 4] = [SIGINT, SIGQUIT, SIGTERM, SIGHUP];
/// Those that the supervisor changes even if it was started with them ignored.
const RESET: [c_int; 3] = [SIGPIPE, SIGCHLD, SIGUSR1];

/// A bit for each of those signals that this process was started with ignored.
static IGNORED: AtomicU32 = AtomicU32::new(0);

/// This runs before `main`, since Rust's runtime ignores SIGPIPE without noting what it was.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_IGNORED: extern "C" fn() = {
    extern "C" fn note_ignored() {
        for signal in CAUGHT.into_iter().chain(RESET) {
            // SAFETY: all zeros is a valid action, and with no new action the call only reads.
            let handler = unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action);
                action.sa_sigaction
            };
            IGNORED.fetch_or(u32::from(handler == libc::SIG_IGN) << signal, Relaxed);
        }
    }
    note_ignored
};

fn was_ignored(signal: c_int) -> bool {
    IGNORED.load(Relaxed) & 1 << signal != 0
}

fn set_ignored(signal: c_int, ignored: bool) {
    // SAFETY: neither disposition runs any code.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Catches the signals that are not ignored. Unlike an ignored one, a caught one is reset by `exec`.
pub fn catch(with_usr1: bool) -> io::Result<Signals> {
    // With SIGCHLD ignored, the program's exit status would be thrown away.
    set_ignored(SIGCHLD, false);
    Signals::new(
        CAUGHT.into_iter().filter(|&signal| !was_ignored(signal)).chain(with_usr1.then_some(SIGUSR1)),
    )
}

/// For a process that runs no program: has a signal that would end it call `tidy` first, on another thread.
pub fn tidy_before_dying(tidy: fn()) -> io::Result<()> {
    let mut signals = catch(false)?;
    let wait = move || {
        if let Some(signal) = signals.forever().next() {
            tidy();
            exit_as(ExitStatus::from_raw(signal));
            std::process::exit(128 + signal);
        }
    };
    std::thread::Builder::new().spawn(wait).map(drop)
}

/// Makes the program start with the dispositions that the supervisor started with.
pub fn restore_in(program: &mut Command) {
    let restore = || {
        for signal in CAUGHT.into_iter().chain(RESET) {
            set_ignored(signal, was_ignored(signal));
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure calls only `signal`, which is async-signal-safe.
    unsafe { program.pre_exec(restore) };
}

/// Ends this process by the signal that ended the program, or else gives the program's exit status.
pub fn exit_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // Our core would only overwrite the program's. If this fails, that is the worst that happens.
    let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    set_ignored(signal, false);
    // SAFETY: all zeros is an empty set, and the pointers are to it.
    unsafe {
        let mut only: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
        libc::raise(signal);
    }
    // A container's first process cannot kill itself.
    ExitCode::from(128 + signal as u8)
}
