//! `gpureel run`

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use super::{program, simulation};
use crate::api::gpu::program::simulated_environment;
use crate::cli::CALLER;

#[derive(clap::Args)]
#[command(mut_arg("sim", |sim| sim.required(true)))]
pub struct Args {
    #[command(flatten)]
    simulation: simulation::Args,
    /// The program to run, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Becomes the program, so that its signals and its exit status need no passing on.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let program = Path::new(&args.command[0]);
    let environment = simulated_environment(args.simulation.gpus(), program, &CALLER)?;
    let error = Command::new(program).args(&args.command[1..]).envs(environment).exec();
    Ok(program::cannot_run(program, &error))
}
