//! A session that the program itself starts and stops.
//!
//! It lasts as long as the process, and has a new recorder for each recording. Between recordings its window is shut, and it
//! keeps what it would have told a recorder, so that the next one can be told it all.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use gpureel_format::fact::{Fact, Mode};
use gpureel_ring::wire::Record;
use gpureel_ring::{Flag, MIN_RING_BYTES, Region, Settings, handover};

use crate::outlet::lock;
use crate::{Session, attachment, clock};

/// Whether this process's session is to be resident, and whether it is for captures. A fork child inherits both.
static WANTED: AtomicBool = AtomicBool::new(false);
static FOR_CAPTURES: AtomicBool = AtomicBool::new(false);

const RECORDED: &str = "this process is already being recorded by the gpureel command or its preloaded library; \
                        run it without, or mark the part with a range and record with --start range:NAME";

/// The facts so far. This is locked after the strings and before the arena.
#[derive(Default)]
pub struct Resident(Mutex<Vec<Fact<'static>>>);

impl Resident {
    pub fn keep(&self, session: &Session, fact: Fact<'static>) {
        let mut facts = lock(&self.0);
        match fact {
            Fact::Loss(_) => {}
            // A vendor that attaches again describes the machine again.
            Fact::Device(_) | Fact::Link(_) | Fact::Library(_) if facts.contains(&fact) => return,
            _ => facts.push(fact),
        }
        tell(session, fact);
    }
}

fn tell(session: &Session, fact: Fact<'static>) {
    if session.settings().capture || !matches!(fact, Fact::Obstacle(_)) {
        session.outlet.send(&Record(fact));
    }
}

pub fn is_wanted() -> bool {
    WANTED.load(Acquire)
}

pub fn new_session() -> Option<Session> {
    clock::set_origin(clock::origin() + clock::now().0);
    let settings =
        Settings { capture: FOR_CAPTURES.load(Acquire), ring_bytes: MIN_RING_BYTES, ..Settings::default() };
    Some(Session::new(Box::leak(Box::new(Region::create(settings).ok()?.0)), true))
}

/// Gives this process a resident session, unless something else records it.
pub fn reside(is_preloaded: bool) -> Result<&'static Session, &'static str> {
    let has_recorder = std::env::var_os(handover::SOCKET_VARIABLE).is_some_and(|name| !name.is_empty());
    if is_preloaded || has_recorder || attachment::current().is_some_and(|session| !session.is_resident()) {
        return Err(RECORDED);
    }
    WANTED.store(true, Release);
    attachment::try_again();
    attachment::attach().ok_or(match attachment::current() {
        Some(_) => "recording has failed in this process, as was said at the time, and cannot start again",
        None => "cannot make shared memory; raise `ulimit -v` and `ulimit -f`",
    })
}

impl Session {
    /// Whether the program starts and stops it.
    #[inline]
    pub fn is_resident(&self) -> bool {
        self.resident.is_some()
    }

    /// Whether it is resident, and this call lies outside any recording. Its work then need not be timed.
    #[inline]
    pub fn passes_over(&self, call: u64) -> bool {
        self.is_resident() && !self.window.admits(call)
    }

    /// Makes a resident session, and those of its fork children, ready for captures. No GPU may be in use yet.
    pub fn prepare_for_captures(&self) {
        FOR_CAPTURES.store(true, Release);
        self.follow_for_captures();
    }

    /// Connects to a recording's recorder, and tells it all that is known. The window is still shut.
    pub fn link(&self, socket: &[u8]) -> Result<(), String> {
        let resident = self.resident.as_ref().ok_or(RECORDED)?;
        let region = handover::request(socket).and_then(Region::open);
        let region = region.map_err(|error| format!("the recorder cannot be reached: {error}"))?;
        if region.settings().capture && self.mode() != Mode::Capture {
            return Err("this process was not prepared for a capture".into());
        }
        let strings = lock(&self.strings);
        let facts = lock(&resident.0);
        self.outlet.link(Box::leak(Box::new(region)));
        if self.skips_nodes.load(Acquire) {
            self.note_skipped_node();
        }
        let mut strings = Vec::from_iter(strings.iter());
        strings.sort_by_key(|(_, text)| text.0);
        for (bytes, &text) in strings {
            self.define(text, bytes);
        }
        for &fact in facts.iter() {
            tell(self, fact);
        }
        self.flusher.wake();
        Ok(())
    }

    /// Ends a recording whose window has shut. `flush` has the vendors deliver what they hold.
    pub fn unlink(&self, flush: impl FnOnce()) {
        self.flusher.between_flushes(flush);
        self.window.forget();
        if self.outlet.is_linked() {
            self.outlet.header().raise(Flag::Flushed);
        }
        self.outlet.unlink();
    }

    /// Gives back the memory of the last recording, whose recorder has finished.
    pub fn release(&self) {
        if self.is_resident() && !self.outlet.is_linked() {
            self.outlet.region().discard();
        }
    }

    /// Forgets the streams that have been described, for a vendor that will number them afresh.
    pub fn forget_streams(&self) {
        if let Some(Resident(facts)) = &self.resident {
            lock(facts).retain(|fact| !matches!(fact, Fact::Stream(_)));
        }
    }
}
