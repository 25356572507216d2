//! Writes a reel in another format.

mod chrome;
mod ctf;
mod folded;
mod lanes;
pub mod output;
mod parquet;
mod perfetto;
mod reel;
pub mod rtg;
pub mod sbt;
mod source;
pub(crate) mod sqlite;
pub mod tables;

use std::io::BufWriter;
use std::path::Path;

use gpureel_output::{Layout, OutputDirectory, Request};

pub use self::chrome::Microseconds;
pub use self::ctf::Ctf;
use self::output::{Output, STDOUT};
pub use self::source::{Item, Name, Recent, Source, WHOLE, Window};
use crate::Result;
use crate::error::invalid;

/// A format that can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`docs/export.md` describes each")]
pub enum Format {
    Perfetto,
    Chrome,
    Ctf,
    Sqlite,
    Parquet,
    Folded,
    Sbt,
    Rtg,
    Hcc,
    Reel,
}

impl Format {
    /// Every format, with its name and the endings of its files' names. The first ending is the usual one.
    pub const ALL: [(Format, &str, &[&str]); 10] = [
        (Format::Perfetto, "perfetto", &["pftrace", "perfetto-trace"]),
        (Format::Chrome, "chrome", &["json"]),
        (Format::Ctf, "ctf", &["ctf"]),
        (Format::Sqlite, "sqlite", &["sqlite", "db", "sqlite3"]),
        (Format::Parquet, "parquet", &["parquet"]),
        (Format::Folded, "folded", &["folded"]),
        (Format::Sbt, "sbt", &["sbt"]),
        (Format::Rtg, "rtg", &["rtg"]),
        (Format::Hcc, "hcc", &["hcc"]),
        (Format::Reel, "reel", &["reel"]),
    ];

    /// Refuses an output that could not be written, before any work is done.
    pub fn check(self, request: &Request) -> Result<()> {
        match self {
            Format::Ctf => directory(request, ctf::is_ours).map(drop),
            Format::Parquet => directory(request, parquet::is_ours).map(drop),
            _ => Output::new(request).map(drop),
        }
    }
}

fn directory(request: &Request, layout: Layout) -> Result<OutputDirectory> {
    if request.path().extension().is_some_and(|ending| ending == "gz") {
        return invalid("this format is a directory, which cannot be gzipped; leave out .gz");
    }
    if request.path() == Path::new(STDOUT) {
        return invalid("this format is a directory; name one");
    }
    Ok(OutputDirectory::reserve(request, layout)?)
}

/// Writes traces to a file or a directory. Only Parquet takes more than one, and `-` is stdout.
pub fn write(sources: &[Source<'_>], format: Format, request: &Request) -> Result<()> {
    let source = match (sources, format) {
        (_, Format::Parquet) => {
            return directory(request, parquet::is_ours)?.write_whole(|draft| {
                sources.iter().zip(0..).try_for_each(|(source, part)| parquet::write(source, draft, part))
            });
        }
        ([source], Format::Ctf) => {
            return directory(request, ctf::is_ours)?.write_whole(|draft| Ctf::new(draft).append(source));
        }
        ([source], _) => source,
        _ => return invalid("only Parquet holds several traces; export them one at a time"),
    };
    let output = Output::new(request)?;
    match format {
        Format::Sqlite => output.file(|_, path| sqlite::write_file(source, path)),
        Format::Sbt => output.file(|file, _| sbt::write(source, BufWriter::new(file))),
        _ => output.stream(|out| match format {
            Format::Perfetto => perfetto::write(source, out),
            Format::Chrome => chrome::write(source, out),
            Format::Folded => folded::write(source, out),
            Format::Rtg => {
                rtg::write_coverage(source, out)?;
                rtg::lines(source, &rtg::Options::of(source), |_, line| out.write_all(line))
            }
            Format::Hcc => {
                rtg::write_coverage(source, out)?;
                rtg::profile(source, &rtg::Options::of(source), out)
            }
            _ => reel::write(source, out),
        }),
    }
}
