//! The one sparse file that holds every buffer which is not the program's own memory.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr;
use std::sync::Mutex;

use range_alloc::RangeAllocator;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::io::{Errno, Result};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};
use rustix::process::{Resource, getrlimit};

use crate::machine::{self, Device, MOST_DEVICES, MOST_VRAM_MIB};
use crate::thread::lock;

pub const DOORBELL_PAGE_BYTES: u64 = 8192;

/// The file starts with each device's doorbells, this far apart: ROCm 5 takes the low 32 bits of its first
/// doorbell's offset for a place in the page, and the rest for the page.
pub(super) const DOORBELL_STRIDE: u64 = 1 << 32;

/// Room for all VRAM, for system memory, and for the gaps between buffers.
const FILE_BYTES: u64 = 4 * MOST_DEVICES as u64 * (MOST_VRAM_MIB << 20);

/// Where we ask to see the file: far from where Linux puts the runtime's mappings, and from a sanitiser's.
/// Buffers then lie where they would without us, and we are not in the way when a replay wants them there.
const WINDOW: usize = 0x2000_0000_0000;

struct Bookkeeping {
    offsets: RangeAllocator<u64>,
    vram_used: [u64; MOST_DEVICES],
}

pub struct Store {
    /// The address of our own mapping of the whole file, which is never unmapped.
    window: usize,
    bookkeeping: Mutex<Bookkeeping>,
}

impl Store {
    pub fn new() -> Result<(Store, OwnedFd)> {
        // Going over the limit would kill the program.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < FILE_BYTES) {
            return Err(Errno::FBIG);
        }
        let file = memfd_create("gpureel-sim-driver", MemfdFlags::CLOEXEC)?;
        ftruncate(&file, FILE_BYTES)?;
        let hint = ptr::without_provenance_mut(WINDOW);
        let bytes = FILE_BYTES as usize;
        // SAFETY: the address is only a hint, so this replaces nothing; the advice is about the new mapping.
        // These are plain system calls, which a library that interposes `mmap` does not see.
        let window = unsafe {
            let flags = MapFlags::SHARED | MapFlags::NORESERVE;
            let window = mmap(hint, bytes, ProtFlags::READ | ProtFlags::WRITE, flags, &file, 0)?;
            madvise(window, bytes, Advice::LinuxDontFork)?;
            madvise(window, bytes, Advice::LinuxDontDump)?;
            window.expose_provenance()
        };
        let offsets = RangeAllocator::new(MOST_DEVICES as u64 * DOORBELL_STRIDE..FILE_BYTES);
        Ok((
            Store { window, bookkeeping: Mutex::new(Bookkeeping { offsets, vram_used: [0; MOST_DEVICES] }) },
            file,
        ))
    }

    pub fn vram_free(&self, device: Device) -> u64 {
        machine::get().vram_bytes - lock(&self.bookkeeping).vram_used[device.index()]
    }

    pub(super) fn host_address(&self, offset: u64) -> usize {
        self.window + offset as usize
    }

    /// Takes some zeroed pages, out of a device's VRAM if one is named.
    pub(super) fn take(&self, bytes: u64, vram: Option<Device>) -> Result<Range<u64>> {
        let mut bookkeeping = lock(&self.bookkeeping);
        if vram
            .is_some_and(|device| bytes > machine::get().vram_bytes - bookkeeping.vram_used[device.index()])
        {
            return Err(Errno::NOMEM);
        }
        let offsets = bookkeeping.offsets.allocate_range(bytes).map_err(|_| Errno::NOMEM)?;
        if let Some(device) = vram {
            bookkeeping.vram_used[device.index()] += bytes;
        }
        Ok(offsets)
    }

    /// Undoes a [`take`](Store::take), and returns the pages to the host.
    pub(super) fn give_back(&self, offsets: Range<u64>, vram: Option<Device>) {
        let bytes = offsets.end - offsets.start;
        let start = ptr::with_exposed_provenance_mut(self.host_address(offsets.start));
        // SAFETY: the range is in the window, where nothing is but buffers' contents.
        let _ = unsafe { madvise(start, bytes as usize, Advice::LinuxRemove) };
        let mut bookkeeping = lock(&self.bookkeeping);
        bookkeeping.offsets.free_range(offsets);
        if let Some(device) = vram {
            bookkeeping.vram_used[device.index()] -= bytes;
        }
    }
}
