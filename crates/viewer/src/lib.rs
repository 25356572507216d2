//! The page that shows a trace. `docs/viewer.md` is its manual.
//!
//! Internal to gpureel.
//!
//! One pass over a file gives its summary and an index of every event's place on the timeline. The page, whose
//! source is in `web/`, asks a [`Server`] for what one zoom can show, or carries a copy of the index that
//! [`Document::save`] has coarsened to fit. `web/src/data.ts` declares the JSON of both.
#![forbid(unsafe_code)]

mod accesses;
mod finding;
mod flame;
mod index;
mod overview;
mod query;
mod saved;
mod server;

use gpureel_analysis::{Alignment, Job, Summary};
use gpureel_format::Reel;

use crate::accesses::Inspections;
pub use crate::finding::{Finding, FindingError};
use crate::index::Index;
pub use crate::query::{Direction, Search, Window};
pub use crate::saved::{SaveError, Saved};
pub use crate::server::Server;

/// The front end, as `cargo xtask viewer` builds it.
const PAGE: &str = include_str!("../dist/page.html");

/// One file or job, indexed.
pub struct Trace {
    name: String,
    reel: Reel,
    files: Vec<Alignment>,
    summary: Summary,
    index: Index,
    inspections: Inspections,
    /// Null, unless a finding is shown.
    finding: serde_json::Value,
}

impl Trace {
    /// Reads the whole job once. `name` is what the user called it, and goes into the commands that the page
    /// suggests.
    pub fn new(name: String, Job { reel, files }: Job) -> gpureel_format::Result<Trace> {
        let (index, summary) = Index::with_summary(&reel)?;
        Ok(Trace {
            inspections: Inspections::of(&reel)?,
            name,
            reel,
            files,
            summary,
            index,
            finding: serde_json::Value::Null,
        })
    }

    /// Where its time went.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

/// What one page shows: a trace, or two with their diff.
pub struct Document {
    traces: Vec<Trace>,
}

impl Document {
    /// A trace, and an earlier one to compare it with.
    pub fn new(trace: Trace, before: Option<Trace>) -> Document {
        Document { traces: before.into_iter().chain([trace]).collect() }
    }

    /// Shows a finding in the later trace, which is the one that `find difference` names a launch of.
    pub fn show_finding(&mut self, finding: &Finding) -> Result<(), FindingError> {
        self.traces.last_mut().map_or(Ok(()), |trace| trace.show_finding(finding))
    }
}
