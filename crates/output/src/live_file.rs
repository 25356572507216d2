//! A recording's file, which has to be readable while it grows and after its writer has been killed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::lock::Lock;
use crate::request::Occupant;
use crate::{Error, FileId, OutputFile, Request, Result, private};

/// How often to look again when another process changes what has the name between two of our steps.
const ATTEMPTS: usize = 4;

/// A file that one recorder alone writes.
///
/// A free name is taken at once, and given up again if nothing is written. Beside an old file the recording is a hidden
/// draft, until [`LiveFile::replace_old_file`] is called.
pub struct LiveFile {
    file: File,
    /// The path, if this made the file that has it.
    created: Option<PathBuf>,
    replacement: Option<Replacement>,
    _lock: Option<Lock>,
}

struct Replacement {
    output: OutputFile,
    old_file_lock: Lock,
}

impl LiveFile {
    /// Claims the path. It fails if another recorder has.
    pub fn reserve(request: &Request) -> Result<LiveFile> {
        for _ in 0..ATTEMPTS {
            let claimed = match request.occupant()? {
                Occupant::Nothing => LiveFile::create(request.path())?,
                Occupant::OldFile => LiveFile::beside_old_file(request)?,
                Occupant::Stream if request.overwrite => Some(LiveFile::stream(request.path())?),
                Occupant::Stream => return Err(Error::Exists),
            };
            if let Some(claimed) = claimed {
                return Ok(claimed);
            }
        }
        Err(Error::BeingRecorded)
    }

    /// Gives `None` if another process has just taken the name.
    fn create(path: &Path) -> Result<Option<LiveFile>> {
        let file = match private::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(None),
            created => created?,
        };
        let lock = Lock::for_recording(file.try_clone()?)?;
        Ok(Some(LiveFile { file, created: Some(path.into()), replacement: None, _lock: Some(lock) }))
    }

    /// Gives `None` if another process has just replaced the old file.
    fn beside_old_file(request: &Request) -> Result<Option<LiveFile>> {
        let output = OutputFile::reserve(request)?;
        // NFS gives an exclusive lock only on a file that is open for writing.
        let old_file = File::options().write(true).open(request.path())?;
        let old_file_lock = Lock::for_recording(old_file)?;
        if !old_file_lock.is_on(request.path()) {
            return Ok(None);
        }
        let file = output.file().try_clone()?;
        let lock = Lock::for_recording(file.try_clone()?)?;
        let replacement = Some(Replacement { output, old_file_lock });
        Ok(Some(LiveFile { file, created: None, replacement, _lock: Some(lock) }))
    }

    fn stream(path: &Path) -> Result<LiveFile> {
        let file = File::options().write(true).open(path)?;
        Ok(LiveFile { file, created: None, replacement: None, _lock: None })
    }

    /// The file to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether nothing had the name before.
    pub fn is_new(&self) -> bool {
        self.created.is_some()
    }

    /// Where the recording is, for as long as an old file still has the output's name.
    pub fn draft_path(&self) -> Option<&Path> {
        self.replacement.as_ref().map(|replacement| replacement.output.draft_path())
    }

    /// Gives the recording the old file's name, unless it has its name already. Writing goes on in the same file.
    pub fn replace_old_file(&mut self) -> Result<()> {
        match self.replacement.take() {
            Some(Replacement { output, old_file_lock }) => output.commit_holding(old_file_lock),
            None => Ok(()),
        }
    }
}

impl Drop for LiveFile {
    fn drop(&mut self) {
        // An empty file would only be in the next recording's way. The name may be another file's by now.
        if let Some(path) = &self.created
            && let Ok(ours) = self.file.metadata()
            && ours.len() == 0
            && FileId::at(path) == Some(FileId::of(&ours))
        {
            let _ = fs::remove_file(path);
        }
    }
}
