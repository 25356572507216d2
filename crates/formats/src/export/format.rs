//! A row of the table of exporters, and everything that follows from one.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use gpureel_output::{Layout, OutputDirectory, Request};

use super::Source;
use super::output::{Output, STDOUT};
use crate::Result;
use crate::error::invalid;

/// A format that can be written.
#[derive(Clone, Copy)]
pub struct Format {
    /// Its name on the command line and in the APIs.
    pub name: &'static str,
    /// The extensions of its files, without the dot. The first is the default.
    pub extensions: &'static [&'static str],
    pub(super) writer: Writer,
}

/// The function that writes a format, by what it needs to be given. Drafts, gzip and stdout are handled for it.
#[derive(Clone, Copy)]
pub(super) enum Writer {
    /// Writes one file from its start to its end.
    Stream(fn(&Source<'_>, &mut dyn Write) -> Result<()>),
    /// Writes one file, and needs to seek in it or to know its path. It is given an empty regular file.
    File(fn(&Source<'_>, &File, &Path) -> Result<()>),
    /// Fills an empty directory. `layout` recognises an earlier export's entries, which may be replaced.
    Directory { layout: Layout, write: fn(&Source<'_>, &Path) -> Result<()> },
    /// Fills a directory with several traces. `write` is called for each, with its number from 0.
    Partitioned { layout: Layout, write: fn(&Source<'_>, &Path, u32) -> Result<()> },
}

impl Format {
    /// The format of this name.
    pub fn named(name: &str) -> Option<Format> {
        Format::ALL.iter().copied().find(|format| format.name == name)
    }

    /// The format that an output's extension stands for. A final `.gz` is ignored.
    pub fn of_path(output: &Path) -> Option<Format> {
        let name = Path::new(if is_gzipped(output) { output.file_stem()? } else { output.file_name()? });
        let extension = name.extension()?.to_str()?;
        Format::ALL.iter().copied().find(|format| format.extensions.contains(&extension))
    }

    /// The name of every format.
    pub fn names() -> Vec<&'static str> {
        Format::ALL.iter().map(|format| format.name).collect()
    }

    /// The names of the formats that are directories.
    pub fn directory_names() -> Vec<&'static str> {
        let directories = Format::ALL.iter().filter(|format| format.directory_layout().is_some());
        directories.map(|format| format.name).collect()
    }

    /// Whether the format keeps a job's traces apart. Any other takes them merged into one.
    pub fn holds_several_traces(self) -> bool {
        match self.writer {
            Writer::Partitioned { .. } => true,
            Writer::Stream(_) | Writer::File(_) | Writer::Directory { .. } => false,
        }
    }

    /// Refuses an output that could not be written, before any work is done.
    pub fn check(self, request: &Request) -> Result<()> {
        match self.directory_layout() {
            Some(layout) => reserve_directory(request, layout).map(drop),
            None => Output::new(request).map(drop),
        }
    }

    fn directory_layout(self) -> Option<Layout> {
        match self.writer {
            Writer::Directory { layout, .. } | Writer::Partitioned { layout, .. } => Some(layout),
            Writer::Stream(_) | Writer::File(_) => None,
        }
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

/// Writes traces to a file or a directory. The path `-` is stdout. There must be exactly one trace, unless the format
/// [holds several](Format::holds_several_traces).
pub fn write(sources: &[Source<'_>], format: Format, request: &Request) -> Result<()> {
    let only_source = || match sources {
        [source] => Ok(source),
        _ => invalid(format!("{} holds one trace; export them one at a time", format.name)),
    };
    match format.writer {
        Writer::Stream(write) => {
            let source = only_source()?;
            Output::new(request)?.stream(|out| write(source, out))
        }
        Writer::File(write) => {
            let source = only_source()?;
            Output::new(request)?.file(|file, path| write(source, file, path))
        }
        Writer::Directory { layout, write } => {
            let source = only_source()?;
            reserve_directory(request, layout)?.write_whole(|draft| write(source, draft))
        }
        Writer::Partitioned { layout, write } => reserve_directory(request, layout)?.write_whole(|draft| {
            for (source, part) in sources.iter().zip(0..) {
                write(source, draft, part)?;
            }
            Ok(())
        }),
    }
}

fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

pub(super) fn reserve_directory(request: &Request, layout: Layout) -> Result<OutputDirectory> {
    if is_gzipped(request.path()) {
        return invalid("this format is a directory, which cannot be gzipped; leave out .gz");
    }
    if request.path() == Path::new(STDOUT) {
        return invalid("this format is a directory; name one");
    }
    Ok(OutputDirectory::reserve(request, layout)?)
}
