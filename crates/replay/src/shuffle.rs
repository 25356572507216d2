//! Another legal order for the work in streams.
//!
//! Work is held back until the host waits for it. Of the operations that are then free to run, the one that
//! the program issued first goes last, and the seed chooses among the others. So wherever the program relied
//! on one stream's work ending before another's, with nothing to make it so, the two change places.

use std::collections::{BTreeMap, HashMap, VecDeque};

use gpureel_format::op::Op;
use gpureel_format::{Handle, HeldOp};

use crate::Result;
use crate::stream_order::{Dependency, StreamOrder, StreamPoint};

/// Past this many operations, all that is held back runs.
const MOST_HELD: usize = 1 << 16;

/// An operation in a stream that has not been reached yet.
struct Queued<T> {
    /// The operation and its tag, if it is work. Any other only holds its place in the order.
    work: Option<(HeldOp, T)>,
    /// Its position in the recorded order.
    sequence: u64,
    /// The points of other streams that it waits for.
    after: Vec<StreamPoint>,
}

/// Reorders operations. Each comes with a tag of type `T`, which is handed back when it runs.
pub struct Shuffle<T> {
    random: fastrand::Rng,
    order: StreamOrder,
    /// By stream. No queue is empty.
    queues: BTreeMap<Handle, VecDeque<Queued<T>>>,
    /// How many of each stream's operations have run.
    done: HashMap<Handle, u64>,
    last_sequence: u64,
    /// How many operations the queues hold in all.
    held: usize,
}

impl<T> Shuffle<T> {
    pub fn new(seed: u64) -> Self {
        Shuffle {
            random: fastrand::Rng::with_seed(seed),
            order: StreamOrder::default(),
            queues: BTreeMap::new(),
            done: HashMap::new(),
            last_sequence: 0,
            held: 0,
        }
    }

    /// Takes the next operation, and calls `run` for each that can be held back no longer. `run` has to let its operation
    /// end before it returns.
    pub fn push(
        &mut self,
        op: &Op<'_>,
        tag: T,
        run: &mut impl FnMut(&Op<'_>, T) -> Result<()>,
    ) -> Result<()> {
        // These change what held work would find, or wait for work that cannot be identified.
        let is_barrier = match op {
            Op::FreeInStream(_) | Op::SetLimit(_) | Op::DestroyStream(_) | Op::WaitForValue(_) => true,
            Op::FunctionAttribute(change) => self.holds_launch_of(change.function),
            _ => false,
        };
        if is_barrier || self.held >= MOST_HELD {
            self.finish(run)?;
        }
        match self.order.add(op) {
            Dependency::InStream { at, after } if op.is_work() => {
                self.enqueue(at.stream, after, Some((HeldOp::new(op), tag)));
                Ok(())
            }
            Dependency::InStream { at, after } => {
                self.enqueue(at.stream, after, None);
                // Work runs one operation at a time, so the backend needs no events to order it.
                let only_orders_work = matches!(op, Op::RecordEvent(_) | Op::StreamWait(_));
                if only_orders_work { Ok(()) } else { run(op, tag) }
            }
            Dependency::HostWait(points) => {
                self.run_until(&points, run)?;
                run(op, tag)
            }
            Dependency::None => run(op, tag),
        }
    }

    /// Runs all that is held back.
    pub fn finish(&mut self, run: &mut impl FnMut(&Op<'_>, T) -> Result<()>) -> Result<()> {
        self.run_until(&self.order.ends_of_all_streams(), run)
    }

    fn enqueue(&mut self, stream: Handle, after: Vec<StreamPoint>, work: Option<(HeldOp, T)>) {
        self.last_sequence += 1;
        self.held += 1;
        self.queues.entry(stream).or_default().push_back(Queued {
            work,
            sequence: self.last_sequence,
            after,
        });
    }

    fn holds_launch_of(&self, function: Handle) -> bool {
        let mut held_work = self.queues.values().flatten().filter_map(|queued| queued.work.as_ref());
        held_work.any(|(op, _)| matches!(op.get(), Op::Launch(launch) if launch.function == function))
    }

    fn has_reached(&self, points: &[StreamPoint]) -> bool {
        points.iter().all(|point| self.done.get(&point.stream).copied().unwrap_or(0) >= point.index)
    }

    /// Runs held operations until the streams have reached all of these points.
    fn run_until(
        &mut self,
        points: &[StreamPoint],
        run: &mut impl FnMut(&Op<'_>, T) -> Result<()>,
    ) -> Result<()> {
        while !self.has_reached(points) {
            let stream = self.choose_stream();
            let queue = self.queues.entry(stream).or_default();
            let work = queue.pop_front().and_then(|queued| queued.work);
            if queue.is_empty() {
                self.queues.remove(&stream);
            }
            *self.done.entry(stream).or_default() += 1;
            self.held -= 1;
            if let Some((op, tag)) = work {
                run(&op.get(), tag)?;
            }
        }
        Ok(())
    }

    /// Chooses at random among the streams whose next operation is ready to run. The stream with the oldest such
    /// operation is chosen only if there is no other.
    fn choose_stream(&mut self) -> Handle {
        let ready = self.queues.iter().filter(|(_, queue)| self.has_reached(&queue[0].after));
        let mut ready = Vec::from_iter(ready.map(|(&stream, queue)| (queue[0].sequence, stream)));
        ready.sort_unstable();
        // The oldest operation is always ready, since all that it waits for is older still.
        let index = if ready.len() > 1 { self.random.usize(1..ready.len()) } else { 0 };
        let (_, stream) = ready[index];
        stream
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use gpureel_format::op::*;

    use super::*;

    const KINDS: [StreamKind; 5] = [
        StreamKind::Default,
        StreamKind::Blocking,
        StreamKind::Blocking,
        StreamKind::NonBlocking,
        StreamKind::NonBlocking,
    ];

    /// A random program, and for each operation all the earlier ones that have to end before id.
    fn program(random: &mut fastrand::Rng) -> Vec<(Op<'static>, BTreeSet<usize>)> {
        let make =
            |(stream, kind)| CreateStream { stream: Handle(stream), kind, ..Default::default() }.into();
        let mut ops = Vec::from_iter((0..).zip(KINDS).map(|stream| (make(stream), BTreeSet::new())));
        let mut streams = [(); 5].map(|()| BTreeSet::new());
        let mut events = [(); 2].map(|()| BTreeSet::new());
        let mut host = BTreeSet::new();
        for _ in 0..60 {
            let stream_index = random.usize(..5);
            let event_index = random.usize(..2);
            let stream = Handle(stream_index as u64);
            let event = Handle(event_index as u64);
            let mut before = &host | &streams[stream_index];
            for other in (0..3).filter(|&other| stream_index < 3 && (stream_index == 0 || other == 0)) {
                before.extend(&streams[other]);
            }
            let op: Op<'_> = match random.u8(..12) {
                0 => WaitForEvent { order: 0, event }.into(),
                1 | 2 => RecordEvent { order: 0, stream, event }.into(),
                3 | 4 => StreamWait { order: 0, stream, event }.into(),
                _ => Launch { stream, ..Launch::default() }.into(),
            };
            match op {
                Op::WaitForEvent(_) => host.extend(&events[event_index]),
                Op::RecordEvent(_) => events[event_index] = before.clone(),
                Op::StreamWait(_) => before.extend(&events[event_index]),
                _ => {}
            }
            if op.stream().is_some() {
                streams[stream_index] = before.clone();
                streams[stream_index].extend(op.is_work().then_some(ops.len()));
            }
            ops.push((op, before));
        }
        ops
    }

    fn shuffled(ops: &[Op<'_>], seed: u64) -> Vec<usize> {
        let mut shuffle = Shuffle::new(seed);
        let mut ran = Vec::new();
        let mut run = |op: &Op<'_>, index| {
            ran.extend(op.is_work().then_some(index));
            Ok(())
        };
        ops.iter().enumerate().try_for_each(|(index, op)| shuffle.push(op, index, &mut run)).unwrap();
        shuffle.finish(&mut run).unwrap();
        ran
    }

    #[test]
    fn an_attribute_holds_back_only_the_launches_of_its_own_kernel() {
        let make = |id| CreateStream { stream: Handle(id), kind: KINDS[3], ..Default::default() }.into();
        let launch = |id| Launch { stream: Handle(id), function: Handle(id), ..Launch::default() }.into();
        for (changed, order) in [(2, [4, 2]), (1, [2, 4])] {
            let change = FunctionAttribute { function: Handle(changed), ..Default::default() }.into();
            assert_eq!(shuffled(&[make(1), make(2), launch(1), change, launch(2)], 0), order);
        }
    }

    #[test]
    fn every_order_is_legal_and_whole_and_the_seed_decides_it() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut varied = 0;
        for seed in 0..200 {
            let (ops, before): (Vec<_>, Vec<_>) = program(&mut random).into_iter().unzip();
            let ran = shuffled(&ops, seed);
            let mut ended = BTreeSet::new();
            for &index in &ran {
                assert!(before[index].is_subset(&ended) && ended.insert(index), "{seed}: {index} in {ran:?}");
            }
            assert_eq!(ran.len(), ops.iter().filter(|op| op.is_work()).count());
            assert!(!ran.is_sorted() && ran == shuffled(&ops, seed));
            varied += usize::from(ran != shuffled(&ops, seed + 1));
        }
        assert!(varied > 150, "{varied}");
    }
}
