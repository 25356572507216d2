//! Each thread's own ring.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr;

use gpureel_format::fact::Thread;
use gpureel_ring::wire::Message;
use gpureel_ring::{Lane, Producer, Region};

use crate::attachment::own_session;
use crate::{Session, stacks};

/// What a thread does when its ring is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenFull {
    Wait,
    CountDrop,
}

struct Claim {
    /// A fork child's one thread inherits a claim on its parent's region, and each recording has a new region.
    region: *const Region,
    /// `None` if every ring was taken, which leaves this thread the arena.
    ring: Option<(usize, Producer<Lane<'static>>)>,
}

// None has a destructor, so all last through a thread's teardown and through `exit`.
thread_local! {
    static CLAIM: RefCell<Claim> = const { RefCell::new(Claim { region: ptr::null(), ring: None }) };
    /// The session that has been told of this thread, and the thread's id.
    static KNOWN: Cell<(*const Session, u32)> = const { Cell::new((ptr::null(), 0)) };
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

/// How many calls to a GPU's runtime this thread has recorded.
#[inline]
pub fn calls_so_far() -> u64 {
    CALLS.get()
}

#[inline]
pub fn count_call() {
    CALLS.set(CALLS.get() + 1);
}

/// This thread's id. The first use tells the recorder of the thread.
#[inline]
pub fn id(session: &Session) -> u32 {
    match KNOWN.get() {
        (known_to, tid) if ptr::eq(known_to, session) => tid,
        _ => introduce(session),
    }
}

#[cold]
fn introduce(session: &Session) -> u32 {
    let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
    KNOWN.set((session, tid));
    let name = session.intern(rustix::thread::name().unwrap_or_default().as_bytes());
    session.fact(Thread { tid, name, ..Thread::default() });
    tid
}

/// Sends a message through this thread's ring or, if it cannot go there, through the arena.
#[inline(always)]
pub fn send(session: &Session, message: &impl Message, when_full: WhenFull) {
    // Inside `with`, which is not inlined, the push would handle every kind of message.
    // SAFETY: the variable has no destructor, so it lasts as long as this thread.
    let claim = unsafe { &*CLAIM.with(ptr::from_ref) };
    // A signal handler may have interrupted a push.
    if let Ok(mut claim) = claim.try_borrow_mut() {
        if !ptr::eq(claim.region, session.outlet.region()) {
            *claim = claim_ring(session);
        }
        if let Some((_, producer)) =
            claim.ring.as_mut().filter(|(_, producer)| producer.admits(message.words()))
        {
            if message.push_to(producer) {
                return;
            }
            if when_full == WhenFull::Wait {
                session.outlet.push(producer, message);
            } else if session.outlet.is_wanted() {
                session.outlet.header().drop_call();
            }
            return;
        }
    }
    session.outlet.send(message);
}

#[cold]
fn claim_ring(session: &Session) -> Claim {
    if let Some(key) = session.thread_key {
        // SAFETY: the key is never deleted. Any value but null makes its destructor run.
        unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
    }
    let region = session.outlet.region();
    Claim { region, ring: region.header().claim_ring().map(|ring| (ring, Producer::new(region.ring(ring)))) }
}

/// Makes the key whose destructor gives a thread's ring, and its walker of stacks, back.
///
/// Such destructors run after those of thread-local variables, where programs do free GPU memory. A
/// call that comes later still claims a ring again, and the C library then runs the destructor again.
pub fn create_key() -> Option<libc::pthread_key_t> {
    extern "C" fn release(_: *mut c_void) {
        if let Some(session) = own_session() {
            stacks::release(session);
        }
        let claim = CLAIM.with(|claim| {
            let mut claim = claim.try_borrow_mut().ok()?;
            Some(std::mem::replace(&mut *claim, Claim { region: ptr::null(), ring: None }))
        });
        if let Some(Claim { region: claimed_in, ring: Some((ring, _)) }) = claim
            && let Some(region) = own_session()
                .map(|session| session.outlet.region())
                .filter(|&region| ptr::eq(region, claimed_in))
        {
            region.header().release_ring(ring);
        }
    }
    let mut key = 0;
    // SAFETY: the pointer is to a local, and the library that holds the destructor is never unloaded.
    (unsafe { libc::pthread_key_create(&mut key, Some(release)) } == 0).then_some(key)
}
