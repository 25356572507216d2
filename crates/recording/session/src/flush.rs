//! Makes the vendor deliver the device events that it holds: regularly, so that a killed program loses
//! few, and as the process ends, so that any other loses none.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use gpureel_ring::Flag;
use rustix::thread::futex;

use crate::attachment::own_session;
use crate::outlet::lock;
use crate::{Session, guard, now, shield};

/// A signal handler may have interrupted a thread that holds a lock which the flush needs.
const ABRUPT_END_WAIT: Duration = Duration::from_secs(2);
/// How long the flush thread sleeps between recordings, unless one starts.
const IDLE_PERIOD: Duration = Duration::from_secs(60);

/// Why a flush is wanted.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Flush {
    /// Time has passed.
    Periodic,
    /// The process is ending. No flush follows, unless it was ending by an `exec` and that fails.
    Last,
}

const RUNNING: u32 = 0;
/// The flush thread has been asked for the last flush.
const ASKED: u32 = 1;
/// It has done it.
const ANSWERED: u32 = 2;
/// `exit` has seen to it, or recording has stopped.
const RETIRED: u32 = 3;

type Callback = fn(&Session, Flush);

#[derive(Default)]
pub struct Flusher {
    /// One for each vendor, with its period.
    flushes: [OnceLock<(Duration, Callback)>; 2],
    /// A futex, since that is the one way to wait that is safe in a signal handler.
    phase: AtomicU32,
    /// Held during a flush.
    turn: Mutex<()>,
}

impl Flusher {
    fn run(&self, why: Flush) {
        shield(|session| {
            for (_, flush) in self.flushes.iter().filter_map(OnceLock::get) {
                flush(session, why);
            }
            if why == Flush::Last {
                session.end_ranges();
                session.explain_missed_window();
            }
            if why == Flush::Last && session.outlet.is_open() {
                session.outlet.header().raise(Flag::Flushed);
            }
        });
    }

    /// Does something that no flush may run beside.
    pub fn between_flushes<T>(&self, body: impl FnOnce() -> T) -> T {
        let _turn = lock(&self.turn);
        body()
    }

    fn advance(&self, from: u32, to: u32) -> bool {
        let advanced = self.phase.compare_exchange(from, to, SeqCst, SeqCst).is_ok();
        self.wake();
        advanced
    }

    fn retire(&self) {
        self.phase.store(RETIRED, SeqCst);
        self.wake();
    }

    // Waking cannot fail, and whoever waits looks at the phase again however the wait ends.
    pub fn wake(&self) {
        let _ = futex::wake(&self.phase, futex::Flags::PRIVATE, i32::MAX as u32);
    }

    fn wait_in(&self, phase: u32, at_most: Duration) {
        let timeout = futex::Timespec::try_from(at_most).unwrap_or_default();
        let _ = futex::wait(&self.phase, futex::Flags::PRIVATE, phase, Some(&timeout));
    }
}

pub fn start(session: &'static Session, period: Duration, flush: Callback) {
    let flushes = &session.flusher.flushes;
    // A vendor that has detached asks again each time that it attaches.
    let is_known = flushes.iter().filter_map(OnceLock::get).any(|known| std::ptr::fn_addr_eq(known.1, flush));
    if is_known || flushes.iter().position(|slot| slot.set((period, flush)).is_ok()) != Some(0) {
        return;
    }
    // SAFETY: the library that holds the handler is never unloaded.
    unsafe { libc::atexit(at_exit) };
    let thread = std::thread::Builder::new().name("gpureel-flush".into());
    if let Err(error) = with_signals_blocked(|| thread.spawn(|| flush_regularly(session))) {
        session.fail(&format!("recording stopped, since a thread could not be started: {error}"));
    }
}

/// A new thread inherits this mask, so none of the program's signals is ever delivered to ours.
fn with_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each set is a local, and is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = body();
    // SAFETY: the call above has initialised the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    result
}

fn flush_regularly(session: &Session) {
    let flusher = &session.flusher;
    loop {
        let phase = flusher.phase.load(SeqCst);
        if phase != ASKED {
            let periods = flusher.flushes.iter().filter_map(|slot| Some(slot.get()?.0));
            let is_idle = session.is_resident() && !session.outlet.is_linked();
            flusher.wait_in(phase, if is_idle { IDLE_PERIOD } else { periods.min().unwrap_or_default() });
        }
        let _turn = lock(&flusher.turn);
        match flusher.phase.load(SeqCst) {
            _ if !session.outlet.is_wanted() && !session.outlet.is_open() => return flusher.retire(),
            RUNNING => flusher.run(Flush::Periodic),
            ASKED => {
                flusher.run(Flush::Last);
                if !flusher.advance(ASKED, ANSWERED) {
                    // The asker stopped waiting, and its exec has failed.
                    session.outlet.header().lower(Flag::Flushed);
                }
            }
            ANSWERED => {}
            _ => return,
        }
    }
}

extern "C" fn at_exit() {
    // A signal handler has called `exit` in the middle of a hook, which may hold locks that a flush needs.
    if guard::is_inside() {
        return before_abrupt_end();
    }
    let Some(Session { flusher, .. }) = own_session() else { return };
    let _turn = lock(&flusher.turn);
    if matches!(flusher.phase.load(SeqCst), RUNNING | ASKED) {
        flusher.run(Flush::Last);
    }
    flusher.retire();
}

/// Has the last flush done before an `_exit` or an `exec`, waiting at most two seconds. It is safe in a
/// signal handler and in a `vfork` child, where it does nothing.
pub fn before_abrupt_end() {
    let Some(Session { flusher, .. }) =
        own_session().filter(|session| session.flusher.flushes[0].get().is_some())
    else {
        return;
    };
    flusher.advance(RUNNING, ASKED);
    let deadline = now().after(ABRUPT_END_WAIT.as_nanos() as u64);
    while flusher.phase.load(SeqCst) == ASKED && now() < deadline {
        flusher.wait_in(ASKED, Duration::from_nanos(deadline.since(now())));
    }
}

/// Takes back [`before_abrupt_end`], under the same guarantees. It leaves `errno` alone.
pub fn after_failed_exec() {
    let Some(Session { flusher, outlet, .. }) = own_session() else { return };
    if !flusher.advance(ASKED, RUNNING) && flusher.phase.load(SeqCst) == ANSWERED {
        outlet.header().lower(Flag::Flushed);
        flusher.advance(ANSWERED, RUNNING);
    }
}
