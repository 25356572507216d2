//! The analyses of a recording. `docs/analysis.md` defines each figure.
//!
//! Internal to gpureel: the JSON that these reports serialise to is a contract, this API is not.
//!
//! An analysis observes the [`model`], which passes over the events in the order of their starts and keeps
//! only those in flight. A file may hold any numbers, so sums saturate. Text is given as the file has it: a
//! caller that prints it must escape it.
//!
//! ```
//! use gpureel_format::event::Kernel;
//! use gpureel_format::{ProcessId, Reel, Time, Writer};
//! use gpureel_analysis::Summary;
//!
//! let mut writer = Writer::new(Vec::new());
//! let name = writer.intern(b"_Z5saxpyfPf");
//! for start in [Time(0), Time(600)] {
//!     writer.event(ProcessId(1), &Kernel { name, start, duration: 1000, ..Kernel::default() }.into())?;
//! }
//! let summary = Summary::of(&Reel::from_bytes(writer.finish()?)?)?;
//!
//! assert_eq!((summary.kernel_time_ns, summary.occupancy.busy_ns), (2000, 1600));
//! assert_eq!(summary.by_kernel[0].name, "saxpy(float, float*)");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod advice;
mod arguments;
mod clocks;
mod counts;
mod coverage;
mod deps;
mod diff;
mod efficiency;
mod entry;
mod filter;
mod frames;
mod iterations;
mod job;
mod labels;
mod machine;
mod memory;
pub mod model;
pub mod names;
mod occupancy;
mod overview;
mod replayable;
mod step_diff;
mod steps;
mod strips;
mod summary;
mod sums;
mod tensors;
mod timing;
mod totals;
mod transfer;
mod unfinished;

pub use advice::{Advice, Inefficiency, Occurrences};
pub use arguments::{Argument, PendingArguments};
pub use clocks::ClockRow;
pub use counts::Counts;
pub use coverage::{Coverage, LossByCause, PartialJob, facts_to_copy};
pub use deps::{
    Bound, BoundRow, Contribution, CriticalPath, Dependencies, EdgeInfo, NodeInfo, Path, Predecessors, Step,
};
pub use diff::{Change, Diff, Gate, Trend};
pub use efficiency::{CollectiveRow, EfficiencyRow, Family};
pub use entry::{
    BarrierEntry, CallEntry, Detail, Entry, KernelEntry, MemcpyEntry, MemsetEntry, Place, RangeEntry,
};
pub use filter::{Filter, Kind};
pub use frames::FrameInfo;
pub use iterations::Iterations;
pub use job::{Alignment, Basis, Job, RankRow, Ranks};
pub use labels::Labels;
pub use machine::{DeviceInfo, HostInfo, LinkInfo};
pub use memory::{MemoryRow, MemoryUsage, Unfreed};
pub use occupancy::{Occupancy, Split};
pub use overview::{FileBytes, LibraryInfo, Overview, ProcessInfo, ThreadInfo};
pub use replayable::{Replayability, working_processes};
pub use step_diff::StepDiff;
pub use steps::{
    GrownKernel, LongGap, RankSteps, SlowStep, StepKernel, StepOwner, StepPart, StepRow, StepTime, Steps,
};
pub use strips::{Column, Strip, Strips};
pub use summary::{
    Activity, CallRow, CauseRow, CounterRow, DeviceRow, GapBin, GapRow, KernelRow, LineRow, ModuleRow,
    OperatorRow, ProcessRow, RangeRow, StreamRow, Summary,
};
pub use tensors::{
    Growth, Holder, Holdings, Moment, OutOfMemoryRow, TensorInfo, TensorMemory, TensorPlace, Tensors,
};
pub use timing::Timing;
pub use totals::{FileRow, Total, Totals};
pub use transfer::{CopyRow, Direction, FillRow, Traffic};
pub use unfinished::Unfinished;
