//! What got slower or faster between two runs, and whether that passes a gate.

mod gate;

use std::fmt;

use gpureel_reports::{Layout, diff, json};
use serde::Serialize;

pub(crate) use self::gate::Run;
use super::error::{Unavailable, classify};
use super::scope::Scope;
use super::{Error, ErrorKind, Gate, Result, Trace};

/// What to compare, and how to judge it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Only what was issued within the ranges of this name, where `*` is any text.
    pub range: Option<String>,
    /// The percentage by which the gate's figure may grow. With `None`, nothing is judged.
    pub fail_over: Option<f64>,
    /// The figure that is judged. By default it is the kernel time.
    pub gate: Gate,
}

impl Default for DiffOptions {
    fn default() -> DiffOptions {
        DiffOptions { range: None, fail_over: None, gate: Gate::KernelTime }
    }
}

/// One time, in both runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// A kernel's demangled name, or a total's key in a summary's JSON.
    pub name: String,
    /// In the earlier run.
    pub before_ns: u64,
    /// In the later one.
    pub after_ns: u64,
}

impl Change {
    fn of(change: &gpureel_analysis::Change) -> Change {
        Change { name: change.name.clone(), before_ns: change.before_ns, after_ns: change.after_ns }
    }
}

/// What changed between two runs. It displays as `gpureel diff` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diff {
    /// Each kernel's total time, the largest change first.
    pub by_kernel: Vec<Change>,
    /// The figures that grew by more than [`DiffOptions::fail_over`]. It is empty without that.
    pub regressions: Vec<Change>,
    whole: DiffJson,
}

#[derive(Clone, Debug, Serialize)]
struct DiffJson {
    #[serde(flatten)]
    diff: gpureel_analysis::Diff,
    /// `None` without a gate.
    regressions: Option<Vec<gpureel_analysis::Change>>,
}

impl Diff {
    /// Every row, as `gpureel diff --json` gives it.
    pub fn to_json(&self) -> String {
        json::compact(&self.whole)
    }

    /// What it displays, as one HTML element with no script. All text from the files is escaped.
    pub fn to_html(&self) -> String {
        self.report(Layout::HTML, &[])
    }

    pub(crate) fn serializable(&self) -> &impl Serialize {
        &self.whole
    }

    pub(crate) fn report(&self, layout: Layout, chosen: &[diff::By]) -> String {
        diff::report(layout, &self.whole.diff, chosen)
    }

    /// Fails if the runs have no work to compare, or are too unlike for the gate to judge at all.
    pub(crate) fn between(before: &Run, after: &Run, options: &DiffOptions) -> anyhow::Result<Diff> {
        if options.fail_over.is_some()
            && let Some(why) = gate::why_unlike(before, after)
        {
            return Err(cannot_judge(why));
        }
        if before.summary.by_device.is_empty() && after.summary.by_device.is_empty() {
            return Err(Unavailable("neither file has any GPU work to compare".into()).into());
        }
        let diff = gpureel_analysis::Diff::of(&before.summary, &after.summary);
        let over = |percent| Vec::from_iter(diff.regressions(options.gate, percent).into_iter().cloned());
        let regressions = options.fail_over.map(over);
        Ok(Diff {
            by_kernel: diff.by_kernel.iter().map(Change::of).collect(),
            regressions: regressions.iter().flatten().map(Change::of).collect(),
            whole: DiffJson { diff, regressions },
        })
    }

    /// Fails if the gate has seen no regression only because the later run did less. A figure that has grown is a
    /// regression even with less work behind it.
    pub(crate) fn check_pass_is_earned(&self, before: &Run, after: &Run) -> anyhow::Result<()> {
        let has_passed = self.whole.regressions.as_ref().is_some_and(Vec::is_empty);
        if has_passed && let Some(why) = gate::why_less_work(&self.whole.diff, before, after) {
            return Err(cannot_judge(why));
        }
        Ok(())
    }
}

fn cannot_judge(why: String) -> anyhow::Error {
    Unavailable(format!("{why}, so --fail-over cannot judge it")).into()
}

impl fmt::Display for Diff {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.report(Layout::TEXT, &[]).trim_end())
    }
}

impl Trace {
    /// Says what got slower or faster in a later run.
    ///
    /// With [`DiffOptions::fail_over`], two runs that cannot be judged are an [`Unavailable`](ErrorKind::Unavailable)
    /// error. That is so if either has lost events, or if the later one did less work.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
    /// let before = gpureel::Trace::open("chase.reel")?;
    /// let after = gpureel::Trace::open("chase.reel")?;
    /// let mut options = gpureel::DiffOptions::default();
    /// options.fail_over = Some(5.0);
    /// let diff = before.diff(&after, &options)?;
    /// assert!(diff.regressions.is_empty(), "{diff}");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn diff(&self, after: &Trace, options: &DiffOptions) -> Result<Diff> {
        if options.fail_over.is_some_and(|percent| !(percent.is_finite() && percent >= 0.0)) {
            return Err(Error::new(
                ErrorKind::Usage,
                "fail_over is a percentage of 0 or more, such as 5 or 0.5",
            ));
        }
        let scope = Scope::of_range(options.range.as_deref());
        let before = Run::of(self, &scope).map_err(classify)?;
        let after = Run::of(after, &scope).map_err(classify)?;
        let diff = Diff::between(&before, &after, options).map_err(classify)?;
        diff.check_pass_is_earned(&before, &after).map_err(classify)?;
        Ok(diff)
    }
}
