//! The ioctls on memory.

use std::os::fd::IntoRawFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};

use super::{Caller, abi, device};
use crate::machine;
use crate::memory::{Allocation, Buffer, Fault, Handle, Mapping, PageTable, Placement, Region};
use crate::node::Node;

/// How long a GPU may go on holding host memory that is being freed.
const GRACE: Duration = Duration::from_secs(5);

pub fn allocate(caller: &Caller, request: &mut abi::Allocate) -> Result<()> {
    let memory = &caller.driver.memory;
    let device = device(request.gpu_id)?;
    let buffer = match request.flags & abi::MEMORY_KINDS {
        abi::MEMORY_VRAM => Buffer::new(&memory.store, request.bytes, Placement::Vram(device))?,
        // The page of registers is for flushing the host's writes, so plain memory will do.
        abi::MEMORY_GTT | abi::MEMORY_MMIO => Buffer::new(&memory.store, request.bytes, Placement::System)?,
        abi::MEMORY_USERPTR => caller.lend(request.mmap_offset, request.bytes)?,
        abi::MEMORY_DOORBELL => Buffer::doorbells(&memory.store, device),
        _ => return Err(Errno::INVAL),
    };
    request.mmap_offset = buffer.file_offset().unwrap_or(request.mmap_offset);
    let allocation = Allocation {
        buffer: Arc::new(buffer),
        device,
        address: Some(request.address).filter(|&address| address != 0),
        writable: request.flags & abi::MEMORY_WRITABLE != 0,
    };
    request.handle = memory.insert(allocation).0;
    Ok(())
}

pub fn free(&Caller { driver, .. }: &Caller, request: &mut abi::Free) -> Result<()> {
    let Allocation { buffer, address, .. } = driver.memory.remove(Handle(request.handle))?;
    if buffer.file_offset().is_some() {
        return Ok(());
    }
    // The program's own pages are about to be unmapped, so no queue may still have a pointer to them. One
    // that holds on is taken to be using freed memory: the fault stops it.
    let start = Instant::now();
    let mut faulted = false;
    while Arc::strong_count(&buffer) > 1 {
        if !faulted && start.elapsed() > GRACE {
            let fault = Fault { address: address.unwrap_or_default(), read_only: false };
            for device in machine::get().devices() {
                driver.fault(device, fault);
            }
            faulted = true;
        }
        thread::sleep(Duration::from_micros(100));
    }
    Ok(())
}

pub fn map(caller: &Caller, request: &mut abi::Map) -> Result<()> {
    on_each_device(caller, request, |table, address, Allocation { buffer, writable, .. }| {
        table.map(address, Mapping { region: Region::whole(buffer.clone()), writable: *writable })
    })
}

pub fn unmap(caller: &Caller, request: &mut abi::Map) -> Result<()> {
    on_each_device(caller, request, |table, address, allocation| {
        table.unmap(address, &allocation.buffer);
        Ok(())
    })
}

/// The request counts the devices that are done, so that it can be made again after a failure.
fn on_each_device(
    caller: &Caller,
    request: &mut abi::Map,
    change: fn(&PageTable, u64, &Allocation) -> Result<()>,
) -> Result<()> {
    let memory = &caller.driver.memory;
    let allocation = memory.get(Handle(request.handle))?;
    let address = allocation.address.ok_or(Errno::INVAL)?;
    for gpu_id in caller.read(request.gpu_ids, request.count)?.into_iter().skip(request.done as usize) {
        change(memory.page_table(device(gpu_id)?), address, &allocation)?;
        request.done += 1;
    }
    Ok(())
}

pub fn available(caller: &Caller, request: &mut abi::AvailableMemory) -> Result<()> {
    request.bytes = caller.driver.memory.store.vram_free(device(request.gpu_id)?);
    Ok(())
}

/// The descriptor is good only in this process, and only until the buffer is freed.
pub fn export(&Caller { driver, .. }: &Caller, request: &mut abi::ExportDmaBuf) -> Result<()> {
    let handle = Handle(request.handle);
    driver.memory.get(handle)?.buffer.file_offset().ok_or(Errno::PERM)?;
    request.descriptor = driver.nodes.open(Node::DmaBuf(handle))?.into_raw_fd();
    Ok(())
}
