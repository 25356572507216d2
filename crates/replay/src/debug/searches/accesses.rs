//! The accesses of some launches, from a replay in which they are instrumented.

use std::collections::BTreeMap;

use gpureel_format::event::{Access, AccessKind, Event};
use gpureel_format::{Dim3, Reel, Select, Text};
use serde::{Deserialize, Serialize};

use super::{Context, SearchResult};

/// How many launches one replay can instrument.
pub const MOST_INSTRUMENTED: usize = 400;

/// Replays with the launches of some rising numbers instrumented, and gives a file of what they did.
pub type Instrument<'a> = &'a dyn Fn(&[u64]) -> SearchResult<Reel>;

/// For a search that instruments nothing.
pub const NO_INSTRUMENT: Instrument<'static> = &|_| Err("no launch can be instrumented here".into());

/// One thread's access that goes wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of the event")]
pub struct FoundAccess {
    /// `load`, `store`, `atomic` or `scalar_load`.
    pub kind: String,
    pub bytes: u32,
    pub block: Dim3,
    pub thread: Dim3,
    pub pc: u64,
    pub instruction: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// What instrumented launches did.
pub(super) struct Accesses {
    reel: Reel,
    /// By launch, why some of its accesses are missing.
    missing: BTreeMap<u64, Option<String>>,
}

impl Accesses {
    pub fn of(context: &Context<'_>, launches: &[u64]) -> SearchResult<Accesses> {
        let reel = (context.instrument)(launches)?;
        let mut missing = BTreeMap::new();
        for event in reel.events(Select::default()) {
            if let (_, Event::Inspection(inspection)) = event? {
                let why = if inspection.skipped != Text::NONE {
                    Some(reel.text(inspection.skipped).into())
                } else if inspection.unseen > 0 {
                    Some("it has instructions whose accesses cannot be seen".into())
                } else {
                    (inspection.dropped > 0).then(|| "there are too many accesses to keep".into())
                };
                missing.insert(inspection.launch, why);
            }
        }
        Ok(Accesses { reel, missing })
    }

    /// Why not all of a launch's accesses are known, if they are not.
    pub fn why_partial(&self, launch: u64) -> Option<&str> {
        self.missing.get(&launch).map_or(Some("the replay did not reach it"), Option::as_deref)
    }

    /// Shows each access of a launch, in the order in which they were logged.
    pub fn each(&self, launch: u64, mut take: impl FnMut(Access)) -> SearchResult<()> {
        for event in self.reel.events(Select { launches: Some((launch, launch)), ..Select::default() }) {
            if let (_, Event::Access(access)) = event?
                && access.launch == launch
            {
                take(access);
            }
        }
        Ok(())
    }

    pub fn describe(&self, access: &Access) -> FoundAccess {
        let text = |text| Some(self.reel.text(text).into_owned()).filter(|text| !text.is_empty());
        FoundAccess {
            kind: access.kind.label().into(),
            bytes: access.bytes,
            block: access.block,
            thread: access.thread,
            pc: access.pc,
            instruction: text(access.instruction),
            file: text(access.file),
            line: Some(access.line).filter(|&line| line > 0),
        }
    }
}

/// Whether an access writes memory. An atomic also reads it.
pub(super) fn writes(access: &Access) -> bool {
    matches!(access.kind, AccessKind::Store | AccessKind::Atomic)
}

/// The bytes of an access.
pub(super) fn range_of(access: &Access) -> std::ops::Range<u64> {
    access.address..access.address.saturating_add(access.bytes.into())
}
