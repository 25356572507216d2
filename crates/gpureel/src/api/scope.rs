//! The part of a trace that a report is about.

use anyhow::ensure;
use gpureel_analysis::model::Selection;
use gpureel_format::{Reel, Time};

use super::error::Unavailable;

/// A stretch of time, either end of which may be open.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeSpan {
    pub from: Option<Time>,
    pub to: Option<Time>,
}

impl TimeSpan {
    pub fn is_whole(self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    /// Its first and last times, or `None` if both ends are open.
    pub fn bounds(self) -> anyhow::Result<Option<(Time, Time)>> {
        let from = self.from.unwrap_or(Time(0));
        let to = self.to.unwrap_or(Time(u64::MAX));
        ensure!(from <= to, "--from is later than --to; swap them");
        Ok((!self.is_whole()).then_some((from, to)))
    }
}

/// The default is the whole trace.
#[derive(Default)]
pub struct Scope {
    pub time: TimeSpan,
    /// Only what was issued within the ranges of this name, where `*` is any text.
    pub range: Option<String>,
}

impl Scope {
    pub fn of_range(name: Option<&str>) -> Scope {
        Scope { range: name.map(String::from), ..Scope::default() }
    }

    pub fn is_whole(&self) -> bool {
        self.time.is_whole() && self.range.is_none()
    }

    /// Fails unless the trace can have such a part.
    pub fn selection(&self, reel: &Reel) -> anyhow::Result<Selection> {
        let selection = Selection { time: self.time.bounds()?, range: self.range.clone() };
        if let Some(range) = &self.range
            && !selection.finds_range(reel)?
        {
            let advice = "`gpureel summary --by range` lists those that there are";
            return Err(Unavailable(format!("no range is named {range}; {advice}")).into());
        }
        Ok(selection)
    }
}
