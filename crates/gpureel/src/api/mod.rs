//! The public API. It lays out nothing and works out nothing that the command does not.

mod command;
mod error;
mod events;
mod interrupt;
mod ranges;
mod recording;
mod replay;
mod reports;
mod rows;
mod totals;
mod trace;

pub use self::command::command;
pub use self::error::{Error, ErrorKind, Result};
pub use self::events::{Event, EventKind, Events};
pub use self::interrupt::Interrupt;
pub use self::ranges::{Range, mark, range};
pub use self::recording::{Mode, RecordOptions, Recorded, Recording, prepare};
pub use self::replay::{Finding, Quarry, Replay, ReplayOptions, Verdict};
pub use self::reports::{Info, KernelTime, Summary, Timeline};
pub use self::rows::{Rows, Value};
pub use self::totals::Totals;
pub use self::trace::Trace;
