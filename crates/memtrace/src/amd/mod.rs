//! Rewrites one kernel of an AMD code object into a code object of its own, with probes.
//!
//! The original stays loaded, and every address that the program can see is the original's: `s_getpc_b64` and calls
//! give those, and an indirect jump looks its target up in a table. So constants, variables and function pointers
//! need no relocation. The probes keep all of their state in eight vector registers above the kernel's own.

mod classes;
mod flow;
mod object;
mod probes;
mod rewrite;
mod start;

pub use self::object::{CodeObject, SYMBOL};
use crate::log::Options;

/// Where things lie for the GPU.
#[derive(Clone, Copy)]
pub struct Addresses {
    /// Address 0 of the original code object.
    pub code: u64,
    /// The log.
    pub log: u64,
}

/// An instrumented kernel. Its dispatch packet carries the launch's slot in the reserved word before the signal.
pub struct Instrumented {
    /// A code object whose one kernel is [`SYMBOL`].
    pub image: Vec<u8>,
    /// The largest workgroup that its registers allow.
    pub most_threads: u32,
}

/// Instruments the kernel whose descriptor has this symbol. The error says why it cannot be.
pub fn instrument(
    code: &CodeObject<'_>,
    symbol: &str,
    addresses: Addresses,
    options: &Options,
) -> Result<Instrumented, String> {
    let (at, descriptor) = code.descriptor(symbol).ok_or("its code object lacks its descriptor")?;
    let start = start::Start::new(code.architecture, descriptor)?;
    let entry = at.wrapping_add_signed(start.original.entry_offset());
    let text = rewrite::rewrite(&flow::Flow::from(code, entry)?, &start, addresses, options);
    Ok(Instrumented { image: code.with_kernel(&start.descriptor, &text)?, most_threads: start.most_threads })
}
