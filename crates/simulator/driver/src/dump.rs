//! `GPUREEL_SIM_DUMP`: the code that queues are given to run. The runtimes' own kernels are in no file.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, iter};

use crate::memory::{Access, Fault, PageTable};
use crate::{machine, report};

/// Where a kernel descriptor has the distance to its code.
const ENTRY_OFFSET: usize = 16;

/// This many zero words are never code, and the loader leaves at least as many around a text segment.
const GAP_WORDS: usize = 16;

/// Writes the text segment that holds a kernel, as `ARCHITECTURE-HASH+OFFSET.bin`.
pub fn kernel(folder: &Path, memory: &PageTable, kernel_object: u64) -> Result<(), Fault> {
    let descriptor = memory.region(kernel_object, 64, Access::Read)?;
    let entry = kernel_object.wrapping_add(descriptor.u64(ENTRY_OFFSET).load(Relaxed));
    let mut words = up_to_gap(memory, entry.wrapping_sub(4), -4);
    let offset = 4 * words.len();
    words.reverse();
    words.extend(up_to_gap(memory, entry, 4));

    let code: &[u8] = bytemuck::cast_slice(&words);
    let mut hasher = DefaultHasher::new();
    hasher.write(code);
    let path = folder.join(format!("{}-{:016x}+{offset}.bin", machine::get().architecture, hasher.finish()));
    if !path.exists()
        && let Err(error) = fs::create_dir_all(folder).and_then(|()| fs::write(&path, code))
    {
        report::fatal(format_args!("cannot write {}: {error}", path.display()));
    }
    Ok(())
}

fn up_to_gap(memory: &PageTable, start: u64, step: i64) -> Vec<u32> {
    let mut words = Vec::new();
    let mut zeros = 0;
    for address in iter::successors(Some(start), |address| address.checked_add_signed(step)) {
        let Ok(region) = memory.region(address, 4, Access::Read) else { break };
        let word = region.u32(0).load(Relaxed);
        words.push(word);
        zeros = if word == 0 { zeros + 1 } else { 0 };
        if zeros == GAP_WORDS {
            break;
        }
    }
    words.truncate(words.len() - zeros);
    words
}
