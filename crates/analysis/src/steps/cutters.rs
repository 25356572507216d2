//! Cuts work into steps as it goes by.

use gpureel_format::Time;
use gpureel_format::event::Range;

use super::launches::Launch;
use super::ranges::Family;

/// Where some work lies among the steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    /// It begins a step.
    First,
    Within,
    /// It is before the first step, or after a step's own work.
    Outside,
}

/// Begins a step with the first work of each range of one family.
#[derive(Clone)]
pub(super) struct RangeCutter {
    pub family: Family,
    /// A last step with less work than this was cut short.
    least_work: u64,
    latest_start: Option<Time>,
    work_in_latest: u64,
}

impl RangeCutter {
    pub fn new(family: Family, least_work: u64) -> RangeCutter {
        RangeCutter { family, least_work, latest_start: None, work_in_latest: 0 }
    }

    /// `range` is the one of this family that the work was issued in.
    #[inline]
    pub fn cut(&mut self, range: Option<&Range>) -> Position {
        let Some(range) = range else { return Position::Outside };
        if Some(range.start) > self.latest_start {
            self.latest_start = Some(range.start);
            self.work_in_latest = 1;
            return Position::First;
        }
        self.work_in_latest += 1;
        Position::Within
    }
}

/// How to tell steps apart by their launches.
#[derive(Clone, Copy, Debug)]
pub(super) struct Markers {
    /// How many launches come before the first step.
    pub launches_before: usize,
    /// A launch that each step has once.
    pub anchor: Launch,
    /// How many of a step's launches come after its anchor.
    pub launches_after_anchor: usize,
    /// The launch that a step begins with, which it may have many of.
    pub opener: Launch,
    /// How many of those come after the step's anchor.
    pub openers_after_anchor: usize,
}

/// What has come since the latest step's anchor.
#[derive(Clone, Copy, Default)]
struct SinceAnchor {
    launches: usize,
    openers: usize,
}

#[derive(Clone)]
pub(super) struct LaunchCutter {
    pub markers: Markers,
    launches: usize,
    since_anchor: Option<SinceAnchor>,
    /// That of the rest of the latest launch's work, if it is a graph.
    rest_of_launch: Position,
}

impl LaunchCutter {
    pub fn new(markers: Markers) -> LaunchCutter {
        LaunchCutter { markers, launches: 0, since_anchor: None, rest_of_launch: Position::Outside }
    }

    /// `launch` is `None` for work that goes on with a graph.
    #[inline]
    pub fn cut(&mut self, launch: Option<Launch>) -> Position {
        let Some(launch) = launch else { return self.rest_of_launch };
        let position = self.position_of(launch);
        self.launches += 1;
        self.rest_of_launch = if position == Position::First { Position::Within } else { position };
        position
    }

    #[inline]
    fn position_of(&mut self, launch: Launch) -> Position {
        let markers = &self.markers;
        if self.launches < markers.launches_before {
            return Position::Outside;
        }
        let mut position =
            if self.launches == markers.launches_before { Position::First } else { Position::Within };
        if let Some(since) = &mut self.since_anchor {
            since.launches += 1;
            since.openers += usize::from(launch == markers.opener);
            // A step that lacks its opener still has its anchor.
            if since.openers > markers.openers_after_anchor || launch == markers.anchor {
                position = Position::First;
                self.since_anchor = None;
            } else if since.launches > markers.launches_after_anchor {
                position = Position::Outside;
            }
        }
        if launch == markers.anchor {
            self.since_anchor = Some(SinceAnchor::default());
        }
        position
    }

    pub fn is_step_whole(&self) -> bool {
        self.since_anchor.is_some_and(|since| since.launches >= self.markers.launches_after_anchor)
    }
}

#[derive(Clone)]
pub(super) enum Cutter {
    Ranges(RangeCutter),
    Launches(LaunchCutter),
}

impl Cutter {
    /// Whether the latest step has had all of its work. The end of a file or of a selection can cut one short.
    pub fn is_step_whole(&self) -> bool {
        match self {
            Cutter::Ranges(cutter) => cutter.work_in_latest >= cutter.least_work,
            Cutter::Launches(cutter) => cutter.is_step_whole(),
        }
    }
}
