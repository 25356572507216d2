//! Looks inside kernels: each load, store and atomic, with its instruction, thread and address.
//!
//! Internal to gpureel. Instrumented code in the program writes to a [`log`]. On AMD that code comes from [`amd`], and
//! on NVIDIA from the vendor's patching library. Afterwards the log is converted to events, which are reported on. A
//! replay is instrumented as any other program is. On AMD the log's totals also give [`counters`].
#![forbid(unsafe_code)]

pub mod amd;
#[cfg(feature = "read")]
mod convert;
pub mod counters;
pub mod log;
#[cfg(feature = "read")]
mod report;
#[cfg(feature = "read")]
mod sites;

#[cfg(feature = "read")]
pub use {
    convert::{Place, convert},
    report::{
        Counts, Instructions, KernelReport, OutsideAccess, Report, Site, SiteReport, TouchedAllocation,
        TouchedTensor,
    },
};
