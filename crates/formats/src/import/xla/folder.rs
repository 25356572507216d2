//! The folder that JAX and TensorFlow write a profile to: `LOGS/plugins/profile/RUN/HOST.xplane.pb`, with
//! `HOST.trace.json.gz` and perhaps `perfetto_trace.json.gz` beside it, which repeat its events.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::invalid;

const PERFETTO_COPY: &str = "perfetto_trace.json.gz";

/// One file for each host of the run in a folder, which may be `RUN` or any folder down to it from `LOGS`. It is empty
/// if the folder holds no such profile.
pub fn profiles(folder: &Path) -> Result<Vec<PathBuf>> {
    let own = hosts(folder, false)?;
    if !own.is_empty() {
        return Ok(own);
    }
    let canonical = folder.canonicalize()?;
    let runs_folder = match canonical.file_name().and_then(|name| name.to_str()) {
        Some("profile") if canonical.ends_with("plugins/profile") => folder.to_owned(),
        Some("plugins") => folder.join("profile"),
        _ => folder.join("plugins/profile"),
    };
    if !runs_folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut runs = Vec::new();
    for run in entries(&runs_folder)?.into_iter().filter(|path| path.is_dir()) {
        let files = hosts(&run, true)?;
        if !files.is_empty() {
            runs.push((run, files));
        }
    }
    match runs.pop() {
        Some((latest, _)) if !runs.is_empty() => invalid(format!(
            "it holds the profiles of {} runs; name one of them, such as {}",
            runs.len() + 1,
            latest.display()
        )),
        only => Ok(only.map(|(_, files)| files).unwrap_or_default()),
    }
}

/// Each host's `.xplane.pb`, or else its Chrome trace. PyTorch's traces end in `.trace.json.gz` too, so those count only
/// in a folder that is known to be XLA's.
fn hosts(run: &Path, is_known_run: bool) -> Result<Vec<PathBuf>> {
    let files = entries(run)?;
    let host = |path: &PathBuf, endings: [&str; 2]| {
        let name = path.file_name()?.to_str()?;
        endings.iter().find_map(|ending| name.strip_suffix(ending)).map(String::from)
    };
    let xplane_host = |path: &PathBuf| host(path, [".xplane.pb", ".xplane.pb.gz"]);
    let with_xplane = Vec::from_iter(files.iter().filter_map(xplane_host));
    let perfetto_copy = run.join(PERFETTO_COPY);
    if with_xplane.is_empty() && !is_known_run && !perfetto_copy.is_file() {
        return Ok(Vec::new());
    }
    let is_needed = |path: &PathBuf| {
        let json_host = host(path, [".trace.json.gz", ".trace.json"]);
        xplane_host(path).is_some() || json_host.is_some_and(|host| !with_xplane.contains(&host))
    };
    let mut chosen = Vec::from_iter(files.into_iter().filter(is_needed));
    // A file and its unpacked copy are one host's, and their names sort together.
    chosen.dedup_by(|packed, plain| packed.with_extension("") == *plain);
    if chosen.is_empty() && perfetto_copy.is_file() {
        chosen.push(perfetto_copy);
    }
    Ok(chosen)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
