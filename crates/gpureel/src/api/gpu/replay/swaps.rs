//! Code to run in a recorded kernel's place.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use gpureel_format::Reel;
use gpureel_replay::Plan;

use super::ReplayOptions;
use crate::api::error::cannot_read;
use crate::api::gpu::kernel_names;

/// A kernel to run from another file, in place of the recorded code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Swap {
    /// Its mangled name, or a part of its demangled name that no other kernel has.
    pub kernel: String,
    /// A cubin, PTX or code object in which it has the same mangled name, unless [`ReplayOptions::swap_name`] gives another.
    pub file: PathBuf,
}

/// Finds each kernel in the capture, and reads its new code.
pub fn read(reel: &Reel, plan: &Plan, options: &ReplayOptions) -> anyhow::Result<Vec<gpureel_replay::Swap>> {
    let &ReplayOptions { ref swaps, ref swap_name, swap_grid: grid, swap_block: block, .. } = options;
    ensure!(
        swaps.len() == 1 || (swap_name.is_none() && grid.is_none() && block.is_none()),
        "another name, grid or block needs exactly one swap"
    );
    let read_one = |swap: &Swap| {
        let kernel = reel.bytes(kernel_names::find(reel, plan, &swap.kernel)?.0);
        let name = swap_name.as_ref().map_or(kernel, |name| name.as_bytes()).into();
        let code = std::fs::read(&swap.file).with_context(|| cannot_read(&swap.file))?;
        Ok(gpureel_replay::Swap { kernel: kernel.into(), code, name, grid, block })
    };
    swaps.iter().map(read_one).collect()
}
