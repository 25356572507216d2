//! Buffers: global memory with bounds, and before gfx942 the usual way to scratch.

use gpureel_amd_isa::{Access, Action, Operand, Place, Space};

use super::segment::{Segment, Update};
use super::texel::{Format, Packing, Registers};
use super::{Global, Scratch, transfer};
use crate::Watcher;
use crate::lanes::{LANES, Lanes, active, each};
use crate::stop::Exception;
use crate::wave::Wave;

/// The four scalar registers that describe a buffer.
pub struct Resource {
    base: u64,
    stride: u64,
    /// How many strides it has, or how many bytes if the stride is zero.
    records: u64,
    swizzled: bool,
    /// Whether each lane's number is added to its index.
    adds_lane: bool,
    /// The last register, which holds the format of an element.
    format: u32,
}

impl Resource {
    pub fn of(access: &Access, wave: &Wave) -> Self {
        let [low, high] = match access.base.place {
            Place::Scalar(first) => [wave.pair(first), wave.pair(first + 2)],
            _ => [0; 2],
        };
        Self {
            base: low & ((1 << 48) - 1),
            stride: low >> 48 & 0x3fff,
            records: high & 0xffff_ffff,
            swizzled: low >> 63 != 0,
            adds_lane: high >> 55 & 1 != 0,
            format: (high >> 32) as u32,
        }
    }

    /// Its address, and its size in bytes.
    pub fn extent(&self) -> (u64, u64) {
        (self.base, self.records * self.stride.max(1))
    }
}

pub fn execute(
    access: &Access,
    wave: &mut Wave,
    scratch: &mut Scratch,
    global: &mut Global<'_>,
) -> Result<(), Exception> {
    let Space::Buffer { indexed, offset } = access.space else { return Err(Exception::Unimplemented) };
    let resource = Resource::of(access, wave);
    let start = resource.base + wave.scalar(access.scalar);
    let row = |present, dword| wave.row(if present { access.vector } else { Operand::OFF }, dword);
    let own = row(offset, indexed.into());
    let offsets = each(|lane| own[lane].wrapping_add_signed(access.offset));

    if resource.swizzled {
        // Only scratch is ever swizzled. Its scalar offsets, such as the stack pointer, count all lanes' bytes.
        let frame = start.checked_sub(Scratch::BASE).ok_or(Exception::Unimplemented)? as u32 / LANES as u32;
        return transfer(access, wave, &each(|lane| frame.wrapping_add(offsets[lane]).into()), scratch);
    }

    let indices = row(indexed, 0);
    let index = |lane: usize| u64::from(indices[lane]) + if resource.adds_lane { lane as u64 } else { 0 };
    let addresses = each(|lane| start + index(lane) * resource.stride + u64::from(offsets[lane]));
    let ends = each(|lane| match resource.stride != 0 && indexed {
        true if index(lane) < resource.records => u64::MAX,
        true => 0,
        // The scalar offset counts against the size. rocBLAS relies on that to read zeros past a matrix's end.
        false => resource.base + resource.extent().1,
    });
    let (Action::FormattedLoad(count) | Action::FormattedStore(count)) = access.action else {
        return transfer(access, wave, &addresses, &mut Bounded { global, ends });
    };
    let format = Format::new(resource.format >> 15 & 0xf, resource.format >> 12 & 7, resource.format)?;
    let address =
        |lane: usize| Some(addresses[lane]).filter(|address| address + format.bytes() <= ends[lane]);
    let [result, data] = [access.result, access.data[0]].map(|operand| Registers {
        operand,
        parts: (1 << count) - 1,
        packing: Packing::Whole,
    });
    match access.action {
        Action::FormattedLoad(_) => result.set(wave, |_, lane| format.load(global, address(lane))),
        _ => {
            active(wave.exec()).try_for_each(|lane| format.store(global, address(lane), data.get(wave, lane)))
        }
    }
}

/// Global memory in which a dword beyond a lane's end reads zero and takes no write.
struct Bounded<'a, 'b> {
    global: &'a mut Global<'b>,
    ends: Lanes<u64>,
}

impl Bounded<'_, '_> {
    fn holds(&self, lane: usize, address: u64, bytes: usize) -> bool {
        address + bytes as u64 <= self.ends[lane]
    }
}

impl Segment for Bounded<'_, '_> {
    fn watcher(&self) -> Option<&dyn Watcher> {
        self.global.watcher
    }

    fn is_global(&self, lane: usize, address: u64) -> bool {
        self.holds(lane, address, 1)
    }

    fn load<const N: usize>(&mut self, lane: usize, address: u64) -> Result<u64, Exception> {
        match self.holds(lane, address, N) {
            true => self.global.load::<N>(lane, address),
            false if N == 8 => self.load::<4>(lane, address),
            false => Ok(0),
        }
    }

    fn store<const N: usize>(&mut self, lane: usize, address: u64, value: u64) -> Result<(), Exception> {
        match self.holds(lane, address, N) {
            true => self.global.store::<N>(lane, address, value),
            false if N == 8 => self.store::<4>(lane, address, value),
            false => Ok(()),
        }
    }

    fn update<const N: usize>(&mut self, lane: usize, address: u64, f: Update<'_>) -> Result<u64, Exception> {
        if self.holds(lane, address, N) { self.global.update::<N>(lane, address, f) } else { Ok(0) }
    }
}
