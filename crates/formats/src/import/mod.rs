//! Opens a trace of any format, which is known by its content.
//!
//! To add a format, write its module and give it a row in [`IMPORTERS`]. Recognition, the refusal of an unknown file and
//! the search of a job's folder all work from that table.

mod builder;
mod chrome;
mod coverage_mark;
mod csv;
mod cupti;
mod database;
mod folder;
mod hiptracer;
mod importer;
mod input;
mod json;
mod locale;
mod merged;
mod nsys;
mod nsys_csv;
mod number;
mod nvprof;
mod open;
mod pytorch;
mod pytorch_settings;
mod rocpd;
mod rocprof;
mod rocprof_json;
mod roles;
mod row;
mod rpd;
mod rtg;
mod sbt;
mod text;
mod unsupported;
mod xla;

pub(crate) use self::database::MAGIC as SQLITE_MAGIC;
pub use self::database::open_untrusted;
pub use self::folder::parts;
pub use self::hiptracer::{CAPTURE_TABLE, LEAST_SHARED_BYTES};
use self::importer::{Certainty, DatabaseReader, FileReader, Importer};
pub use self::importer::{format_names, trace_extensions};
pub use self::input::Input;
use self::open::temporary;
pub use self::open::{Opened, open, seekable};
pub use self::xla::folder::profiles as xla_profiles;

/// Every tool whose traces can be read, in the order in which messages list them.
///
/// Many tools write Chrome's JSON or lines of text. Those need no reader here: a file that no reader recognises goes to
/// [`chrome`] and then to [`text`], which tell the dialects apart.
const IMPORTERS: &[Importer] = &[
    Importer { tool: "the PyTorch profiler", note: None, extensions: &["json"], files: &[], databases: &[] },
    Importer {
        tool: "JAX or XLA",
        note: None,
        extensions: &["json"],
        files: &[FileReader {
            format: xla::xplane::FORMAT,
            certainty: Certainty::Guess,
            recognises: xla::xplane::is_xplane,
            read: xla::xplane::read,
        }],
        databases: &[],
    },
    Importer {
        tool: "Nsight Systems",
        note: Some("SQLite or CSV"),
        extensions: &["sqlite"],
        files: &[],
        databases: &[DatabaseReader {
            format: "Nsight Systems SQLite",
            certainty: Certainty::Sure,
            recognises: nsys::recognises,
            read: nsys::read,
        }],
    },
    Importer {
        tool: "nvprof",
        note: None,
        extensions: &["nvvp", "nvprof"],
        files: &[],
        databases: &[DatabaseReader {
            format: "nvprof SQLite",
            certainty: Certainty::Sure,
            recognises: |database| database.has(nvprof::STRINGS),
            read: nvprof::read,
        }],
    },
    Importer {
        tool: "rocprof",
        note: None,
        extensions: &["db", "json"],
        files: &[],
        databases: &[
            DatabaseReader {
                format: "rocprofv3 rocpd",
                certainty: Certainty::Sure,
                recognises: |database| database.tables().any(|table| table.starts_with(rocpd::PROCESSES)),
                read: rocpd::read,
            },
            DatabaseReader {
                format: "rocprof SQLite",
                certainty: Certainty::Guess,
                recognises: |database| {
                    ["HIP", "HSA", "OPS", "KERN", "A"].iter().any(|table| database.has(table))
                },
                read: rocprof::database,
            },
        ],
    },
    Importer {
        tool: "rocmProfileData",
        note: None,
        extensions: &["rpd", "json"],
        files: &[],
        databases: &[DatabaseReader {
            format: "rocmProfileData SQLite",
            certainty: Certainty::Sure,
            recognises: |database| database.has("rocpd_op") || database.has("rocpd_api"),
            read: rpd::read,
        }],
    },
    Importer { tool: "rtg_tracer", note: None, extensions: &[], files: &[], databases: &[] },
    Importer {
        tool: "HIPTracer",
        note: None,
        extensions: &["db"],
        files: &[],
        databases: &[DatabaseReader {
            format: "HIPTracer SQLite",
            certainty: Certainty::Sure,
            recognises: hiptracer::recognises,
            read: hiptracer::read,
        }],
    },
    Importer {
        tool: "TraceSmith",
        note: None,
        extensions: &["sbt"],
        files: &[FileReader {
            format: "SBT",
            certainty: Certainty::Sure,
            recognises: |head| head.starts_with(crate::sbt::MAGIC),
            read: sbt::read,
        }],
        databases: &[],
    },
];
