//! How recorders and workers are started.

use std::path::PathBuf;

use anyhow::Result;
use gpureel_replay::Plan;
use gpureel_runner::{Launcher, Runner};

use crate::api::caller::Caller;
use crate::api::files::TraceFile;

impl Caller {
    /// The `gpureel` command of this version.
    pub fn command(&self) -> anyhow::Result<PathBuf> {
        Ok(match self {
            Caller::Command { .. } => std::env::current_exe()?,
            Caller::Library { .. } => crate::api::command()?.into(),
        })
    }

    pub fn launcher(&self) -> anyhow::Result<Launcher<'_>> {
        Ok(Launcher {
            command: self.command()?,
            shares_terminal: matches!(self, Caller::Command { .. }),
            say: Box::new(|message| self.say(message)),
        })
    }
}

impl TraceFile {
    /// Gets ready to run its GPU code.
    pub fn runner(&self, simulated: bool) -> Result<Runner<'_>> {
        Ok(Runner::new(self.caller.launcher()?, &self.path, &self.reel, simulated)?)
    }

    /// The one plan, for work that looks at a replay and gives no report of it. Missing data is mentioned here instead.
    pub fn plan_to_examine<'p>(&self, plans: &'p [Plan]) -> Result<&'p Plan> {
        let plan = gpureel_runner::only_plan(plans)?;
        if plan.stripped {
            self.caller.say(
                "the program's data was left out, so zeros stand in for it, and kernels may behave otherwise than they did",
            );
        }
        Ok(plan)
    }
}
