//! A file that gains what was measured on its replay. It changes only once the new one is whole.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use gpureel_format::event::{Event, Kernel};
use gpureel_format::{ProcessId, Reel, Select};
use gpureel_output::{OutputFile, Request};

use crate::api::error::cannot_write;
use crate::api::files::TraceFile;

/// Where a capture and its new results are written.
#[derive(Clone)]
pub struct Destination {
    /// `None` is the capture itself.
    pub path: Option<PathBuf>,
    pub overwrite: bool,
}

pub struct Amendment(OutputFile);

impl Amendment {
    pub fn new(capture: &TraceFile, destination: &Destination) -> Result<Amendment> {
        let Some(path) = &destination.path else {
            return Amendment::in_place(&capture.path, &capture.reel).with_context(|| {
                format!("cannot add to {}; name another file with -o", capture.path.display())
            });
        };
        let request = Request::new(path, destination.overwrite)
            .protecting("the capture itself; leave out -o to add to it", [&capture.path]);
        OutputFile::reserve(&request).map(Amendment).with_context(|| cannot_write(path))
    }

    /// `reel` is what has been read from `path`.
    pub fn in_place(path: &Path, reel: &Reel) -> Result<Amendment> {
        let output = OutputFile::in_place(path)?;
        // It has been read already, so if it does not open here, that was through a conversion.
        let current = Reel::open(path).map_err(|_| anyhow!("it is not a plain .reel file"))?;
        ensure!(
            current.size() == reel.size() && current.facts().recording == reel.facts().recording,
            gpureel_output::Error::Changed
        );
        // The new version would have an index, and so would pass for complete.
        ensure!(reel.is_closed(), "it was cut short");
        Ok(Amendment(output))
    }

    /// Gives the path of the file that has the results.
    pub fn finish(self, write: impl FnOnce(&File) -> Result<()>) -> Result<PathBuf> {
        let path = self.0.path().to_owned();
        write(self.0.file()).and_then(|()| Ok(self.0.commit()?)).with_context(|| cannot_write(&path))?;
        Ok(path)
    }
}

/// When and where some launches ran in the recording. Of one that never ended, only its call's start is known.
pub fn kernels(reel: &Reel, process: ProcessId, (first, last): (u64, u64)) -> Result<HashMap<u64, Kernel>> {
    let mut all = HashMap::new();
    for event in
        reel.events(Select { process: Some(process), launches: Some((first, last)), ..Select::default() })
    {
        match event?.1 {
            Event::Kernel(kernel) if (first..=last).contains(&kernel.launch) => {
                all.insert(kernel.launch, kernel);
            }
            Event::Call(call) if call.launches == 1 && (first..=last).contains(&call.launch) => {
                all.entry(call.launch).or_insert(Kernel { start: call.start, ..Kernel::default() });
            }
            _ => {}
        }
    }
    Ok(all)
}
