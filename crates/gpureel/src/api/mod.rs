//! Does the work, for the library's callers and for the command line alike. It prints nothing.
//!
//! What is re-exported here is the public API. The modules also have items for the command line, which are visible
//! only in this crate. Those fail with an [`anyhow::Error`], whose chain of causes the command prints and the public
//! calls turn into an [`Error`].

pub(crate) mod caller;
mod deps;
pub(crate) mod diff;
pub(crate) mod error;
mod events;
pub(crate) mod export;
pub(crate) mod files;
#[cfg(gpu)]
pub(crate) mod gpu;
mod interrupt;
pub(crate) mod listing;
mod reports;
pub(crate) mod rows;
pub(crate) mod scope;
pub(crate) mod strip;
mod totals;
mod trace;
pub(crate) mod viewer;

pub use gpureel_analysis::Gate;
pub use gpureel_format::Element;

pub use self::deps::Dependencies;
pub use self::diff::{Change, Diff, DiffOptions};
pub use self::error::{Error, ErrorKind, Result};
pub use self::events::{Event, EventKind, Events};
#[cfg(gpu)]
pub use self::gpu::public::*;
pub use self::interrupt::Interrupt;
pub use self::reports::{Info, KernelTime, Summary, Timeline};
pub use self::rows::{Rows, Value};
pub use self::totals::Totals;
pub use self::trace::Trace;
