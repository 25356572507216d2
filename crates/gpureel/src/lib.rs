//! Records a GPU program into one file, shows where the time went, and replays it bit for bit.
#![forbid(unsafe_code)]

mod amendment;
mod bundles;
mod caveats;
mod cli;
mod injected;
mod json;
mod page;
mod program;
mod recording;
mod simulation;
mod status;
mod table;
mod terminal;
mod units;
mod verbs;
mod worker;

/// For the `gpureel` binary alone. It is no part of the API.
#[doc(hidden)]
pub use cli::main as command_line;
