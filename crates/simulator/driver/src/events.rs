//! The KFD's events, on which the runtime's threads sleep until an interrupt.
//!
//! Two rules keep a wake-up from being lost. Setting an event wakes all who wait for it, and if nobody
//! does it stays set for the next to come. And an event has an age, which each setting raises: a thread
//! that names the age it last saw does not sleep if it has missed one, even one that another thread took.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use rustix::io::{Errno, Result};

use crate::machine::Device;
use crate::memory::Fault;
use crate::thread::lock;

/// A signal event's number is its slot in the runtime's page of mailboxes, so they can run out.
const SIGNAL_IDS: Range<u32> = 1..4096;
const OTHER_IDS: Range<u32> = 1 << 30..1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Set by a queue or by the program.
    Signal,
    /// Set by a GPU page fault.
    Memory,
    /// Set by things that never happen here, such as a reset.
    Other,
}

struct Event {
    kind: Kind,
    auto_reset: bool,
    set: bool,
    /// From 1, since a waiter that names 0 knows nothing of ages.
    age: u64,
    waiters: usize,
    fault: Option<(Device, Fault)>,
}

impl Event {
    fn raise(&mut self) {
        self.set = !self.auto_reset || self.waiters == 0;
        self.age += 1;
    }
}

/// What a waiter learns of an event that has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventOutcome {
    Age(u64),
    Fault(Device, Fault),
}

/// An event to wait for.
#[derive(Clone, Copy)]
pub struct AwaitedEvent {
    pub id: u32,
    /// Zero if the caller does not keep track.
    pub last_age: u64,
}

#[derive(Default)]
pub struct Events {
    events: Mutex<BTreeMap<u32, Event>>,
    changed: Condvar,
}

impl Events {
    pub fn create(&self, kind: Kind, auto_reset: bool) -> Result<u32> {
        let mut events = lock(&self.events);
        let mut ids = if kind == Kind::Signal { SIGNAL_IDS } else { OTHER_IDS };
        let id = ids.find(|id| !events.contains_key(id)).ok_or(Errno::NOSPC)?;
        events.insert(id, Event { kind, auto_reset, set: false, age: 1, waiters: 0, fault: None });
        Ok(id)
    }

    /// Destroys an event. Any wait for it fails.
    pub fn destroy(&self, id: u32) -> Result<()> {
        lock(&self.events).remove(&id).ok_or(Errno::INVAL)?;
        self.changed.notify_all();
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result<()> {
        let mut events = lock(&self.events);
        let event = events.get_mut(&id).filter(|event| event.kind == Kind::Signal).ok_or(Errno::INVAL)?;
        event.raise();
        if event.waiters > 0 {
            self.changed.notify_all();
        }
        Ok(())
    }

    /// Sets the signal events whose numbers end in a byte, which is as much as a wave can be relied on to
    /// send. Those who are woken in vain look at their signals and sleep again.
    pub fn set_all_ending_in(&self, byte: u8) {
        for id in (byte.into()..SIGNAL_IDS.end).step_by(256) {
            let _ = self.set(id);
        }
    }

    pub fn reset(&self, id: u32) -> Result<()> {
        lock(&self.events).get_mut(&id).map(|event| event.set = false).ok_or(Errno::INVAL)
    }

    /// Sets every memory event, and says whether there was one. They keep the first fault.
    pub fn raise_fault(&self, device: Device, fault: Fault) -> bool {
        let mut raised = false;
        for event in lock(&self.events).values_mut().filter(|event| event.kind == Kind::Memory) {
            event.fault.get_or_insert((device, fault));
            event.raise();
            raised = true;
        }
        self.changed.notify_all();
        raised
    }

    /// Waits for all of the events or for any, and gives the news of each. `None` is a timeout.
    pub fn wait(
        &self,
        wanted: &[AwaitedEvent],
        all: bool,
        timeout: Duration,
    ) -> Result<Option<Vec<Option<EventOutcome>>>> {
        let mut events = lock(&self.events);
        if !wanted.iter().all(|event| events.contains_key(&event.id)) {
            return Err(Errno::INVAL);
        }
        // For each event, the age at which it has not happened yet. No event has the age 0.
        let mut stale = Vec::with_capacity(wanted.len());
        for AwaitedEvent { id, last_age } in wanted {
            let event = events.get_mut(id).ok_or(Errno::INVAL)?;
            let missed = event.kind == Kind::Signal && *last_age != 0 && *last_age != event.age;
            stale.push((id, if event.set || missed { 0 } else { event.age }));
            event.set &= !event.auto_reset;
            event.waiters += 1;
        }

        let outcome = |events: &BTreeMap<u32, Event>| {
            let outcome = stale.iter().map(|&(id, stale)| {
                let event = events.get(id).ok_or(Errno::IO)?;
                let outcome = event.fault.map_or(EventOutcome::Age(event.age), |(device, fault)| {
                    EventOutcome::Fault(device, fault)
                });
                Ok((event.age != stale).then_some(outcome))
            });
            let outcome = outcome.collect::<Result<Vec<_>>>()?;
            let over =
                if all { outcome.iter().all(Option::is_some) } else { outcome.iter().any(Option::is_some) };
            Ok(over.then_some(outcome))
        };
        let waited = self.changed.wait_timeout_while(events, timeout, |events| outcome(events) == Ok(None));
        (events, _) = waited.unwrap_or_else(PoisonError::into_inner);

        for AwaitedEvent { id, .. } in wanted {
            // The event may have been destroyed meanwhile, and its number given to another.
            events.entry(*id).and_modify(|event| event.waiters = event.waiters.saturating_sub(1));
        }
        outcome(&events)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn has_happened(events: &Events, id: u32, last_age: u64) -> bool {
        events.wait(&[AwaitedEvent { id, last_age }], false, Duration::ZERO).unwrap().is_some()
    }

    /// Runs `then` once two threads are waiting for a new event, and gives what they got.
    fn with_two_waiters(then: impl FnOnce(&Events, u32)) -> [Result<Option<Vec<Option<EventOutcome>>>>; 2] {
        let events = Events::default();
        let id = events.create(Kind::Signal, true).unwrap();
        thread::scope(|scope| {
            let wait = || events.wait(&[AwaitedEvent { id, last_age: 0 }], false, Duration::from_secs(60));
            let waiters = [scope.spawn(wait), scope.spawn(wait)];
            while lock(&events.events)[&id].waiters < 2 {
                thread::yield_now();
            }
            then(&events, id);
            waiters.map(|waiter| waiter.join().unwrap())
        })
    }

    #[test]
    fn a_setting_that_nobody_waited_for_is_kept_for_one_waiter_and_seen_by_age_by_the_rest() {
        let events = Events::default();
        let id = events.create(Kind::Signal, true).unwrap();
        assert!(!has_happened(&events, id, 1));
        events.set(id).unwrap();
        assert!(has_happened(&events, id, 0));
        assert!(!has_happened(&events, id, 0));
        assert!(has_happened(&events, id, 1));
        assert!(!has_happened(&events, id, 2));
    }

    #[test]
    fn one_setting_wakes_every_waiter() {
        for outcome in with_two_waiters(|events, id| events.set(id).unwrap()) {
            assert_eq!(outcome, Ok(Some(vec![Some(EventOutcome::Age(2))])));
        }
    }

    #[test]
    fn a_wave_reaches_an_event_by_the_last_byte_of_its_number() {
        let events = Events::default();
        let ids = Vec::from_iter((0..300).map(|_| events.create(Kind::Signal, true).unwrap()));
        events.set_all_ending_in(7);
        assert_eq!(Vec::from_iter(ids.into_iter().filter(|&id| has_happened(&events, id, 0))), [7, 263]);
    }

    #[test]
    fn destroying_an_event_fails_its_waiters() {
        assert_eq!(
            with_two_waiters(|events, id| events.destroy(id).unwrap()),
            [Err(Errno::IO), Err(Errno::IO)]
        );
    }

    #[test]
    fn waiting_for_all_needs_all() {
        let events = Events::default();
        let wanted =
            [(); 2].map(|()| AwaitedEvent { id: events.create(Kind::Signal, false).unwrap(), last_age: 0 });
        events.set(wanted[0].id).unwrap();
        assert_eq!(events.wait(&wanted, true, Duration::ZERO), Ok(None));
        assert_eq!(
            events.wait(&wanted, false, Duration::ZERO),
            Ok(Some(vec![Some(EventOutcome::Age(2)), None]))
        );
        events.set(wanted[1].id).unwrap();
        assert!(events.wait(&wanted, true, Duration::ZERO).unwrap().is_some());
    }
}
