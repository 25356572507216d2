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

use gpureel_format::fact::Mode;
use gpureel_format::{Class, Reel};

pub use self::chrome::Microseconds;
pub use self::ctf::Ctf;
use self::output::Output;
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

    /// Whether an export holds a program's data, or addresses from which that can be told.
    fn reveals_data(self, reel: &Reel) -> bool {
        match self {
            Format::Reel if reel.facts().recording.is_some_and(|it| it.mode == Mode::Capture) => true,
            Format::Reel | Format::Ctf | Format::Sqlite | Format::Parquet => reel.holds(Class::Inspection),
            _ => false,
        }
    }

    /// Refuses an output that could not be written, before any work is done.
    pub fn check(self, path: &Path, overwrite: bool) -> Result<()> {
        match self {
            Format::Ctf | Format::Parquet => output::check_directory(path, overwrite),
            _ => output::check_file(path, overwrite),
        }
    }
}

/// Writes traces to a file or a directory. Only Parquet takes more than one, and `-` is stdout.
pub fn write(sources: &[Source<'_>], format: Format, path: &Path, overwrite: bool) -> Result<()> {
    let private = sources.iter().any(|source| format.reveals_data(source.reel));
    let source = match (sources, format) {
        (_, Format::Parquet) => {
            return output::whole_directory(path, (overwrite, private), parquet::is_ours, |draft| {
                sources.iter().zip(0..).try_for_each(|(source, part)| parquet::write(source, draft, part))
            });
        }
        ([source], Format::Ctf) => {
            let write = |draft: &Path| Ctf::create(draft, false)?.append(source);
            return output::whole_directory(path, (overwrite, private), ctf::is_ours, write);
        }
        ([source], _) => source,
        _ => return invalid("only Parquet holds several traces; export them one at a time"),
    };
    let output = Output::new(path, overwrite, private)?;
    match format {
        Format::Sqlite => output.file(|file| sqlite::write_file(source, file.path())),
        Format::Sbt => output.file(|file| sbt::write(source, BufWriter::new(file.as_file()))),
        _ => output.stream(|out| match format {
            Format::Perfetto => perfetto::write(source, out),
            Format::Chrome => chrome::write(source, out),
            Format::Folded => folded::write(source, out),
            Format::Rtg => rtg::lines(source, &rtg::Options::of(source), |_, line| out.write_all(line)),
            Format::Hcc => rtg::profile(source, &rtg::Options::of(source), out),
            _ => reel::write(source, out),
        }),
    }
}
