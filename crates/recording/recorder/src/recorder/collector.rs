//! Copies messages out of every guest's rings, and notices when a guest has gone.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use gpureel_format::{ProcessId, Time};
use gpureel_ring::{Consumer, Corrupt, Flag, Lane, Region};

use super::backlog::{Backlog, Delivery};
use super::listener::NewProcess;
use super::procfs::Identity;
use super::{Clock, announce};
use crate::protocol::{Exit, News, Order};

/// A guest makes no system call to wake the collector, so it polls: faster while the rings are filling.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// How often it looks for guests that have gone.
const TICK: Duration = Duration::from_millis(20);
/// How long children may outlive the program before the user is told of the wait.
const QUIET_WAIT_NS: u64 = 200_000_000;
/// The size of a delivery: for the arena, enough pieces to keep 16 cores busy.
const ARENA_BATCH_BYTES: usize = 16 << 20;
/// That of a whole ring of the usual size, since cutting one takes a walk through its messages.
const RING_BATCH_BYTES: usize = 4 << 20;

/// What the collector hears from other threads.
pub enum Notice {
    Arrived(NewProcess),
    Order(Order),
    SupervisorGone,
}

struct RecordedProcess {
    id: ProcessId,
    identity: Identity,
    /// `None` if there is nothing to read there.
    region: Option<Arc<Region>>,
    arena: Consumer,
    rings: Vec<Consumer>,
    /// Whether the last drain found anything, or an order that was held. The next can then raise the watermark.
    is_watermark_behind: bool,
}

impl RecordedProcess {
    /// Delivers all that has been pushed so far, and gives whether a ring is filling fast.
    fn drain(&mut self, backlog: &Backlog) -> bool {
        let Some(region) = self.region.clone() else { return false };
        self.drain_region(&region, backlog).unwrap_or_else(|Corrupt| {
            self.region = None;
            backlog.expect(0);
            backlog.put(Delivery::Corrupt(self.id));
            false
        })
    }

    /// A message refers only to what entered the arena before it was pushed. So the rings are looked at
    /// before the arena, and read after it.
    fn drain_region(&mut self, region: &Region, backlog: &Backlog) -> Result<bool, Corrupt> {
        let last_order_not_held = region.header().last_order_not_held();
        self.rings.resize_with(region.header().rings_used().max(self.rings.len()), Consumer::default);
        for (ring, consumer) in self.rings.iter_mut().enumerate() {
            consumer.look(&region.ring(ring))?;
        }
        self.arena.look(&region.arena())?;
        let pending = || self.rings.iter().chain([&self.arena]).map(Consumer::pending);
        let filling = pending().any(|bytes| bytes > region.settings().ring_bytes / 8);
        let pending_bytes = pending().sum();
        backlog.expect(pending_bytes);

        let deliver = |consumer: &mut Consumer, lane: Lane<'_>, is_arena| {
            let mut messages = Vec::new();
            consumer.pop(
                &lane,
                if is_arena { ARENA_BATCH_BYTES } else { RING_BATCH_BYTES },
                &mut messages,
            )?;
            backlog.put(Delivery::Messages { process: self.id, messages, is_arena });
            Ok(())
        };
        while self.arena.pending() > 0 {
            deliver(&mut self.arena, region.arena(), true)?;
        }
        // Rings take turns, which keeps a kernel near its call however far behind we are.
        while self.rings.iter().any(|consumer| consumer.pending() > 0) {
            for (ring, consumer) in
                self.rings.iter_mut().enumerate().filter(|(_, reader)| reader.pending() > 0)
            {
                deliver(consumer, region.ring(ring), false)?;
            }
        }
        let is_behind = pending_bytes > 0 || last_order_not_held != u64::MAX;
        let was_behind = std::mem::replace(&mut self.is_watermark_behind, is_behind);
        if region.settings().capture && (is_behind || was_behind) {
            backlog.put(Delivery::Drained { process: self.id, last_order_not_held });
        }
        Ok(filling)
    }
}

pub struct Collector<'b> {
    clock: Clock,
    backlog: &'b Backlog,
    guests: Vec<RecordedProcess>,
    last_id: u32,
    /// The process that the supervisor started.
    root: Option<Identity>,
    root_ended: Option<(Time, Exit)>,
    supervised: bool,
    wait_announced: bool,
    /// What the user has signalled, which holds for guests that come later too.
    signals: Vec<Flag>,
}

impl<'b> Collector<'b> {
    pub fn new(clock: Clock, backlog: &'b Backlog) -> Self {
        Collector {
            clock,
            backlog,
            guests: Vec::new(),
            last_id: 0,
            root: None,
            root_ended: None,
            supervised: true,
            wait_announced: false,
            signals: Vec::new(),
        }
    }

    /// Runs until the program and every guest have ended.
    pub fn run(mut self, notices: &Receiver<Notice>) {
        let mut nap = LONGEST_NAP;
        let mut next_tick = Time(0);
        loop {
            let first = notices.recv_timeout(if self.guests.is_empty() { TICK } else { nap });
            for notice in first.into_iter().chain(notices.try_iter()) {
                self.heed(notice);
                next_tick = Time(0);
            }

            let now = self.clock.now();
            let filling =
                self.guests.iter_mut().filter_map(|guest| guest.drain(self.backlog).then_some(())).count()
                    > 0;
            nap = if filling { SHORTEST_NAP } else { LONGEST_NAP.min(nap * 2) };

            if now >= next_tick {
                next_tick = now.after(TICK.as_nanos() as u64);
                self.backlog.put(Delivery::Tick(now));
                self.look_for_endings(now);
            }
            if let Some((_, exit)) = self.root_ended.filter(|_| self.guests.is_empty()) {
                self.backlog.set_awaited(true);
                return self.backlog.put(Delivery::Finished(self.clock.now(), exit));
            }
        }
    }

    fn heed(&mut self, notice: Notice) {
        match notice {
            Notice::Arrived(arrival) => {
                // A pid that comes again has been through an exec, or is another process's by now.
                self.end_guests(false, |guest| guest.identity.pid == arrival.identity.pid);
                self.last_id += 1;
                let id = ProcessId(self.last_id);
                let identity = arrival.identity;
                let region = arrival.region.clone();
                self.guests.push(RecordedProcess {
                    id,
                    identity,
                    region,
                    arena: Consumer::default(),
                    rings: Vec::new(),
                    is_watermark_behind: false,
                });
                self.backlog.put(Delivery::Began(id, arrival));
            }
            Notice::Order(Order::Started { pid }) => self.root = Some(Identity::of(pid)),
            Notice::Order(Order::Ended(exit)) => self.end_root(exit),
            Notice::Order(Order::Finish) => {
                self.end_guests(false, |guest| !guest.identity.is_running());
                self.end_guests(true, |_| true);
            }
            Notice::Order(Order::Signal { to_start }) => {
                self.signals.push(if to_start { Flag::Start } else { Flag::Stop })
            }
            Notice::Order(Order::Snapshot) => {
                let now = self.clock.now();
                for guest in &mut self.guests {
                    guest.drain(self.backlog);
                }
                self.backlog.put(Delivery::Tick(now));
                self.backlog.put(Delivery::Snapshot);
            }
            Notice::SupervisorGone => self.supervised = false,
        }
        for region in self.guests.iter().filter_map(|guest| guest.region.as_ref()) {
            for &flag in &self.signals {
                region.header().raise(flag);
            }
        }
    }

    fn end_root(&mut self, exit: Exit) {
        self.root_ended = Some((self.clock.now(), exit));
        self.backlog.set_awaited(true);
        let root = self.root.take().map(|root| root.pid);
        self.end_guests(matches!(exit, Exit::Signal(_)), |guest| Some(guest.identity.pid) == root);
    }

    fn look_for_endings(&mut self, now: Time) {
        if !self.supervised && self.root_ended.is_none() && !self.root.is_some_and(|root| root.is_running()) {
            self.end_root(Exit::Unknown);
        }
        // The root's end is the supervisor's to report, since only it can tell how the root ended.
        let root = self.root.map(|root| root.pid);
        let root_unknown = self.root.is_none() && self.root_ended.is_none();
        self.end_guests(false, |guest| {
            !root_unknown && Some(guest.identity.pid) != root && !guest.identity.is_running()
        });

        let waited = self.root_ended.is_some_and(|(at, _)| now.since(at) > QUIET_WAIT_NS);
        if waited && !self.guests.is_empty() && !std::mem::replace(&mut self.wait_announced, true) {
            self.backlog.set_awaited(false);
            announce(News::WaitingFor(self.guests.iter().map(|guest| guest.identity.pid).collect()));
        }
    }

    fn end_guests(&mut self, cut_short: bool, has_ended: impl Fn(&RecordedProcess) -> bool) {
        for mut guest in self.guests.extract_if(.., |guest| has_ended(guest)) {
            let time = self.clock.now();
            if let Some(region) = &guest.region {
                region.header().raise(Flag::Dismissed);
            }
            guest.drain(self.backlog);
            // The watermark lags by one drain.
            guest.drain(self.backlog);
            self.backlog.put(Delivery::Ended { process: guest.id, time, cut_short });
        }
    }
}
