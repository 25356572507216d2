//! Copies an ioctl's arguments from the caller and back, as the kernel does.

use std::ffi::{c_ulong, c_void};
use std::ptr;

use bytemuck::Pod;
use rustix::io::{Errno, Result};

use crate::driver::Driver;
use crate::memory::Buffer;

/// The bit of a request which says that its argument is written back.
const RETURNS: c_ulong = 1 << 31;

/// One ioctl in progress. To have one is to know that the addresses in its argument are good.
pub struct Caller {
    pub driver: &'static Driver,
    request: c_ulong,
    argument: *mut u8,
}

impl Caller {
    /// # Safety
    ///
    /// The argument, and any address in it, must be what the kernel's interface says for this request.
    pub unsafe fn new(driver: &'static Driver, request: c_ulong, argument: *mut c_void) -> Caller {
        Caller { driver, request, argument: argument.cast() }
    }

    /// Runs a handler on a copy of the argument.
    ///
    /// A request says how large the caller's structure is. They grow at the end, so an older caller's is
    /// padded with zeros and a newer one's is cut short.
    pub fn answer<T: Pod>(&self, handler: fn(&Caller, &mut T) -> Result<()>) -> Result<()> {
        if self.argument.is_null() {
            return Err(Errno::FAULT);
        }
        let mut copy = T::zeroed();
        let bytes = size_of::<T>().min((self.request >> 16 & 0x3fff) as usize);
        // SAFETY: `bytes` is at most the size of `T`, and at most the size that the request gives its argument. The two
        // cannot overlap, since the copy is local, and any bytes make a `T`.
        unsafe { ptr::copy_nonoverlapping(self.argument, (&raw mut copy).cast(), bytes) };
        let result = handler(self, &mut copy);
        if self.request & RETURNS != 0 {
            // SAFETY: both sides have this many bytes, and the request says that they may be written.
            unsafe { ptr::copy_nonoverlapping((&raw const copy).cast(), self.argument, bytes) };
        }
        result
    }

    /// Reads an array that the argument points to.
    pub fn read<T: Pod>(&self, array: u64, count: u32) -> Result<Vec<T>> {
        let array = pointer::<T>(array)?;
        // SAFETY: the address and the count come from the ioctl's argument, which `new` requires to describe a readable
        // array. Any bytes make a `T`.
        Ok((0..count as usize).map(|index| unsafe { array.add(index).read_unaligned() }).collect())
    }

    /// Writes the start of an array that the argument points to.
    pub fn write<T: Pod>(&self, array: u64, values: &[T]) -> Result<()> {
        let array = pointer::<T>(array)?;
        for (index, &value) in values.iter().enumerate() {
            // SAFETY: the address comes from the ioctl's argument, which `new` requires to point to a writable array. The
            // handlers pass no more values than the argument has room for.
            unsafe { array.add(index).write_unaligned(value) };
        }
        Ok(())
    }

    /// Takes pages that the argument offers for the GPUs to use.
    pub fn lend(&self, address: u64, bytes: u64) -> Result<Buffer> {
        // SAFETY: the runtime frees the buffer before it unmaps the pages, and freeing waits for the GPUs.
        unsafe { Buffer::borrowed(address, bytes) }
    }
}

fn pointer<T>(address: u64) -> Result<*mut T> {
    (address != 0).then(|| ptr::with_exposed_provenance_mut(address as usize)).ok_or(Errno::FAULT)
}
