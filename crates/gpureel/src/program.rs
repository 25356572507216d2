//! The program that the user has asked us to run.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};

use crate::terminal::say;

/// Its file, found as a shell would find it.
pub fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return Some(program.to_owned());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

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
