//! An output that is a directory of files. Overwriting one removes the files of an earlier export, and nothing else.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::lock::Lock;
use crate::{Error, Request, Result, drafts, private};

/// A file or a directory inside an output directory.
pub struct Entry<'a> {
    /// Its whole path.
    pub path: &'a Path,
    /// Its path from the output directory on.
    pub relative: &'a Path,
    /// If not, it is a regular file. Links and devices are never an export's.
    pub is_directory: bool,
}

/// Says whether an export of some format makes this entry. Only directories that it makes are looked into.
pub type Layout = fn(&Entry<'_>) -> bool;

/// A directory that has been checked, and not yet changed.
pub struct OutputDirectory {
    request: Request,
    layout: Layout,
}

/// The entries of an earlier export. Each directory comes after those inside it.
#[derive(Default)]
struct EarlierExport {
    files: Vec<PathBuf>,
    directories: Vec<PathBuf>,
}

impl OutputDirectory {
    /// Checks that the directory can be written. An empty one is not in the way.
    pub fn reserve(request: &Request, layout: Layout) -> Result<OutputDirectory> {
        let directory = OutputDirectory { request: request.clone(), layout };
        if directory.check(None)? {
            Lock::against_recorders(request.path())?;
            directory.earlier_export()?;
        }
        Ok(directory)
    }

    /// Has `write` fill a hidden draft, whose entries then take the place of an earlier export's.
    pub fn write_whole<E: From<Error>>(
        &self,
        write: impl FnOnce(&Path) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let path = self.request.path();
        // A directory that exists may be a mount of its own, into which nothing can be moved from outside.
        let home = if path.exists() { path } else { path.parent().unwrap_or(path) };
        let draft = private::create_directories(home).and_then(|()| drafts::folder_in(home));
        let draft = draft.map_err(Error::from)?;
        write(draft.path())?;
        Ok(drafts::undisturbed(|| self.commit(draft.path()))?)
    }

    /// Claims the directory for a recorder that writes into it while others read. It is made if need be.
    /// `first_file` is a name that the recorder is going to write over.
    pub fn into_live(self, first_file: &str) -> Result<LiveDirectory> {
        let path = self.request.path();
        let is_new = !path.exists();
        private::create_directories(path)?;
        let lock = Lock::for_recording(File::open(path)?)?;
        let earlier = self.earlier_export()?;
        earlier.ensure_replaceable(&path.join(first_file))?;
        Ok(LiveDirectory {
            has_earlier_export: !earlier.files.is_empty(),
            is_new,
            directory: self,
            _lock: lock,
        })
    }

    /// Gives whether the directory exists. Our own draft inside it does not count as contents.
    fn check(&self, draft: Option<&Path>) -> Result<bool> {
        let Some(found) = self.request.metadata()? else { return Ok(false) };
        if !found.is_dir() {
            return Err(Error::NotDirectory);
        }
        let draft_name = draft.and_then(Path::file_name);
        for entry in self.request.path().read_dir()? {
            if !self.request.overwrite && Some(&*entry?.file_name()) != draft_name {
                return Err(Error::Exists);
            }
        }
        Ok(true)
    }

    fn commit(&self, draft: &Path) -> Result<()> {
        let path = self.request.path();
        match self.check(Some(draft)) {
            Ok(true) => {}
            // If a directory appears after the check, the system refuses to replace it unless it is empty.
            Ok(false) => return Ok(fs::rename(draft, path)?),
            Err(Error::Exists) => return Err(Error::Appeared),
            Err(error) => return Err(error),
        }
        let _lock = Lock::against_recorders(path)?;
        let earlier = self.earlier_export()?;
        earlier.ensure_room_for(draft, path)?;
        earlier.remove()?;
        move_entries(draft, path)
    }

    /// Fails if one of its files is an input.
    fn earlier_export(&self) -> Result<EarlierExport> {
        let mut earlier = EarlierExport::default();
        self.find_entries(Path::new(""), &mut earlier)?;
        Ok(earlier)
    }

    fn find_entries(&self, within: &Path, earlier: &mut EarlierExport) -> Result<()> {
        for entry in self.request.path().join(within).read_dir()? {
            let entry = entry?;
            let kind = entry.file_type()?;
            let relative = within.join(entry.file_name());
            let path = self.request.path().join(&relative);
            let described = Entry { path: &path, relative: &relative, is_directory: kind.is_dir() };
            if !(kind.is_dir() || kind.is_file()) || !(self.layout)(&described) {
                continue;
            }
            if kind.is_dir() {
                self.find_entries(&relative, earlier)?;
                earlier.directories.push(path);
            } else {
                self.request.ensure_not_input(&entry.metadata()?)?;
                earlier.files.push(path);
            }
        }
        Ok(())
    }
}

impl EarlierExport {
    fn ensure_replaceable(&self, file: &Path) -> Result<()> {
        let is_free = file.symlink_metadata().is_err() || self.files.iter().any(|earlier| earlier == file);
        if is_free { Ok(()) } else { Err(Error::InTheWay(file.into())) }
    }

    /// Fails if an entry of the draft would take the place of something that is not an earlier export's.
    fn ensure_room_for(&self, draft: &Path, destination: &Path) -> Result<()> {
        for entry in draft.read_dir()? {
            let entry = entry?;
            let target = destination.join(entry.file_name());
            if entry.file_type()?.is_dir() && self.directories.contains(&target) {
                self.ensure_room_for(&entry.path(), &target)?;
            } else {
                self.ensure_replaceable(&target)?;
            }
        }
        Ok(())
    }

    fn remove(self) -> Result<()> {
        self.files.iter().try_for_each(fs::remove_file)?;
        for directory in self.directories {
            // This fails where the user has put files of their own, and the directory then stays.
            let _ = fs::remove_dir(directory);
        }
        Ok(())
    }
}

fn move_entries(draft: &Path, destination: &Path) -> Result<()> {
    for entry in draft.read_dir()? {
        let entry = entry?;
        let target = destination.join(entry.file_name());
        if target.is_dir() {
            move_entries(&entry.path(), &target)?;
        } else {
            fs::rename(entry.path(), target)?;
        }
    }
    Ok(())
}

/// A directory that one recorder alone writes into. One that was made for it is removed again if it stays empty.
pub struct LiveDirectory {
    directory: OutputDirectory,
    is_new: bool,
    has_earlier_export: bool,
    _lock: Lock,
}

impl LiveDirectory {
    /// Whether it held an earlier export when it was claimed.
    pub fn has_earlier_export(&self) -> bool {
        self.has_earlier_export
    }

    /// Removes the earlier export, once the new one is known to be wanted.
    pub fn remove_earlier_export(&self) -> Result<()> {
        self.directory.earlier_export()?.remove()
    }
}

impl Drop for LiveDirectory {
    fn drop(&mut self) {
        if self.is_new {
            // This fails unless nothing was recorded.
            let _ = fs::remove_dir(self.directory.request.path());
        }
    }
}
