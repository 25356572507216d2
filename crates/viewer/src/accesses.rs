//! What `memtrace` saw of each launch.

use foldhash::HashMap;
use gpureel_analysis::Labels;
use gpureel_format::{ProcessId, Reel, Result};
use gpureel_memtrace::{Counts, KernelReport, Report, SiteReport};
use serde::Serialize;

const SITES_SHOWN: usize = 6;

#[derive(Serialize)]
pub struct Accesses<'a> {
    #[serde(flatten)]
    counts: Counts,
    instructions: Option<u64>,
    /// The kernel's costliest instructions, over all of its instrumented launches.
    sites: &'a [SiteReport],
}

pub struct Inspections {
    launches: HashMap<(ProcessId, u64), KernelReport>,
    sites: HashMap<String, Vec<SiteReport>>,
}

impl Inspections {
    pub fn of(reel: &Reel) -> Result<Inspections> {
        let labels = Labels::new(reel);
        let mut sites = HashMap::<_, Vec<_>>::default();
        let report = Report::of(reel, (1, u64::MAX), |name| labels.demangled(name).into())?;
        for row in report.by_instruction {
            let own = sites.entry(row.site.kernel.clone()).or_default();
            if own.len() < SITES_SHOWN {
                own.push(row);
            }
        }
        let launches = report.by_launch.into_iter().map(|row| ((ProcessId(row.process), row.launch), row));
        Ok(Inspections { launches: launches.collect(), sites })
    }

    pub fn get(&self, process: ProcessId, launch: u64) -> Option<Accesses<'_>> {
        self.launches.get(&(process, launch)).map(|row| Accesses {
            counts: row.counts,
            instructions: row.instructions.map(|instructions| instructions.total),
            sites: self.sites.get(&row.name).map_or(&[], Vec::as_slice),
        })
    }
}
