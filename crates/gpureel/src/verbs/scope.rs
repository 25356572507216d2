//! What the analysing verbs share: several files or a folder as one job, and the flags that choose a part of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use gpureel_analysis::Job;
use gpureel_analysis::model::Selection;
use gpureel_format::Time;

use super::job_files::{JobFiles, traces_at};
use super::view::conditions::time;
use crate::status::NotHere;

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct Part {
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

impl Part {
    /// Fails unless the job can have such a part.
    pub fn of(&self, job: &Job) -> anyhow::Result<Selection> {
        let time = (self.from.unwrap_or(Time(0)), self.to.unwrap_or(Time(u64::MAX)));
        ensure!(time.0 <= time.1, "--from is later than --to; swap them");
        let selection = Selection { time: self.from.or(self.to).map(|_| time), range: self.range.clone() };
        if let Some(range) = &self.range
            && !selection.finds_range(&job.reel)?
        {
            let advice = "`gpureel summary --by range` lists those that there are";
            return Err(NotHere(format!("no range is named {range}; {advice}")).into());
        }
        Ok(selection)
    }

    pub fn has_range(&self) -> bool {
        self.range.is_some()
    }

    pub fn is_all(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.range.is_none()
    }
}

/// The context of any error from a job.
pub fn cannot_read(paths: &[PathBuf]) -> String {
    match paths {
        [path] => super::cannot_read(path),
        _ => "cannot read one of the files".into(),
    }
}

/// Opens the files and folders that the user named. One file alone is left as it is.
pub fn open(paths: &[PathBuf]) -> anyhow::Result<Job> {
    JobFiles::open(paths)?.merge().with_context(|| cannot_read(paths))
}

/// Refuses a folder that is a job, for the verbs that read one trace.
pub fn ensure_one(path: &Path) -> anyhow::Result<()> {
    let first = &traces_at(path)?[0];
    ensure!(first == path, "it is a folder of traces; name one of them, such as {}", first.display());
    Ok(())
}
