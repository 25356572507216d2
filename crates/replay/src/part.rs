//! Which operations a replay of part of a capture runs.
//!
//! What a kernel reads is not known, so a part depends on all that is ordered before it.

use std::collections::{HashMap, HashSet};

use gpureel_format::op::Op;
use gpureel_format::{Handle, Reel};
use serde::{Deserialize, Serialize};

use crate::order::{Link, Order, Point};
use crate::{Error, Plan, Result};

/// Part of a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// Its first launch.
    pub first_launch: u64,
    /// Its last. The copies that follow it, up to the next launch, belong to the part.
    pub last_launch: u64,
    /// Its only stream, by the number that events give it.
    pub stream: Option<u64>,
}

impl Default for Part {
    fn default() -> Part {
        Part { first_launch: 1, last_launch: u64::MAX, stream: None }
    }
}

impl Part {
    /// The number of its launch, if it has just one.
    pub fn only_launch(self, reel: &Reel, plan: &Plan) -> Result<Option<u64>> {
        Selection::new(reel, plan, self).map(|it| (it.launches == 1).then_some(it.part.first_launch))
    }
}

/// What a replay does with an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It belongs to the part.
    Run,
    /// The part depends on it.
    Prepare,
    Skip,
    /// Nothing from here on is needed.
    Stop,
}

/// Sorts a process's operations, which it is shown in order.
pub struct Selection {
    /// Narrowed to the launches that it really has.
    pub part: Part,
    pub launches: u64,
    pub checks: u64,
    /// `None` for the whole capture.
    cut: Option<Cut>,
}

#[derive(Default)]
struct Cut {
    /// How many operations lie before the end of the part, and before its start.
    end: u64,
    start: u64,
    /// For one stream: its handles, and how many operations of each stream it depends on.
    stream: Option<(HashSet<Handle>, HashMap<Handle, u64>)>,
    seen: u64,
    seen_in: HashMap<Handle, u64>,
}

impl Selection {
    pub fn new(reel: &Reel, plan: &Plan, part: Part) -> Result<Selection> {
        let (first_launch, last_launch) = plan.numbers.unwrap_or_default();
        if part == Part::default() {
            let part = Part { first_launch, last_launch, stream: None };
            return Ok(Selection { part, launches: plan.launches, checks: plan.checks, cut: None });
        }

        let (mut cut, mut order, mut ops) = (Cut::default(), Order::default(), reel.ops(plan.process));
        let (mut handles, mut numbers) = (HashSet::new(), Vec::new());
        // Each edge between streams and each of the host's waits, and how many come before the part's end.
        let (mut edges, mut edges_needed) = (Vec::<(Option<Point>, Vec<Point>)>::new(), 0);
        let mut found = Selection {
            part: Part { first_launch: u64::MAX, last_launch: 0, ..part },
            launches: 0,
            checks: 0,
            cut: None,
        };
        let (mut needed, mut seen) = (HashMap::new(), 0);
        // Threads can number their launches in one order and issue them in another.
        let mut to_come = part.last_launch.min(last_launch).saturating_add(1).saturating_sub(first_launch);
        while let Some(op) = ops.read()? {
            seen += 1;
            match op {
                Op::Launch(it) if it.launch <= part.last_launch => to_come = to_come.saturating_sub(1),
                Op::Launch(it) if to_come == 0 || it.launch - part.last_launch > MOST_OVERTAKING => break,
                Op::CreateStream(it) if part.stream == Some(it.number) => drop(handles.insert(it.stream)),
                Op::CreateStream(it) if it.number != 0 && numbers.len() < 20 => numbers.push(it.number),
                _ => {}
            }
            let at = match part.stream.map(|_| order.follow(&op)) {
                Some(Link::InStream { at, after }) => {
                    edges.extend((!after.is_empty()).then_some((Some(at), after)));
                    Some(at)
                }
                Some(Link::Wait(points)) => {
                    edges.push((None, points));
                    None
                }
                _ => None,
            };
            let is_in_stream = part.stream.is_none() || op.stream().is_some_and(|it| handles.contains(&it));
            match op {
                Op::Launch(it) if it.launch > part.last_launch => continue,
                Op::Launch(it) if it.launch >= part.first_launch && is_in_stream => {
                    cut.start =
                        if found.launches == 0 && it.launch > first_launch { seen - 1 } else { cut.start };
                    found.launches += 1;
                    found.part.first_launch = found.part.first_launch.min(it.launch);
                    found.part.last_launch = found.part.last_launch.max(it.launch);
                }
                _ if is_in_stream && plan.is_check(&op) => {
                    found.checks += u64::from(found.launches > 0 || part.first_launch <= first_launch);
                }
                _ => {}
            }
            if is_in_stream {
                (cut.end, edges_needed) = (seen, edges.len());
                needed.extend(at.map(|it| (it.stream, it.index)));
            }
        }

        if let Some(number) = part.stream.filter(|_| handles.is_empty()) {
            numbers.sort_unstable();
            numbers.dedup();
            return Err(Error::NotInFile(format!("it has no stream {number}; it has {numbers:?}")));
        }
        if found.launches == 0 && part.stream.is_none() || cut.end == 0 {
            let message =
                format!("that part of it has no launch; its launches are {first_launch}..{last_launch}");
            return Err(Error::NotInFile(message));
        }
        for (at, points) in edges[..edges_needed].iter().rev() {
            if at.is_none_or(|at| needed.get(&at.stream).is_some_and(|&count| count >= at.index)) {
                for point in points {
                    let count = needed.entry(point.stream).or_default();
                    *count = point.index.max(*count);
                }
            }
        }
        cut.start = if part.first_launch <= first_launch { 0 } else { cut.start };
        cut.stream = part.stream.map(|_| (handles, needed));
        Ok(Selection { cut: Some(cut), ..found })
    }

    pub fn is_whole(&self) -> bool {
        self.cut.is_none()
    }

    pub fn sort(&mut self, op: &Op<'_>) -> Use {
        let Some(cut) = &mut self.cut else { return Use::Run };
        cut.seen += 1;
        if cut.seen > cut.end {
            return Use::Stop;
        }
        let is_later_launch = matches!(op, Op::Launch(it) if it.launch > self.part.last_launch);
        let usual = if cut.seen > cut.start && !is_later_launch { Use::Run } else { Use::Prepare };
        let Some((stream, (handles, needed))) = op.stream().zip(cut.stream.as_ref()) else { return usual };
        let index = cut.seen_in.entry(stream).or_default();
        *index += 1;
        match op {
            _ if handles.contains(&stream) => usual,
            Op::AllocateInStream(_) | Op::FreeInStream(_) => Use::Prepare,
            _ if needed.get(&stream).is_some_and(|count| count >= index) => Use::Prepare,
            _ => Use::Skip,
        }
    }
}

/// A number can go unused, as a disabled node's does. A launch this far past the part shows that one has.
const MOST_OVERTAKING: u64 = 4096;
