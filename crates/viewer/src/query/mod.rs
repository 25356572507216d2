//! What the page asks of an index. `web/src/saved.ts` gives the same answers from a saved page's copy.

mod details;
mod parameters;
mod search;
mod statistics;
mod view;

use serde::Serialize;

pub use self::search::{Direction, Search};
pub use self::view::{Span, Window, peaks};
use crate::Trace;
use crate::index::{Id, Kind};

/// An event, with enough to go to it.
#[derive(Serialize)]
pub struct Hit<'t> {
    #[serde(flatten)]
    id: Id,
    start: u64,
    duration: u64,
    name: &'t str,
    kind: Kind,
}

impl Trace {
    pub(crate) fn hit(&self, id: Id) -> Option<Hit<'_>> {
        let row = self.index.row_of(id)?;
        let at = id.index as usize;
        let label = &self.index.names[row.label(at)];
        let name = label.short(&self.reel);
        let kind = label.kind;
        Some(Hit { id, start: row.starts[at], duration: row.duration(at), name, kind })
    }
}
