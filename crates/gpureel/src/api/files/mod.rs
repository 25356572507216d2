//! Opens what the user named: one trace, or the files and folders of a job.

mod duplicates;
mod job_files;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpureel_format::Reel;
use gpureel_output::{OutputFile, Request};

pub use self::job_files::{JobFiles, open_apart, output_request, ranks, world_size};
use super::caller::Caller;
use super::error::{cannot_read, cannot_write};

/// One trace or capture of any format, for the work that takes no job.
pub struct TraceFile {
    pub path: PathBuf,
    pub reel: Reel,
    #[cfg_attr(not(gpu), expect(dead_code, reason = "only work on a GPU has more to say"))]
    pub caller: Caller,
}

impl TraceFile {
    /// Opens it, and passes on its importer's warnings.
    pub fn open(path: &Path, caller: &Caller) -> Result<TraceFile> {
        let (file, warnings) = TraceFile::import(path, caller).with_context(|| cannot_read(path))?;
        for warning in warnings {
            caller.say(format_args!("{}: {warning}", path.display()));
        }
        Ok(file)
    }

    /// Gives it with its importer's warnings. An error does not name the file.
    pub fn import(path: &Path, caller: &Caller) -> Result<(TraceFile, Vec<String>)> {
        let first = &job_files::traces_at(path, caller)?[0];
        ensure!(first == path, "it is a folder of traces; name one of them, such as {}", first.display());
        let opened = gpureel_formats::import::open(path)?;
        Ok((TraceFile { path: path.into(), reel: opened.reel, caller: caller.clone() }, opened.warnings))
    }

    /// Reserves an output that is made from this capture, and must not replace it.
    pub fn reserve_output(&self, path: &Path, overwrite: bool) -> Result<OutputFile> {
        let request =
            Request::new(path, overwrite).protecting("the capture itself; name another file", [&self.path]);
        OutputFile::reserve(&request).with_context(|| cannot_write(path))
    }
}

/// Gives an output its name, and gives its size.
pub fn commit(output: OutputFile) -> Result<u64> {
    let path = output.path().to_owned();
    let bytes = output.file().metadata()?.len();
    output.commit().with_context(|| cannot_write(&path))?;
    Ok(bytes)
}

/// A file's name without `.gz`.
pub fn unzipped(path: &Path) -> PathBuf {
    let name = Path::new(path.file_name().unwrap_or("trace".as_ref()));
    if name.extension().is_some_and(|extension| extension == "gz") {
        name.with_extension("")
    } else {
        name.into()
    }
}
