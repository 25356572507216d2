//! Which session, if any, is this process's.

use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::time::Duration;

use gpureel_ring::{Region, handover};

use crate::guard::{self, Errno};
use crate::{Session, clock, outlet, resident, standalone};

/// Null, or a leaked session.
static CURRENT: AtomicPtr<Session> = AtomicPtr::new(null_mut());
/// The pids that last began and finished attaching. A lock would not do: a fork child could inherit it
/// held, while a pid that is not its own simply reads as "not yet".
static BEGUN: AtomicU32 = AtomicU32::new(0);
static FINISHED: AtomicU32 = AtomicU32::new(0);
static HANDLERS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Connects this process to the recorder, unless it has tried already. A fork child starts afresh.
///
/// Gives `None` if the program is not being recorded or, having said so, if the recorder is gone.
pub fn attach() -> Option<&'static Session> {
    let _errno = Errno::save();
    let pid = std::process::id();
    if BEGUN.swap(pid, AcqRel) != pid {
        abandon();
        if let Ok(Some(session)) = std::panic::catch_unwind(connect) {
            CURRENT.store(Box::into_raw(Box::new(session)), Release);
        }
        FINISHED.store(pid, Release);
    }
    while FINISHED.load(Acquire) != pid {
        std::thread::sleep(Duration::from_micros(100));
    }
    session()
}

/// This process's session, for as long as it is recording.
#[inline]
pub fn session() -> Option<&'static Session> {
    current().filter(|session| session.outlet.is_open())
}

/// This process's [`session()`], for code that may run in a child that no fork handler has seen, as after
/// `vfork`.
pub fn own_session() -> Option<&'static Session> {
    session().filter(|session| session.pid == std::process::id())
}

#[inline]
pub fn current() -> Option<&'static Session> {
    // SAFETY: a session is never freed.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

/// Forgets that this process has found nothing to attach to.
pub fn try_again() {
    if current().is_none() && FINISHED.load(Acquire) == std::process::id() {
        FINISHED.store(0, Release);
        BEGUN.store(0, Release);
    }
}

fn install_handlers() {
    if !HANDLERS_INSTALLED.swap(true, AcqRel) {
        guard::silence_panics();
        // SAFETY: the handler touches only atomics, as a fork child must.
        unsafe { libc::pthread_atfork(None, None, Some(abandon)) };
    }
}

fn connect() -> Option<Session> {
    if resident::is_wanted() {
        install_handlers();
        return resident::new_session();
    }
    let socket = std::env::var_os(handover::SOCKET_VARIABLE)
        .or_else(standalone::start_recorder)
        .filter(|name| !name.is_empty())?;
    install_handlers();
    match handover::request(socket.as_bytes()).and_then(Region::open) {
        Ok(region) => {
            clock::set_origin(region.settings().origin);
            Some(Session::new(Box::leak(Box::new(region)), false))
        }
        Err(error) => {
            let pid = std::process::id();
            outlet::say(&format!("process {pid} is not recorded: the recorder cannot be reached: {error}"));
            None
        }
    }
}

/// Forgets the parent's session in a fork child. Its region is not mapped there, and its locks may be
/// held by threads that do not exist there, so nothing of it can be used or even dropped.
extern "C" fn abandon() {
    if let Some(inherited) = current() {
        inherited.outlet.close();
        CURRENT.store(null_mut(), Release);
    }
}
