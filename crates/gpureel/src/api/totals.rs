//! Summaries that add up.

use std::{fmt, io};

use gpureel_analysis::{Coverage, LossByCause, Summary};

use super::reports::to_json;
use super::{Error, ErrorKind, Result, Trace};
use crate::page::{Fit, Page};
use crate::table::{Column, Table};
use crate::units::{count, counted, duration, share};
use crate::verbs::summary::tables::timings;

/// The part of a summary that adds up over files. Totals merge exactly, in any order and grouping, so the files of a
/// large job can be read wherever they lie. The default is that of no file.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
/// let one = gpureel::Trace::open("chase.reel")?.totals()?;
/// let mut both = gpureel::Totals::from_json(&one.to_json())?;
/// both.merge(one.clone());
/// assert_eq!(both.kernels(), 2 * one.kernels());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals(gpureel_analysis::Totals);

impl Trace {
    /// The part of its summary that adds up over files.
    pub fn totals(&self) -> Result<Totals> {
        let summary = Summary::of(self.reel()).map_err(|error| self.unreadable(error))?;
        Ok(Totals(gpureel_analysis::Totals::of(self.path.to_string_lossy().into(), self.reel(), summary)))
    }
}

impl Totals {
    /// Adds other files'.
    pub fn merge(&mut self, other: Totals) {
        self.0.merge(other.0);
    }

    /// How many kernels ran.
    pub fn kernels(&self) -> u64 {
        self.0.kernels
    }

    /// The sum of their durations.
    pub fn kernel_time_ns(&self) -> u64 {
        self.0.kernel_time_ns
    }

    /// Every figure, with nothing rounded.
    pub fn to_json(&self) -> String {
        to_json(&self.0)
    }

    /// The reverse of [`Totals::to_json`].
    pub fn from_json(json: &str) -> Result<Totals> {
        serde_json::from_str(json)
            .map(Totals)
            .map_err(|error| Error::new(ErrorKind::Usage, format!("these are not totals: {error}")))
    }

    /// What it displays, as one HTML element with no script. All text from the files is escaped.
    pub fn to_html(&self) -> String {
        Page::render(true, |page| self.write(page))
    }

    fn write(&self, page: &mut Page) -> io::Result<()> {
        let totals = &self.0;
        let (incomplete, lost) =
            (totals.by_file.iter().filter(|it| !it.complete), totals.lost_events.filter(|&it| it > 0));
        page.caveats(&Coverage {
            complete: totals.complete,
            incomplete_because: incomplete.map(|it| it.file.clone()).collect(),
            lost_events: totals.lost_events,
            losses: Vec::from_iter(lost.map(|events| LossByCause { cause: "in all files".into(), events })),
            earlier_events: totals.earlier_events,
            host_only: totals.host_only,
            dropped_calls: totals.dropped_calls,
            cut: totals.cut,
            windowed: totals.windowed,
            instrumented: totals.instrumented,
            simulated: totals.simulated,
            partial_job: None,
        })?;
        let (files, kernels) = (
            counted(totals.by_file.len() as u64, "file", "files"),
            counted(totals.kernels, "kernel", "kernels"),
        );
        let (time, busy) = (duration(totals.kernel_time_ns), share(totals.busy_ns, totals.span_ns));
        page.sentence("", &format!("{files}: {kernels} in {time}, and busy for {busy} of their spans."))?;
        if totals.by_file.is_empty() {
            return Ok(());
        }
        let kernels = totals.by_kernel.iter().map(|it| (it.timing, it.name.clone()));
        timings(page, ("Kernel", Fit::Kernel), totals.kernel_time_ns, kernels, |_| false)?;

        let mut table = Table::new([
            Column::right("Busy"),
            Column::right("Busy time"),
            Column::right("Kernels"),
            Column::right("Ranks"),
            Column::left("Host").optional(),
            Column::left("File"),
        ]);
        for row in totals.by_file.iter().take(page.top) {
            let ranks = Vec::from_iter(row.ranks.iter().map(u32::to_string)).join(",");
            table.row([
                share(row.busy_ns, row.span_ns),
                duration(row.busy_ns),
                count(row.kernels),
                ranks,
                row.host.clone(),
                row.file.clone(),
            ]);
        }
        page.table(table, Fit::Text)?;
        page.more(totals.by_file.len())
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&Page::render(false, |page| self.write(page)))
    }
}
