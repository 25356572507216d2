//! The searches of `gpureel find`, and the table of them.
//!
//! A search is one module that implements `Search`, and one entry in the table. The command's flags and help, the Rust
//! and Python calls and the worker all come from the table.
//!
//! A search has two halves. `Search::run` has no GPU: it decides which passes to make, and draws the conclusion.
//! Each pass is a fresh replay in a worker process, where `Search::run_pass` carries it out.

mod accesses;
pub mod difference;
mod fault;
mod nan;
mod nondeterminism;
mod overrun;
mod race;
mod uninitialized;
mod why;

use std::collections::BTreeMap;

use gpureel_format::{Reel, Text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::accesses::{FoundAccess, Instrument, NO_INSTRUMENT};
use super::Debugger;
use crate::{Backend, Chain, Element, Error, Options, Part, Plan, Report, Result};

macro_rules! table {
    ($($search:ty),* $(,)?) => {
        /// Every search, in the order in which the help lists them.
        pub const ALL: &[Entry] = &[$(Entry { description: <$search>::DESCRIPTION, run: <$search>::run }),*];

        /// The worker's part: carries out one pass of the search that has this name.
        pub fn run_pass<B: Backend>(
            name: &str,
            pass: Value,
            debugger: Debugger<'_, B>,
            demangle: Demangle<'_>,
        ) -> Result<Value> {
            $(if name == <$search>::DESCRIPTION.name {
                return run_typed_pass::<$search, B>(pass, debugger, demangle);
            })*
            if name == WHY.description.name {
                return run_typed_pass::<why::Why, B>(pass, debugger, demangle);
            }
            if name == difference::NAME {
                let pass = serde_json::from_value(pass).map_err(garbled)?;
                return serde_json::to_value(difference::passes::run(pass, debugger, demangle)?).map_err(garbled);
            }
            Err(Error::NotInFile(format!("there is no search named {name}")))
        }
    };
}

table![
    nan::Nan,
    nondeterminism::Nondeterminism,
    race::Race,
    overrun::Overrun,
    uninitialized::Uninitialized,
    fault::Fault
];

/// `gpureel why`, which runs as a search does. Its launch is the first of [`Context::launches`], and its flags are
/// `argument` and `address`, in decimal.
pub const WHY: Entry = Entry { description: why::Why::DESCRIPTION, run: why::Why::run };

fn run_typed_pass<S: Search, B: Backend>(
    pass: Value,
    debugger: Debugger<'_, B>,
    demangle: Demangle<'_>,
) -> Result<Value> {
    let pass = serde_json::from_value(pass).map_err(garbled)?;
    serde_json::to_value(S::run_pass(pass, debugger, demangle)?).map_err(garbled)
}

/// One way of looking for a launch that goes wrong.
trait Search {
    const DESCRIPTION: Description;
    /// What a worker is asked to do.
    type Pass: Serialize + DeserializeOwned;
    /// What it answers.
    type PassResult: Serialize + DeserializeOwned;

    /// Makes passes through [`Context::pass`], and says what they show.
    fn run(context: &Context<'_>) -> SearchResult<Findings>;

    /// Carries out one pass, on a replay that has not begun.
    fn run_pass<B: Backend>(
        pass: Self::Pass,
        debugger: Debugger<'_, B>,
        demangle: Demangle<'_>,
    ) -> Result<Self::PassResult>;
}

/// A row of the table.
pub struct Entry {
    /// What users are told of it.
    pub description: Description,
    /// Carries out the whole search.
    pub run: fn(&Context<'_>) -> SearchResult<Findings>,
}

/// What users are told of a search.
pub struct Description {
    /// As in `gpureel find NAME`.
    pub name: &'static str,
    /// Its line in the help.
    pub about: &'static str,
    /// What follows `none: ` if it names no launch.
    pub nothing_found: &'static str,
    /// Its flags, beyond those that every search has.
    pub flags: &'static [Flag],
    /// Why it refuses a capture that lacks the program's data, if it does.
    pub needs_data_because: Option<&'static str>,
}

/// A flag of one search.
pub struct Flag {
    /// Without its dashes.
    pub name: &'static str,
    /// Its line in the help.
    pub help: &'static str,
    /// `None` for a switch.
    pub value: Option<FlagValue>,
}

/// The value that a flag takes.
pub struct FlagValue {
    /// What the help calls it.
    pub name: &'static str,
    /// Says what to give instead, if some text will not do.
    pub check: fn(&str) -> std::result::Result<(), &'static str>,
}

/// Gives a kernel's name as its source has it.
pub type Demangle<'a> = &'a dyn Fn(Text) -> String;

/// An error is the file's, or whatever [`Workers`] has failed with.
pub type SearchResult<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Runs replays of the process that is searched, each in a worker process of its own.
pub trait Workers {
    /// An ordinary replay.
    fn replay(&self, options: Options) -> SearchResult<Report>;
    /// Has a worker call [`run_pass`]. If the GPU faults, the error is a [`PassFault`].
    fn run_pass(&self, search: &str, pass: Value) -> SearchResult<Value>;
}

/// The GPU has faulted in a pass.
#[derive(Debug, thiserror::Error)]
#[error("{fault}")]
pub struct PassFault {
    /// The driver's message.
    pub fault: String,
    /// How many launches had been issued.
    pub launches: u64,
}

impl PassFault {
    /// The number of the last launch that was issued, or 0.
    fn launch(&self, context: &Context<'_>) -> SearchResult<u64> {
        Ok(context.plan.launch_at(context.reel, self.launches)?.unwrap_or(0))
    }
}

/// What a search is given.
pub struct Context<'a> {
    /// The capture.
    pub reel: &'a Reel,
    /// The process to search.
    pub plan: &'a Plan,
    /// The first launch to look at, and the last.
    pub launches: (u64, u64),
    /// Each of the search's own flags that the user gave, with its checked value. A switch's value is empty.
    pub flags: &'a BTreeMap<&'static str, String>,
    /// Where replays run.
    pub workers: &'a dyn Workers,
    /// Gives the accesses of some launches.
    pub instrument: Instrument<'a>,
}

impl Context<'_> {
    /// Has a worker carry out one pass.
    fn pass<S: Search>(&self, pass: S::Pass) -> SearchResult<S::PassResult> {
        self.named_pass(S::DESCRIPTION.name, pass)
    }

    /// The same, for a pass whose fault says something.
    fn pass_unless_it_faults<S: Search>(
        &self,
        pass: S::Pass,
    ) -> SearchResult<std::result::Result<S::PassResult, PassFault>> {
        match self.pass::<S>(pass) {
            Ok(result) => Ok(Ok(result)),
            Err(error) => error.downcast().map(|fault| Err(*fault)),
        }
    }

    fn named_pass<R: DeserializeOwned>(&self, search: &str, pass: impl Serialize) -> SearchResult<R> {
        let result = self.workers.run_pass(search, serde_json::to_value(pass)?)?;
        Ok(serde_json::from_value(result)?)
    }

    /// Fails if the capture has none of the launches that were asked for.
    fn check_launches(&self) -> Result<()> {
        let (first_launch, last_launch) = self.launches;
        Part { first_launch, last_launch, stream: None }.only_launch(self.reel, self.plan).map(drop)
    }
}

/// What a search concludes.
#[derive(Debug, Default)]
pub struct Findings {
    /// The earliest first.
    pub launches: Vec<FoundLaunch>,
    /// Whatever is wrong and has no launch to name.
    pub notes: Vec<String>,
    /// What was seen to be wrong, where a search goes back from that.
    pub symptom: Option<String>,
    /// The way back from there, or from the first launch, to the origin.
    pub chain: Chain,
    /// How the first launch differs from its counterpart in another capture.
    pub divergence: Option<difference::Divergence>,
    /// Launches that were asked for, and that do no harm.
    pub others: Vec<FoundLaunch>,
    /// Whatever is worth knowing and is not wrong.
    pub remarks: Vec<String>,
}

/// A launch that goes wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FoundLaunch {
    /// Its number.
    pub launch: u64,
    /// What it does, as the end of the sentence "launch 7, of KERNEL, ...".
    pub what: String,
    /// Where in memory it goes wrong.
    pub address: Option<u64>,
    /// The type of the value there, if that is known.
    pub element: Option<Element>,
    /// What the value should have been, if that is known.
    pub expected: Option<String>,
    /// What it was.
    pub actual: Option<String>,
    /// The instruction and the thread, if the launch has been instrumented.
    pub access: Option<FoundAccess>,
}

fn garbled(error: serde_json::Error) -> Error {
    Error::NotInFile(format!("the worker does not understand its pass: {error}"))
}
