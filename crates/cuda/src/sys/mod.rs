//! Declarations of the parts of the driver and CUPTI that gpureel uses.
#![allow(
    nonstandard_style,
    dead_code,
    unused_imports,
    missing_docs,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]

pub mod cupti;
pub mod driver;
