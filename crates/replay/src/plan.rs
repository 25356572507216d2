//! What a replay of one process needs, as a first pass over the capture finds it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use gpureel_format::fact::Vendor;
use gpureel_format::op::Op;
use gpureel_format::{DeviceId, Payload, ProcessId, Reel};

use crate::unknown_pointers::UnknownPointers;
use crate::{Launches, Result, planner};

/// A GPU that a replay needs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct NeededGpu {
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
    /// The process's id in the operating system.
    pub pid: u32,
    /// Whose GPUs it used.
    pub vendor: Vendor,
    /// The GPUs that it used.
    pub gpus: Vec<NeededGpu>,
    /// Every device address that it ever allocates or maps, as rising ranges that do not touch.
    pub addresses: Vec<Range<u64>>,
    /// The ranges of `addresses` that only ever hold pinned or managed memory.
    pub(crate) host_only_addresses: Vec<Range<u64>>,
    /// The ranges that [`Plan::move_host_memory`] has taken out of `addresses`. A replay puts them wherever there is room.
    pub(crate) moved: Vec<Range<u64>>,
    /// The numbers by which its kernels ever name a texture or a surface, on each GPU.
    pub(crate) texture_numbers: BTreeMap<DeviceId, BTreeSet<u64>>,
    /// Whether it launches kernels in more than one stream.
    pub(crate) has_several_streams: bool,
    /// How many kernels it launches.
    pub launches: u64,
    /// How many copies to the host have recorded hashes.
    pub checks: u64,
    /// Whether the checks are of memory that was hashed as it was freed or at exit, since the program read nothing back.
    pub checks_unread_memory: bool,
    /// How many copies to the host have no hashes, because the program could not have seen what they brought.
    pub unseen_copies: u64,
    /// How many launches have a word in their arguments that points into pinned host memory.
    pub(crate) launches_with_pinned_pointers: u64,
    /// The first addresses in its launches' arguments that lie in no memory that it knows of.
    pub(crate) unknown_pointers: UnknownPointers,
    /// Its lowest launch number and its highest.
    pub launch_numbers: Option<(u64, u64)>,
    /// Whether the program's data was left out.
    pub stripped: bool,
    /// Whether it is one launch of another capture.
    pub(crate) is_extract: bool,
    /// Whether the file holds the output of any check.
    pub kept_outputs: bool,
    /// Whether it holds the results of launches that can vary.
    pub has_stored_results: bool,
    /// How the GPU faulted while it was recorded.
    pub fault: Option<String>,
    /// Why it ends before the program did, if it does.
    pub cut_short_because: Vec<String>,
    /// What may not have been recorded in full.
    pub(crate) doubts: Vec<String>,
}

impl Plan {
    /// Reads all of a process's operations. No GPU is needed, and none of the file's code is run.
    pub fn new(reel: &Reel, process: ProcessId) -> Result<Plan> {
        planner::plan(reel, process)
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
        self.moved.append(&mut self.host_only_addresses);
        let is_moved =
            |range: &Range<u64>| self.moved.binary_search_by_key(&range.start, |moved| moved.start).is_ok();
        self.addresses.retain(|range| !is_moved(range));
    }

    /// The number of the launch that is the `count`th to be issued, counting from 1.
    pub fn launch_at(&self, reel: &Reel, count: u64) -> Result<Option<u64>> {
        if count == 0 {
            return Ok(None);
        }
        Launches::new(reel, self).advance_to(count)
    }
}
