//! Goes through a capture's launches without a GPU.

use gpureel_format::op::Op;
use gpureel_format::{Ops, Reel};

use crate::live::LiveObjects;
use crate::{Buffer, Plan, Result};

/// A cursor over a process's launches, in the order in which a replay issues them. A launch's *place* is its position in
/// that order, from 1. It can differ from the launch's number.
pub struct Launches<'r> {
    ops: Ops<'r>,
    live: LiveObjects,
    /// The current launch's place, or 0 before the first.
    place: u64,
    /// The current launch's number.
    number: u64,
}

impl<'r> Launches<'r> {
    /// Starts before the first launch.
    pub fn new(reel: &'r Reel, plan: &Plan) -> Self {
        Launches { ops: reel.ops(plan.process), live: LiveObjects::default(), place: 0, number: 0 }
    }

    /// Goes to the next launch, and gives its place and its number.
    pub fn advance(&mut self) -> Result<Option<(u64, u64)>> {
        while let Some(op) = self.ops.read()? {
            // This cannot fail, since the plan has applied the same operations.
            let _ = self.live.apply(&op);
            if let Op::Launch(launch) = op {
                self.place += 1;
                self.number = launch.launch;
                return Ok(Some((self.place, self.number)));
            }
        }
        Ok(None)
    }

    /// Goes on to the launch at a place, and gives its number. Gives `None` if there is no such place ahead.
    pub fn advance_to(&mut self, place: u64) -> Result<Option<u64>> {
        while self.place < place {
            if self.advance()?.is_none() {
                break;
            }
        }
        Ok((self.place == place).then_some(self.number))
    }

    /// The memory that exists when the current launch is issued.
    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.live.buffers().chain(self.live.descriptors())
    }
}
