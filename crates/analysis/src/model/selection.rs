//! The part of a recording that an analysis is about.

use gpureel_format::event::Event;
use gpureel_format::{Class, Reel, Result, Select, Time};
use wildmatch::WildMatchPattern;

use crate::labels::PerText;

/// A part of a recording. The default is all of it.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Work that reaches into this time, cut to it, and the calls that start in it.
    pub time: Option<(Time, Time)>,
    /// What was issued within a range of this name, in which `*` is any text.
    pub range: Option<String>,
}

impl Selection {
    /// The part of a span that is selected.
    #[inline]
    pub(crate) fn clip(&self, start: Time, end: Time) -> Option<(Time, Time)> {
        let Some((from, to)) = self.time else { return Some((start, end)) };
        (start < to && (end > from || start >= from)).then(|| (start.max(from), end.min(to)))
    }

    /// Whether a range of this name is one that was asked for.
    pub(super) fn wants_range(&self, name: &str) -> bool {
        self.range.as_ref().is_some_and(|pattern| WildMatchPattern::<'*', '\0'>::new(pattern).matches(name))
    }

    /// Whether the file has a range that was asked for. It reads as far as the first.
    pub fn finds_range(&self, reel: &Reel) -> Result<bool> {
        let mut seen = PerText::<bool>::new(reel);
        for item in reel.events(Select { class: Some(Class::Host), ..Select::default() }) {
            let (_, Event::Range(range)) = item? else { continue };
            let was_seen = std::mem::replace(seen.get_mut(range.name), true);
            if !was_seen && self.wants_range(&reel.text(range.name)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
