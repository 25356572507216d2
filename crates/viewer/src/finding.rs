//! A finding of `gpureel find` or `why`, placed on the timeline.

use gpureel_analysis::Labels;
use gpureel_format::Select;
use gpureel_format::event::Event;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Trace;
use crate::index::{Id, Place};

/// What is read of the JSON that a search prints.
#[derive(Deserialize)]
pub struct Finding {
    #[serde(flatten)]
    first: Link,
    symptom: Option<String>,
    chain: Vec<Link>,
}

#[derive(Deserialize)]
struct Link {
    kind: Option<String>,
    launch: Option<u64>,
    after_launch: Option<u64>,
    kernel: Option<String>,
    what: Option<String>,
    operator: Option<String>,
}

/// Why a finding cannot be shown.
#[derive(Debug, thiserror::Error)]
pub enum FindingError {
    /// The trace cannot be read.
    #[error(transparent)]
    File(#[from] gpureel_format::Error),
    /// It names a launch that the trace lacks, or that is of another kernel there.
    #[error("it is of another file: this one has no such launch {0}")]
    OfAnotherFile(u64),
}

impl Trace {
    /// Gives the page a finding's chain, each link of which leads to its launch.
    pub fn show_finding(&mut self, finding: &Finding) -> Result<(), FindingError> {
        let is_in_chain = finding.chain.iter().any(|link| link.launch == finding.first.launch);
        let first = Some(&finding.first).filter(|first| first.launch.is_some() && !is_in_chain);
        let mut links = Vec::new();
        for link in first.into_iter().chain(&finding.chain) {
            let id = match link.launch {
                Some(launch) => Some(
                    self.find_launch(launch, link.kernel.as_deref())?
                        .ok_or(FindingError::OfAnotherFile(launch))?,
                ),
                None => self.find_launch(link.after_launch.unwrap_or(0).max(1), None)?,
            };
            links.push(json!({
                "kind": link.kind.as_deref().unwrap_or("launch"), "launch": link.launch, "after_launch": link.after_launch,
                "what": link.what, "operator": link.operator, "hit": id.and_then(|id| self.hit(id)),
                "is_named": link.launch.is_some() && link.launch == finding.first.launch,
            }));
        }
        self.finding = json!({ "symptom": finding.symptom, "links": Value::Array(links) });
        Ok(())
    }

    /// A launch's kernel, if that has the demangled `name`. One that faulted has no times, and is found by its call.
    fn find_launch(&self, launch: u64, name: Option<&str>) -> gpureel_format::Result<Option<Id>> {
        let labels = Labels::new(&self.reel);
        let (mut call_place, mut has_another_kernel) = (None, false);
        for event in self.reel.events(Select { launches: Some((launch, launch)), ..Select::default() }) {
            match event? {
                (process, Event::Kernel(kernel)) if kernel.launch == launch => {
                    if name.is_none_or(|name| labels.demangled(kernel.name) == name) {
                        return Ok(self.starting_at(
                            Place::Stream(process, kernel.device, kernel.stream),
                            kernel.start.0,
                        ));
                    }
                    has_another_kernel = true;
                }
                (process, Event::Call(call))
                    if call.launch <= launch && launch - call.launch < call.launches.into() =>
                {
                    call_place = Some((Place::Calls(process, call.thread), call.start.0));
                }
                _ => {}
            }
        }
        Ok(call_place
            .filter(|_| !has_another_kernel)
            .and_then(|(place, start)| self.starting_at(place, start)))
    }

    fn starting_at(&self, place: Place, start: u64) -> Option<Id> {
        self.index.tracks[*self.index.places.get(&place)?].rows.iter().find_map(|&number| {
            let row = &self.index.rows[number as usize];
            let index = row.first_from(start);
            (row.starts.get(index) == Some(&start)).then_some(Id { row: number, index: index as u32 })
        })
    }
}
