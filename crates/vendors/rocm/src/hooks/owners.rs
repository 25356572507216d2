//! Which call wrote each packet.
//!
//! Streams share queues, and HSA shows us every valid packet of a queue on whichever thread rings its doorbell.
//! A packet can therefore be shown on another thread than its writer's: it may lie behind one that is still
//! being written, or the queue may be full. But its writer has first reserved its place, which tells its owner.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use gpureel_capture::lock;

use super::current::{Current, as_part_of, with_current};
use super::{hook, shield};

/// How long a call waits for its packets to be shown. Any that are shown later belong to no call.
const PATIENCE: Duration = Duration::from_secs(10);

/// The [`Owners`] of every queue.
static ALL: Mutex<Vec<&'static Owners>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// The address of a [`Current`], which [`wait_until_shown`] takes off every list before it goes.
    Call(usize),
    NoCall,
    Hook,
}

/// The places in one queue that are reserved, and whose packets have not been shown.
#[derive(Default)]
pub struct Owners(Mutex<VecDeque<(Range<u64>, Owner)>>);

impl Owners {
    pub fn for_new_queue() -> &'static Owners {
        let owners = Box::leak(Box::default());
        lock(&ALL).push(owners);
        owners
    }

    /// Notes that this thread is about to write packets at these places.
    pub fn reserve(&self, places: Range<u64>, is_hook: bool) {
        let owner = with_current(|current| match current {
            _ if is_hook => Owner::Hook,
            Some(current) => {
                current.unshown.fetch_add(places.end - places.start, Ordering::Relaxed);
                Owner::Call(std::ptr::from_ref(current).expose_provenance())
            }
            None => Owner::NoCall,
        });
        lock(&self.0).push_back((places, owner));
    }

    /// Runs `follow` as part of the call that wrote the packet at a place, unless a hook wrote it.
    pub fn show(&self, place: u64, follow: impl FnOnce(&'static super::Tracer)) {
        let mut reserved = lock(&self.0);
        // A program that uses HSA itself has other ways to take a place.
        let Some(index) = reserved.iter().position(|(places, _)| places.contains(&place)) else {
            return hook(follow).unwrap_or_default();
        };
        let (places, owner) = reserved[index].clone();
        if places.end == place + 1 {
            reserved.remove(index);
        }
        match owner {
            Owner::Hook => {}
            Owner::NoCall => _ = as_part_of(None, || shield(follow)),
            Owner::Call(address) => {
                let current = std::ptr::with_exposed_provenance::<Current>(address);
                // SAFETY: the call does not end while this packet is unshown, except by taking the lock that
                // is held here. The count is the last of it to be touched.
                unsafe {
                    as_part_of(Some(&*current), || shield(follow));
                    (*current).unshown.fetch_sub(1, Ordering::Release);
                }
            }
        }
    }
}

/// Comes as a call ends, and waits until its packets have been shown. That takes as long as another thread
/// needs to finish a packet, or as a full queue needs to make room, which a call waits for in any case.
#[inline]
pub fn wait_until_shown(current: &Current) {
    static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
    let are_all_shown = || current.unshown.load(Ordering::Acquire) == 0;
    if are_all_shown() {
        return;
    }
    let began = Instant::now();
    while began.elapsed() < PATIENCE && !HAS_GIVEN_UP.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_micros(20));
        if are_all_shown() {
            return;
        }
    }
    HAS_GIVEN_UP.store(true, Ordering::Relaxed);
    let this = Owner::Call(std::ptr::from_ref(current).addr());
    for owners in lock(&ALL).iter() {
        for (_, owner) in lock(&owners.0).iter_mut().filter(|(_, owner)| *owner == this) {
            *owner = Owner::NoCall;
        }
    }
}
