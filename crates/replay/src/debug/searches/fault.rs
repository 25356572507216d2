//! `find fault`. A replay at full speed shows whether there is a fault, and one launch at a time shows whose it is.

use super::why::{self, Subject};
use super::{Context, Demangle, Description, Findings, FoundLaunch, Search, SearchResult};
use crate::{Backend, Debugger, Options, Part, Result};

pub struct Fault;

/// It makes only ordinary replays, so it has no pass of its own.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum NoPass {}

impl Search for Fault {
    const DESCRIPTION: Description = Description {
        name: "fault",
        about: "The launch that faults or never ends",
        nothing_found: "the replay did not fault",
        flags: &[],
        needs_data_because: None,
    };
    type Pass = NoPass;
    type PassResult = ();

    fn run(context: &Context<'_>) -> SearchResult<Findings> {
        let (first_launch, last_launch) = context.launches;
        let part = Part { last_launch, ..Part::default() };
        let replay = |serial| context.workers.replay(Options { serial, part, ..Options::default() });
        let mut findings = Findings::default();

        let mut report = replay(false)?;
        let Some(fault_at_full_speed) = report.fault.clone() else {
            if let Some(fault) = report.recorded_fault
                && report.part.is_none()
            {
                findings.notes.push(format!("the recording did fault: {fault}"));
            }
            return Ok(findings);
        };
        if report.stuck_launch.is_none() {
            report = replay(true)?;
        }
        let launch = report.stuck_launch.or(context.plan.launch_at(context.reel, report.launches)?);
        let Some((launch, fault)) = launch.zip(report.fault) else {
            findings.notes.push(format!(
                "it faults ({fault_at_full_speed}), but not one launch at a time, so streams may race; try `gpureel find race`"
            ));
            return Ok(findings);
        };

        let address = fault.rsplit_once(" 0x").and_then(|(_, digits)| u64::from_str_radix(digits, 16).ok());
        let what =
            if report.stuck_launch.is_some() { "never ends".into() } else { format!("faults: {fault}") };
        findings.launches.push(FoundLaunch { launch, what, address, ..FoundLaunch::default() });
        if !context.plan.stripped {
            match why::chain_before(context, launch, Subject::Index) {
                Ok(chain) => findings.chain = chain,
                Err(error) => {
                    findings.remarks.push(format!("who wrote its inputs could not be found: {error}"))
                }
            }
        }
        if launch < first_launch {
            findings.notes.push("that is before the launches that were asked for, which never ran".into());
        }
        Ok(findings)
    }

    fn run_pass<B: Backend>(pass: NoPass, _: Debugger<'_, B>, _: Demangle<'_>) -> Result<()> {
        match pass {}
    }
}
