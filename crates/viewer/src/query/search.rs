//! Events by a part of their names.

use serde::Serialize;

use super::Hit;
use crate::Trace;
use crate::index::Id;

/// Which way a search goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Direction {
    Forward,
    Backward,
}

/// A step through the events whose names hold some text, in the order of their starts, rows and places.
#[derive(Clone, Debug)]
pub struct Search {
    /// A part of a name in any case, or a whole name in double quotes.
    pub text: String,
    /// The start, row and place of the event to step from.
    pub from: Option<(u64, u32, u32)>,
    /// Past the last match, either way, comes the first.
    pub direction: Direction,
}

#[derive(Serialize)]
struct SearchResult<'t> {
    matches: u64,
    hit: Option<Hit<'t>>,
}

impl Trace {
    /// Whether each label holds some text.
    pub(super) fn matching(&self, text: &str) -> Vec<bool> {
        let whole = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let part = text.to_lowercase();
        let holds = |name: &str| match whole {
            Some(whole) => name == whole,
            None => !part.is_empty() && name.to_lowercase().contains(&part),
        };
        let labels = self.index.names.labels.iter();
        labels
            .map(|label| {
                holds(label.full(&self.reel)) || label.kind.is_kernel() && holds(label.short(&self.reel))
            })
            .collect()
    }

    /// How many events match, and the next of them.
    pub fn search(&self, search: &Search) -> impl Serialize + use<'_> {
        let matching = self.matching(&search.text);
        let labels = self.index.names.labels.iter().zip(&matching);
        let matches = labels.filter(|&(_, is_match)| *is_match).map(|(label, _)| label.count).sum();
        let step = |from| self.step(&matching, from, search.direction);
        let found = if matches == 0 { None } else { step(search.from).or_else(|| step(None)) };
        SearchResult { matches, hit: found.and_then(|(_, id)| self.hit(id)) }
    }

    fn step(
        &self,
        matching: &[bool],
        from: Option<(u64, u32, u32)>,
        direction: Direction,
    ) -> Option<(u64, Id)> {
        let is_forward = direction == Direction::Forward;
        let nearest = (0..).zip(&self.index.rows).filter_map(|(number, row)| {
            let split = from.map(|(start, own, index)| match number.cmp(&own) {
                std::cmp::Ordering::Less => row.starts.partition_point(|&other_start| other_start <= start),
                std::cmp::Ordering::Equal => (index as usize + usize::from(is_forward)).min(row.len()),
                std::cmp::Ordering::Greater => row.first_from(start),
            });
            let matches = |label: u32| matching[label as usize];
            let index = if is_forward {
                let first = split.unwrap_or(0);
                first + row.labels(first..row.len()).position(matches)?
            } else {
                row.labels(0..split.unwrap_or(row.len())).rposition(matches)?
            };
            Some((row.starts[index], Id { row: number, index: index as u32 }))
        });
        if is_forward { nearest.min() } else { nearest.max() }
    }
}
