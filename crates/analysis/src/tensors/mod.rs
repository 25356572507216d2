//! The blocks that a program's allocators gave out: which bytes are one object, and what holds the memory.

mod growth;
mod holders;
mod info;
mod live;
mod memory;

pub use self::growth::Growth;
pub use self::holders::{Holder, Holdings};
pub use self::info::{TensorInfo, TensorPlace};
pub use self::live::{Moment, Tensors};
pub use self::memory::{OutOfMemoryRow, TensorMemory};
