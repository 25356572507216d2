//! The file, pipe or stdout that an export goes to, gzipped if its name says so.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use gpureel_output::{OutputFile, Request, drafts};

use crate::Result;

/// The path that stands for stdout.
pub const STDOUT: &str = "-";

/// An export's file, which is about to be written.
pub struct Output {
    destination: Destination,
    is_gzipped: bool,
}

enum Destination {
    File(Box<OutputFile>),
    /// A pipe or a character device, which is opened only when there is something to write.
    Stream(Box<Path>),
    Stdout,
}

impl Output {
    /// Checks that the file can be written.
    pub fn new(request: &Request) -> Result<Output> {
        let path = request.path();
        let destination = if path == Path::new(STDOUT) {
            Destination::Stdout
        } else if request.is_stream()? {
            Destination::Stream(path.into())
        } else {
            Destination::File(Box::new(OutputFile::reserve(request)?))
        };
        Ok(Output { destination, is_gzipped: path.extension().is_some_and(|ending| ending == "gz") })
    }

    /// Writes the file from its start to its end.
    pub fn stream(self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut out: Box<dyn Write> = match &self.destination {
            Destination::File(output) => Box::new(output.file()),
            Destination::Stream(path) => Box::new(File::options().write(true).open(path)?),
            Destination::Stdout => Box::new(io::stdout().lock()),
        };
        let buffered = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(1 << 16, out);
            write(&mut out).and_then(|()| Ok(out.flush()?))
        };
        if self.is_gzipped {
            let mut encoder = GzEncoder::new(&mut out, Compression::new(3));
            buffered(&mut encoder)?;
            encoder.finish()?;
        } else {
            buffered(&mut out)?;
        }
        drop(out);
        self.commit()
    }

    /// Writes a file whose writer needs to seek. `write` is given an empty regular file, and its path.
    pub fn file(self, write: impl FnOnce(&File, &Path) -> Result<()>) -> Result<()> {
        if let Destination::File(output) = &self.destination
            && !self.is_gzipped
        {
            write(output.file(), output.draft_path())?;
            return self.commit();
        }
        let whole = drafts::scratch()?;
        write(whole.as_file(), whole.path())?;
        self.stream(|out| Ok(io::copy(&mut whole.reopen()?, out).map(drop)?))
    }

    fn commit(self) -> Result<()> {
        match self.destination {
            Destination::File(output) => Ok(output.commit()?),
            Destination::Stream(_) | Destination::Stdout => Ok(()),
        }
    }
}
