//! What the analysing verbs share: several files or a folder as one job, and the flags that choose a part of it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use gpureel_format::Time;
use gpureel_timeline::Job;
use gpureel_timeline::model::Selection;

use super::view::conditions::time;
use crate::status::NotHere;
use crate::terminal;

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

/// Refuses a folder that is a job, for the verbs that read one trace.
pub fn ensure_one(path: &Path) -> anyhow::Result<()> {
    let first = &traces_at(path)?[0];
    ensure!(first == path, "it is a folder of traces; name one of them, such as {}", first.display());
    Ok(())
}

/// A folder's traces, with `rank-2` before `rank-10`. A file stands for itself, as does a folder that is one trace in parts.
pub fn traces_at(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let (mut traces, parts) = (Vec::new(), gpureel_interop::import::parts(path)?);
    for entry in path.read_dir()? {
        let path = entry?.path();
        let is_trace = path.extension().is_some_and(|it| TRACE_EXTENSIONS.iter().any(|known| it == *known));
        traces.extend((is_trace && path.is_file() && !parts.contains(&path)).then_some(path));
    }
    if traces.is_empty() {
        let endings = TRACE_EXTENSIONS.join(", .");
        ensure!(!parts.is_empty(), "no file in it ends in .{endings}, _trace.csv or .txt");
        return Ok(vec![path.into()]);
    }
    // Any other text file is likely to be a log.
    let is_no_log = |name: &Cow<'_, str>| name.contains(".csv") || name.starts_with("rtg_trace");
    let names = Vec::from_iter(
        parts.iter().filter_map(|it| Some(it.file_name()?.to_string_lossy())).filter(is_no_log),
    );
    if let [first, others @ ..] = &names[..] {
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        let advice = "such files are read as one trace in a folder that has no other";
        terminal::say(format_args!("{}: passed over {first}{more}; {advice}", path.display()));
    }
    traces.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(traces)
}
