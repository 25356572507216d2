//! Finds a launch in two passes. A survey looks at memory every so many launches, by hashes that are made on the GPU.
//! A second replay then examines each launch of the stretches that the survey has picked out.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use gpureel_format::Text;
use gpureel_format::op::{Launch, Op};
use serde::{Deserialize, Serialize};

use super::Debugger;
use crate::{Backend, Result};

/// A survey looks about this often, and also after the last launch.
const CHECKPOINTS: u64 = 512;
/// A look costs in proportion to the buffers. With many, it looks less often, so that it scans at most this many for each launch.
const MOST_BUFFERS_A_LAUNCH: u64 = 4;

/// Consecutive launches, each counted by how many were issued before it.
pub type Stretch = Range<u64>;

/// What a survey saw at one point.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint<T> {
    /// The launches since the previous checkpoint.
    pub stretch: Stretch,
    /// The number of the last of them.
    pub launch: u64,
    pub seen: T,
}

/// A launch that is about to be issued.
pub struct NextLaunch<'a> {
    pub launch: Launch<'a>,
    /// Its kernel's mangled name.
    pub kernel: Text,
    /// Whether it lies in one of the stretches that are examined.
    pub is_in_stretch: bool,
    /// Whether it comes after all of them.
    pub is_past_stretches: bool,
}

/// Where else a survey looks.
#[derive(Clone, Copy)]
pub enum Stops {
    /// Before each copy that the program made to the host.
    BeforeReadBack,
    /// Before memory is shown to the host in any way, or done away with.
    BeforeAnyLoss,
}

impl Stops {
    fn is_before(self, op: &Op<'_>) -> bool {
        match self {
            Stops::BeforeReadBack => matches!(op, Op::Download(copy) if !copy.unread),
            Stops::BeforeAnyLoss => exposes_or_frees_memory(op),
        }
    }
}

fn exposes_or_frees_memory(op: &Op<'_>) -> bool {
    matches!(
        op,
        Op::Download(_)
            | Op::SharedChange(_)
            | Op::StoredResult(_)
            | Op::Free(_)
            | Op::FreeInStream(_)
            | Op::Unmap(_)
            | Op::UnloadModule(_)
            | Op::DestroyContext(_)
    )
}

impl<B: Backend> Debugger<'_, B> {
    /// Replays up to the launch `last`. From the launch `first` on, it stops at each checkpoint to `look`.
    pub(super) fn survey<T>(
        mut self,
        (first, last): (u64, u64),
        stops: Stops,
        mut look: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<Checkpoint<T>>> {
        let least_stride = self.plan.launches.min(last - first + 1).div_ceil(CHECKPOINTS);
        let mut stride = least_stride;
        let mut ops = self.reel.ops(self.plan.process);
        let mut checkpoints = Vec::new();
        let mut stretch: Stretch = 0..0;
        let mut last_issued = 0;
        loop {
            let op = ops.read()?.filter(|op| !matches!(op, Op::Launch(launch) if launch.launch > last));
            let is_last = stretch.end == self.plan.launches || last_issued == last;
            let is_due = stretch.end - stretch.start >= stride
                || is_last
                || op.as_ref().is_none_or(|op| stops.is_before(op));
            if is_due && !stretch.is_empty() {
                let seen = look(&mut self)?;
                stride = least_stride.max(self.engine.live.buffers().count() as u64 / MOST_BUFFERS_A_LAUNCH);
                checkpoints.push(Checkpoint { stretch: stretch.clone(), launch: last_issued, seen });
                stretch.start = stretch.end;
            }
            let Some(op) = op else { return Ok(checkpoints) };
            self.step(&op)?;
            if let Op::Launch(launch) = op {
                self.objects.follow(&launch);
                last_issued = launch.launch;
                stretch.end += 1;
                if last_issued < first {
                    stretch.start = stretch.end;
                }
            }
        }
    }

    /// Replays up to the launch `last`, and leaves each launch to `issue`, which runs it or ends the replay.
    /// `stretches` are in rising order. `issue` is given every launch, inside them or not, so a search with no survey passes none.
    pub(super) fn examine(
        mut self,
        last: u64,
        stretches: &[Stretch],
        mut issue: impl FnMut(&mut Self, NextLaunch<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut ops = self.reel.ops(self.plan.process);
        let mut stretches = stretches.iter().peekable();
        let mut kernel_names = HashMap::new();
        let mut issued = 0;
        while let Some(op) = ops.read()? {
            if let Op::Function(function) = op {
                kernel_names.insert(function.function, function.name);
            }
            let Op::Launch(launch) = op else {
                self.step(&op)?;
                continue;
            };
            while stretches.next_if(|stretch| stretch.end <= issued).is_some() {}
            let next = NextLaunch {
                launch,
                kernel: kernel_names[&launch.function],
                is_in_stretch: stretches.peek().is_some_and(|stretch| stretch.contains(&issued)),
                is_past_stretches: stretches.peek().is_none(),
            };
            if launch.launch > last || issue(&mut self, next)?.is_break() {
                break;
            }
            issued += 1;
        }
        Ok(())
    }
}
