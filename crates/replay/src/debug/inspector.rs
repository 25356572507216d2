//! Hashes the GPUs' memory, without its leaving them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use gpureel_format::op::{Fill, Launch, Parameter};
use gpureel_format::{ARRAY_ADDRESSES, DeviceId};

use super::Debugger;
use crate::{Backend, BackendError, Error, Ordinal, Result};

/// The kernel `scan`, for a backend to build.
pub const SCAN_SOURCE: &str = include_str!("scan.cu");

pub const BLOCK_BYTES: u64 = 64 << 10;
/// Of the kernel's `wanted`: infinities are suspect.
pub const INFINITE: u32 = 4;
/// Of the kernel's `wanted`: words that look like addresses are left out, since modules move from run to run.
pub const WITHOUT_POINTERS: u32 = 8;
const PARAMETERS: [(u32, u32); 3] = [(0, 8), (8, 8), (16, 4)];
/// The bytes that a block takes in each of the kernel's arrays.
const ENTRY_BYTES: usize = 16;
/// How much is copied at a time.
const PART_BYTES: usize = 16 << 20;

/// Part of one buffer, at its recorded addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub range: Range<u64>,
    /// 0 if it is all zeros.
    pub hash: u64,
    /// Whether it may hold what was wanted.
    pub is_suspect: bool,
}

/// Cuts a range into the pieces that are hashed.
pub fn blocks_of(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(BLOCK_BYTES as usize).map(move |start| start..end.min(start + BLOCK_BYTES))
}

/// Memory of the inspector's own, which grows as it is needed.
#[derive(Default)]
pub struct Scratch {
    address: u64,
    pub bytes: u64,
}

impl Scratch {
    pub fn reserve(&mut self, backend: &mut impl Backend, gpu: Ordinal, bytes: u64) -> Result<u64> {
        if bytes > self.bytes {
            if self.bytes > 0 {
                backend.free_scratch(gpu, self.address)?;
            }
            self.bytes = 0;
            self.address = backend.allocate_scratch(gpu, bytes).map_err(|error| match error {
                BackendError::Refused(why) => Error::WrongMachine(format!(
                    "this needs {} MiB on the GPU besides the capture's own memory, and {why}",
                    bytes.div_ceil(1 << 20)
                )),
                other => other.into(),
            })?;
            self.bytes = bytes;
        }
        Ok(self.address)
    }
}

pub struct Inspector<B: Backend> {
    kernels: BTreeMap<DeviceId, B::Function>,
    /// The kernel's two arrays, and what the first of them holds now.
    tables: BTreeMap<DeviceId, (Scratch, Vec<u8>)>,
    /// Where arrays are copied, for the kernel to read.
    flat: BTreeMap<DeviceId, Scratch>,
    /// If a tool has set it, all that counts as memory. Each range is within one buffer.
    pub scope: Option<Vec<Range<u64>>>,
    /// Addresses at which a block ends, besides those that its size gives.
    pub cuts: BTreeSet<u64>,
}

impl<B: Backend> Default for Inspector<B> {
    fn default() -> Self {
        Inspector {
            kernels: BTreeMap::new(),
            tables: BTreeMap::new(),
            flat: BTreeMap::new(),
            scope: None,
            cuts: BTreeSet::new(),
        }
    }
}

impl<B: Backend> Debugger<'_, B> {
    pub(super) fn all_buffers(&self) -> Vec<Range<u64>> {
        self.inspector
            .scope
            .clone()
            .unwrap_or_else(|| self.engine.live.buffers().map(|buffer| buffer.range).collect())
    }

    pub(super) fn by_device(&self, ranges: Vec<Range<u64>>) -> BTreeMap<DeviceId, Vec<Range<u64>>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for range in ranges {
            if let Ok(device) = self.engine.live.device_at(range.start) {
                all.entry(device).or_default().push(range);
            }
        }
        all
    }

    /// Waits for the GPUs, and gives all of their blocks with their hashes, in rising order.
    pub(super) fn hash_blocks(&mut self) -> Result<Vec<Block>> {
        self.scan(0)
    }

    /// As `hash_blocks`, and flags suspect blocks. `wanted` is the kernel's: a bit for each kind of value that is suspect.
    pub(super) fn scan(&mut self, wanted: u32) -> Result<Vec<Block>> {
        let parts_of = |buffer: Range<u64>| {
            let cuts = self.inspector.cuts.range(buffer.clone()).copied();
            let edges = Vec::from_iter([buffer.start].into_iter().chain(cuts).chain([buffer.end]));
            Vec::from_iter(edges.windows(2).map(|pair| pair[0]..pair[1]))
        };
        let mut ranges =
            Vec::from_iter(self.all_buffers().into_iter().flat_map(parts_of).flat_map(blocks_of));
        ranges.sort_unstable_by_key(|range| range.start);
        self.scan_ranges(ranges, wanted)
    }

    /// The same for some blocks, each of at most [`BLOCK_BYTES`], which are in rising order.
    pub(super) fn scan_ranges(&mut self, ranges: Vec<Range<u64>>, wanted: u32) -> Result<Vec<Block>> {
        self.engine.wait_for_all()?;
        let mut all = Vec::new();
        for (device, ranges) in self.by_device(ranges) {
            // For each block, the kernel gives a word of hash and a word that counts suspect values.
            let results = self.scan_on(device, &ranges, wanted)?;
            let (words, _) = results.as_chunks::<8>();
            let (pairs, _) = words.as_chunks::<2>();
            let pairs = pairs.iter().map(|pair| pair.map(u64::from_le_bytes));
            all.extend(ranges.into_iter().zip(pairs).map(|(range, [hash, suspects])| Block {
                range,
                hash,
                is_suspect: suspects > 0,
            }));
        }
        all.sort_unstable_by_key(|block| block.range.start);
        self.engine.progress.step();
        Ok(all)
    }

    /// Runs the kernel over some blocks of one GPU, and gives its results. The GPUs are idle, so all of the pinned
    /// staging memory is free to use.
    fn scan_on(&mut self, device: DeviceId, ranges: &[Range<u64>], wanted: u32) -> Result<Vec<u8>> {
        let backend = &mut self.engine.backend;
        let &crate::backend::StreamOnGpu { ref stream, gpu } = self.engine.memory.own_stream(device);
        let Inspector { kernels, tables, flat, .. } = &mut self.inspector;
        if let Entry::Vacant(kernel) = kernels.entry(device) {
            let module = backend.load_scan(gpu)?;
            let parameters = PARAMETERS.map(|(offset, bytes)| Parameter { offset, bytes });
            kernel.insert(backend.function(&module, b"scan", parameters.into())?);
        }
        let is_array = |range: &Range<u64>| ARRAY_ADDRESSES.contains(&range.start);
        let flat_bytes = ranges.iter().filter(|range| is_array(range)).count() as u64 * BLOCK_BYTES;
        let mut copy = flat.entry(device).or_default().reserve(backend, gpu, flat_bytes)?;
        let mut table = Vec::new();
        for range in ranges {
            let mut address = self.engine.moved.forward.address(range.start);
            let bytes = range.end - range.start;
            if is_array(range) {
                backend.copy(stream, copy, address, bytes)?;
                address = copy;
                copy += BLOCK_BYTES;
            }
            table.extend([address, bytes].into_iter().flat_map(u64::to_le_bytes));
        }
        let (scratch, uploaded) = tables.entry(device).or_default();
        let blocks =
            scratch.reserve(backend, gpu, 2 * (ranges.len() * ENTRY_BYTES).next_power_of_two() as u64)?;
        let results = blocks + table.len() as u64;
        let mut found = Vec::with_capacity(table.len());
        for (part, at) in
            table.chunks(PART_BYTES).zip((blocks..).step_by(PART_BYTES)).filter(|_| table != *uploaded)
        {
            backend.staging(0..part.len()).copy_from_slice(part);
            backend.upload(stream, at, 0..part.len())?;
            backend.wait_for_stream(stream)?;
        }
        backend.fill(
            stream,
            &Fill { address: results, width: 1, count: table.len() as u64, ..Fill::default() },
        )?;
        let arguments = [&blocks.to_le_bytes()[..], &results.to_le_bytes(), &wanted.to_le_bytes()].concat();
        let launch = Launch {
            grid: [ranges.len() as u32, 1, 1],
            block: [256, 1, 1],
            arguments: &arguments,
            ..Launch::default()
        };
        backend.launch(stream, &kernels[&device], &launch)?;
        for (part, at) in table.chunks(PART_BYTES).zip((results..).step_by(PART_BYTES)) {
            backend.download(stream, 0..part.len(), at)?;
            backend.wait_for_stream(stream)?;
            found.extend_from_slice(backend.staging(0..part.len()));
        }
        *uploaded = table;
        Ok(found)
    }

    /// Sets each byte of some ranges, each within one buffer.
    pub(super) fn fill(&mut self, ranges: &[Range<u64>], byte: u8) -> Result<()> {
        self.engine.wait_for_all()?;
        for range in ranges {
            let device = self.engine.live.device_at(range.start).unwrap_or_default();
            let address = self.engine.moved.forward.address(range.start);
            let count = range.end - range.start;
            let fill = Fill { address, value: byte.into(), width: 1, count, ..Fill::default() };
            self.engine.backend.fill(&self.engine.memory.own_stream(device).stream, &fill)?;
        }
        self.engine.wait_for_all()
    }

    /// Reads device memory at its recorded addresses.
    pub(super) fn read(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.engine.read(range, |piece| bytes.extend_from_slice(piece)).map(|()| bytes)
    }
}
