//! `gpureel manual`

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::Context;

use crate::status::Status;

#[derive(clap::Args)]
#[command(after_help = "To install the pages: gpureel manual ~/.local/share/man/man1")]
pub struct Args {
    /// Write a page for each verb into this directory [default: print the main page]
    directory: Option<PathBuf>,
}

pub fn run(args: Args, command: clap::Command) -> anyhow::Result<ExitCode> {
    match args.directory {
        Some(directory) => fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(command, &directory))
            .with_context(|| format!("cannot write {}", directory.display()))?,
        None => {
            clap_mangen::Man::new(command.disable_help_subcommand(true)).render(&mut io::stdout().lock())?
        }
    }
    Ok(Status::Fine.into())
}
