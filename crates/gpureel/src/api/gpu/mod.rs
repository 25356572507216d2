//! All that records a program or runs a capture's GPU code. It is built only with the feature `gpu`, on x86-64 Linux.

pub(crate) mod amendment;
mod buffer;
pub(crate) mod command;
pub(crate) mod counters;
pub(crate) mod extract;
pub(crate) mod find;
mod instrumented_replay;
mod kernel_names;
pub(crate) mod memtrace;
pub(crate) mod npy;
pub(crate) mod program;
mod ranges;
mod recording;
pub(crate) mod replay;
mod tensors;
mod workers;

/// Its part of the public API.
pub mod public {
    pub use super::buffer::Array;
    pub use super::command::command;
    pub use super::extract::{ExtractOptions, Extracted};
    pub use super::find::{Finding, Quarry};
    pub use super::ranges::{Range, mark, range};
    pub use super::recording::{Recorded, Recording, prepare};
    pub use super::replay::{Replay, ReplayOptions, Swap, Verdict};
    pub use super::tensors::{mark_tensor, unmark_tensor};
    pub use gpureel_recorder::{Detail, Mode, RecordOptions};
}
