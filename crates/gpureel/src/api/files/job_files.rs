//! The files behind the paths that the user named: which they are, and whether they make one job.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use gpureel_analysis::Job;
use gpureel_format::{Class, Reel, Writer};
use gpureel_formats::import;
use gpureel_output::Request;

use super::{TraceFile, duplicates};
use crate::api::caller::Caller;
use crate::api::error::cannot_read;

/// A process may usually have 1,024 files open. A job's files past this many are read into memory and closed.
const MOST_OPEN_FILES: usize = 64;

/// The open files of one job.
pub struct JobFiles {
    files: Vec<(PathBuf, Reel)>,
    /// What suggests that the files are not one recording each of one job. The user has been told.
    pub doubts: Vec<String>,
}

impl JobFiles {
    /// Opens files and folders. A folder's file that is an export of its other files is passed over.
    pub fn open(paths: &[PathBuf], caller: &Caller) -> anyhow::Result<JobFiles> {
        let mut job = JobFiles { files: Vec::new(), doubts: Vec::new() };
        for path in paths {
            let mut files = Vec::new();
            for file in traces_at(path, caller).with_context(|| cannot_read(path))? {
                let mut reel = TraceFile::open(&file, caller)?.reel;
                if job.files.len() + files.len() >= MOST_OPEN_FILES {
                    reel = in_memory(&reel).with_context(|| cannot_read(&file))?;
                }
                files.push((file, reel));
            }
            job.add_without_copies(files)?;
        }
        job.check_world_sizes();
        for doubt in &job.doubts {
            caller.say(doubt);
        }
        job.tell_of_repeated_ranks(caller);
        Ok(job)
    }

    /// How many files there are.
    pub fn count(&self) -> usize {
        self.files.len()
    }

    /// Reads them as one. One file alone is left as it is.
    pub fn merge(self) -> gpureel_format::Result<Job> {
        let named =
            Vec::from_iter(self.files.into_iter().map(|(path, reel)| (path.display().to_string(), reel)));
        match <[_; 1]>::try_from(named) {
            Ok([(_, reel)]) => Ok(Job { reel, files: Vec::new() }),
            Err(named) => Job::of(&named),
        }
    }

    fn add_without_copies(&mut self, files: Vec<(PathBuf, Reel)>) -> anyhow::Result<()> {
        let mut copies = duplicates::find(&files)?;
        for (place, (path, reel)) in files.into_iter().enumerate() {
            match copies.remove(&place) {
                Some(what) => self.doubts.push(format!("{} is passed over, as it is {what}", path.display())),
                None => self.files.push((path, reel)),
            }
        }
        Ok(())
    }

    fn check_world_sizes(&mut self) {
        let sizes = self.files.iter().filter_map(|(path, reel)| Some((world_size(reel)?, path)));
        let sizes = BTreeMap::from_iter(sizes);
        if let [(first_size, first), (second_size, second), ..] = Vec::from_iter(sizes)[..] {
            self.doubts.push(format!(
                "{} and {} are of different jobs, whose world sizes are {first_size} and {second_size}",
                first.display(),
                second.display()
            ));
        }
    }

    /// A profiler that writes a file for each of its cycles repeats ranks, and so does a folder that holds two runs.
    fn tell_of_repeated_ranks(&self, caller: &Caller) {
        let mut first_file = BTreeMap::new();
        for (path, reel) in &self.files {
            for rank in ranks(reel) {
                if let Some(first) = first_file.insert(rank, path) {
                    let first = first.display();
                    let second = path.display();
                    return caller.say(format_args!(
                        "rank {rank} is in both {first} and {second}, and every file is counted"
                    ));
                }
            }
        }
    }
}

/// The ranks that a file says it holds.
pub fn ranks(reel: &Reel) -> BTreeSet<u32> {
    reel.facts().ranks.iter().map(|fact| fact.rank).collect()
}

/// How many ranks a file's job had, if it says.
pub fn world_size(reel: &Reel) -> Option<u32> {
    reel.facts().ranks.iter().map(|fact| fact.world_size).find(|&size| size > 0)
}

/// A copy of a file without its code and data, which no reader of a job needs.
fn in_memory(reel: &Reel) -> gpureel_format::Result<Reel> {
    let mut bytes = Vec::new();
    let mut writer = Writer::replacing(reel, Class::Block, &mut bytes)?;
    // A file that was cut short has no index, and its copy must have none either.
    if reel.is_closed() {
        writer.finish()?;
    } else {
        writer.flush()?;
        drop(writer);
    }
    Reel::from_bytes(bytes)
}

/// Opens each of a job's files by itself.
pub fn open_apart(paths: &[PathBuf], caller: &Caller) -> anyhow::Result<Vec<Reel>> {
    Ok(JobFiles::open(paths, caller)?.files.into_iter().map(|(_, reel)| reel).collect())
}

/// An output that must not be one of these files, nor a trace in one of these folders.
pub fn output_request(output: &Path, overwrite: bool, inputs: &[PathBuf]) -> Request {
    let mut request =
        Request::new(output, overwrite).protecting("the trace itself; name another with -o", inputs);
    for folder in inputs.iter().filter(|input| input.is_dir()) {
        // A folder that cannot be listed is reported when it is read.
        let members = [
            files_named_as_traces(folder).ok(),
            import::parts(folder).ok(),
            import::xla_profiles(folder).ok(),
        ];
        let members = members.into_iter().flatten().flatten();
        request = request.protecting("one of the traces in the folder; name another with -o", members);
    }
    request
}

fn files_named_as_traces(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let has_ending = path
            .extension()
            .is_some_and(|ending| import::trace_extensions().iter().any(|known| ending == *known));
        if has_ending && path.is_file() {
            files.push(path);
        }
    }
    Ok(files)
}

/// A folder's traces, with `rank-2` before `rank-10`. A file stands for itself, as does a folder that is one trace in parts.
pub fn traces_at(path: &Path, caller: &Caller) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    match import::xla_profiles(path)? {
        hosts if hosts.len() == 1 => return Ok(vec![path.into()]),
        hosts if hosts.len() > 1 => return Ok(hosts),
        _ => {}
    }
    let parts = import::parts(path)?;
    let mut traces = files_named_as_traces(path)?;
    traces.retain(|trace| !parts.contains(trace));
    if traces.is_empty() {
        let endings = import::trace_extensions().join(", .");
        ensure!(!parts.is_empty(), "no file in it ends in .{endings}, _trace.csv or .txt");
        return Ok(vec![path.into()]);
    }
    // Any other text file is likely to be a log.
    let is_no_log = |name: &Cow<'_, str>| name.contains(".csv") || name.starts_with("rtg_trace");
    let names = Vec::from_iter(
        parts.iter().filter_map(|part| Some(part.file_name()?.to_string_lossy())).filter(is_no_log),
    );
    if let [first, others @ ..] = &names[..] {
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        let advice = "such files are read as one trace in a folder that has no other";
        caller.say(format_args!("{}: passed over {first}{more}; {advice}", path.display()));
    }
    traces.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(traces)
}
