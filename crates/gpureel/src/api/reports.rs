//! What `info`, `summary` and `timeline` say.

use std::fmt;

use anyhow::Context;
use gpureel_analysis::{Alignment, Overview, Strips};
use gpureel_reports::json::{self, WithFiles};
use gpureel_reports::summary::By;
use gpureel_reports::{Layout, summary, timeline};

use super::error::{cannot_read, cannot_read_job, classify};
use super::files::TraceFile;
use super::scope::Scope;
use super::{Error, ErrorKind, Result, Trace};

/// What a file is a recording of.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Whether everything that the program did is either in the file or counted as lost.
    pub complete: bool,
    /// What stands in the way of a replay. It is empty if nothing does.
    pub not_replayable_because: Vec<String>,
    /// Why a replay ends before the program did. It is empty if it does not.
    pub cut_short_because: Vec<String>,
    whole: Overview,
}

impl Info {
    /// All of it, as `gpureel info --json` gives it.
    pub fn to_json(&self) -> String {
        json::compact(&self.whole)
    }
}

/// Every execution of one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// Demangled, in full.
    pub name: String,
    /// How often it ran.
    pub calls: u64,
    /// For how long.
    pub total_ns: u64,
}

/// Where the time went. It displays as `gpureel summary` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// How many kernels ran.
    pub kernels: u64,
    /// How many copies.
    pub memcpys: u64,
    /// How many fills.
    pub memsets: u64,
    /// The sum of the kernels' durations.
    pub kernel_time_ns: u64,
    /// The time during which any GPU worked.
    pub busy_ns: u64,
    /// From the first work's start to the last one's end.
    pub span_ns: u64,
    /// `None` if the file is incomplete, since what it lacks was then not counted.
    pub lost_events: Option<u64>,
    /// Whether the times are the simulated GPU's, and so say nothing about hardware.
    pub simulated: bool,
    /// The longest total first.
    pub by_kernel: Vec<KernelTime>,
    pub(crate) whole: gpureel_analysis::Summary,
    is_whole_file: bool,
    files: Vec<Alignment>,
}

impl Summary {
    /// Every table and all advice, as `gpureel summary --json` gives them.
    pub fn to_json(&self) -> String {
        json::compact(&self.serializable())
    }

    pub(crate) fn serializable(&self) -> impl serde::Serialize {
        WithFiles { report: &self.whole, files: &self.files }
    }

    /// What `gpureel summary --all` shows, as one HTML element with no script. All text from the file is escaped.
    pub fn to_html(&self) -> String {
        self.report(Layout::HTML, &[])
    }

    /// The chosen tables, or with none the whole report.
    pub(crate) fn report(&self, layout: Layout, tables: &[By]) -> String {
        summary::report(layout, &self.whole, &self.files, tables, self.is_whole_file)
    }

    pub(crate) fn first_screen(&self, layout: Layout) -> String {
        summary::first_screen(layout, &self.whole, &self.files, self.is_whole_file)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.first_screen(Layout::TEXT).trim_end())
    }
}

/// A row for each stream, in columns of equal time. It displays as `gpureel timeline` does.
#[derive(Clone, Debug)]
pub struct Timeline {
    strips: Strips,
    columns: usize,
    files: Vec<Alignment>,
}

impl Timeline {
    /// Each column's times, as `gpureel timeline --json` gives them.
    pub fn to_json(&self) -> String {
        json::compact(&self.serializable())
    }

    pub(crate) fn serializable(&self) -> impl serde::Serialize {
        WithFiles { report: &self.strips, files: &self.files }
    }

    pub(crate) fn draw(&self, ascii: bool) -> String {
        timeline::draw(&self.strips, self.columns, ascii)
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.draw(false).trim_end())
    }
}

impl TraceFile {
    pub(crate) fn overview(&self) -> anyhow::Result<Overview> {
        Overview::of(&self.reel).with_context(|| cannot_read(&self.path))
    }
}

impl Trace {
    /// Says what it is a recording of.
    pub fn info(&self) -> Result<Info> {
        let whole = Overview::of(self.reel()).map_err(|error| self.unreadable(error))?;
        Ok(Info {
            command: whole.command.clone(),
            complete: whole.coverage.complete,
            not_replayable_because: whole.not_replayable_because.clone(),
            cut_short_because: whole.cut_short_because.clone(),
            whole,
        })
    }

    /// Says where the time went, why the GPU idled, and what to change.
    pub fn summary(&self) -> Result<Summary> {
        self.summary_within(&Scope::default()).map_err(classify)
    }

    /// The same, of what was issued within the ranges of this name, where `*` is any text.
    pub fn summary_of_range(&self, name: &str) -> Result<Summary> {
        self.summary_within(&Scope::of_range(Some(name))).map_err(|error| match classify(error) {
            // The command's message goes on to advise a subcommand.
            error if error.kind() == ErrorKind::Unavailable => {
                Error::new(ErrorKind::Unavailable, format!("no range is named {name}"))
            }
            error => error,
        })
    }

    pub(crate) fn summary_within(&self, scope: &Scope) -> anyhow::Result<Summary> {
        let whole = gpureel_analysis::Summary::within(self.reel(), &scope.selection(self.reel())?)
            .with_context(|| cannot_read_job(&self.inputs))?;
        let by_kernel = whole.by_kernel.iter();
        Ok(Summary {
            kernels: whole.counts.kernels,
            memcpys: whole.counts.memcpys,
            memsets: whole.counts.memsets,
            kernel_time_ns: whole.kernel_time_ns,
            busy_ns: whole.occupancy.busy_ns,
            span_ns: whole.occupancy.span_ns,
            lost_events: whole.coverage.lost_events,
            simulated: whole.coverage.simulated,
            by_kernel: by_kernel
                .map(|row| KernelTime {
                    name: row.name.clone(),
                    calls: row.timing.calls,
                    total_ns: row.timing.total_ns,
                })
                .collect(),
            files: self.job.files.clone(),
            is_whole_file: scope.is_whole(),
            whole,
        })
    }

    /// Draws it in lines of this many characters, or of the least that will do.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
    /// let timeline = gpureel::Trace::open("chase.reel")?.timeline(100)?.to_string();
    /// assert!(timeline.lines().any(|line| line.starts_with("GPU 0 stream") && line.chars().count() == 100));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn timeline(&self, width: u16) -> Result<Timeline> {
        self.timeline_within(&Scope::default(), width).map_err(classify)
    }

    pub(crate) fn timeline_within(&self, scope: &Scope, width: u16) -> anyhow::Result<Timeline> {
        let columns = timeline::columns_in(width.into());
        let strips = Strips::of(self.reel(), &scope.selection(self.reel())?, columns)
            .with_context(|| cannot_read_job(&self.inputs))?;
        Ok(Timeline { strips, columns, files: self.job.files.clone() })
    }
}
