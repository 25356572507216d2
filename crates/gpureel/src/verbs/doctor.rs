//! `gpureel doctor`

use std::io::{self, Write};
use std::process::ExitCode;

use gpureel_cuda::{CAPTURE_NEEDS, Cupti, Driver};
use serde::Serialize;

use crate::status::Status;
use crate::terminal::plain;
use crate::{json, recording, units};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if programs can be captured on a real GPU here, 3 if not.")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Diagnosis {
    version: &'static str,
    can_trace: bool,
    can_capture: bool,
    can_replay: bool,
    /// Whether those verbs work with `--sim`.
    can_simulate: bool,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    /// What was found, or what is wrong and what to do.
    detail: String,
}

/// What one vendor's GPUs allow here.
#[derive(Default)]
struct Abilities {
    trace: bool,
    capture: bool,
    replay: bool,
}

impl Diagnosis {
    fn check<T>(
        &mut self,
        name: &'static str,
        found: Result<T, String>,
        describe: impl Fn(&T) -> String,
    ) -> Option<T> {
        let detail = found.as_ref().map_or_else(String::clone, describe);
        self.checks.push(Check { name, ok: found.is_ok(), detail });
        found.ok()
    }

    fn of_this_machine() -> Diagnosis {
        let mut it = Diagnosis { version: env!("CARGO_PKG_VERSION"), ..Diagnosis::default() };
        let library = recording::library().map_err(|error| error.0);
        let injects = it.check("injection", library, |path| path.display().to_string()).is_some();
        let (nvidia, amd) = (it.check_nvidia(), it.check_amd());
        it.can_replay = nvidia.replay || amd.replay;
        it.can_trace = injects && (nvidia.trace || amd.trace);
        it.can_capture = injects && (nvidia.capture || amd.capture);
        it.can_simulate &= injects;
        it
    }

    fn check_amd(&mut self) -> Abilities {
        let driver = gpureel_rocm::has_driver()
            .then_some(())
            .ok_or_else(|| "there is no /dev/kfd; --sim gives a program a simulated GPU".to_owned());
        let driver = self.check("amd driver", driver, |()| "/dev/kfd".to_owned()).is_some();
        self.can_simulate = self.check("hip", gpureel_rocm::find_hip(), String::clone).is_some();
        Abilities { trace: driver, capture: driver, replay: driver && self.can_simulate }
    }

    fn check_nvidia(&mut self) -> Abilities {
        let Some(driver) =
            self.check("nvidia driver", Driver::load(), |it| format!("for CUDA {}", it.version()))
        else {
            return Abilities::default();
        };
        let cards = driver.initialise().and_then(|()| driver.cards().map_err(|error| error.to_string()));
        let cards = self.check("nvidia gpus", cards, |cards| {
            let each = cards
                .iter()
                .map(|it| format!("{} ({}, {})", it.name, it.architecture, units::bytes(it.memory_bytes)));
            each.collect::<Vec<_>>().join(", ")
        });
        let cupti = self.check("cupti", Cupti::find(driver.version()), |cupti| {
            format!(
                "{} at {}; a program that brings its own uses that",
                cupti.version(),
                cupti.path().display()
            )
        });
        let recent = driver.version() >= CAPTURE_NEEDS;
        if !recent {
            let detail = format!("it needs a driver for CUDA {CAPTURE_NEEDS} or later; upgrade the driver");
            self.checks.push(Check { name: "capture", ok: false, detail });
        }
        let trace = cards.is_some() && cupti.is_some();
        Abilities { trace, capture: trace && recent, replay: cards.is_some() }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "gpureel {}\n", self.version)?;
        for Check { name, ok, detail } in &self.checks {
            writeln!(out, "{:<8} {name:<14} {}", if *ok { "ok" } else { "missing" }, plain(detail))?;
        }
        let verbs = [
            ("trace", self.can_trace),
            ("capture", self.can_capture),
            ("replay", self.can_replay),
            ("--sim", self.can_simulate),
        ];
        let those = |can| verbs.iter().filter(move |verb| verb.1 == can).map(|verb| verb.0);
        let working: Vec<_> = those(true).chain(["info", "summary", "view", "replay --dry-run"]).collect();
        writeln!(out, "\nworks here: {}", working.join(", "))?;
        match those(false).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => Ok(()),
            others => writeln!(out, "does not:   {others}"),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let diagnosis = Diagnosis::of_this_machine();
    if args.json {
        json::print(&diagnosis)?;
    } else {
        let mut out = Vec::new();
        diagnosis.write(&mut out)?;
        crate::terminal::print(&out)?;
    }
    Ok(if diagnosis.can_capture { Status::Fine } else { Status::NotHere }.into())
}
