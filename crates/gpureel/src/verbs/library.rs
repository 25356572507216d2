//! `gpureel library`

use std::io::{self, Write};
use std::process::ExitCode;
use std::{env, fs};

use crate::injected;
use crate::status::Status;

pub fn run() -> anyhow::Result<ExitCode> {
    let library = injected::unpack(&injected::HOOKS)?;
    // The library starts its recorder through this link, so that the two are of one version.
    let (link, fresh) =
        (library.with_extension("gpureel"), library.with_extension(std::process::id().to_string()));
    std::os::unix::fs::symlink(env::current_exe()?, &fresh)?;
    fs::rename(fresh, link)?;
    writeln!(io::stdout(), "{}", library.display())?;
    Ok(Status::Fine.into())
}
