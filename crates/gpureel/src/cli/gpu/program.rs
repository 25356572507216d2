//! A program that the user has asked us to run, and that will not start.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use crate::cli::terminal::say;

/// Says why, and gives the status that a shell would.
pub fn cannot_run(program: &Path, error: &io::Error) -> ExitCode {
    let name = program.display();
    if error.kind() != io::ErrorKind::NotFound {
        say(format_args!("cannot run {name}: {error}; name an executable file"));
        return ExitCode::from(126);
    }
    let advice = match (program.is_file(), program.components().count()) {
        (false, _) => "there is no such program; check its name and PATH".into(),
        (true, 1) => format!("it is not on PATH; write ./{name}"),
        (true, _) => "its interpreter does not exist; check its first line".into(),
    };
    say(format_args!("cannot run {name}: {advice}"));
    ExitCode::from(127)
}
