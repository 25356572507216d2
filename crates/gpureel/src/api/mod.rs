//! Does the work, for the library's callers and for the command line alike. It prints nothing.
//!
//! What is re-exported here is the public API. The modules also have items for the command line, which are visible
//! only in this crate. Those fail with an [`anyhow::Error`], whose chain of causes the command prints and the public
//! calls turn into an [`Error`].

pub(crate) mod amendment;
mod buffer;
pub(crate) mod caller;
pub(crate) mod command;
pub(crate) mod counters;
mod deps;
pub(crate) mod diff;
pub(crate) mod error;
mod events;
pub(crate) mod export;
pub(crate) mod extract;
pub(crate) mod files;
pub(crate) mod find;
mod instrumented_replay;
mod interrupt;
mod kernel_names;
pub(crate) mod listing;
pub(crate) mod memtrace;
pub(crate) mod npy;
pub(crate) mod program;
mod ranges;
mod recording;
pub(crate) mod replay;
mod reports;
pub(crate) mod rows;
pub(crate) mod scope;
pub(crate) mod strip;
mod tensors;
mod totals;
mod trace;
pub(crate) mod viewer;

pub use gpureel_analysis::Gate;
pub use gpureel_format::Element;
pub use gpureel_recorder::{Detail, Mode, RecordOptions};

pub use self::buffer::Array;
pub use self::command::command;
pub use self::deps::Dependencies;
pub use self::diff::{Change, Diff, DiffOptions};
pub use self::error::{Error, ErrorKind, Result};
pub use self::events::{Event, EventKind, Events};
pub use self::extract::{ExtractOptions, Extracted};
pub use self::find::{Finding, Quarry};
pub use self::interrupt::Interrupt;
pub use self::ranges::{Range, mark, range};
pub use self::recording::{Recorded, Recording, prepare};
pub use self::replay::{Replay, ReplayOptions, Swap, Verdict};
pub use self::reports::{Info, KernelTime, Summary, Timeline};
pub use self::rows::{Rows, Value};
pub use self::tensors::{mark_tensor, unmark_tensor};
pub use self::totals::Totals;
pub use self::trace::Trace;
