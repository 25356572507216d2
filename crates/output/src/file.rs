//! A file that appears whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::lock::Lock;
use crate::request::Occupant;
use crate::{Error, FileId, Request, Result, drafts};

/// A hidden draft beside the output, which takes the output's name when it is committed. If it is dropped instead,
/// the path is left as it was.
pub struct OutputFile {
    request: Request,
    draft: NamedTempFile,
    target: PathBuf,
    /// For a file that is amended in place, what it was when it was read.
    original: Option<Metadata>,
}

impl OutputFile {
    /// Checks that the file can be written, and makes its draft.
    pub fn reserve(request: &Request) -> Result<OutputFile> {
        check(request)?;
        let target = request.target()?;
        let draft = drafts::file_for(&target)?;
        Ok(OutputFile { request: request.clone(), draft, target, original: None })
    }

    /// Reserves a new version of a file, for a command whose purpose is to add to it. The file keeps its mode, and is
    /// left alone if it changes before the commit.
    pub fn in_place(path: &Path) -> Result<OutputFile> {
        let original = fs::metadata(path)?;
        if original.permissions().readonly() {
            return Err(io::Error::other("it is read-only").into());
        }
        let output = OutputFile::reserve(&Request::new(path, true))?;
        output.file().set_permissions(original.permissions())?;
        Ok(OutputFile { original: Some(original), ..output })
    }

    /// The output's path, as the user gave it.
    pub fn path(&self) -> &Path {
        self.request.path()
    }

    /// The draft, to write to.
    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    /// The draft's path, for a library or another process that opens it by name.
    pub fn draft_path(&self) -> &Path {
        self.draft.path()
    }

    /// Gives the draft the output's name. The request is checked again, since writing can take long.
    pub fn commit(self) -> Result<()> {
        let lock = match check(&self.request) {
            Err(Error::Exists) => return Err(Error::Appeared),
            checked => checked?,
        };
        self.rename(lock)
    }

    /// The same, for a recorder that holds the old file's lock itself.
    pub(crate) fn commit_holding(self, lock: Lock) -> Result<()> {
        if lock.is_on(&self.target) { self.rename(Some(lock)) } else { self.commit() }
    }

    fn rename(self, lock: Option<Lock>) -> Result<()> {
        if let Some(original) = &self.original
            && !fs::metadata(&self.target).is_ok_and(|now| is_unchanged(original, &now))
        {
            return Err(Error::Changed);
        }
        if self.request.overwrite && self.target.exists() {
            // A network file system may report a full disk only now, while the old file can still be kept.
            File::open(self.draft.path())?.sync_all()?;
        }
        let renamed = if self.request.overwrite {
            self.draft.persist(&self.target)
        } else {
            self.draft.persist_noclobber(&self.target)
        };
        drop(lock);
        match renamed {
            Ok(_) => Ok(()),
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Err(Error::Appeared),
            Err(failure) => Err(failure.error.into()),
        }
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file().flush()
    }
}

/// Fails unless a file may take the request's path now. The lock keeps a recorder from starting on the old file.
fn check(request: &Request) -> Result<Option<Lock>> {
    match request.occupant()? {
        Occupant::Nothing => Ok(None),
        Occupant::OldFile => Lock::against_recorders(request.path()),
        Occupant::Stream => Err(Error::SpecialFile("a device or a pipe")),
    }
}

fn is_unchanged(before: &Metadata, now: &Metadata) -> bool {
    FileId::of(before) == FileId::of(now)
        && before.len() == now.len()
        && before.modified().ok() == now.modified().ok()
}
