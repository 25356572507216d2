//! The first pass over a capture, which checks all of it and fills in a [`Plan`].

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use gpureel_analysis::Replayability;
use gpureel_format::op::{
    Allocate, AllocateInStream, CreateTexture, Download, Launch, Map, Op, Share, Upload, Write,
};
use gpureel_format::{BlockHash, DeviceId, Handle, Payload, ProcessId, Reel};

use crate::comparison::ExpectedPiece;
use crate::live::LiveObjects;
use crate::{Error, NeededGpu, Plan, Result, staging};

/// The most that one module may hold. It is read into memory whole.
const MOST_MODULE_BYTES: u64 = 4 << 30;
/// How many of the capture's doubts a plan keeps for its report.
const MOST_DOUBTS: usize = 32;

/// Reads all of a process's operations, and gives their plan.
pub fn plan(reel: &Reel, process: ProcessId) -> Result<Plan> {
    let pid = reel.facts().process(process).map_or(0, |facts| facts.pid);
    let mut planner = Planner {
        reel,
        plan: Plan { process, pid, ..Plan::default() },
        live: LiveObjects::default(),
        last_launch: 0,
        first_launch_stream: None,
        checked_blocks: HashSet::new(),
        device_addresses: RangeSet::default(),
        host_addresses: RangeSet::default(),
        peak_bytes: BTreeMap::new(),
        unread_checks: 0,
        has_read_back: false,
    };
    let mut ops = reel.ops(process);
    while let Some(op) = ops.read()? {
        planner.add(&op)?;
    }
    planner.finish()
}

struct Planner<'r> {
    reel: &'r Reel,
    plan: Plan,
    live: LiveObjects,
    /// The number of the latest launch, or 0.
    last_launch: u64,
    first_launch_stream: Option<Handle>,
    /// The blocks that have been found whole in the file.
    checked_blocks: HashSet<BlockHash>,
    /// Every address that has ever held device memory.
    device_addresses: RangeSet,
    /// Every address that has ever held a pinned or managed buffer that the GPU used.
    host_addresses: RangeSet,
    /// The most memory in use at once, on each GPU that has been used.
    peak_bytes: BTreeMap<DeviceId, u64>,
    /// How many downloads only hashed memory as it was freed, or at exit.
    unread_checks: u64,
    /// Whether the program has itself copied anything to the host.
    has_read_back: bool,
}

impl Planner<'_> {
    /// Checks the next operation, and notes what a replay of it needs.
    fn add(&mut self, op: &Op<'_>) -> Result<()> {
        self.live.apply(op).map_err(|what| self.inconsistent(what))?;
        match *op {
            Op::CreateContext(context) => {
                self.peak_bytes.entry(context.device).or_insert(0);
            }
            Op::Allocate(Allocate { address, bytes, .. })
            | Op::AllocateInStream(AllocateInStream { address, bytes, .. }) => {
                self.device_addresses.insert(address..address + bytes);
                self.update_peaks();
            }
            Op::Map(Map { address, bytes, .. }) => self.device_addresses.insert(address..address + bytes),
            Op::Share(Share { address, bytes, .. }) => {
                self.host_addresses.insert(address..address + bytes);
                self.update_peaks();
            }
            Op::CreateBacking(_) | Op::CreateArray(_) => self.update_peaks(),
            Op::CreateTexture(texture) => self.add_texture(&texture)?,

            Op::LoadModule(load) if load.image.size() > MOST_MODULE_BYTES => {
                return Err(gpureel_format::Error::Limit("a module is larger than 4 GiB").into());
            }
            Op::LoadModule(load) => self.check_payload(load.image)?,
            Op::Function(function) => self.plan.unknown_pointers.add_function(&function),
            Op::Launch(launch) => self.add_launch(&launch),

            Op::Upload(Upload { data: Payload::Absent, omitted: 1.., .. })
            | Op::Write(Write { data: Payload::Absent, omitted: 1.., .. }) => self.plan.stripped = true,
            Op::Upload(Upload { data, .. }) | Op::Write(Write { data, .. }) => self.check_payload(data)?,
            Op::Download(download) => self.add_download(&download)?,
            Op::SharedChange(change) => {
                self.check_payload(change.contents)?;
                self.plan.checks += 1;
            }

            Op::StoredResult(result) => {
                self.check_payload(result.data)?;
                self.plan.has_stored_results = true;
            }

            Op::Extracted(_) => self.plan.is_extract = true,
            Op::Fault(fault) if self.plan.fault.is_none() => {
                self.plan.fault = Some(self.reel.text(fault.what).into())
            }
            Op::Doubt(doubt) if self.plan.doubts.len() < MOST_DOUBTS => {
                self.plan.doubts.push(self.reel.text(doubt.reason).into());
            }
            _ => {}
        }
        Ok(())
    }

    fn inconsistent(&self, what: String) -> Error {
        Error::Inconsistent { launch: self.last_launch, what }
    }

    fn update_peaks(&mut self) {
        for (&device, &bytes) in &self.live.bytes_in_use {
            let peak = self.peak_bytes.entry(device).or_default();
            *peak = bytes.max(*peak);
        }
    }

    /// Kernels name a texture by an address on AMD, and by a small number on NVIDIA. A replay has to reserve either.
    fn add_texture(&mut self, texture: &CreateTexture<'_>) -> Result<()> {
        if texture.descriptor_bytes > 0 {
            self.device_addresses.insert(texture.value..texture.value + u64::from(texture.descriptor_bytes));
        } else {
            let device =
                self.live.device_of_context(texture.context).map_err(|what| self.inconsistent(what))?;
            self.plan.texture_numbers.entry(device).or_default().insert(texture.value);
        }
        Ok(())
    }

    fn add_launch(&mut self, launch: &Launch<'_>) {
        let plan = &mut self.plan;
        plan.unknown_pointers.search(launch, &self.live);
        if *self.first_launch_stream.get_or_insert(launch.stream) != launch.stream {
            plan.has_several_streams = true;
        }
        let mut words = launch.arguments.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        if words.any(|word| self.live.is_pinned(word)) {
            plan.launches_with_pinned_pointers += 1;
        }
        let number = launch.launch;
        let (lowest, highest) = plan.launch_numbers.unwrap_or((number, number));
        plan.launch_numbers = Some((lowest.min(number), highest.max(number)));
        plan.launches += 1;
        self.last_launch = number;
    }

    fn add_download(&mut self, download: &Download<'_>) -> Result<()> {
        if download.expected == Payload::Absent {
            self.plan.unseen_copies += 1;
            return Ok(());
        }
        if download.expected.size() != download.bytes || !fits_staging(download.expected) {
            return Err(self.inconsistent("has a check that does not match its copy".to_owned()));
        }
        if download.unread {
            self.unread_checks += 1;
        } else {
            self.has_read_back = true;
            self.plan.checks += 1;
        }
        if download.kept {
            self.plan.kept_outputs = true;
            self.check_payload(download.expected)?;
        }
        Ok(())
    }

    /// Checks that the file holds all of a payload, undamaged.
    fn check_payload(&mut self, payload: Payload<'_>) -> gpureel_format::Result<()> {
        match payload {
            Payload::Absent => Err(gpureel_format::Error::MissingBlock),
            Payload::Inline(_) => Ok(()),
            Payload::Blocks(list) => {
                for block in list.iter() {
                    if self.checked_blocks.insert(block.hash) {
                        self.reel.check_block(block)?;
                    }
                }
                Ok(())
            }
        }
    }

    fn finish(mut self) -> Result<Plan> {
        if self.unread_checks > 0 && !self.has_read_back {
            self.plan.checks += self.unread_checks;
            self.plan.checks_unread_memory = true;
        }
        for (&id, &memory_bytes) in &self.peak_bytes {
            let Some(device) = self.reel.facts().device(id) else {
                return Err(self.inconsistent(format!("has used GPU {}, which it does not describe", id.0)));
            };
            self.plan.vendor = device.vendor;
            self.plan.gpus.push(NeededGpu {
                device: id.0,
                name: self.reel.text(device.name).into(),
                architecture: self.reel.text(device.architecture).into(),
                memory_bytes,
                uuid: self.reel.text(device.uuid).into(),
            });
        }

        if self.reel.cut(self.plan.process).is_some() {
            self.plan.cut_short_because =
                Replayability::of(self.reel, Some(self.plan.process)).cut_short_because;
        }

        let host_only = self.host_addresses.ranges().filter(|range| !self.device_addresses.touches(range));
        self.plan.host_only_addresses = host_only.collect();
        let mut all_addresses = self.device_addresses;
        for range in self.host_addresses.ranges() {
            all_addresses.insert(range);
        }
        self.plan.addresses = all_addresses.ranges().collect();
        Ok(self.plan)
    }
}

/// Whether each piece of a check fits in the pinned memory that downloads go through.
fn fits_staging(expected: Payload<'_>) -> bool {
    ExpectedPiece::split(expected, false).iter().all(|piece| piece.block.len as usize <= staging::BYTES)
}

/// A set of addresses. Ranges that overlap or meet are merged.
#[derive(Default)]
struct RangeSet {
    ends_by_start: BTreeMap<u64, u64>,
}

impl RangeSet {
    fn insert(&mut self, mut range: Range<u64>) {
        while let Some(other) = self.last_touching(&range) {
            self.ends_by_start.remove(&other.start);
            range = range.start.min(other.start)..range.end.max(other.end);
        }
        self.ends_by_start.insert(range.start, range.end);
    }

    /// Whether a range overlaps or meets any in the set.
    fn touches(&self, range: &Range<u64>) -> bool {
        self.last_touching(range).is_some()
    }

    fn last_touching(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let (&start, &end) = self.ends_by_start.range(..=range.end).next_back()?;
        (end >= range.start).then_some(start..end)
    }

    /// In rising order.
    fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends_by_start.iter().map(|(&start, &end)| start..end)
    }
}
