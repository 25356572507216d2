//! `gpureel diff`: what got slower or faster, appeared or went.

use std::path::PathBuf;
use std::process::ExitCode;

use gpureel_reports::diff::{By, regression};

use super::flags::{LayoutFlags, ScopeFlags};
use super::status::Status;
use super::values::one_of;
use super::{CALLER, terminal};
use crate::api::diff::Run;
use crate::api::{Diff, DiffOptions, Gate, Trace};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier trace, or a folder of one job's traces
    before: PathBuf,
    /// The later one
    after: PathBuf,
    /// Show these tables alone, with commas between them
    #[arg(long, value_name = "TABLE", value_delimiter = ',', value_parser = one_of(By::NAMED))]
    by: Vec<By>,
    /// Exit with 1 if the time that --gate names grew by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_over: Option<f64>,
    /// What --fail-over judges
    #[arg(long, value_name = "FIGURE", default_value = "kernel-time", requires = "fail_over")]
    gate: Figure,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Print JSON, with every row and full names
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Figure {
    /// The sum of the kernels' durations
    KernelTime,
    /// The time in which any GPU worked
    Busy,
    /// From the first work to the last, with the idle time
    Span,
    /// Each kernel that has 1% of the kernel time
    AnyKernel,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|percent| percent.is_finite() && *percent >= 0.0)
        .ok_or("give a percentage with its sign, such as 5% or 0.5%")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let scope = args.scope.scope();
    let read = |path| Run::of(&Trace::open_job(&[path], &CALLER)?, &scope);
    let before = read(args.before)?;
    let after = read(args.after)?;
    let gate = match args.gate {
        Figure::KernelTime => Gate::KernelTime,
        Figure::Busy => Gate::Busy,
        Figure::Span => Gate::Span,
        Figure::AnyKernel => Gate::AnyKernel,
    };
    let diff = Diff::between(
        &before,
        &after,
        &DiffOptions { fail_over: args.fail_over, gate, ..DiffOptions::default() },
    )?;
    if args.json {
        terminal::print_json(diff.serializable())?;
    } else {
        terminal::print(&diff.report(args.layout.for_terminal(), &args.by))?;
    }
    for change in &diff.regressions {
        terminal::say(regression(
            &change.name,
            change.before_ns,
            change.after_ns,
            args.fail_over.unwrap_or_default(),
        ));
    }
    diff.check_pass_is_earned(&before, &after)?;
    Ok(if diff.regressions.is_empty() { Status::Fine } else { Status::Finding }.into())
}
