//! The `gpureel` command.
#![forbid(unsafe_code)]

mod status;
mod terminal;
mod verbs;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::status::{NotHere, Status};

/// Records a GPU program into one file, shows where the time went, and replays it bit for bit.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {}

fn run(verb: Verb) -> anyhow::Result<ExitCode> {
    match verb {}
}

fn main() -> ExitCode {
    run(Cli::parse().verb).unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
            return Status::Fine.into();
        }
        terminal::say(format_args!("{error:#}"));
        if error.is::<NotHere>() { Status::NotHere } else { Status::BadInput }.into()
    })
}
