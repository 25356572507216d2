//! The output file, which is claimed before the program starts. An old file there stays until the recording is known
//! to be wanted.

use std::fs::{self, File};
use std::io::{self, Write};

use gpureel_output::{Error, LiveFile, Request};

use super::spool::BackgroundWriter;
use crate::protocol::{Ready, RecordingJob, Refusal, Report};

/// Dropped unwritten, it leaves the path as it was.
pub struct Output {
    sink: Sink,
    claim: OutputClaim,
}

/// Where the file's bytes go.
pub struct Sink {
    file: File,
    /// Whether the first write changes what has the output's name.
    is_visible: bool,
    /// Set at the first write.
    spool: Option<BackgroundWriter>,
}

/// The recorder's hold on the output's name.
pub struct OutputClaim {
    file: LiveFile,
    has_name: bool,
    is_old_file_empty: bool,
}

/// The file being written.
pub type Writer<'o> = gpureel_format::Writer<&'o mut Sink>;

impl Output {
    pub fn reserve(job: &RecordingJob) -> Result<Output, Refusal> {
        let file =
            LiveFile::reserve(&Request::new(&job.output, job.options.overwrite)).map_err(
                |error| match error {
                    Error::Exists => Refusal::OutputExists,
                    other => Refusal::Unwritable(other.to_string()),
                },
            )?;
        let duplicate = file.file().try_clone().map_err(|error| Refusal::Unwritable(error.to_string()))?;
        let has_name = file.draft_path().is_none();
        let sink = Sink { file: duplicate, is_visible: has_name, spool: None };
        let is_old_file_empty = fs::metadata(&job.output).is_ok_and(|old| old.len() == 0);
        Ok(Output { sink, claim: OutputClaim { file, has_name, is_old_file_empty } })
    }

    /// What the supervisor needs to know, to tidy up after a recorder that is killed.
    pub fn ready(&self, socket: String) -> Ready {
        let file = &self.claim.file;
        Ready { socket, created: file.is_new(), draft: file.draft_path().map(Into::into) }
    }

    /// How many bytes of this recording are under the output's name.
    pub fn written(&self) -> u64 {
        self.sink.spool.as_ref().filter(|_| self.claim.has_name).map_or(0, BackgroundWriter::written)
    }

    /// The file, for questions about its disk.
    pub fn file(&self) -> Option<File> {
        self.sink.file.try_clone().ok()
    }

    /// Begins the file that is written here.
    pub fn begin(&mut self) -> (Writer<'_>, &mut OutputClaim) {
        (Writer::handing_over(&mut self.sink, |sink, body| sink.spool()?.take(body)), &mut self.claim)
    }
}

impl OutputClaim {
    /// Whether an old file, with something in it, still has the output's name.
    pub fn has_old_file(&self) -> bool {
        !self.has_name && !self.is_old_file_empty
    }

    /// Puts what has been flushed in the old file's place, if there is an old file.
    pub fn replace_old_file(&mut self) -> io::Result<()> {
        if !self.has_name {
            self.file.replace_old_file().map_err(io::Error::other)?;
            self.has_name = true;
            super::tell(&Report::Writing);
        }
        Ok(())
    }
}

impl Sink {
    fn spool(&mut self) -> io::Result<&mut BackgroundWriter> {
        let spool = match self.spool.take() {
            Some(spool) => spool,
            None => {
                if self.is_visible {
                    super::tell(&Report::Writing);
                }
                BackgroundWriter::new(self.file.try_clone()?)
            }
        };
        Ok(self.spool.insert(spool))
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.spool()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.spool.iter_mut().try_for_each(BackgroundWriter::flush)
    }
}
