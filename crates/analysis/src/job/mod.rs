//! A distributed job: many files read as one, and the rank that the others wait for.

mod alignment;
mod collectives;
mod merge;

pub use self::alignment::{Alignment, Basis};
pub(crate) use self::collectives::Collectives;
pub use self::collectives::{RankRow, Ranks};
pub use self::merge::Job;
