//! The interpreter that runs kernels on the simulated GPU.
//!
//! Internal to gpureel.

mod dispatch;
mod memory;
mod processor;
mod stop;

pub use dispatch::Dispatch;
pub use gpureel_amdgpu::Architecture;
pub use memory::{LDS_APERTURE, LDS_BYTES, Memory, SCRATCH_APERTURE, Span};
pub use processor::Processor;
pub use stop::Stop;
