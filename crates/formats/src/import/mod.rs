//! Opens a trace of any format, which is known by its content.

mod builder;
mod chrome;
mod coverage_mark;
mod csv;
mod cupti;
mod database;
mod hiptracer;
mod input;
mod json;
mod locale;
mod merged;
mod nsys;
mod nsys_csv;
mod number;
mod nvprof;
mod pytorch;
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

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use gpureel_format::Reel;

use self::builder::Builder;
use self::database::Database;
pub(crate) use self::database::MAGIC as SQLITE_MAGIC;
pub use self::database::open_untrusted;
pub use self::hiptracer::CAPTURE_TABLE;
pub use self::input::Input;
pub use self::xla::folder::profiles as xla_profiles;
use crate::error::invalid;
use crate::{Error, Result};

const REEL_MAGIC: &[u8] = b"\x89REEL";
const UNKNOWN: &str = "it is not a .reel file, nor a trace from the PyTorch profiler, JAX or XLA, Nsight Systems \
                       (SQLite or CSV), nvprof, rocprof, rocmProfileData, rtg_tracer, HIPTracer or TraceSmith";

/// A trace, and what the user should know of its conversion.
pub struct Opened {
    /// The file itself, or its conversion in an unnamed temporary file.
    pub reel: Reel,
    /// What was wrong with the file, if it could be read all the same.
    pub warnings: Vec<String>,
}

/// Opens a file, a directory of CSV files or of rtg_tracer's, or the folder of one host's XLA profile, as one reel.
pub fn open(path: &Path) -> Result<Opened> {
    let kind = fs::metadata(path)?.file_type();
    if kind.is_dir()
        && let [profile] = &xla_profiles(path)?[..]
    {
        return open(profile);
    }
    let parts = if kind.is_dir() { parts(path)? } else { Vec::new() };
    if !parts.is_empty() {
        ensure_one_nsys_report(&parts)?;
        return convert(|builder| read_text(&parts, builder));
    }
    let as_it_is = |reel| Ok(Opened { reel, warnings: Vec::new() });
    if !kind.is_file() {
        return as_it_is(Reel::open(path)?);
    }
    let input = Input::open(path)?;
    let head = input.head();
    if head.starts_with(REEL_MAGIC) || REEL_MAGIC.starts_with(head) {
        as_it_is(Reel::from_file(seekable(path, input)?)?)
    } else if head.starts_with(database::MAGIC) {
        let database = Database::open(path, input)?;
        if database.has(CAPTURE_TABLE) {
            return as_it_is(Reel::from_file(hiptracer::capture(&database)?)?);
        }
        convert(|builder| read_database(&database, builder))
    } else if head.starts_with(crate::sbt::MAGIC) {
        convert(|builder| {
            builder.format = "SBT";
            sbt::read(seekable(path, input)?, builder)
        })
    } else if let Some(why) = unsupported::by_head(path, head) {
        invalid(why)
    } else if xla::xplane::is_xplane(head) {
        convert(|builder| {
            let file = seekable(path, input)?;
            xla::xplane::read(file, builder)
        })
    } else if head.iter().take(64).any(|&byte| byte == 0) {
        invalid(UNKNOWN)
    } else {
        convert(|builder| read_json_or_text(path, input, builder))
    }
}

/// A file's bytes, unpacked if they are gzipped, in a file that can be read at any place.
pub fn seekable(path: &Path, mut input: Input) -> Result<File> {
    if !input.is_gzipped() {
        return Ok(File::open(path)?);
    }
    let mut file = temporary()?;
    io::copy(&mut input, &mut file)?;
    Ok(file)
}

/// A file that only this process can reach, and that goes when it is closed.
fn temporary() -> Result<File> {
    tempfile::tempfile().or_else(|error| {
        invalid(format!("cannot make a temporary file: {error}; set TMPDIR to a directory of your own"))
    })
}

fn convert(read: impl FnOnce(&mut Builder) -> Result<()>) -> Result<Opened> {
    let mut builder = Builder::new()?;
    match read(&mut builder) {
        Err(Error::CutShort) => builder.cut_short = true,
        outcome => outcome?,
    }
    match builder.format {
        _ if !builder.is_empty() => {}
        _ if builder.cut_short => return Err(Error::CutShort),
        "" => return invalid(UNKNOWN),
        format => {
            return invalid(match builder.machine.main_loss() {
                Some(cause) => format!("it is {format}, and all of its events are lost: {cause}"),
                None => format!(
                    "it is {format} with no events; check that the profiler was on while the program ran"
                ),
            });
        }
    }
    if builder.cut_short {
        builder.warnings.push("it is cut short; this is what it holds".into());
    }
    let (file, warnings) = builder.finish()?;
    Ok(Opened { reel: Reel::from_file(file)?, warnings })
}

/// Each report of Nsight Systems has a clock of its own, so the CSV files of two are not parts of one trace.
fn ensure_one_nsys_report(parts: &[PathBuf]) -> Result<()> {
    let mut reports = parts.iter().filter(|part| {
        part.file_name().is_some_and(|name| name.to_string_lossy().contains("cuda_gpu_trace.csv"))
    });
    match (reports.next(), reports.next()) {
        (Some(first), Some(_)) => invalid(format!(
            "it holds the GPU traces of several Nsight Systems reports; name the files themselves, such as {}",
            first.display()
        )),
        _ => Ok(()),
    }
}

/// A log may begin with a bracket too, so whatever JSON holds no trace is read again as text.
fn read_json_or_text(path: &Path, mut input: Input, builder: &mut Builder) -> Result<()> {
    let may_be_json = match input.head().trim_ascii_start() {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'{', ..] | []),
        [b'{', ..] | [] => true,
        _ => false,
    };
    let is_trace = if may_be_json { chrome::read(&mut input, builder) } else { Ok(false) };
    match is_trace {
        Ok(true) if builder.format.is_empty() => builder.format = "Chrome JSON",
        Ok(true) => {}
        Ok(false) => read_text(&[path.into()], builder)?,
        Err(Error::CutShort) if builder.format.is_empty() => {
            if read_text(&[path.into()], builder).is_err() || builder.is_empty() {
                return Err(Error::CutShort);
            }
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

fn read_text(files: &[PathBuf], builder: &mut Builder) -> Result<()> {
    let mut reader = text::Reader::default();
    files.iter().try_for_each(|file| reader.read(&mut Input::open(file)?, builder))?;
    reader.finish(builder)
}

fn read_database(database: &Database, builder: &mut Builder) -> Result<()> {
    type Read = fn(&Database, &mut Builder) -> Result<()>;
    let starts = |prefix| database.tables().any(|table| table.starts_with(prefix));
    let (format, read): (_, Read) = if database.has(nvprof::STRINGS) {
        ("nvprof SQLite", nvprof::read)
    } else if database.has("StringIds") || starts("CUPTI_ACTIVITY_KIND_") {
        ("Nsight Systems SQLite", nsys::read)
    } else if starts(rocpd::PROCESSES) {
        ("rocprofv3 rocpd", rocpd::read)
    } else if database.has("rocpd_op") || database.has("rocpd_api") {
        ("rocmProfileData SQLite", rpd::read)
    } else if database.has("Events") && (database.has("EventLaunch") || database.has("EventMalloc")) {
        ("HIPTracer SQLite", hiptracer::read)
    } else if ["HIP", "HSA", "OPS", "KERN", "A"].iter().any(|table| database.has(table)) {
        ("rocprof SQLite", rocprof::database)
    } else if database.is_cut_short() {
        return Err(Error::CutShort);
    } else if database.has("raw_kernels") {
        return invalid(
            "it is gpureel's SQLite export, which only `gpureel query` reads; name the trace that it was made from",
        );
    } else {
        return invalid(
            "it is an SQLite database with none of the tables of Nsight Systems, nvprof, rocprof, rocmProfileData or HIPTracer",
        );
    };
    builder.format = format;
    read(database, builder)?;
    builder.machine.unreadable_numbers(database.garbled_cells());
    builder.cut_short |= database.is_cut_short();
    Ok(())
}

/// The files of a trace that is a directory. Calls come first, since only their rows name processes, and
/// counters last, since they repeat kernels.
pub fn parts(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut parts = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        // rtg_tracer adds its pid.
        let numbered =
            name.rsplit_once('.').filter(|(stem, pid)| stem.ends_with(".txt") && pid.parse::<u32>().is_ok());
        let name = numbered.map_or(name, |(stem, _)| stem);
        let order = ["api_trace.csv", "_trace.csv", "agent_info.csv", "counter_collection.csv", ".txt"]
            .iter()
            .position(|end| name.ends_with(end));
        parts.extend(order.filter(|_| path.is_file()).map(|order| (order, path)));
    }
    parts.sort();
    Ok(parts.into_iter().map(|(_, path)| path).collect())
}
