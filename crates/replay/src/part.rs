//! The part of a capture that the user asks to replay.

use gpureel_format::Reel;
use serde::{Deserialize, Serialize};

use crate::selection::Selection;
use crate::{Plan, Result};

/// Part of a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// Its first launch.
    pub first_launch: u64,
    /// Its last launch. The copies that follow it, up to the next launch, belong to the part.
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
        let selection = Selection::new(reel, plan, self)?;
        Ok((selection.launches == 1).then_some(selection.part.first_launch))
    }
}
