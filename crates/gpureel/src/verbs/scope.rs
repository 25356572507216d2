//! What the analysing verbs share: several files or a folder as one job, and the flags that choose a part of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use gpureel_format::Time;
use gpureel_timeline::Job;
use gpureel_timeline::model::Selection;

use super::view::conditions::time;
use crate::status::NotHere;

/// A folder's other files, such as logs, are passed over.
const TRACE_EXTENSIONS: [&str; 7] = ["reel", "json", "gz", "sqlite", "db", "rpd", "sbt"];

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
    let mut files = Vec::new();
    for path in paths {
        for path in traces_at(path).with_context(|| super::cannot_read(path))? {
            files.push((path.display().to_string(), super::open(&path)?));
        }
    }
    match <[_; 1]>::try_from(files) {
        Ok([(_, reel)]) => Ok(Job { reel, files: Vec::new() }),
        Err(files) => Job::of(&files).with_context(|| cannot_read(paths)),
    }
}

/// A folder's traces, with `rank-2` before `rank-10`, or else the path itself.
pub fn traces_at(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut traces = Vec::new();
    if path.is_dir() {
        for entry in path.read_dir()? {
            let path = entry?.path();
            let is_trace =
                path.extension().is_some_and(|it| TRACE_EXTENSIONS.iter().any(|known| it == *known));
            traces.extend((is_trace && path.is_file()).then_some(path));
        }
    }
    if path.is_dir()
        && traces.is_empty()
        && gpureel_interop::import::parts(path).is_ok_and(|it| it.is_empty())
    {
        return Err(std::io::Error::other(format!(
            "no file in it ends in .{}",
            TRACE_EXTENSIONS.join(", .")
        )));
    }
    traces.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(if traces.is_empty() { vec![path.into()] } else { traces })
}
