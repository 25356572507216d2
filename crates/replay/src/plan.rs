//! A first pass over a capture, which checks all of it and works out what a replay needs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use gpureel_format::fact::Vendor;
use gpureel_format::op::{Allocate, AllocateInStream, Map, Op, Share, Upload, Write};
use gpureel_format::{BlockHash, DeviceId, Payload, ProcessId, Reel};

use crate::live::Live;
use crate::strays::Strays;
use crate::tally::Expected;
use crate::{Error, Result};

/// The most that one module may hold. It is read into memory whole.
const MOST_MODULE_BYTES: u64 = 4 << 30;

const MOST_DOUBTS: usize = 32;

/// A GPU that a replay needs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Needed {
    /// Its id in the file.
    pub device: u32,
    /// The model that the capture was made on.
    pub name: String,
    /// What its code was compiled for.
    pub architecture: String,
    /// The most memory that the program had allocated on it at once.
    pub memory_bytes: u64,
    #[serde(skip)]
    pub(crate) uuid: String,
}

/// What one process of a capture does, found to be consistent.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The process.
    pub process: ProcessId,
    /// The system's id of it.
    pub pid: u32,
    /// Whose GPUs it used.
    pub vendor: Vendor,
    /// The GPUs that it used.
    pub gpus: Vec<Needed>,
    /// Every device address that it ever allocates or maps, as rising ranges that do not touch.
    pub addresses: Vec<Range<u64>>,
    /// Those of them that only ever have the host's memory.
    host_addresses: Vec<Range<u64>>,
    /// What has been taken out of them, and is to lie wherever there is room.
    pub(crate) moved: Vec<Range<u64>>,
    /// The numbers by which its kernels ever name a texture or a surface, on each GPU.
    pub(crate) texture_numbers: BTreeMap<DeviceId, BTreeSet<u64>>,
    /// Whether it launches kernels in more than one stream.
    pub(crate) has_several_streams: bool,
    /// How many kernels it launches.
    pub launches: u64,
    /// How many copies to the host have recorded hashes.
    pub checks: u64,
    /// Whether those are of memory that was hashed as it was freed or at exit, since the program read nothing back.
    pub checks_unread_memory: bool,
    /// How many have none, because the program could not have seen what they brought.
    pub unseen_copies: u64,
    /// How many launches have a word in their arguments that points into pinned host memory.
    pub(crate) launches_near_pinned: u64,
    /// The first addresses in its launches' arguments that lie in no memory that it knows of.
    pub(crate) strays: Strays,
    /// The numbers of its first launch and its last.
    pub(crate) numbers: Option<(u64, u64)>,
    /// Whether the program's data was left out.
    pub stripped: bool,
    /// Whether it is one launch of another capture.
    pub(crate) is_extract: bool,
    /// Whether the file holds the output of any check.
    pub kept_outputs: bool,
    /// How the GPU faulted while it was recorded.
    pub fault: Option<String>,
    /// What may not have been recorded in full.
    pub(crate) doubts: Vec<String>,
}

impl Plan {
    /// Reads all of a process's operations. No GPU is needed, and none of the file's code is run.
    pub fn new(reel: &Reel, process: ProcessId) -> Result<Plan> {
        let pid = reel.facts().process(process).map_or(0, |it| it.pid);
        let mut plan = Plan { process, pid, ..Plan::default() };
        let (mut sound, mut first_stream) = (HashSet::new(), None);
        let mut held = |payload: Payload<'_>| held(reel, payload, &mut sound);
        let (mut live, mut addresses, mut peaks) = (Live::default(), BTreeMap::new(), BTreeMap::new());
        let (mut ops, mut launch, mut shared) = (reel.ops(process), 0, BTreeMap::new());
        let mut unread_checks = 0;
        let mut has_read_back = false;
        while let Some(op) = ops.read()? {
            let inconsistent = |what: String| Error::Inconsistent { launch, what };
            live.apply(&op).map_err(inconsistent)?;
            plan.strays.follow(&op);
            match op {
                Op::CreateContext(it) => drop(peaks.entry(it.device).or_insert(0)),
                Op::Allocate(Allocate { address, bytes, .. })
                | Op::AllocateInStream(AllocateInStream { address, bytes, .. })
                | Op::Map(Map { address, bytes, .. }) => cover(&mut addresses, address..address + bytes),
                Op::CreateTexture(it) if it.descriptor_bytes > 0 => {
                    cover(&mut addresses, it.value..it.value + u64::from(it.descriptor_bytes))
                }
                Op::CreateTexture(it) => {
                    let device = live.device_of_context(it.context).map_err(inconsistent)?;
                    plan.texture_numbers.entry(device).or_default().insert(it.value);
                }
                Op::Share(Share { address, bytes, .. }) => cover(&mut shared, address..address + bytes),
                Op::LoadModule(it) if it.image.size() > MOST_MODULE_BYTES => {
                    return Err(gpureel_format::Error::Limit("a module is larger than 4 GiB").into());
                }
                Op::LoadModule(it) => held(it.image)?,
                Op::Upload(Upload { data: Payload::Absent, omitted: 1.., .. })
                | Op::Write(Write { data: Payload::Absent, omitted: 1.., .. }) => plan.stripped = true,
                Op::Upload(Upload { data, .. }) | Op::Write(Write { data, .. }) => held(data)?,
                Op::Extracted(_) => plan.is_extract = true,
                Op::Fault(it) => drop(plan.fault.get_or_insert_with(|| reel.text(it.what).into())),
                Op::Doubt(it) if plan.doubts.len() < MOST_DOUBTS => {
                    plan.doubts.push(reel.text(it.reason).into())
                }
                Op::Download(it) if it.expected == Payload::Absent => plan.unseen_copies += 1,
                Op::Download(it) if it.expected.size() == it.bytes && fits_staging(it.expected) => {
                    if it.unread {
                        unread_checks += 1;
                    } else {
                        has_read_back = true;
                        plan.checks += 1;
                    }
                    plan.kept_outputs |= it.kept;
                    it.kept.then(|| held(it.expected)).transpose()?;
                }
                Op::Download(_) => {
                    return Err(inconsistent("has a check that does not match its copy".to_owned()));
                }
                Op::SharedChange(change) => {
                    held(change.contents)?;
                    plan.checks += 1;
                }
                Op::Launch(it) => {
                    plan.strays.look_at(&it, &live);
                    plan.has_several_streams |= *first_stream.get_or_insert(it.stream) != it.stream;
                    let mut words = it.arguments.as_chunks().0.iter().copied().map(u64::from_le_bytes);
                    plan.launches_near_pinned += u64::from(words.any(|word| live.is_pinned(word)));
                    (plan.launches, launch) = (plan.launches + 1, it.launch);
                    let (first, last) = plan.numbers.unwrap_or((launch, launch));
                    plan.numbers = Some((first.min(launch), last.max(launch)));
                }
                _ => {}
            }
            if matches!(
                op,
                Op::Allocate(_)
                    | Op::AllocateInStream(_)
                    | Op::CreateBacking(_)
                    | Op::Share(_)
                    | Op::CreateArray(_)
            ) {
                for (&device, &bytes) in &live.in_use {
                    peaks.entry(device).and_modify(|peak| *peak = bytes.max(*peak)).or_insert(bytes);
                }
            }
        }

        if unread_checks > 0 && !has_read_back {
            plan.checks += unread_checks;
            plan.checks_unread_memory = true;
        }

        let is_the_hosts =
            |it: &Range<u64>| addresses.range(..=it.end).next_back().is_none_or(|(_, &end)| end < it.start);
        plan.host_addresses = shared.iter().map(|(&start, &end)| start..end).filter(is_the_hosts).collect();
        shared.into_iter().for_each(|(start, end)| cover(&mut addresses, start..end));
        plan.addresses = addresses.into_iter().map(|(start, end)| start..end).collect();
        for (DeviceId(id), memory_bytes) in peaks {
            let undescribed = || Error::Inconsistent {
                launch,
                what: format!("has used GPU {id}, which it does not describe"),
            };
            let device = reel.facts().device(DeviceId(id)).ok_or_else(undescribed)?;
            let [name, architecture, uuid] =
                [device.name, device.architecture, device.uuid].map(|it| reel.text(it).into());
            plan.vendor = device.vendor;
            plan.gpus.push(Needed { device: id, name, architecture, memory_bytes, uuid });
        }
        Ok(plan)
    }

    /// Whether an operation is one of its checks.
    pub fn is_check(&self, op: &Op<'_>) -> bool {
        match op {
            Op::Download(copy) => {
                copy.expected != Payload::Absent && (!copy.unread || self.checks_unread_memory)
            }
            Op::SharedChange(_) => true,
            _ => false,
        }
    }

    /// Gives up the recorded addresses of pinned and managed memory, which a GPU's driver may be unable to grant.
    /// Pointers to it are then translated, as those to variables are.
    pub fn move_host_memory(&mut self) {
        self.moved.append(&mut self.host_addresses);
        self.addresses.retain(|it| self.moved.binary_search_by_key(&it.start, |moved| moved.start).is_err());
    }

    /// The number of the launch that is the `count`th to be issued.
    pub fn launch_at(&self, reel: &Reel, mut count: u64) -> Result<Option<u64>> {
        let mut ops = reel.ops(self.process);
        while let Some(op) = ops.read()? {
            match (op, count) {
                (Op::Launch(it), 1) => return Ok(Some(it.launch)),
                (Op::Launch(_), _) => count = count.saturating_sub(1),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// Checks that the file holds all of a payload, undamaged. Blocks in `sound` have been checked already.
fn held(reel: &Reel, payload: Payload<'_>, sound: &mut HashSet<BlockHash>) -> gpureel_format::Result<()> {
    match payload {
        Payload::Absent => Err(gpureel_format::Error::MissingBlock),
        Payload::Inline(_) => Ok(()),
        Payload::Blocks(list) => {
            list.iter().filter(|block| sound.insert(block.hash)).try_for_each(|block| reel.check_block(block))
        }
    }
}

fn fits_staging(expected: Payload<'_>) -> bool {
    Expected::pieces(expected, false).iter().all(|it| it.block.len as usize <= crate::staging::BYTES)
}

/// Adds a range to a set of them, which maps each start to its end.
fn cover(set: &mut BTreeMap<u64, u64>, Range { mut start, mut end }: Range<u64>) {
    while let Some((&other_start, &other_end)) = set.range(..=end).next_back().filter(|&(_, &it)| it >= start)
    {
        set.remove(&other_start);
        (start, end) = (start.min(other_start), end.max(other_end));
    }
    set.insert(start, end);
}
