//! Finds out what a file is, and has the right importer convert it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use gpureel_format::Reel;

use super::builder::Builder;
use super::database::{self, Database};
use super::importer::{self, Certainty};
use super::{CAPTURE_TABLE, Input, chrome, folder, hiptracer, text, unsupported, xla_profiles};
use crate::error::invalid;
use crate::{Error, Result};

const REEL_MAGIC: &[u8] = b"\x89REEL";

/// A trace, and what the user should know of its conversion.
pub struct Opened {
    /// The file itself, or its conversion in an unnamed temporary file.
    pub reel: Reel,
    /// What was wrong with the file, if it could be read all the same.
    pub warnings: Vec<String>,
}

impl Opened {
    fn unconverted(reel: Reel) -> Opened {
        Opened { reel, warnings: Vec::new() }
    }
}

/// Opens a file, a directory of CSV files or of rtg_tracer's, or the folder of one host's XLA profile, as one reel.
pub fn open(path: &Path) -> Result<Opened> {
    let kind = fs::metadata(path)?.file_type();
    if kind.is_file() {
        return open_file(path);
    }
    if kind.is_dir() {
        if let [profile] = &xla_profiles(path)?[..] {
            return open(profile);
        }
        let parts = folder::parts(path)?;
        if !parts.is_empty() {
            folder::ensure_one_nsys_report(&parts)?;
            return convert(|builder| read_text(&parts, builder));
        }
    }
    Ok(Opened::unconverted(Reel::open(path)?))
}

fn open_file(path: &Path) -> Result<Opened> {
    let input = Input::open(path)?;
    let head = input.head();
    if head.starts_with(REEL_MAGIC) || REEL_MAGIC.starts_with(head) {
        return Ok(Opened::unconverted(Reel::from_file(seekable(path, input)?)?));
    }
    if head.starts_with(database::MAGIC) {
        return open_database(&Database::open(path, input)?);
    }
    let mut reader = importer::file_reader(head, Certainty::Sure);
    if reader.is_none() {
        if let Some(why) = unsupported::by_head(path, head) {
            return invalid(why);
        }
        reader = importer::file_reader(head, Certainty::Guess);
    }
    let is_binary = head.iter().take(64).any(|&byte| byte == 0);
    match reader {
        Some(reader) => convert(|builder| {
            builder.format = reader.format;
            (reader.read)(seekable(path, input)?, builder)
        }),
        None if is_binary => invalid(importer::unknown_file_refusal()),
        None => convert(|builder| read_json_or_text(path, input, builder)),
    }
}

fn open_database(database: &Database) -> Result<Opened> {
    if database.has(CAPTURE_TABLE) {
        return Ok(Opened::unconverted(hiptracer::capture(database)?));
    }
    let reader = importer::database_reader(database, Certainty::Sure)
        .or_else(|| importer::database_reader(database, Certainty::Guess));
    match reader {
        Some(reader) => convert(|builder| {
            builder.format = reader.format;
            (reader.read)(database, builder)?;
            builder.facts.unreadable_numbers(database.garbled_cells());
            builder.cut_short |= database.is_cut_short();
            Ok(())
        }),
        None if database.is_cut_short() => Err(Error::CutShort),
        None if database.has("raw_kernels") => invalid(
            "it is gpureel's SQLite export, which only `gpureel query` reads; name the trace that it was made from",
        ),
        None => invalid(importer::unknown_database_refusal()),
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
pub fn temporary() -> Result<File> {
    tempfile::tempfile().or_else(|error| {
        invalid(format!("cannot make a temporary file: {error}; set TMPDIR to a directory of your own"))
    })
}

/// Runs an importer, and opens the reel that it has built. A file that gave no events is refused.
fn convert(read: impl FnOnce(&mut Builder) -> Result<()>) -> Result<Opened> {
    let mut builder = Builder::new()?;
    match read(&mut builder) {
        Err(Error::CutShort) => builder.cut_short = true,
        outcome => outcome?,
    }
    match builder.format {
        _ if !builder.is_empty() => {}
        _ if builder.cut_short => return Err(Error::CutShort),
        "" => return invalid(importer::unknown_file_refusal()),
        format => {
            return invalid(match builder.facts.main_loss() {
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
    for file in files {
        reader.read(&mut Input::open(file)?, builder)?;
    }
    reader.finish(builder)
}
