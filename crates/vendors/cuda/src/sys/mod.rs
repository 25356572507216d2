//! Declarations of the parts of the driver, CUPTI and the Sanitizer API that gpureel uses.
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
pub mod profiler;
pub mod sanitizer;
