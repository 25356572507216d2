//! The GPUs' memory: buffers, and where each device has them mapped.
//!
//! As in the kernel, to allocate a buffer and to map it are separate steps, and a device can touch only
//! what has been mapped for it.

mod buffer;
mod page_table;
mod region;
mod store;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::io::{Errno, Result};

pub use self::buffer::{Buffer, Placement};
pub use self::page_table::{Access, Fault, Mapping, PageTable};
pub use self::region::Region;
pub use self::store::{DOORBELL_PAGE_BYTES, Store};
use crate::machine::{Device, MOST_DEVICES};
use crate::thread::lock;

pub const PAGE_BYTES: u64 = 4096;

/// A name for a buffer. None is given out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(pub u64);

/// What a handle stands for. A buffer that has been exported and imported has several.
#[derive(Clone)]
pub struct Allocation {
    pub buffer: Arc<Buffer>,
    /// The device that it was made for.
    pub device: Device,
    /// The address that the KFD maps it at, on any device. libdrm names an address each time instead.
    pub address: Option<u64>,
    pub writable: bool,
}

#[derive(Default)]
struct Handles {
    live: BTreeMap<Handle, Allocation>,
    issued: u64,
}

pub struct Memory {
    pub store: Arc<Store>,
    handles: Mutex<Handles>,
    page_tables: [PageTable; MOST_DEVICES],
}

impl Memory {
    /// Also gives the file through which the runtime can map buffers for the CPU.
    pub fn new() -> Result<(Memory, OwnedFd)> {
        let (store, file) = Store::new()?;
        Ok((
            Memory { store: Arc::new(store), handles: Mutex::default(), page_tables: Default::default() },
            file,
        ))
    }

    pub fn page_table(&self, device: Device) -> &PageTable {
        &self.page_tables[device.index()]
    }

    pub fn insert(&self, allocation: Allocation) -> Handle {
        let mut handles = lock(&self.handles);
        handles.issued += 1;
        let handle = Handle(handles.issued);
        handles.live.insert(handle, allocation);
        handle
    }

    pub fn get(&self, handle: Handle) -> Result<Allocation> {
        lock(&self.handles).live.get(&handle).cloned().ok_or(Errno::INVAL)
    }

    /// Gives up a handle, and whatever is still mapped at its own address.
    pub fn remove(&self, handle: Handle) -> Result<Allocation> {
        let allocation = lock(&self.handles).live.remove(&handle).ok_or(Errno::INVAL)?;
        if let Some(address) = allocation.address {
            for table in &self.page_tables {
                table.unmap(address, &allocation.buffer);
            }
        }
        Ok(allocation)
    }
}
