//! What a file's instrumented launches add up to.

mod builder;

use std::collections::BTreeMap;

use gpureel_analysis::TensorInfo;
use gpureel_format::Dim3;
use gpureel_format::event::{Access, Inspection};
use serde::Serialize;

/// Accesses to global memory, counting each active lane.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Counts {
    pub loads: u64,
    pub stores: u64,
    pub atomics: u64,
    pub scalar_loads: u64,
    pub bytes: u64,
    /// The fewest sectors that each request's bytes could lie in, over those that they do.
    pub coalescing: Option<f64>,
    #[serde(skip)]
    requests: RequestBytes,
}

/// The bytes of one request, or of many. A request is one instruction's accesses in all the active lanes of a wave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct RequestBytes {
    /// The distinct bytes that the lanes asked for, rounded up to whole sectors.
    asked: u64,
    /// The bytes of the sectors that hold those.
    in_sectors: u64,
}

impl Counts {
    fn add(&mut self, kinds: [u64; 4], bytes: u64) {
        let own =
            [&mut self.loads, &mut self.stores, &mut self.atomics, &mut self.scalar_loads, &mut self.bytes];
        for (own, more) in own.into_iter().zip(kinds.into_iter().chain([bytes])) {
            *own = own.saturating_add(more);
        }
    }

    fn add_one(&mut self, access: &Access) {
        self.add(std::array::from_fn(|kind| (kind == access.kind as usize).into()), access.bytes.into());
    }

    fn add_request(&mut self, request: RequestBytes) {
        self.requests.asked += request.asked;
        self.requests.in_sectors += request.in_sectors;
        let RequestBytes { asked, in_sectors } = self.requests;
        self.coalescing = (in_sectors > 0).then(|| asked as f64 / in_sectors as f64);
    }
}

/// How many instructions waves executed. Their kinds are unknown on NVIDIA.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Instructions {
    pub total: u64,
    pub scalar: Option<u64>,
    pub vector: Option<u64>,
    pub matrix: Option<u64>,
    pub memory: Option<u64>,
}

/// One launch, or all of a kernel's.
#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelReport {
    /// Demangled.
    pub name: String,
    /// The process of the first launch, by its id in the file.
    pub process: u32,
    /// That process's id in the operating system.
    pub pid: Option<u32>,
    /// The number of the first launch.
    pub launch: u64,
    /// How many launches there were.
    pub launches: u64,
    /// The counts are whole, even if the log filled up.
    #[serde(flatten)]
    pub counts: Counts,
    /// Unknown on NVIDIA unless its counters could be read for every launch.
    pub instructions: Option<Instructions>,
}

impl KernelReport {
    fn add(&mut self, inspection: &Inspection) {
        self.launches += 1;
        self.counts.add(inspection.accesses, inspection.bytes);
        if inspection.instructions != [0; 4] {
            let Instructions { total, scalar, vector, matrix, memory } =
                self.instructions.get_or_insert_default();
            for (own, more) in [scalar, vector, matrix, memory].into_iter().zip(inspection.instructions) {
                *own = Some(own.unwrap_or(0).saturating_add(more));
                *total = total.saturating_add(more);
            }
        } else if inspection.counted_instructions > 0 && (self.launches == 1 || self.instructions.is_some()) {
            let total = &mut self.instructions.get_or_insert_default().total;
            *total = total.saturating_add(inspection.counted_instructions);
        } else {
            self.instructions.take_if(|known| known.scalar.is_none());
        }
    }
}

/// One instruction.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the fields are those of an access")]
pub struct Site {
    pub kernel: String,
    pub pc: u64,
    pub kind: &'static str,
    pub instruction: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// An instruction's accesses.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the types say it")]
pub struct SiteReport {
    #[serde(flatten)]
    pub site: Site,
    #[serde(flatten)]
    pub counts: Counts,
}

/// An allocation that was touched.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct TouchedAllocation {
    pub pid: Option<u32>,
    pub address: u64,
    pub allocation_bytes: u64,
    pub variable: Option<String>,
    /// Of the lowest byte that was touched, and past the highest.
    pub offsets: (u64, u64),
    #[serde(flatten)]
    pub counts: Counts,
}

/// A tensor that was touched.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct TouchedTensor {
    pub pid: Option<u32>,
    pub tensor: TensorInfo,
    /// Of the lowest byte that was touched, and past the highest.
    pub offsets: (u64, u64),
    #[serde(flatten)]
    pub counts: Counts,
}

/// An access outside every allocation.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the fields are those of an access")]
pub struct OutsideAccess {
    pub pid: Option<u32>,
    pub launch: u64,
    pub address: u64,
    pub bytes: u32,
    pub block: Dim3,
    pub thread: Dim3,
    #[serde(flatten)]
    pub site: Site,
}

/// The accesses of a file's instrumented launches, by kernel, launch, instruction, allocation and tensor.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The most bytes first.
    pub by_kernel: Vec<KernelReport>,
    /// In order.
    pub by_launch: Vec<KernelReport>,
    /// The instructions that touch the most sectors come first.
    pub by_instruction: Vec<SiteReport>,
    /// The most bytes first.
    pub allocations: Vec<TouchedAllocation>,
    /// The most bytes first.
    pub tensors: Vec<TouchedTensor>,
    /// How many accesses were outside every allocation.
    pub outside_count: u64,
    /// The first such access of each instruction that made any.
    pub outside: Vec<OutsideAccess>,
    /// What coalescing is measured in.
    pub sector_bytes: u64,
    /// Accesses that were counted and not kept.
    pub dropped: u64,
    /// Whether the log filled up.
    pub is_cut: bool,
    /// Instructions that could not be instrumented.
    pub unseen: u64,
    /// How many launches were not instrumented, for each reason.
    pub skipped: BTreeMap<String, u64>,
}
