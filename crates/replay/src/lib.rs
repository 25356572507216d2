//! Runs a capture's GPU work again, and compares what comes back with what was recorded.
//!
//! Internal to gpureel. Nothing here knows a vendor: a [`Plan`] checks the whole capture without a GPU,
//! and a [`Replay`] then carries it out on a [`Backend`].
//!
//! Memory is given the addresses that the program had. Kernel arguments are then opaque bytes, and
//! pointers inside structures or device memory need no understanding.
//!
//! A *check* is a copy to the host whose hashes were recorded. A replay makes the same copy and compares them. A *part* is
//! a range of launches, or one stream. A *swap* is other code that runs in a recorded kernel's place.
//!
//! To follow one operation, start at [`Replay::advance`], which hands it to `Engine::step`.
#![forbid(unsafe_code)]

mod backend;
mod comparison;
mod debug;
mod differing_piece;
mod driver_calls;
mod engine;
mod error;
mod gpu_choice;
mod guess;
mod launch_poller;
mod launches;
mod live;
mod memory;
mod outline;
mod pacing;
mod pages;
mod part;
mod plan;
mod planner;
mod progress;
mod recorded;
mod relocation;
mod replay;
mod report;
pub mod reproducer;
mod rows;
mod selection;
mod shared_change;
mod shuffle;
mod staging;
mod stored_results;
mod stream_order;
mod timing_waits;
mod unknown_pointers;
mod value_error;

pub use backend::{Backend, BackendError, End, Gpu, Ordinal, Side};
pub use comparison::Tolerance;
pub use debug::{
    Chain, CheckOutcome, Contents, Counted, Debugger, Extract, Link, LinkKind, NamedMemory, SCAN_SOURCE,
    Step, Stepper, searches,
};
pub use driver_calls::{Arguments, aligned, c_name};
pub use error::{Error, Result};
pub use gpureel_format::Element;
pub use launches::Launches;
pub use live::Buffer;
pub use outline::{Argument, NearbyBuffer, Outline};
pub use part::Part;
pub use plan::{NeededGpu, Plan};
pub use progress::Progress;
pub use recorded::RecordedKernels;
pub use replay::{Options, Replay, Swap};
pub use report::{Difference, DifferingValue, LargestError, Report, Verdict};
pub use stored_results::{Restorations, ResultError};
