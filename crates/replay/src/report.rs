//! What a replay found. These structures are the JSON of `gpureel replay`.

use serde::{Deserialize, Serialize};

use crate::{Needed, Plan};

/// How a replay compares with its recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Kernels ran, there was at least one check, and every check matched.
    Identical,
    /// A check did not match.
    Differs,
    /// The GPU faulted.
    Faulted,
    /// Nothing was compared, or no kernel ran.
    Unverified,
}

/// A check that did not match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// Its number, from 1.
    pub check: u64,
    /// The recorded address of what was copied to the host.
    pub address: u64,
    /// The length of the copy.
    pub bytes: u64,
    /// Where in the copy the first piece that differs begins.
    pub offset: u64,
    /// The last launch before the previous check, which matched, or 0.
    pub since_launch: u64,
    /// The last launch before the copy, or 0.
    pub after_launch: u64,
}

/// What a replay found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// How it compares.
    pub verdict: Verdict,
    /// Whether it ran on a GPU. If not, the counts are those that a replay would have.
    pub executed: bool,
    /// Whether that GPU was the simulated one, whose times say nothing about hardware.
    pub simulated: bool,
    /// The kernels that were launched.
    pub launches: u64,
    /// The copies to the host that were compared.
    pub checks: u64,
    /// Those that did not match.
    pub checks_differing: u64,
    /// The first of them.
    pub first_difference: Option<Difference>,
    /// The driver's word on a fault.
    pub fault: Option<String>,
    /// From the first operation to the end of the last.
    pub elapsed_ns: u64,
    /// What the capture needs.
    pub gpus: Vec<Needed>,
    /// Whatever else bears on the verdict.
    pub notes: Vec<String>,
}

impl Report {
    /// The report of a plan that has not run.
    pub fn of_plan(plan: &Plan) -> Report {
        let unseen = format!(
            "{} of the copies to the host cannot be checked: the program overwrote or freed the buffer, or \
             exited, before it could know that they had ended",
            plan.unseen_copies
        );
        Report {
            verdict: Verdict::Unverified,
            executed: false,
            simulated: false,
            launches: plan.launches,
            checks: plan.checks,
            checks_differing: 0,
            first_difference: None,
            fault: None,
            elapsed_ns: 0,
            gpus: plan.gpus.clone(),
            notes: Vec::from_iter((plan.unseen_copies > 0).then_some(unseen)),
        }
    }

    /// The verdict that the other fields earn.
    pub(crate) fn earned(&self) -> Verdict {
        match self {
            Report { fault: Some(_), .. } => Verdict::Faulted,
            Report { checks_differing: 1.., .. } => Verdict::Differs,
            Report { executed: true, launches: 1.., checks: 1.., .. } => Verdict::Identical,
            _ => Verdict::Unverified,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identical_has_to_be_earned() {
        let ran = Report { executed: true, launches: 3, checks: 2, ..Report::of_plan(&Plan::default()) };
        assert_eq!(ran.earned(), Verdict::Identical);
        assert_eq!(Report { executed: false, ..ran.clone() }.earned(), Verdict::Unverified);
        assert_eq!(Report { launches: 0, ..ran.clone() }.earned(), Verdict::Unverified);
        assert_eq!(Report { checks: 0, ..ran.clone() }.earned(), Verdict::Unverified);
        assert_eq!(Report { checks_differing: 1, ..ran.clone() }.earned(), Verdict::Differs);
        assert_eq!(
            Report { checks_differing: 1, fault: Some(String::new()), ..ran }.earned(),
            Verdict::Faulted
        );
    }
}
