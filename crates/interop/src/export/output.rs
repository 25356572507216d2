//! Where an export goes. A file appears whole or not at all, and replaces another only on request.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

use crate::error::invalid;
use crate::{Error, Result};

const STDOUT: &str = "-";

/// A file that is about to be written.
pub struct Output {
    path: PathBuf,
    overwrite: bool,
    /// `None` for stdout, a pipe or a device, which is written to as it is.
    draft: Option<NamedTempFile>,
}

/// Refuses a file that is in the way.
pub fn check_file(path: &Path, overwrite: bool) -> Result<()> {
    match fs::metadata(path) {
        _ if path == Path::new(STDOUT) => Ok(()),
        Ok(found) if found.is_dir() => invalid("it is a directory; name a file"),
        Ok(found) if found.is_file() && !overwrite => Err(Error::Exists),
        _ => Ok(()),
    }
}

/// Refuses a directory that is in the way. An empty one is not.
pub fn check_directory(path: &Path, overwrite: bool) -> Result<()> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() && !overwrite && path.read_dir()?.next().is_some() => Err(Error::Exists),
        Ok(found) if !found.is_dir() => {
            invalid("this format is a directory, and that is a file; name another")
        }
        _ if path == Path::new(STDOUT) => invalid("this format is a directory; name one"),
        _ => Ok(()),
    }
}

/// Makes a directory, or takes from one the entries of an earlier export. Nothing else in it is touched.
pub fn directory(path: &Path, overwrite: bool, is_ours: fn(&Path) -> bool) -> Result<()> {
    check_directory(path, overwrite)?;
    fs::create_dir_all(path)?;
    for entry in path.read_dir()? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            _ if !is_ours(&entry.path()) => {}
            true => fs::remove_dir_all(entry.path())?,
            false => fs::remove_file(entry.path())?,
        }
    }
    Ok(())
}

impl Output {
    /// Checks that the file can be written. Only its owner can read a private one.
    pub fn new(path: &Path, overwrite: bool, private: bool) -> Result<Output> {
        check_file(path, overwrite)?;
        if path == Path::new(STDOUT) || fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Ok(Output { path: path.into(), overwrite, draft: None });
        }
        // A link stays a link, to the new file.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if private {
            0o600
        } else {
            0o666
        }));
        let draft = builder.prefix(".gpureel-").tempfile_in(path.parent().unwrap_or(&path));
        // The error would name the draft, which the user has never heard of.
        let draft = draft.map_err(|error| io::Error::from(error.kind()))?;
        Ok(Output { path, overwrite, draft: Some(draft) })
    }

    /// Writes the file from its start to its end, gzipped if its name ends in `.gz`.
    pub fn stream(self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut out: Box<dyn Write> = match &self.draft {
            Some(draft) => Box::new(draft.as_file()),
            None if self.path == Path::new(STDOUT) => Box::new(io::stdout().lock()),
            None => Box::new(File::options().write(true).open(&self.path)?),
        };
        let buffered = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(1 << 16, out);
            write(&mut out).and_then(|()| Ok(out.flush()?))
        };
        if self.path.extension().is_some_and(|it| it == "gz") {
            let mut encoder = GzEncoder::new(&mut out, Compression::new(3));
            buffered(&mut encoder)?;
            encoder.finish()?;
        } else {
            buffered(&mut out)?;
        }
        drop(out);
        self.commit()
    }

    /// Writes a file whose writer needs to move about in it.
    pub fn file(self, write: impl FnOnce(&NamedTempFile) -> Result<()>) -> Result<()> {
        match &self.draft {
            Some(draft) if self.path.extension().is_none_or(|it| it != "gz") => {
                write(draft).and_then(|()| self.commit())
            }
            _ => {
                let whole = NamedTempFile::new()?;
                write(&whole)?;
                self.stream(|out| Ok(io::copy(&mut whole.reopen()?, out).map(drop)?))
            }
        }
    }

    fn commit(self) -> Result<()> {
        let Some(draft) = self.draft else { return Ok(()) };
        let kept =
            if self.overwrite { draft.persist(&self.path) } else { draft.persist_noclobber(&self.path) };
        Ok(kept.map(drop).map_err(|it| it.error)?)
    }
}
