//! Writes a reel in another format.
//!
//! To add a format, write its module and give it a row in [`Format::ALL`]. The command line, its help, the APIs and
//! the fuzzer all work from that table.

mod chrome;
mod copy_names;
mod ctf;
mod folded;
mod format;
pub mod output;
mod parquet;
mod perfetto;
mod reel;
pub mod rtg;
pub mod sbt;
mod source;
pub(crate) mod sqlite;
mod subtracks;
pub mod tables;

use std::io::BufWriter;

pub use self::chrome::Microseconds;
pub use self::ctf::Ctf;
use self::format::Writer;
pub use self::format::{Format, write};
pub use self::source::{Item, Name, Recent, Source, WHOLE, Window};

impl Format {
    /// Every format that can be written.
    pub const ALL: &[Format] = &[
        Format {
            name: "perfetto",
            extensions: &["pftrace", "perfetto-trace"],
            writer: Writer::Stream(perfetto::write),
        },
        Format { name: "chrome", extensions: &["json"], writer: Writer::Stream(chrome::write) },
        Format {
            name: "ctf",
            extensions: &["ctf"],
            writer: Writer::Directory {
                layout: ctf::is_ours,
                write: |source, directory| Ctf::new(directory).append(source),
            },
        },
        Format {
            name: "sqlite",
            extensions: &["sqlite", "db", "sqlite3"],
            writer: Writer::File(|source, _, path| sqlite::write_file(source, path)),
        },
        Format {
            name: "parquet",
            extensions: &["parquet"],
            writer: Writer::Partitioned { layout: parquet::is_ours, write: parquet::write },
        },
        Format { name: "folded", extensions: &["folded"], writer: Writer::Stream(folded::write) },
        Format {
            name: "sbt",
            extensions: &["sbt"],
            writer: Writer::File(|source, file, _| sbt::write(source, BufWriter::new(file))),
        },
        Format { name: "rtg", extensions: &["rtg"], writer: Writer::Stream(rtg::write_rtg) },
        Format { name: "hcc", extensions: &["hcc"], writer: Writer::Stream(rtg::write_hcc) },
        Format { name: "reel", extensions: &["reel"], writer: Writer::Stream(reel::write) },
    ];
}
