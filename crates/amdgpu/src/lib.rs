//! AMD GPU architectures.
//!
//! Internal to gpureel.
#![forbid(unsafe_code)]

mod architecture;

pub use architecture::{Architecture, UnknownArchitecture};
