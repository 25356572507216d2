//! Runs a capture's GPU work again, and compares what comes back with what was recorded.
//!
//! Internal to gpureel. Nothing here knows a vendor: a [`Plan`] checks the whole capture without a GPU,
//! and a [`Replay`] then carries it out on a [`Backend`].
//!
//! Memory is given the addresses that the program had. Kernel arguments are then opaque bytes, and
//! pointers inside structures or device memory need no understanding.
#![forbid(unsafe_code)]

mod backend;
mod debug;
mod element;
mod engine;
mod error;
mod foreign;
mod live;
mod lulls;
mod matching;
mod memory;
mod order;
mod outline;
mod pages;
mod part;
mod plan;
mod progress;
mod recorded;
mod relocation;
mod replay;
mod report;
mod rows;
mod shared_change;
mod shuffle;
mod staging;
mod strays;
mod tally;

pub use backend::{Backend, BackendError, End, Gpu, Ordinal, Side};
pub use debug::{Checkpoint, Counted, Debugger, Extract, Found, Nans, Quarry, SCAN_SOURCE, Search};
pub use element::Element;
pub use error::{Error, Result};
pub use foreign::{Arguments, aligned, c_name};
pub use live::Buffer;
pub use outline::{Argument, Launches, Near, Outline};
pub use part::Part;
pub use plan::{Needed, Plan};
pub use progress::Progress;
pub use recorded::Recorded;
pub use replay::{Options, Replay, Swap};
pub use report::{Difference, LargestError, Report, Verdict};
pub use tally::Tolerance;
