//! Memory instructions.
//!
//! This module works out each lane's address, and which [`Segment`] it is in. [`transfer`] then moves the
//! data, in the same way for all of them.

mod atomic;
mod buffer;
mod exchange;
mod flat;
#[expect(unsafe_code, reason = "it reads and writes the program's memory")]
mod global;
pub mod image;
mod lds;
mod scratch;
mod segment;
mod texel;
mod transfer;

use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::{Instant, UNIX_EPOCH};

use gpureel_amd_isa::{Access, Action, Place, Space, Type};

use self::buffer::Resource;
use self::flat::Flat;
pub use self::global::Global;
pub use self::lds::Lds;
pub use self::scratch::Scratch;
use self::segment::Segment;
use self::transfer::transfer;
use crate::lanes::{Lanes, each};
use crate::stop::Exception;
use crate::wave::Wave;

const SHADER_MEGAHERTZ: u128 = 1700;
const REAL_TIME_MEGAHERTZ: u128 = 100;

pub fn execute(
    access: &Access,
    wave: &mut Wave,
    lds: &mut Lds,
    global: &mut Global<'_>,
) -> Result<(), Exception> {
    match access.action {
        // The host's caches are coherent, so all that is left of these is the order that they impose.
        Action::Cache => fence(Ordering::SeqCst),
        Action::Time => wave.set_scalar(access.result, ticks(SHADER_MEGAHERTZ)),
        Action::RealTime => wave.set_scalar(access.result, ticks(REAL_TIME_MEGAHERTZ)),
        Action::Permute | Action::BackwardPermute | Action::Swizzle => exchange::execute(access, wave),
        _ => {
            // Global memory is read and written with no ordering of its own.
            fence(Ordering::AcqRel);
            // A segment cannot be borrowed from the wave while the wave's registers are written.
            let mut scratch = std::mem::take(&mut wave.scratch);
            let outcome = reach(access, wave, Flat { global, lds, scratch: &mut scratch });
            wave.scratch = scratch;
            return outcome;
        }
    }
    Ok(())
}

/// A real GPU's clock was running before the program began, so its first reading differs from run to run.
fn ticks(megahertz: u128) -> u64 {
    const DAY_NS: u128 = 86_400_000_000_000;
    static START: LazyLock<(u128, Instant)> =
        LazyLock::new(|| (UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() % DAY_NS, Instant::now()));
    ((START.0 + START.1.elapsed().as_nanos()) * megahertz / 1000) as u64
}

fn reach(access: &Access, wave: &mut Wave, mut memory: Flat<'_, '_>) -> Result<(), Exception> {
    let start = wave.scalar(access.base).wrapping_add_signed(access.offset.into());
    match access.space {
        Space::Scalar | Space::ScalarBuffer => load_scalars(access, wave, memory.global),
        Space::Flat => transfer(access, wave, &addresses(access, wave, start), &mut memory),
        Space::Global => transfer(access, wave, &addresses(access, wave, start), memory.global),
        Space::Scratch => transfer(access, wave, &offsets(access, wave, start as u32), memory.scratch),
        Space::Lds => transfer(access, wave, &offsets(access, wave, start as u32), memory.lds),
        Space::LdsPair { offsets: pair, stride } => {
            // Both are taken first, since the first load may overwrite the address.
            let start = |which: usize| u32::from(pair[which]) * u32::from(stride);
            let first = offsets(access, wave, start(0));
            let second = offsets(access, wave, start(1));
            transfer(&half_of_pair(access, 0), wave, &first, memory.lds)?;
            transfer(&half_of_pair(access, 1), wave, &second, memory.lds)
        }
        Space::Buffer { .. } => buffer::execute(access, wave, memory.scratch, memory.global),
    }
}

/// Each lane's 64-bit address.
#[inline(always)]
fn addresses(access: &Access, wave: &Wave, start: u64) -> Lanes<u64> {
    let own = wave.wide_row(access.vector, 0);
    each(|lane| start.wrapping_add(own(lane)))
}

/// Each lane's offset in a segment, which wraps at 32 bits.
#[inline(always)]
fn offsets(access: &Access, wave: &Wave, start: u32) -> Lanes<u64> {
    let own = wave.row(access.vector, 0);
    each(|lane| start.wrapping_add(own[lane]).into())
}

fn half_of_pair(access: &Access, which: usize) -> Access {
    let mut half = *access;
    half.result = access.result.part(which, Type::Dwords(access.result.ty.dwords() as u8 / 2));
    half.data[0] = access.data[which];
    half
}

/// No compiler writes memory with a scalar instruction, so only loads are implemented.
fn load_scalars(access: &Access, wave: &mut Wave, global: &mut Global<'_>) -> Result<(), Exception> {
    let (Action::Load { .. }, Place::Scalar(first)) = (access.action, access.result.place) else {
        return Err(Exception::Unimplemented);
    };
    let (base, size) = match access.space {
        Space::ScalarBuffer => Resource::of(access, wave).extent(),
        _ => (wave.scalar(access.base), u64::MAX),
    };
    let mut offset = wave.scalar(access.scalar).wrapping_add_signed(access.offset.into());
    for register in &mut wave.sgprs[first.into()..][..access.result.ty.dwords()] {
        *register =
            if offset < size { global.load::<4>(0, base.wrapping_add(offset) & !3)? as u32 } else { 0 };
        offset = offset.wrapping_add(4);
    }
    Ok(())
}
