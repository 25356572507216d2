//! Groups of flags that several subcommands have.

use std::path::PathBuf;

use anyhow::ensure;
use gpureel_format::Time;
use gpureel_memtrace::log::{self, MOST_BYTES};
use gpureel_reports::{Layout, USUAL_ROWS, units};

use super::terminal;
use super::values::time;
use crate::api::amendment::Destination;
use crate::api::scope::{Scope, TimeSpan};
use crate::api::viewer::Pairing;

#[derive(clap::Args)]
pub struct LayoutFlags {
    /// Show this many rows of each table, or all of them with 0
    #[arg(long, value_name = "N", default_value_t = USUAL_ROWS)]
    top: usize,
    /// Show names and paths in full, however long
    #[arg(long)]
    full_names: bool,
}

impl LayoutFlags {
    pub fn for_terminal(&self) -> Layout {
        Layout { width: terminal::width(), top: self.top, full_names: self.full_names, is_html: false }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct ScopeFlags {
    /// Only from this time on, such as 1.5s, 20ms or 350us
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Time>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Time>,
    /// Only what was issued within the ranges of this name, where * is any text
    #[arg(long, value_name = "NAME")]
    range: Option<String>,
}

impl ScopeFlags {
    pub fn scope(&self) -> Scope {
        Scope { time: TimeSpan { from: self.from, to: self.to }, range: self.range.clone() }
    }
}

// Where a capture that is made from another goes.
#[derive(clap::Args)]
pub struct OutputFlags {
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Overwrite it if it exists
    #[arg(long)]
    pub force: bool,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct AmendmentFlags {
    /// Write the capture and the results to this file [default: add them to the capture, in place of earlier ones]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Overwrite that file if it exists
    #[arg(long, requires = "output")]
    force: bool,
}

impl AmendmentFlags {
    pub fn destination(self) -> Destination {
        Destination { path: self.output, overwrite: self.force }
    }
}

#[derive(Clone, Copy, Default, clap::Args)]
#[group(skip)]
pub struct InstrumentationFlags {
    /// The room for accesses, at a little over 8 bytes each. Any more are counted and not kept [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = log_bytes)]
    max_size: Option<u64>,
    /// On AMD, also keep each wave's path through the code
    #[arg(long)]
    instructions: bool,
}

impl InstrumentationFlags {
    pub fn is_given(self) -> bool {
        self.max_size.is_some() || self.instructions
    }

    pub fn options(self, launches: Option<(u64, u64)>) -> log::Options {
        log::Options {
            launches: launches.unwrap_or((1, u64::MAX)),
            chosen: Vec::new(),
            bytes: self.max_size.unwrap_or(64 << 20),
            steps: self.instructions,
        }
    }
}

fn log_bytes(size: &str) -> Result<u64, &'static str> {
    units::parse_bytes(size)
        .filter(|&bytes| bytes <= MOST_BYTES)
        .ok_or("give a size up to 2G, such as 64K or 16MiB")
}

#[derive(clap::Args)]
pub struct ViewerFlags {
    /// A trace of any format, or a folder of a job's traces. Two are compared, the earlier first, unless they are
    /// different ranks of one job. More are one job
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Read two files as one job, whatever their ranks
    #[arg(long)]
    job: bool,
    /// Compare two files, whatever their ranks
    #[arg(long, conflicts_with = "job")]
    diff: bool,
}

impl ViewerFlags {
    pub fn pairing(&self) -> anyhow::Result<Pairing> {
        if self.diff {
            ensure!(self.files.len() == 2, "--diff compares two files or folders; name the earlier first");
            return Ok(Pairing::Compared);
        }
        Ok(if self.job { Pairing::OneJob } else { Pairing::ByRanks })
    }
}
