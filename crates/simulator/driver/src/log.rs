//! `GPUREEL_SIM_LOG`: what the driver and the queues really did, for tests to hold a recording against.

use std::fmt::Arguments;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{self, PathBuf};
use std::{env, process};

use crate::report;

pub struct Log(Option<PathBuf>);

impl Log {
    pub fn from_environment() -> Log {
        Log(path_in("GPUREEL_SIM_LOG"))
    }

    /// Appends a line of `key=value` words.
    pub fn write(&self, words: Arguments) {
        let Some(path) = &self.0 else { return };
        // The program may close or reuse any descriptor, so none is kept. One write keeps the line whole.
        let line = format!("pid={} {words}\n", process::id());
        let file = OpenOptions::new().create(true).append(true).open(path);
        if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
            report::fatal(format_args!("cannot write {}: {error}", path.display()));
        }
    }
}

/// The path that a variable names, in a form that outlasts a change of directory.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(variable)?).ok()
}
