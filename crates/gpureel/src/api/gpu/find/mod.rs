//! Runs one of the searches, and describes the launches that it names.

mod launch_details;

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Context;
use gpureel_replay::Plan;
use gpureel_replay::searches::{self, Entry, Findings};
use gpureel_reports::find::SearchReport;
use gpureel_reports::json;
use gpureel_runner::Runner;

use crate::api::error::{Unavailable, classify};
use crate::api::files::TraceFile;
use crate::api::{Error, ErrorKind, ReplayOptions, Result, Trace};

/// What to look for. [`Trace::find`] also takes the name that any search has in `gpureel find`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quarry {
    /// The origin of a NaN that reached the host, or that is in a tensor at the end.
    Nan,
    /// The first launch that gives different bytes from the same input.
    Nondeterminism,
    /// Two launches or copies whose results depend on which stream runs first.
    Race,
    /// A launch that reads or writes outside its tensors, where the GPU does not fault.
    Overrun,
    /// A launch whose result depends on bytes that nothing has written since their tensor was made.
    Uninitialized,
    /// The launch that faults or never ends.
    Fault,
}

impl AsRef<str> for Quarry {
    fn as_ref(&self) -> &str {
        match self {
            Quarry::Nan => "nan",
            Quarry::Nondeterminism => "nondeterminism",
            Quarry::Race => "race",
            Quarry::Overrun => "overrun",
            Quarry::Uninitialized => "uninitialized",
            Quarry::Fault => "fault",
        }
    }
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
    text: String,
    json: String,
}

impl Finding {
    fn of(text: String, report: SearchReport<'_>) -> Finding {
        let json = json::document(&report);
        Finding { text, json, launch: report.first.launch, kernel: report.first.kernel, notes: report.notes }
    }

    /// All of it, with the launch's arguments, ranges and stack, as `gpureel find --json` gives it.
    pub fn to_json(&self) -> String {
        self.json.clone()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// How two captures are compared.
pub(crate) struct DifferenceOptions {
    pub sim: bool,
    pub old_pid: Option<u32>,
    pub new_pid: Option<u32>,
    /// The largest relative error that is let pass.
    pub tolerance: Option<f64>,
}

/// A search, and the values of its own flags.
pub(crate) struct ChosenSearch {
    pub entry: &'static Entry,
    pub flags: BTreeMap<&'static str, String>,
}

impl ChosenSearch {
    /// `why`, from an argument, from an address, or with neither from the input that was written last.
    pub fn why(argument: Option<u32>, address: Option<u64>) -> ChosenSearch {
        let mut flags = BTreeMap::new();
        flags.extend(argument.map(|number| ("argument", number.to_string())));
        flags.extend(address.map(|address| ("address", address.to_string())));
        ChosenSearch { entry: &searches::WHY, flags }
    }

    /// The search of this name, with none of its flags.
    pub fn named(name: &str) -> Result<ChosenSearch> {
        let Some(entry) = searches::ALL.iter().find(|entry| entry.description.name == name) else {
            let names = Vec::from_iter(searches::ALL.iter().map(|entry| entry.description.name)).join(", ");
            return Err(Error::new(ErrorKind::Usage, format!("{name:?} is not one of these: {names}")));
        };
        Ok(ChosenSearch { entry, flags: BTreeMap::new() })
    }
}

impl Trace {
    /// Names the first launch that goes wrong. **This runs the GPU code in the file.**
    ///
    /// `search` is a [`Quarry`], or a name such as `"nan"`.
    pub fn find(&self, search: impl AsRef<str>, options: &ReplayOptions) -> Result<Finding> {
        let search = ChosenSearch::named(search.as_ref())?;
        options.check_launches().map_err(classify)?;
        let file = self.reopen()?;
        let report = file.find(&search, &options.for_this_process()).map_err(classify)?;
        Ok(Finding::of(report.brief(), report))
    }

    /// Names the first launch of a `new` capture whose output differs from its counterpart's in this one. **This runs the GPU
    /// code in both files.**
    ///
    /// Of the options, it takes `sim` and `tolerance`. Each capture is of one process.
    pub fn find_difference(&self, new: &Trace, options: &ReplayOptions) -> Result<Finding> {
        options.check().map_err(classify)?;
        let ReplayOptions { sim, tolerance, .. } = options.for_this_process();
        let (old_file, new_file) = (self.reopen()?, new.reopen()?);
        let options = DifferenceOptions { sim, tolerance, old_pid: None, new_pid: None };
        let report = new_file.find_difference(&old_file, &options).map_err(classify)?;
        Ok(Finding::of(report.brief(), report))
    }

    /// Says who last wrote what a launch reads, and from what. **This runs the GPU code in the file.**
    ///
    /// It begins from the `argument` of this number, from 1, or else from the input that was written last.
    pub fn why(&self, launch: u64, argument: Option<u32>, options: &ReplayOptions) -> Result<Finding> {
        let options = ReplayOptions { launches: Some(launch..=launch), ..options.for_this_process() };
        options.check_launches().map_err(classify)?;
        let file = self.reopen()?;
        let report = file.find(&ChosenSearch::why(argument, None), &options).map_err(classify)?;
        Ok(Finding::of(report.chain_text(), report))
    }
}

impl TraceFile {
    pub fn find(&self, search: &ChosenSearch, options: &ReplayOptions) -> anyhow::Result<SearchReport<'_>> {
        self.search(search, options).with_context(|| format!("cannot search {}", self.path.display()))
    }

    fn search(&self, search: &ChosenSearch, options: &ReplayOptions) -> anyhow::Result<SearchReport<'_>> {
        let plans = self.plans_to_search(options.pid, search.entry.description.needs_data_because)?;
        let runner = self.runner(options.sim)?;
        let plan = self.plan_to_examine(&plans)?;
        let runner = runner.with_progress(plan);
        let instrument = |launches: &[u64]| Ok(self.accesses_of(plan, options.sim, launches)?);
        let findings =
            runner.search(plan, search.entry, options.launch_bounds(), &search.flags, &instrument)?;
        self.report(plan, findings, options.sim)
    }

    /// Finds the first launch of this capture whose output differs from its counterpart's in an `old` one.
    pub fn find_difference(
        &self,
        old: &TraceFile,
        options: &DifferenceOptions,
    ) -> anyhow::Result<SearchReport<'_>> {
        let [old_plans, new_plans] = [(old, options.old_pid), (self, options.new_pid)].map(|(file, pid)| {
            let plans = file.plans_to_search(pid, Some("its outputs cannot be made again"));
            let plans = plans.and_then(|plans| file.plan_to_examine(&plans).map(drop).map(|()| plans));
            plans.with_context(|| format!("cannot search {}", file.path.display()))
        });
        let (old_plan, plan) = (&old_plans?[0], &new_plans?[0]);
        let captures = [
            (&old.runner(options.sim)?.with_progress(old_plan), old_plan),
            (&self.runner(options.sim)?.with_progress(plan), plan),
        ];
        let mut findings = Runner::difference(captures, options.tolerance)
            .with_context(|| format!("cannot compare {} with {}", old.path.display(), self.path.display()))?;
        findings.remarks.extend(
            old_plan.cut_short_because.iter().map(|why| format!("the old capture was cut short: {why}")),
        );
        self.report(plan, findings, options.sim)
    }

    fn plans_to_search(
        &self,
        pid: Option<u32>,
        needs_data_because: Option<&str>,
    ) -> anyhow::Result<Vec<Plan>> {
        let plans = gpureel_runner::plans(&self.reel, pid)?;
        if let Some(why) = needs_data_because
            && plans.iter().any(|plan| plan.stripped)
        {
            return Err(Unavailable(format!("the program's data was left out, so {why}")).into());
        }
        Ok(plans)
    }

    fn report(&self, plan: &Plan, findings: Findings, simulated: bool) -> anyhow::Result<SearchReport<'_>> {
        let describe = |found| launch_details::describe(&self.reel, plan, found);
        let mut launches = findings.launches.into_iter().map(describe);
        let links = findings
            .chain
            .links
            .into_iter()
            .map(|link| launch_details::describe_link(&self.reel, plan, link));
        let mut report = SearchReport {
            first: launches.next().transpose()?.unwrap_or_default(),
            difference: findings.divergence,
            symptom: findings.symptom,
            chain: links.collect::<anyhow::Result<_>>()?,
            links_left_out: findings.chain.left_out,
            others: launches
                .chain(findings.others.into_iter().map(describe))
                .collect::<anyhow::Result<_>>()?,
            remarks: findings.remarks,
            notes: findings.notes,
            cut_short_because: plan.cut_short_because.clone(),
            last_launch: plan.launch_numbers.map(|(_, last)| last),
            simulated,
        };
        if let (None, Some(symptom), Some(origin)) =
            (report.first.launch, &report.symptom, report.chain.last())
        {
            report.notes.insert(0, format!("{symptom}, and no launch made it: {}", origin.headline()));
        }
        Ok(report)
    }
}
