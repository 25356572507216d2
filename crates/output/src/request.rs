//! What the user has asked to be written, and whether what lies there may be replaced.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use rustix::io::Errno;

use crate::{Error, FileId, Result};

/// An output's path, and the rules for whatever is found there.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) path: PathBuf,
    pub(crate) overwrite: bool,
    /// Each with the words that an error calls it by.
    inputs: Vec<(FileId, &'static str)>,
}

/// What lies where a file is to be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occupant {
    Nothing,
    /// A regular file that may be replaced.
    OldFile,
    /// A pipe or a character device, which can be written to and never replaced.
    Stream,
}

impl Request {
    /// `overwrite` is the user's `--force`.
    pub fn new(path: impl Into<PathBuf>, overwrite: bool) -> Request {
        Request { path: path.into(), overwrite, inputs: Vec::new() }
    }

    /// Protects the command's inputs, even from `overwrite`. An error then says "it is `description`".
    pub fn protecting(
        mut self,
        description: &'static str,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Request {
        let existing = inputs.into_iter().filter_map(|input| FileId::at(input.as_ref()));
        self.inputs.extend(existing.map(|id| (id, description)));
        self
    }

    /// Protects a program that is about to be run, and each file that one of its arguments names.
    pub fn protecting_command(self, command: &[OsString]) -> Request {
        let search_path = env::var_os("PATH").unwrap_or_default();
        let on_path = command.first().and_then(|program| {
            env::split_paths(&search_path)
                .map(|directory| directory.join(program))
                .find(|path| path.is_file())
        });
        let option_values = command.iter().filter_map(|word| Some(word.to_str()?.split_once('=')?.1));
        let description = "a file that the program's command line names";
        self.protecting(description, command)
            .protecting(description, on_path)
            .protecting(description, option_values)
    }

    /// Fails if the path leads to an input. Reserving checks this too, so it is for a caller that has another process
    /// write the output.
    pub fn check_inputs(&self) -> Result<()> {
        match fs::metadata(&self.path) {
            Ok(found) if found.is_file() => self.ensure_not_input(&found),
            _ => Ok(()),
        }
    }

    /// The path, as the user gave it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the path leads to a pipe or a character device, such as `/dev/null`. It fails if a file could not be
    /// written there.
    pub fn is_stream(&self) -> Result<bool> {
        Ok(self.occupant()? == Occupant::Stream)
    }

    pub(crate) fn occupant(&self) -> Result<Occupant> {
        let Some(found) = self.metadata()? else { return Ok(Occupant::Nothing) };
        let kind = found.file_type();
        if kind.is_fifo() || kind.is_char_device() {
            return Ok(Occupant::Stream);
        }
        if kind.is_dir() {
            return Err(io::Error::from(Errno::ISDIR).into());
        }
        if !kind.is_file() {
            return Err(Error::SpecialFile(if kind.is_socket() { "a socket" } else { "a block device" }));
        }
        self.ensure_not_input(&found)?;
        if self.overwrite { Ok(Occupant::OldFile) } else { Err(Error::Exists) }
    }

    /// Describes what the path leads to, if anything has its name.
    pub(crate) fn metadata(&self) -> Result<Option<Metadata>> {
        match fs::metadata(&self.path) {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            Err(_) if self.path.is_symlink() => Err(Error::SpecialFile("a link that leads nowhere")),
            Err(_) => Ok(None),
        }
    }

    pub(crate) fn ensure_not_input(&self, found: &Metadata) -> Result<()> {
        match self.inputs.iter().find(|(input, _)| *input == FileId::of(found)) {
            Some((_, description)) => Err(Error::IsInput(description)),
            None => Ok(()),
        }
    }

    /// The name that a new file takes. A symbolic link stays a link, and leads to the new file.
    pub(crate) fn target(&self) -> io::Result<PathBuf> {
        if self.path.is_symlink() { self.path.canonicalize() } else { Ok(self.path.clone()) }
    }
}
