//! The files that the user named, as one page of the viewer.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use gpureel_analysis::Job;
use gpureel_formats::export::output::Output;
use gpureel_reports::{caveats, units};
use gpureel_viewer::{Document, SaveError};

use super::Trace;
use super::caller::Caller;
use super::error::{cannot_read, cannot_read_job, cannot_write};
use super::files;

/// The ranks of one job run at the same time, and no two machines' clocks differ by as much as this.
const MOST_CLOCK_OFFSET_NS: u64 = 3600 * 1_000_000_000;

fn are_ranks_of_one_job(jobs: [&Job; 2]) -> bool {
    let [first, second] = jobs.map(|job| files::ranks(&job.reel));
    let are_other_ranks = !first.is_empty() && !second.is_empty() && first.is_disjoint(&second);
    let sizes_differ = match jobs.map(|job| files::world_size(&job.reel)) {
        [Some(first), Some(second)] => first != second,
        _ => false,
    };
    let ran_apart = match jobs.map(|job| job.reel.facts().recording.unwrap_or_default().started_unix_ns) {
        [0, _] | [_, 0] => false,
        [first, second] => first.abs_diff(second) > MOST_CLOCK_OFFSET_NS,
    };
    jobs.iter().all(|job| job.files.is_empty()) && are_other_ranks && !sizes_differ && !ran_apart
}

/// How exactly two inputs are shown. More are always one job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pairing {
    /// Compared, unless they are different ranks of one job.
    ByRanks,
    OneJob,
    Compared,
}

fn index(paths: &[PathBuf], job: Job, caller: &Caller) -> anyhow::Result<gpureel_viewer::Trace> {
    let name = Vec::from_iter(paths.iter().map(|path| path.display().to_string())).join(", ");
    let trace = gpureel_viewer::Trace::new(name, job).with_context(|| cannot_read_job(paths))?;
    caller.say_all(caveats::lines(&trace.summary().coverage));
    Ok(trace)
}

/// What a page is to show.
pub struct Inputs<'a> {
    pub paths: &'a [PathBuf],
    pub pairing: Pairing,
    /// The JSON of a search.
    pub finding: Option<&'a Path>,
}

pub fn document(
    &Inputs { paths, pairing, finding }: &Inputs<'_>,
    caller: &Caller,
) -> anyhow::Result<Document> {
    let Some(path) = finding else { return open_traces(paths, pairing, caller) };
    let read = || {
        serde_json::from_slice(&std::fs::read(path)?).context("it is not what `gpureel find --json` prints")
    };
    let finding = read().with_context(|| cannot_read(path))?;
    let mut document = open_traces(paths, pairing, caller)?;
    document.show_finding(&finding).with_context(|| format!("cannot show {}", path.display()))?;
    Ok(document)
}

fn open_traces(paths: &[PathBuf], pairing: Pairing, caller: &Caller) -> anyhow::Result<Document> {
    let open = |paths| Trace::open_job(paths, caller).map(|trace| trace.job);
    let job = if paths.len() == 2 && pairing != Pairing::OneJob {
        let (earlier, later) = paths.split_at(1);
        let before = open(earlier)?;
        let after = open(later)?;
        if pairing == Pairing::Compared || !are_ranks_of_one_job([&before, &after]) {
            let before = index(earlier, before, caller)?;
            return Ok(Document::new(index(later, after, caller)?, Some(before)));
        }
        caller.say("these are two ranks of one job; --diff compares them instead");
        let named = paths.iter().map(|path| path.display().to_string()).zip([before.reel, after.reel]);
        Job::of(&Vec::from_iter(named)).with_context(|| cannot_read_job(paths))?
    } else {
        open(paths)?
    };
    Ok(Document::new(index(paths, job, caller)?, None))
}

/// Where a page is saved.
pub struct PageFile<'a> {
    pub path: &'a Path,
    pub overwrite: bool,
    /// Short events are merged until the page is no larger than this.
    pub most_bytes: usize,
}

/// Writes the page as one HTML file, and gives its size.
pub fn save(inputs: &Inputs<'_>, page: &PageFile<'_>, caller: &Caller) -> anyhow::Result<u64> {
    let paths = inputs.paths;
    let request = files::output_request(page.path, page.overwrite, paths)
        .protecting("the finding itself", inputs.finding);
    let output = Output::new(&request).with_context(|| cannot_write(page.path))?;
    let saved = match document(inputs, caller)?.save(page.most_bytes) {
        Err(error @ SaveError::TooSmall { .. }) => bail!("{error}; raise --max-size"),
        saved => saved.with_context(|| cannot_read_job(paths))?,
    };
    match output.stream(|out| Ok(out.write_all(saved.html.as_bytes())?)) {
        // Unwrapped, a closed pipe can be told from other failures.
        Err(gpureel_formats::Error::Io(error)) => Err(error).with_context(|| cannot_write(page.path))?,
        outcome => outcome.with_context(|| cannot_write(page.path))?,
    }
    if let Some(grain) = saved.grain_ns.map(units::duration) {
        caller.say(format_args!(
            "COARSENED: neighbouring events under {grain} are merged; `gpureel open` shows them all"
        ));
    }
    Ok(saved.html.len() as u64)
}
