//! Running a capture's GPU work again. The command does that, in a process of its own.

use std::fmt;
use std::ops::RangeInclusive;

use gpureel_analysis::names;
use gpureel_replay::Report;
use serde::Deserialize;

use super::recording::is_simulated;
use super::{Error, ErrorKind, Result, Trace, command};
use crate::terminal::plain;
use crate::verbs::replay::lines;

/// What comes before the values in the `.npy` files that the command saves.
const NPY_HEADER_BYTES: usize = 128;

/// Where and how to replay. [`Trace::find`] heeds the first three, and [`Trace::buffer`] the first two.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// Use simulated AMD GPUs like the recorded ones. A process that has the simulated GPU always does.
    pub sim: bool,
    /// The process, if the capture has several.
    pub pid: Option<u32>,
    /// These launches alone. What comes before them runs first, and is not compared.
    pub launches: Option<RangeInclusive<u64>>,
    /// This stream's work alone, and what it waits for.
    pub stream: Option<u64>,
    /// Check the capture without a GPU, and run nothing.
    pub dry_run: bool,
    /// Let each operation end before the next begins.
    pub serial: bool,
    /// Fill new device memory with NaN, to expose reads of memory that was never written.
    pub poison: bool,
    /// Let each value of a kept output be off by this fraction.
    pub tolerance: Option<f64>,
}

impl ReplayOptions {
    fn target(&self, runs: bool) -> impl Iterator<Item = String> {
        let sim = (runs && (self.sim || is_simulated())).then(|| "--sim".into());
        sim.into_iter().chain(self.pid.map(|pid| format!("--pid={pid}")))
    }

    fn launch_flag(&self) -> Option<String> {
        self.launches.as_ref().map(|it| format!("--launch={}..{}", it.start(), it.end()))
    }
}

/// How a replay compares with its recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Kernels ran, there was at least one check, and every check matched.
    Identical,
    /// A check did not match, or only the recording faulted.
    Differs,
    /// The GPU faulted, or got stuck.
    Faulted,
    /// Nothing was compared, or no kernel ran.
    Unverified,
}

/// What a replay found. It displays as a line that begins with the verdict, and then any notes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replay {
    /// How it compares.
    pub verdict: Verdict,
    /// Whether it ran on a GPU. If not, the counts are those that a replay would have.
    pub executed: bool,
    /// How many kernels were launched.
    pub launches: u64,
    /// How many results were compared.
    pub checks: u64,
    /// How many of those did not match.
    pub checks_differing: u64,
    text: String,
    json: String,
}

impl Replay {
    /// All of it, as `gpureel replay --json` gives it.
    pub fn to_json(&self) -> String {
        self.json.clone()
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// What to look for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quarry {
    /// The first launch that turns a finite value into NaN.
    Nan,
    /// The first launch that gives different bytes from the same input.
    Nondeterminism,
    /// The launch that faults or never ends.
    Fault,
}

/// What a search found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The launch, or `None` if there is none.
    pub launch: Option<u64>,
    /// Its kernel, demangled.
    pub kernel: Option<String>,
    /// Whatever is wrong and has no launch to name.
    pub notes: Vec<String>,
    what: Option<String>,
    json: String,
}

impl Finding {
    /// All of it, with the launch's arguments, ranges and stack, as `gpureel find --json` gives it.
    pub fn to_json(&self) -> String {
        self.json.clone()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headline = match (self.launch, &self.kernel, &self.what) {
            (Some(launch), Some(kernel), Some(what)) => {
                format!("found: launch {launch}, of {}, {what}", names::shorten(kernel, 100))
            }
            _ => "none: no launch was found".into(),
        };
        formatter.write_str(&with_notes(&headline, &self.notes))
    }
}

fn with_notes(headline: &str, notes: &[String]) -> String {
    notes.iter().fold(plain(headline).into(), |text, note| format!("{text}\nnote: {}", plain(note)))
}

impl Trace {
    /// Runs a capture's GPU work again, and compares the results. **This runs the GPU code in the file.**
    ///
    /// A replay that differs or faults is a verdict, and no error.
    ///
    /// ```no_run
    /// let replay = gpureel::Trace::open("run.reel")?.replay(&gpureel::ReplayOptions::default())?;
    /// assert_eq!(replay.verdict, gpureel::Verdict::Identical, "{replay}");
    /// # Ok::<(), gpureel::Error>(())
    /// ```
    pub fn replay(&self, options: &ReplayOptions) -> Result<Replay> {
        let switches = [
            (true, "replay"),
            (true, "--json"),
            (options.dry_run, "--dry-run"),
            (options.serial, "--serial"),
            (options.poison, "--poison"),
        ];
        let mut words = Vec::from_iter(switches.iter().filter(|it| it.0).map(|it| it.1.to_owned()));
        words.extend(options.target(!options.dry_run).chain(options.launch_flag()));
        words.extend(options.stream.map(|it| format!("--stream={it}")));
        words.extend(options.tolerance.map(|it| format!("--tolerance={it}")));
        let ran = command::run(&words, &self.path, "")?;
        let report: Report = serde_json::from_str(&ran.stdout).map_err(|_| ran.error())?;
        Ok(Replay {
            verdict: match report.verdict {
                gpureel_replay::Verdict::Identical => Verdict::Identical,
                gpureel_replay::Verdict::Differs => Verdict::Differs,
                gpureel_replay::Verdict::Faulted => Verdict::Faulted,
                gpureel_replay::Verdict::Unverified => Verdict::Unverified,
            },
            executed: report.executed,
            launches: report.launches,
            checks: report.checks,
            checks_differing: report.checks_differing,
            text: with_notes(&lines::verdict(&report), &report.notes),
            json: ran.stdout,
        })
    }

    /// Names the first launch that goes wrong. **This runs the GPU code in the file.**
    pub fn find(&self, quarry: Quarry, options: &ReplayOptions) -> Result<Finding> {
        #[derive(Deserialize)]
        struct Answer {
            launch: Option<u64>,
            kernel: Option<String>,
            what: Option<String>,
            notes: Vec<String>,
        }
        let quarry = match quarry {
            Quarry::Nan => "nan",
            Quarry::Nondeterminism => "nondeterminism",
            Quarry::Fault => "fault",
        };
        let words = ["find", quarry, "--json"].map(String::from).into_iter();
        let ran = command::run(
            &Vec::from_iter(words.chain(options.target(true)).chain(options.launch_flag())),
            &self.path,
            "",
        )?;
        let Answer { launch, kernel, what, notes } =
            serde_json::from_str(&ran.stdout).map_err(|_| ran.error())?;
        Ok(Finding { launch, kernel, what, notes, json: ran.stdout })
    }

    /// Reads device memory as it is just after a launch. **This runs the GPU code in the file.**
    ///
    /// `name` is `argN` for the launch's Nth pointer, a variable's name, or an address such as `0x7f00a000`. Without
    /// a number of `bytes`, it reads to the end of the allocation.
    pub fn buffer(
        &self,
        launch: u64,
        name: &str,
        bytes: Option<u64>,
        options: &ReplayOptions,
    ) -> Result<Vec<u8>> {
        let usage = |why: String| Err(Error::new(ErrorKind::Usage, why));
        if launch == 0 {
            return usage("launches are numbered from 1".into());
        }
        if name.is_empty() || name.contains(char::is_whitespace) {
            return usage(format!("{name:?} is no buffer; give argN, a variable's name or an address"));
        }
        let count = bytes.map(|it| it.to_string()).unwrap_or_default();
        let words =
            Vec::from_iter(["replay", "--step"].map(String::from).into_iter().chain(options.target(true)));
        let ran = command::run(
            &words,
            &self.path,
            &format!("continue {launch}\nsave {name} saved u8 {count}\nquit\n"),
        )?;
        let is_the_launch = |line: &str| {
            line.strip_prefix(&format!("launch {launch}")).is_some_and(|it| it.starts_with([' ', ':']))
        };
        if !ran.stdout.lines().any(is_the_launch) {
            return match ran.stdout.lines().find(|line| line.starts_with("faulted")) {
                Some(fault) => Err(Error::new(ErrorKind::Unavailable, fault)),
                None if ran.stdout.is_empty() => Err(ran.error()),
                None => usage(format!("{} has no launch {launch}", self.path.display())),
            };
        }
        // The status is the replay's verdict, which says nothing of why the buffer was not saved.
        let unsaved =
            |_| Error::new(ErrorKind::Usage, ran.error().to_string().replace("; `buffers` lists them", ""));
        let mut saved = std::fs::read(ran.folder.path().join("saved")).map_err(unsaved)?;
        saved.drain(..NPY_HEADER_BYTES.min(saved.len()));
        Ok(saved)
    }
}
