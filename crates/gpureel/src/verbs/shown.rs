//! What `open` and `report` share: the files that the user named, as one page.

use std::path::PathBuf;

use anyhow::Context;
use gpureel_timeline::Job;
use gpureel_viewer::{Document, Trace};

use super::scope;
use crate::caveats;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Files {
    /// A trace of any format, or a folder of a job's traces. Two are compared, the earlier first, unless they are
    /// different ranks. More are one job
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Read two files as one job, whatever their ranks
    #[arg(long)]
    job: bool,
}

fn are_ranks_of_one_job(jobs: [&Job; 2]) -> bool {
    let [first, second] = jobs.map(|job| &job.reel.facts().ranks);
    jobs.iter().all(|job| job.files.is_empty())
        && !first.is_empty()
        && !second.is_empty()
        && first.iter().all(|one| second.iter().all(|other| one.rank != other.rank))
}

fn index(paths: &[PathBuf], job: Job) -> anyhow::Result<Trace> {
    let name = Vec::from_iter(paths.iter().map(|path| path.display().to_string())).join(", ");
    let trace = Trace::new(name, job).with_context(|| scope::cannot_read(paths))?;
    caveats::lines(&trace.summary().coverage).iter().for_each(say);
    Ok(trace)
}

impl Files {
    pub fn read(&self) -> anyhow::Result<Document> {
        let job = if self.files.len() == 2 && !self.job {
            let (earlier, later) = self.files.split_at(1);
            let (before, after) = (scope::open(earlier)?, scope::open(later)?);
            if !are_ranks_of_one_job([&before, &after]) {
                let before = index(earlier, before)?;
                return Ok(Document::new(index(later, after)?, Some(before)));
            }
            let named =
                self.files.iter().map(|path| path.display().to_string()).zip([before.reel, after.reel]);
            Job::of(&Vec::from_iter(named)).with_context(|| scope::cannot_read(&self.files))?
        } else {
            scope::open(&self.files)?
        };
        Ok(Document::new(index(&self.files, job)?, None))
    }
}
