//! What one device may touch.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;

use super::{Buffer, PAGE_BYTES, Region};
use crate::thread::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// A GPU page fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub address: u64,
    /// Whether the page is there, but may not be written.
    pub read_only: bool,
}

#[derive(Clone)]
pub struct Mapping {
    pub region: Region,
    pub writable: bool,
}

/// Mappings by their first addresses. They never overlap.
#[derive(Default)]
pub struct PageTable(Mutex<BTreeMap<u64, Mapping>>);

impl PageTable {
    /// To map a buffer again where it is mapped already does nothing.
    pub fn map(&self, address: u64, mapping: Mapping) -> Result<(), Errno> {
        let end = address.checked_add(mapping.region.bytes()).ok_or(Errno::INVAL)?;
        if !address.is_multiple_of(PAGE_BYTES)
            || !mapping.region.host().addr().is_multiple_of(PAGE_BYTES as usize)
            || end == address
        {
            return Err(Errno::INVAL);
        }
        let mut mappings = lock(&self.0);
        match mappings
            .range(..end)
            .next_back()
            .filter(|(start, other)| *start + other.region.bytes() > address)
        {
            Some((&start, other)) if start == address && other.region.host() == mapping.region.host() => {}
            Some(_) => return Err(Errno::INVAL),
            None => {
                mappings.insert(address, mapping);
            }
        }
        Ok(())
    }

    /// Does nothing unless that buffer is mapped there.
    pub fn unmap(&self, address: u64, buffer: &Arc<Buffer>) {
        let mut mappings = lock(&self.0);
        if mappings.get(&address).is_some_and(|mapping| mapping.region.is_of(buffer)) {
            mappings.remove(&address);
        }
    }

    /// As much as is contiguous on the host of the `bytes` at an address: at least one, unless none is asked for.
    pub fn prefix(&self, address: u64, bytes: u64, access: Access) -> Result<Region, Fault> {
        let absent = Fault { address, read_only: false };
        let (start, Mapping { region, writable }) = self.find(address).ok_or(absent)?;
        if access == Access::Write && !writable {
            return Err(Fault { address, read_only: true });
        }
        let offset = address - start;
        region.part(offset, bytes.min(region.bytes() - offset)).ok_or(absent)
    }

    /// A word, or a structure of words, which must lie in one mapping. Like the hardware's engines, this
    /// ignores the address bits that would misalign it.
    pub fn region(&self, address: u64, bytes: u64, access: Access) -> Result<Region, Fault> {
        let address = address & !(bytes.clamp(4, 8).next_power_of_two() - 1);
        let region = self.prefix(address, bytes, access)?;
        match region.bytes() == bytes {
            true => Ok(region),
            false => Err(Fault { address: address + region.bytes(), read_only: false }),
        }
    }

    /// The fault that an access to this address has caused.
    pub fn fault_at(&self, address: u64) -> Fault {
        Fault { address, read_only: self.find(address).is_some_and(|(_, mapping)| !mapping.writable) }
    }

    /// The mapping that holds an address, and where it starts.
    pub fn find(&self, address: u64) -> Option<(u64, Mapping)> {
        let mappings = lock(&self.0);
        let (&start, mapping) = mappings.range(..=address).next_back()?;
        (address - start < mapping.region.bytes()).then(|| (start, mapping.clone()))
    }
}
