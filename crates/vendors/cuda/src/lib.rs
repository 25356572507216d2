//! Everything that is particular to NVIDIA: the driver and CUPTI, found at run time; the hooks that
//! record a program through them; and the driver as a GPU to replay on.
//!
//! Internal to gpureel. Building it needs no CUDA toolkit.

#[cfg(any(feature = "hooks", feature = "replay"))]
mod arrays;
#[cfg(any(feature = "hooks", feature = "replay"))]
mod attributes;
#[cfg(feature = "hooks")]
mod calls;
mod cupti;
mod driver;
#[cfg(all(test, feature = "hooks"))]
mod headers;
#[cfg(feature = "hooks")]
mod hooks;
mod locate;
#[cfg(feature = "replay")]
mod replay;
mod sys;
#[cfg(any(feature = "hooks", feature = "replay"))]
mod textures;

pub use cupti::Cupti;
pub use driver::{CAPTURE_NEEDS, Card, Driver, DriverError, Version};
#[cfg(feature = "hooks")]
pub use hooks::{Nvidia, start, start_nvtx, start_nvtx_extension, subscribe};
#[cfg(feature = "replay")]
pub use replay::{Cuda, USUAL_METRICS};
