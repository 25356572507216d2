//! A file that gains what was measured on its replay. It changes only once the new one is whole.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use gpureel_format::event::{Event, Kernel};
use gpureel_format::{ProcessId, Reel, Select};
use gpureel_interop::drafts;
use tempfile::NamedTempFile;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Write the capture and the results to this file [default: add them to the capture, in place of earlier ones]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Overwrite that file if it exists
    #[arg(long, requires = "output")]
    force: bool,
}

pub struct Amendment {
    draft: NamedTempFile,
    pub path: PathBuf,
}

impl Args {
    pub fn is_given(&self) -> bool {
        self.output.is_some()
    }

    pub fn of(&self, capture: &Path) -> Result<Amendment> {
        let Some(path) = &self.output else {
            let advice = || format!("cannot add to {}; name another file with -o", capture.display());
            // It has been read already, so if it does not open here, that was through a conversion.
            return Reel::open(capture)
                .map_err(|_| anyhow!("it is not a plain .reel file"))
                .and_then(|_| Amendment::in_place(capture))
                .with_context(advice);
        };
        let name = path.display();
        ensure!(
            self.force || !path.exists(),
            "{name} exists; overwrite it with --force, or name another file with -o"
        );
        Amendment::at(path.clone()).with_context(|| format!("cannot write {name}"))
    }
}

impl Amendment {
    fn at(path: PathBuf) -> Result<Amendment> {
        Ok(Amendment { draft: drafts::file_for(&path, true)?, path })
    }

    pub fn in_place(path: &Path) -> Result<Amendment> {
        let permissions = path.metadata()?.permissions();
        ensure!(!permissions.readonly(), "it is read-only");
        let amendment = Amendment::at(if path.is_symlink() { path.canonicalize()? } else { path.into() })?;
        amendment.draft.as_file().set_permissions(permissions)?;
        Ok(amendment)
    }

    pub fn finish(self, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        let Amendment { draft, path } = self;
        write(draft.as_file())
            .and_then(|()| Ok(draft.as_file().sync_all()?))
            .and_then(|()| Ok(draft.persist(&path).map(drop)?))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// When and where some launches ran in the recording. Of one that never ended, only its call's start is known.
pub fn kernels(reel: &Reel, process: ProcessId, (first, last): (u64, u64)) -> Result<HashMap<u64, Kernel>> {
    let mut all = HashMap::new();
    for event in
        reel.events(Select { process: Some(process), launches: Some((first, last)), ..Select::default() })
    {
        match event?.1 {
            Event::Kernel(it) if (first..=last).contains(&it.launch) => _ = all.insert(it.launch, it),
            Event::Call(it) if it.launches == 1 && (first..=last).contains(&it.launch) => {
                all.entry(it.launch).or_insert(Kernel { start: it.start, ..Kernel::default() });
            }
            _ => {}
        }
    }
    Ok(all)
}
