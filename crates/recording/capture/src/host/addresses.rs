//! The addresses that mean something when they appear in a kernel's arguments or in data: those of host buffers, which the
//! GPU can then reach, and those of device functions, which lie elsewhere in a replay.

use std::ops::Range;
use std::sync::Arc;

use super::buffer::HostBuffer;
use crate::Outcome;

/// Its subject is whatever holds the address.
const HAS_FUNCTION_ADDRESS: &str =
    "has the address of a device function, which a replay cannot put at that address";

/// A buffer, at the host's addresses or at the GPUs'.
#[derive(Clone)]
struct Entry {
    range: Range<u64>,
    buffer: Arc<HostBuffer>,
}

/// It is replaced as a whole at each change, so that the launch path can read it without a lock.
#[derive(Clone, Default)]
pub struct AddressTable {
    /// In rising order. A buffer that GPUs see at another address than the host does is here twice.
    entries: Vec<Entry>,
    machine_code: Vec<Range<u64>>,
    /// The least range that holds all entries and all machine code.
    hull: Range<u64>,
    /// The addresses of single functions, in rising order. They are looked for only in what comes from a GPU, since we
    /// have had them on the program's stack, from where they may stray into the padding of its arguments.
    functions: Vec<u64>,
    has_managed_memory: bool,
}

fn words_of(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
}

impl AddressTable {
    /// A copy of the table, with a change made to it.
    pub fn changed(&self, change: impl FnOnce(&mut AddressTable)) -> AddressTable {
        let mut table = self.clone();
        change(&mut table);
        table.entries.sort_by_key(|entry| entry.range.start);
        table.functions.sort_unstable();
        let ranges = table.entries.iter().map(|entry| &entry.range).chain(&table.machine_code).cloned();
        table.hull =
            ranges.reduce(|hull, range| hull.start.min(range.start)..hull.end.max(range.end)).unwrap_or(0..0);
        table.has_managed_memory = table.entries.iter().any(|entry| entry.buffer.is_managed());
        table
    }

    pub fn add_buffer(&mut self, buffer: &Arc<HostBuffer>) {
        self.entries.push(Entry { range: buffer.host.clone(), buffer: buffer.clone() });
        if buffer.device_address != buffer.host.start {
            let range = buffer.device_address..buffer.device_address + buffer.bytes();
            self.entries.push(Entry { range, buffer: buffer.clone() });
        }
    }

    pub fn remove_buffers(&mut self, is_gone: impl Fn(&HostBuffer) -> bool) {
        self.entries.retain(|entry| !is_gone(&entry.buffer));
    }

    pub fn add_code(&mut self, machine_code: Option<Range<u64>>, functions: &[u64]) {
        self.machine_code.extend(machine_code);
        self.functions.extend(functions);
    }

    pub fn remove_code(&mut self, machine_code: Option<Range<u64>>, functions: &[u64]) {
        self.machine_code.retain(|range| Some(range) != machine_code.as_ref());
        self.functions.retain(|address| !functions.contains(address));
    }

    pub fn has_managed_memory(&self) -> bool {
        self.has_managed_memory
    }

    /// Each buffer, once.
    pub fn buffers(&self) -> impl Iterator<Item = &Arc<HostBuffer>> {
        self.entries.iter().filter(|entry| entry.range == entry.buffer.host).map(|entry| &entry.buffer)
    }

    /// The buffer at an address of the host's or of the GPUs', and the host's address for that byte.
    #[inline]
    pub fn buffer_at(&self, address: u64) -> Option<(&Arc<HostBuffer>, u64)> {
        let Entry { range, buffer } =
            self.entries.get(self.entries.partition_point(|entry| entry.range.end <= address))?;
        range.contains(&address).then(|| (buffer, buffer.host.start + (address - range.start)))
    }

    /// Shows `found` each word of `bytes` that is a GPU's address in a buffer, with the word's offset. Fails at a word that
    /// is an address in machine code.
    #[inline]
    pub fn search(&self, bytes: &[u8], mut found: impl FnMut(usize, &Arc<HostBuffer>)) -> Outcome {
        if self.hull.is_empty() {
            return Ok(());
        }
        for (index, word) in words_of(bytes).enumerate().filter(|(_, word)| self.hull.contains(word)) {
            match self.buffer_at(word) {
                Some((buffer, _)) if word.wrapping_sub(buffer.device_address) < buffer.bytes() => {
                    found(8 * index, buffer)
                }
                None if self.machine_code.iter().any(|code| code.contains(&word)) => {
                    return Err(HAS_FUNCTION_ADDRESS.into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fails if a word of `bytes` is the address of a single function, or an address in machine code.
    pub fn refuse_function_addresses(&self, bytes: &[u8]) -> Outcome {
        let is_function = |word| self.functions.binary_search(&word).is_ok();
        if !self.functions.is_empty() && words_of(bytes).any(is_function) {
            return Err(HAS_FUNCTION_ADDRESS.into());
        }
        self.search(bytes, |_, _| ())
    }
}
