//! `gpureel replay`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_replay::{Options, Report, Verdict};

use crate::status::Status;
use crate::terminal::plain;
use crate::units::{self, counted};
use crate::{json, worker};

#[derive(clap::Args)]
#[command(
    after_help = "A replay runs the GPU code that the file holds. Replay only files that you trust.\n\n\
    Exit status: 0 identical or a dry run, 1 differs or faulted, 2 unreadable, 3 unverified or not possible here."
)]
pub struct Args {
    /// A capture
    file: PathBuf,
    /// Check the whole capture and say what it needs, without a GPU and without running its code
    #[arg(long)]
    dry_run: bool,
    /// Run it on simulated AMD GPUs like those that it was captured on
    #[arg(long, conflicts_with = "dry_run")]
    sim: bool,
    /// Fill new device memory with NaN and not with zeros, to expose reads of memory that was never written
    #[arg(long, conflicts_with = "dry_run")]
    poison: bool,
    /// Let each operation end before the next begins
    #[arg(long, conflicts_with = "dry_run")]
    serial: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = match args.dry_run {
        true => worker::plan(&args.file).map(|(_, plan)| Report::of_plan(&plan)).map_err(Into::into),
        false => worker::replay(&args.file, Options { poison: args.poison, serial: args.serial }, args.sim)
            .map(|report| Report { simulated: args.sim, ..report }),
    };
    let report = report.with_context(|| format!("cannot replay {}", args.file.display()))?;
    if args.json {
        json::print(&report)?;
    } else {
        let mut out = io::stdout().lock();
        lines(&report).iter().try_for_each(|line| writeln!(out, "{}", plain(line)))?;
    }
    Ok(status(&report).into())
}

fn status(report: &Report) -> Status {
    match report.verdict {
        Verdict::Identical => Status::Fine,
        Verdict::Differs | Verdict::Faulted => Status::Finding,
        Verdict::Unverified if report.executed => Status::NotHere,
        Verdict::Unverified => Status::Fine,
    }
}

fn lines(report: &Report) -> Vec<String> {
    let (launches, checks) =
        (counted(report.launches, "launch", "launches"), counted(report.checks, "check", "checks"));
    let ran = format!(
        "{launches} in {}{}",
        units::duration(report.elapsed_ns),
        if report.simulated { " on a simulated GPU" } else { "" }
    );
    let mut lines = vec![match report.verdict {
        Verdict::Identical => format!("identical: {ran}, and {checks} matched"),
        Verdict::Differs => {
            format!("differs: {ran}, and {} of {checks} did not match", units::count(report.checks_differing))
        }
        Verdict::Faulted => {
            format!("faulted: {} within the first {launches}", report.fault.as_deref().unwrap_or_default())
        }
        Verdict::Unverified if !report.executed => {
            format!("unverified: a dry run executes nothing; a replay has {launches} and {checks}")
        }
        Verdict::Unverified if report.launches == 0 => {
            format!("unverified: no kernel ran, though {checks} matched")
        }
        Verdict::Unverified => {
            format!("unverified: {ran}, but there was no copy to the host that could be checked")
        }
    }];
    lines.extend(report.first_difference.map(|first| {
        format!(
            "first: check {}, a copy of {} from {:#x} after launch {}, in the piece at offset {}",
            first.check,
            units::bytes(first.bytes),
            first.address,
            first.after_launch,
            first.offset
        )
    }));
    lines.extend(report.first_difference.filter(|first| first.since_launch < first.after_launch).map(
        |first| {
            let range = format!("{}..{}", first.since_launch + 1, first.after_launch);
            format!(
                "since the last good check: launches {range}, which `gpureel view --launch {range}` lists"
            )
        },
    ));
    if !report.executed {
        lines.extend(report.gpus.iter().map(|gpu| {
            format!(
                "needs: an {} GPU with {} free, such as the {}",
                gpu.architecture,
                units::bytes(gpu.memory_bytes),
                gpu.name
            )
        }));
    }
    lines.extend(report.notes.iter().map(|note| format!("note: {note}")));
    lines
}
