//! The records that gpureel keeps, and the `.reel` file that holds them.
//!
//! Internal to gpureel: the file is a contract (see `docs/format.md`), this API is not.
//!
//! There are three families of record. A [`fact`] describes the recording as a whole, an [`event`]
//! is something that took time, and an [`op`] is a step of a replay.
//!
//! ```
//! use gpureel_format::event::{Event, Kernel};
//! use gpureel_format::{ProcessId, Reel, Select, Writer};
//!
//! let mut writer = Writer::new(Vec::new());
//! let name = writer.intern(b"saxpy");
//! writer.event(ProcessId(1), &Kernel { name, duration: 1500, ..Kernel::default() }.into())?;
//! let reel = Reel::from_bytes(writer.finish()?)?;
//!
//! let mut events = reel.events(Select::default());
//! let Some((_, Event::Kernel(kernel))) = events.read()? else { panic!() };
//! assert_eq!(reel.text(kernel.name), "saxpy");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod allocating_operator;
mod array;
mod extent;
mod field;
#[cfg(feature = "file")]
mod file;
mod held;
mod payload;
mod records;
mod special_kernel;
#[cfg(feature = "file")]
mod values;
mod variation;

pub use allocating_operator::only_allocates;
pub use array::{ARRAY_ADDRESSES, Level, Levels, Patch};
pub use extent::{Extent, Rows};
pub use field::{DeviceId, Dim3, FrameId, Handle, ProcessId, Sink, Source, StackId, Text, Time, Words};
#[cfg(feature = "file")]
pub use file::*;
pub use held::HeldOp;
pub use payload::{BLOCK_BYTES, BlockHash, BlockList, BlockRef, Payload};
pub use records::element::Element;
pub use records::{Family, Schema, event, fact, op};
pub use special_kernel::{ROCM_RUNTIME_PREFIX, SpecialKernel};
pub use variation::Variation;
