//! Groups of flags that several subcommands have.

use std::path::PathBuf;

use anyhow::ensure;
use gpureel_format::Time;
use gpureel_reports::{Layout, USUAL_ROWS};

use super::terminal;
use super::values::time;
use crate::api::scope::{Scope, TimeSpan};
use crate::api::viewer::{Inputs, Pairing};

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
pub struct ViewerFlags {
    /// A trace of any format, or a folder of a job's traces. Two are compared, the earlier first, unless they are
    /// different ranks of one job. More are one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read two files as one job, whatever their ranks
    #[arg(long)]
    job: bool,
    /// Compare two files, whatever their ranks
    #[arg(long, conflicts_with = "job")]
    diff: bool,
    /// Show the chain of a finding, from a file with the output of `gpureel find --json` or `why --json`
    #[arg(long, value_name = "FILE")]
    finding: Option<PathBuf>,
}

impl ViewerFlags {
    pub fn inputs(&self) -> anyhow::Result<Inputs<'_>> {
        Ok(Inputs { paths: &self.files, pairing: self.pairing()?, finding: self.finding.as_deref() })
    }

    fn pairing(&self) -> anyhow::Result<Pairing> {
        if self.diff {
            ensure!(self.files.len() == 2, "--diff compares two files or folders; name the earlier first");
            return Ok(Pairing::Compared);
        }
        Ok(if self.job { Pairing::OneJob } else { Pairing::ByRanks })
    }
}
