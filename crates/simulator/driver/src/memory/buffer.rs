//! Whole pages that a GPU can be given.

use std::ptr;
use std::sync::Arc;

use rustix::io::{Errno, Result};
use rustix::mm::{MsyncFlags, msync};

use super::store::DOORBELL_STRIDE;
use super::{DOORBELL_PAGE_BYTES, PAGE_BYTES, Store};
use crate::machine::Device;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Vram(Device),
    System,
}

enum Backing {
    Store { store: Arc<Store>, offset: u64, vram: Option<Device> },
    Doorbells { offset: u64 },
    Program,
}

/// Its pages can be read and written for as long as it lives.
pub struct Buffer {
    host: usize,
    bytes: u64,
    backing: Backing,
}

impl Buffer {
    pub fn new(store: &Arc<Store>, bytes: u64, placement: Placement) -> Result<Buffer> {
        let bytes = whole_pages(bytes)?;
        let vram = match placement {
            Placement::Vram(device) => Some(device),
            Placement::System => None,
        };
        let offset = store.take(bytes, vram)?.start;
        let backing = Backing::Store { store: store.clone(), offset, vram };
        Ok(Buffer { host: store.host_address(offset), bytes, backing })
    }

    /// A device's doorbells, which are always there.
    pub fn doorbells(store: &Store, device: Device) -> Buffer {
        let offset = device.index() as u64 * DOORBELL_STRIDE;
        Buffer {
            host: store.host_address(offset),
            bytes: DOORBELL_PAGE_BYTES,
            backing: Backing::Doorbells { offset },
        }
    }

    /// Pages of the program's own: a userptr.
    ///
    /// # Safety
    ///
    /// Unlike the kernel we cannot pin them. They must stay mapped for as long as a GPU uses them.
    pub unsafe fn borrowed(host: u64, bytes: u64) -> Result<Buffer> {
        let host = host as usize;
        let bytes = whole_pages(bytes)?;
        // SAFETY: with this flag the call does nothing but check that the range is aligned and mapped.
        unsafe { msync(ptr::with_exposed_provenance_mut(host), bytes as usize, MsyncFlags::ASYNC) }
            .map_err(|_| Errno::FAULT)?;
        Ok(Buffer { host, bytes, backing: Backing::Program })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// What to give `mmap` on a node to see the buffer. The program's own pages have no such thing.
    pub fn file_offset(&self) -> Option<u64> {
        match self.backing {
            Backing::Store { offset, .. } | Backing::Doorbells { offset } => Some(offset),
            Backing::Program => None,
        }
    }

    pub(super) fn host(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.host)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Backing::Store { store, offset, vram } = &self.backing {
            store.give_back(*offset..offset + self.bytes, *vram);
        }
    }
}

fn whole_pages(bytes: u64) -> Result<u64> {
    bytes.checked_next_multiple_of(PAGE_BYTES).filter(|&bytes| bytes > 0).ok_or(Errno::INVAL)
}
