//! Starts the processes that use a GPU: typed jobs go in, and typed results and errors come out.
//!
//! Internal to gpureel. Outside the recorded program, this is the only crate that knows the vendors. It also holds the
//! libraries that are loaded into programs and workers.
//!
//! A replay runs in a worker process for two reasons. The recorded addresses have to be free before the driver starts,
//! and a new process is laid out at random, so a clash is cured by trying again. And a file's code can crash or hang a
//! driver, which then takes only the worker with it. A [`Runner`] starts workers, and [`serve`] is what one runs.
#![forbid(unsafe_code)]

mod bundles;
mod environment;
mod error;
mod injected;
pub mod machine;
mod meter;
mod plans;
mod protocol;
mod runner;
mod simulation;
mod watchdog;
mod worker;
mod worker_output;

pub use environment::{recording_library, with_recording_library};
pub use error::{Error, Result};
pub use injected::Environment;
pub use plans::{only_plan, plans};
pub use protocol::{BufferRequest, ReplayJob, TimingRequest};
pub use runner::{BufferRead, Launcher, Runner};
pub use simulation::{Architecture, SimulatedGpus, is_simulated};
pub use worker::{Prompt, serve};
