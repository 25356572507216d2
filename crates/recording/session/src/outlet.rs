//! The way to the recorder: the arena, waiting for room, and giving up.

use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gpureel_ring::wire::Message;
use gpureel_ring::{Flag, HEARTBEAT, Header, Lane, Producer, Region};

use crate::now;

const NAP: Duration = Duration::from_micros(50);
/// A machine or container that was frozen wakes with a stale heartbeat. Before believing one, a waiter
/// spends this many naps of its own, which gives the recorder time for a few beats.
const LEAST_NAPS: u32 = (3 * HEARTBEAT.as_micros() / NAP.as_micros()) as u32;

const RECORDER_GONE: &str = "the recorder was killed or stopped, so recording ends here; the program runs on";

pub struct Outlet {
    /// Not mapped in a fork child, where the outlet is closed. Nothing may touch it unless it was open.
    region: AtomicPtr<Region>,
    open: AtomicBool,
    /// Whether it outlasts its recorders.
    is_resident: bool,
    /// Whether a recorder reads the region.
    linked: AtomicBool,
    arena: Mutex<Producer<Lane<'static>>>,
}

/// Locks a mutex. A panic under it has closed the outlet, so what it guards no longer matters.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells the user directly, in one write.
pub fn say(message: &str) {
    // With stderr closed there is nobody to tell.
    let _ = std::io::stderr().write_all(format!("gpureel: {message}\n").as_bytes());
}

impl Outlet {
    /// A resident outlet begins with a region that nobody reads.
    pub fn new(region: &'static Region, is_resident: bool) -> Outlet {
        region.header().raise(Flag::Attached);
        Outlet {
            region: AtomicPtr::new(std::ptr::from_ref(region).cast_mut()),
            open: AtomicBool::new(true),
            is_resident,
            linked: AtomicBool::new(!is_resident),
            arena: Mutex::new(Producer::new(region.arena())),
        }
    }

    #[inline]
    pub fn region(&self) -> &'static Region {
        // SAFETY: it was stored from a reference that lasts for ever.
        unsafe { &*self.region.load(Acquire) }
    }

    /// Leads to a new recorder.
    pub fn link(&self, region: &'static Region) {
        region.header().raise(Flag::Attached);
        *lock(&self.arena) = Producer::new(region.arena());
        self.region.store(std::ptr::from_ref(region).cast_mut(), Release);
        self.linked.store(true, Release);
    }

    /// Leaves the recorder, and unless it is resident, closes. Gives whether it was this call that did.
    pub fn unlink(&self) -> bool {
        if self.is_resident { self.linked.swap(false, Relaxed) } else { self.close() }
    }

    #[inline]
    pub fn is_linked(&self) -> bool {
        self.is_open() && self.linked.load(Acquire)
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.open.load(Relaxed)
    }

    /// Stops recording without a word. Gives whether it was this call that did.
    pub fn close(&self) -> bool {
        self.open.swap(false, Relaxed)
    }

    pub fn header(&self) -> &'static Header {
        self.region().header()
    }

    /// Stops recording, and leaves the reason for the recorder. With no recorder, says it here.
    pub fn fail(&self, message: &str) {
        let was_linked = self.linked.load(Acquire);
        match self.close() {
            true if was_linked => self.explain(message),
            true => say(message),
            false => {}
        }
    }

    fn explain(&self, message: &str) {
        if self.header().has(Flag::Dismissed) {
            return;
        }
        if self.header().is_silent(now().0) {
            self.header().raise(Flag::GaveUp);
            say(message);
        }
        self.header().fail(message);
    }

    /// Leaves a recorder that wants no more. Gives whether there still is one.
    pub fn is_wanted(&self) -> bool {
        if self.is_linked() && self.header().has(Flag::Dismissed) {
            self.unlink();
        }
        self.is_linked()
    }

    /// The arena, for a run of messages that nothing may come between.
    pub fn arena(&self) -> Option<MutexGuard<'_, Producer<Lane<'static>>>> {
        self.is_linked().then(|| lock(&self.arena))
    }

    /// Sends one message through the arena.
    #[inline(never)]
    pub fn send(&self, message: &impl Message) {
        if let Some(mut arena) = self.arena() {
            self.push(&mut arena, message);
        }
    }

    /// Pushes a message, waiting for room for as long as the recorder lives. If it gives `false`, the
    /// recorder has been left.
    #[cold]
    pub fn push(&self, producer: &mut Producer<Lane<'static>>, message: &impl Message) -> bool {
        if !producer.admits(message.words()) {
            self.fail("recording stopped at a call whose arguments are too large to record");
        }
        let mut naps = 0u32;
        while self.is_wanted() {
            if message.push_to(producer) {
                return true;
            }
            naps = naps.saturating_add(1);
            if naps > LEAST_NAPS && self.header().is_silent(now().0) && self.unlink() {
                self.explain(RECORDER_GONE);
            }
            std::thread::sleep(NAP);
        }
        false
    }
}
