//! Files of the recent past that are written while the program runs on.

use std::fs;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use gpureel_format::Time;
use gpureel_format::fact::End;

use super::output::Writer;

/// Writes `run.1.reel` beside `run.reel`, or takes the first number that is free. It overwrites nothing, and leaves
/// nothing if it fails.
pub fn save(writer: &mut Writer<'_>, output: &Path, now: Time) -> io::Result<PathBuf> {
    let mut number = 0u64;
    let (file, path) = loop {
        number += 1;
        let path = numbered(output, number);
        match gpureel_output::private::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => break (created?, path),
        }
    };
    match writer.snapshot(BufWriter::new(file), End { time: now, ..End::default() }) {
        Ok(_) => Ok(path),
        Err(error) => {
            // The error that counts is the first.
            let _ = fs::remove_file(&path);
            Err(error)
        }
    }
}

fn numbered(output: &Path, number: u64) -> PathBuf {
    let is_usual = output.extension().is_some_and(|extension| extension == "reel");
    let mut name = if is_usual { output.with_extension("") } else { output.into() }.into_os_string();
    name.push(format!(".{number}.reel"));
    name.into()
}
