//! Runs a capture's GPU work again, and compares what comes back with what was recorded.
//!
//! Internal to gpureel. Nothing here knows a vendor: a [`Plan`] checks the whole capture without a GPU,
//! and [`run`] then carries it out on a [`Backend`].
//!
//! Memory is given the addresses that the program had. Kernel arguments are then opaque bytes, and
//! pointers inside structures or device memory need no understanding.
#![forbid(unsafe_code)]

mod backend;
mod engine;
mod error;
mod foreign;
mod live;
mod matching;
mod memory;
mod pages;
mod plan;
mod relocation;
mod report;
mod staging;

pub use backend::{Backend, BackendError, Gpu, Ordinal};
pub use engine::{Options, run};
pub use error::{Error, Result};
pub use foreign::{Arguments, aligned, c_name};
pub use plan::{Needed, Plan};
pub use report::{Difference, Report, Verdict};
