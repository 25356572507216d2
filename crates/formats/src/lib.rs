//! Other tools' formats, in and out. `docs/import.md` and `docs/export.md` describe each.
//!
//! Internal to gpureel. An import is converted into a temporary reel, so that whatever reads a reel reads
//! every format. Both directions stream: memory grows with a file's distinct names, not with its events.
#![forbid(unsafe_code)]

pub mod coverage_mark;
pub mod ctf;
mod error;
pub mod export;
pub mod import;
pub mod rtg;
pub mod sbt;
mod sorter;
pub mod sql;
mod torch_types;

pub use error::{Error, Result};
use gpureel_output::drafts;
