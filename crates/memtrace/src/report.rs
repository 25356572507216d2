//! What a file's instrumented launches add up to.

use std::collections::{BTreeMap, HashMap};

use gpureel_format::event::{Access, AccessKind, Event, Inspection};
use gpureel_format::fact::Vendor;
use gpureel_format::{Class, Dim3, ProcessId, Reel, Result, Select, Text};
use serde::Serialize;

/// How many accesses outside every allocation are listed.
const OUTSIDE_LISTED: usize = 16;

/// Accesses to global memory, counting each active lane.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Counts {
    pub loads: u64,
    pub stores: u64,
    pub atomics: u64,
    pub scalar_loads: u64,
    pub bytes: u64,
    /// The share of the sectors that each request touched which it asked for.
    pub coalescing: Option<f64>,
    /// The two sides of that, in bytes.
    #[serde(skip)]
    sectors: (u64, u64),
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

    fn add_request(&mut self, (asked, touched): (u64, u64)) {
        self.sectors = (self.sectors.0 + asked, self.sectors.1 + touched);
        self.coalescing = (self.sectors.1 > 0).then(|| self.sectors.0 as f64 / self.sectors.1 as f64);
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
    /// The process of the first, by its id in the file.
    pub process: u32,
    /// The same, by the system's id.
    pub pid: Option<u32>,
    /// The number of the first.
    pub launch: u64,
    /// How many there were.
    pub launches: u64,
    /// These are whole, even if the log filled up.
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
pub struct Touched {
    pub pid: Option<u32>,
    pub address: u64,
    pub allocation_bytes: u64,
    pub variable: Option<String>,
    /// Of the lowest byte that was touched, and past the highest.
    pub offsets: (u64, u64),
    #[serde(flatten)]
    pub counts: Counts,
}

/// An access outside every allocation.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the fields are those of an access")]
pub struct Outside {
    pub pid: Option<u32>,
    pub launch: u64,
    pub address: u64,
    pub bytes: u32,
    pub block: Dim3,
    pub thread: Dim3,
    #[serde(flatten)]
    pub site: Site,
}

/// The report.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The most bytes first.
    pub by_kernel: Vec<KernelReport>,
    /// In order.
    pub by_launch: Vec<KernelReport>,
    /// Those that touch the most sectors come first.
    pub by_instruction: Vec<SiteReport>,
    /// The most bytes first.
    pub allocations: Vec<Touched>,
    /// How many accesses were outside every allocation.
    pub outside_count: u64,
    /// The first of each instruction that made some.
    pub outside: Vec<Outside>,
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

/// The bytes that a request's lanes asked for, and those of the sectors that hold them.
fn sectors(lanes: &mut [(u64, u32)], sector_bytes: u64) -> (u64, u64) {
    lanes.sort_unstable();
    let union = |grain: u64| {
        let cover = |(sum, reached): (u64, u64), &(start, bytes): &(u64, u32)| {
            let end = start.saturating_add(bytes.into()).div_ceil(grain).max(reached);
            (sum + (end - (start / grain).max(reached)), end)
        };
        lanes.iter().fold((0, 0), cover).0 * grain
    };
    (union(1), union(sector_bytes))
}

impl Report {
    /// Reads a file's instrumented launches, or those of them that are `wanted`.
    pub fn of(reel: &Reel, wanted: (u64, u64), demangle: impl Fn(Text) -> String) -> Result<Report> {
        let is_amd = reel.facts().devices.iter().any(|device| device.vendor == Vendor::Amd);
        let mut report = Report { sector_bytes: if is_amd { 64 } else { 32 }, ..Report::default() };
        let mut launches = HashMap::new();
        let mut kernels = HashMap::new();
        let mut sites = HashMap::new();
        let mut touched = HashMap::new();
        let text = |text| Some(reel.text(text).into_owned()).filter(|text| !text.is_empty());
        let pids = HashMap::<_, _>::from_iter(
            reel.facts().processes.iter().map(|process| (process.id, process.pid)),
        );
        let mut request = None::<((ProcessId, u64, u64), [usize; 3])>;
        let mut lanes = Vec::new();
        let select = Select { class: Some(Class::Inspection), launches: Some(wanted), ..Select::default() };
        let mut events = reel.events(select);
        loop {
            let read = events.read()?;
            let key = if let Some((process, Event::Access(access))) = read {
                Some((process, access.launch, access.request))
            } else {
                None
            };
            if let Some((_, [launch, kernel, site])) = request.take_if(|(current, _)| Some(*current) != key) {
                let sectors = sectors(&mut lanes, report.sector_bytes);
                report.by_launch[launch].counts.add_request(sectors);
                report.by_kernel[kernel].counts.add_request(sectors);
                report.by_instruction[site].counts.add_request(sectors);
                lanes.clear();
            }
            match read {
                None => break,
                Some((_, event))
                    if event
                        .launches()
                        .is_none_or(|(launch, _)| !(wanted.0..=wanted.1).contains(&launch)) => {}
                Some((_, Event::Inspection(inspection))) if inspection.skipped != Text::NONE => {
                    *report.skipped.entry(reel.text(inspection.skipped).into()).or_default() += 1
                }
                Some((process, Event::Inspection(inspection))) => {
                    let new = KernelReport {
                        name: demangle(inspection.kernel),
                        process: process.0,
                        pid: pids.get(&process).copied(),
                        launch: inspection.launch,
                        ..KernelReport::default()
                    };
                    let kernel =
                        place(&mut kernels, inspection.kernel, &mut report.by_kernel, || new.clone());
                    let launch = report.by_launch.len();
                    launches.insert((process, inspection.launch), [launch, kernel]);
                    report.by_launch.push(new);
                    report.by_launch[launch].add(&inspection);
                    report.by_kernel[kernel].add(&inspection);
                    report.dropped = report.dropped.saturating_add(inspection.dropped);
                    report.unseen = report.unseen.saturating_add(inspection.unseen);
                    report.is_cut |= inspection.is_cut;
                }
                Some((process, Event::Access(access))) => {
                    let Some(&[launch, kernel]) = launches.get(&(process, access.launch)) else { continue };
                    let new = || {
                        let instruction = text(access.instruction);
                        let file = text(access.file);
                        let line = Some(access.line).filter(|&line| line > 0);
                        let kernel = report.by_kernel[kernel].name.clone();
                        let site = Site {
                            kernel,
                            pc: access.pc,
                            kind: access.kind.label(),
                            instruction,
                            file,
                            line,
                        };
                        SiteReport { site, counts: Counts::default() }
                    };
                    let site = place(&mut sites, (kernel, access.pc), &mut report.by_instruction, new);
                    report.by_instruction[site].counts.add_one(&access);
                    if access.kind != AccessKind::ScalarLoad {
                        request = key.map(|key| (key, [launch, kernel, site]));
                        lanes.push((access.address, access.bytes));
                    }
                    let pid = report.by_launch[launch].pid;
                    if access.allocation == 0 {
                        report.add_outside(pid, &access, site);
                        continue;
                    }
                    let offset = access.address.saturating_sub(access.allocation);
                    let new = || Touched {
                        pid,
                        address: access.allocation,
                        allocation_bytes: access.allocation_bytes,
                        variable: text(access.variable).map(|_| demangle(access.variable)),
                        offsets: (offset, offset),
                        counts: Counts::default(),
                    };
                    let allocation = place(
                        &mut touched,
                        (process, access.allocation, access.allocation_bytes),
                        &mut report.allocations,
                        new,
                    );
                    let Touched { offsets, counts, .. } = &mut report.allocations[allocation];
                    *offsets =
                        (offsets.0.min(offset), offsets.1.max(offset.saturating_add(access.bytes.into())));
                    counts.add_one(&access);
                }
                Some(_) => {}
            }
        }
        report.by_launch.sort_by_key(|row| row.launch);
        report.by_kernel.sort_by_key(|row| std::cmp::Reverse(row.counts.bytes));
        report.by_instruction.sort_by_key(|row| std::cmp::Reverse(row.counts.sectors.1));
        report.allocations.sort_by_key(|row| std::cmp::Reverse(row.counts.bytes));
        Ok(report)
    }

    fn add_outside(
        &mut self,
        pid: Option<u32>,
        &Access { launch, address, bytes, block, thread, .. }: &Access,
        site: usize,
    ) {
        let site = &self.by_instruction[site].site;
        self.outside_count += 1;
        let is_new =
            || !self.outside.iter().any(|known| known.site.pc == site.pc && known.site.kernel == site.kernel);
        if self.outside.len() < OUTSIDE_LISTED && is_new() {
            self.outside.push(Outside { pid, launch, address, bytes, block, thread, site: site.clone() });
        }
    }
}

/// The place of a key's row, which is added if it is new.
fn place<K: Eq + std::hash::Hash, T>(
    places: &mut HashMap<K, usize>,
    key: K,
    rows: &mut Vec<T>,
    new: impl FnOnce() -> T,
) -> usize {
    *places.entry(key).or_insert_with(|| {
        rows.push(new());
        rows.len() - 1
    })
}

#[cfg(test)]
mod tests {
    use super::sectors;

    #[test]
    fn lanes_that_share_bytes_or_sectors_count_them_once() {
        let strided = |stride: u64| {
            sectors(&mut Vec::from_iter((0..32).rev().map(|lane| (4096 + lane * stride, 4))), 32)
        };
        assert_eq!([0, 4, 8, 64].map(strided), [(4, 32), (128, 128), (128, 256), (128, 1024)]);
        assert_eq!(sectors(&mut [(30, 4), (u64::MAX, 4)], 32), (4, 96));
    }
}
