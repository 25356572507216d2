//! Records a CUDA or HIP program into one file, shows where the time went, and replays it bit for bit.
//!
//! A [`Recording`] covers part of this process's own run, and [`range`] names the parts of that. A [`Trace`] is an open
//! file: gpureel's, or one from the PyTorch profiler, Nsight Systems or rocprof.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
//! let trace = gpureel::Trace::open("chase.reel")?;
//! let summary = trace.summary()?;
//! println!("{summary}");
//! assert!(summary.busy_ns <= summary.span_ns);
//! assert_eq!(summary.by_kernel.iter().map(|kernel| kernel.calls).sum::<u64>(), summary.kernels);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Reading happens in this process, and is safe on any file. Recording and replay each need a process of their own,
//! for which the `gpureel` [`command`] of the same version has to be installed. They come with the default feature `gpu`,
//! on x86-64 Linux.
//!
//! Structures that are marked `non_exhaustive` may gain fields, and JSON may gain keys.
#![forbid(unsafe_code)]

mod api;
mod cli;

#[cfg(gpu)]
pub use api::{
    Array, Detail, ExtractOptions, Extracted, Finding, Mode, Quarry, Range, RecordOptions, Recorded,
    Recording, Replay, ReplayOptions, Swap, Verdict, command, mark, mark_tensor, prepare, range,
    unmark_tensor,
};
pub use api::{
    Change, Dependencies, Diff, DiffOptions, Element, Error, ErrorKind, Event, EventKind, Events, Gate, Info,
    Interrupt, KernelTime, Result, Rows, Summary, Timeline, Totals, Trace, Value,
};
/// For the `gpureel` binary alone. It is no part of the API.
#[doc(hidden)]
pub use cli::main as command_line;
