//! What `open` and `report` share: the files that the user named, as one page.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use gpureel_analysis::Job;
use gpureel_viewer::{Document, Trace};

use super::{job_files, scope};
use crate::caveats;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Files {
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

/// The ranks of one job run at the same time, and no two machines' clocks differ by as much as this.
const MOST_CLOCK_OFFSET_NS: u64 = 3600 * 1_000_000_000;

fn are_ranks_of_one_job(jobs: [&Job; 2]) -> bool {
    let [first, second] = jobs.map(|job| job_files::ranks(&job.reel));
    let are_other_ranks = !first.is_empty() && !second.is_empty() && first.is_disjoint(&second);
    let sizes_differ = match jobs.map(|job| job_files::world_size(&job.reel)) {
        [Some(first), Some(second)] => first != second,
        _ => false,
    };
    let ran_apart = match jobs.map(|job| job.reel.facts().recording.unwrap_or_default().started_unix_ns) {
        [0, _] | [_, 0] => false,
        [first, second] => first.abs_diff(second) > MOST_CLOCK_OFFSET_NS,
    };
    jobs.iter().all(|job| job.files.is_empty()) && are_other_ranks && !sizes_differ && !ran_apart
}

fn index(paths: &[PathBuf], job: Job) -> anyhow::Result<Trace> {
    let name = Vec::from_iter(paths.iter().map(|path| path.display().to_string())).join(", ");
    let trace = Trace::new(name, job).with_context(|| scope::cannot_read(paths))?;
    caveats::lines(&trace.summary().coverage).iter().for_each(say);
    Ok(trace)
}

impl Files {
    pub fn read(&self) -> anyhow::Result<Document> {
        ensure!(
            !self.diff || self.files.len() == 2,
            "--diff compares two files or folders; name the earlier first"
        );
        let job = if self.files.len() == 2 && !self.job {
            let (earlier, later) = self.files.split_at(1);
            let (before, after) = (scope::open(earlier)?, scope::open(later)?);
            if self.diff || !are_ranks_of_one_job([&before, &after]) {
                let before = index(earlier, before)?;
                return Ok(Document::new(index(later, after)?, Some(before)));
            }
            say("these are two ranks of one job; --diff compares them instead");
            let named =
                self.files.iter().map(|path| path.display().to_string()).zip([before.reel, after.reel]);
            Job::of(&Vec::from_iter(named)).with_context(|| scope::cannot_read(&self.files))?
        } else {
            scope::open(&self.files)?
        };
        Ok(Document::new(index(&self.files, job)?, None))
    }
}
