//! The pass over a file's events that fills in a [`Report`].

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;

use gpureel_analysis::{Moment, Tensors};
use gpureel_format::event::{Access, AccessKind, Event, Inspection};
use gpureel_format::fact::Vendor;
use gpureel_format::{Class, ProcessId, Reel, Result, Select, Text};

use super::{
    Counts, KernelReport, OutsideAccess, Report, RequestBytes, Site, SiteReport, TouchedAllocation,
    TouchedTensor,
};

/// How many accesses outside every allocation are listed.
const OUTSIDE_LISTED: usize = 16;

impl Report {
    /// Reads the instrumented launches whose numbers lie within `wanted`, which includes both of its ends.
    pub fn of(reel: &Reel, wanted: (u64, u64), demangle: impl Fn(Text) -> String) -> Result<Report> {
        let (first_wanted, last_wanted) = wanted;
        let mut builder = ReportBuilder::new(reel, &demangle);
        let select = Select { class: Some(Class::Inspection), launches: Some(wanted), ..Select::default() };
        let mut events = reel.events(select);
        while let Some((process, event)) = events.read()? {
            let request_id = match &event {
                Event::Access(access) => Some(RequestId::of(process, access)),
                _ => None,
            };
            builder.end_request_unless(request_id);
            let is_wanted =
                event.launches().is_some_and(|(launch, _)| (first_wanted..=last_wanted).contains(&launch));
            match event {
                Event::Inspection(inspection) if is_wanted => builder.add_launch(process, &inspection),
                Event::Access(access) if is_wanted => {
                    builder.add_access(process, &access);
                    builder.add_to_tensor(process, &access)?;
                }
                _ => {}
            }
        }
        Ok(builder.finish())
    }
}

/// Where a launch is counted in the report.
#[derive(Clone, Copy)]
struct LaunchRows {
    in_by_launch: usize,
    in_by_kernel: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct RequestId {
    process: ProcessId,
    launch: u64,
    request: u64,
}

impl RequestId {
    fn of(process: ProcessId, access: &Access) -> RequestId {
        RequestId { process, launch: access.launch, request: access.request }
    }
}

/// The request whose accesses are being read. They lie together in the file.
struct OpenRequest {
    id: RequestId,
    launch: LaunchRows,
    instruction_row: usize,
}

struct ReportBuilder<'r> {
    reel: &'r Reel,
    demangle: &'r dyn Fn(Text) -> String,
    report: Report,
    pids: HashMap<ProcessId, u32>,
    /// By process and launch number.
    launch_rows: HashMap<(ProcessId, u64), LaunchRows>,
    /// By name.
    kernel_rows: HashMap<Text, usize>,
    /// By the kernel's row and the program counter.
    instruction_rows: HashMap<(usize, u64), usize>,
    /// By process, address and size.
    allocation_rows: HashMap<(ProcessId, u64, u64), usize>,
    /// Each process's, with the launch that it has been moved to.
    tensors: HashMap<ProcessId, (Tensors<'r>, u64)>,
    /// By process and the tensor's number.
    tensor_rows: HashMap<(ProcessId, u64), usize>,
    request: Option<OpenRequest>,
    /// The address and size of each lane's access in the open request.
    lanes: Vec<(u64, u32)>,
}

impl<'r> ReportBuilder<'r> {
    fn new(reel: &'r Reel, demangle: &'r dyn Fn(Text) -> String) -> Self {
        let is_amd = reel.facts().devices.iter().any(|device| device.vendor == Vendor::Amd);
        ReportBuilder {
            reel,
            demangle,
            report: Report { sector_bytes: if is_amd { 64 } else { 32 }, ..Report::default() },
            pids: reel.facts().processes.iter().map(|process| (process.id, process.pid)).collect(),
            launch_rows: HashMap::new(),
            kernel_rows: HashMap::new(),
            instruction_rows: HashMap::new(),
            allocation_rows: HashMap::new(),
            tensors: HashMap::new(),
            tensor_rows: HashMap::new(),
            request: None,
            lanes: Vec::new(),
        }
    }

    fn add_launch(&mut self, process: ProcessId, inspection: &Inspection) {
        let report = &mut self.report;
        if inspection.skipped != Text::NONE {
            *report.skipped.entry(self.reel.text(inspection.skipped).into()).or_default() += 1;
            return;
        }
        let row = KernelReport {
            name: (self.demangle)(inspection.kernel),
            process: process.0,
            pid: self.pids.get(&process).copied(),
            launch: inspection.launch,
            ..KernelReport::default()
        };
        let in_by_kernel =
            row_index(&mut self.kernel_rows, inspection.kernel, &mut report.by_kernel, || row.clone());
        let in_by_launch = report.by_launch.len();
        report.by_launch.push(row);
        self.launch_rows.insert((process, inspection.launch), LaunchRows { in_by_launch, in_by_kernel });

        report.by_launch[in_by_launch].add(inspection);
        report.by_kernel[in_by_kernel].add(inspection);
        report.dropped = report.dropped.saturating_add(inspection.dropped);
        report.unseen = report.unseen.saturating_add(inspection.unseen);
        report.is_cut |= inspection.is_cut;
    }

    fn add_access(&mut self, process: ProcessId, access: &Access) {
        let Some(&launch) = self.launch_rows.get(&(process, access.launch)) else { return };
        let instruction_row = self.instruction_row(launch.in_by_kernel, access);
        self.report.by_instruction[instruction_row].counts.add_one(access);
        // A scalar load is made once for a whole wave, so it has nothing to coalesce.
        if access.kind != AccessKind::ScalarLoad {
            self.request = Some(OpenRequest { id: RequestId::of(process, access), launch, instruction_row });
            self.lanes.push((access.address, access.bytes));
        }
        let pid = self.report.by_launch[launch.in_by_launch].pid;
        if access.allocation == 0 {
            self.add_outside(pid, access, instruction_row);
        } else {
            self.add_to_allocation(process, pid, access);
        }
    }

    fn instruction_row(&mut self, kernel_row: usize, access: &Access) -> usize {
        let new_row = || {
            let site = Site {
                kernel: self.report.by_kernel[kernel_row].name.clone(),
                pc: access.pc,
                kind: access.kind.label(),
                instruction: optional_text(self.reel, access.instruction),
                file: optional_text(self.reel, access.file),
                line: Some(access.line).filter(|&line| line > 0),
            };
            SiteReport { site, counts: Counts::default() }
        };
        row_index(
            &mut self.instruction_rows,
            (kernel_row, access.pc),
            &mut self.report.by_instruction,
            new_row,
        )
    }

    fn add_to_allocation(&mut self, process: ProcessId, pid: Option<u32>, access: &Access) {
        let start = access.address.saturating_sub(access.allocation);
        let end = start.saturating_add(access.bytes.into());
        let new_row = || TouchedAllocation {
            pid,
            address: access.allocation,
            allocation_bytes: access.allocation_bytes,
            variable: optional_text(self.reel, access.variable).map(|_| (self.demangle)(access.variable)),
            offsets: (start, start),
            counts: Counts::default(),
        };
        let key = (process, access.allocation, access.allocation_bytes);
        let row = row_index(&mut self.allocation_rows, key, &mut self.report.allocations, new_row);
        let TouchedAllocation { offsets: (lowest, past_highest), counts, .. } =
            &mut self.report.allocations[row];
        *lowest = start.min(*lowest);
        *past_highest = end.max(*past_highest);
        counts.add_one(access);
    }

    fn add_to_tensor(&mut self, process: ProcessId, access: &Access) -> Result<()> {
        let (tensors, launch) =
            self.tensors.entry(process).or_insert_with(|| (Tensors::new(self.reel, process), 0));
        if std::mem::replace(launch, access.launch) != access.launch {
            tensors.go_to(Moment::Launch(access.launch))?;
        }
        let Some(tensor) = tensors.at(access.address) else { return Ok(()) };
        let start = access.address - tensor.address;
        let new_row = || TouchedTensor {
            pid: self.pids.get(&process).copied(),
            tensor: tensors.describe(tensor),
            offsets: (start, start),
            counts: Counts::default(),
        };
        let row =
            row_index(&mut self.tensor_rows, (process, tensor.number), &mut self.report.tensors, new_row);
        let TouchedTensor { offsets: (lowest, past_highest), counts, .. } = &mut self.report.tensors[row];
        *lowest = start.min(*lowest);
        *past_highest = start.saturating_add(access.bytes.into()).max(*past_highest);
        counts.add_one(access);
        Ok(())
    }

    /// Counts an access outside every allocation, and lists it if it is its instruction's first.
    fn add_outside(&mut self, pid: Option<u32>, access: &Access, instruction_row: usize) {
        let &Access { launch, address, bytes, block, thread, .. } = access;
        let Report { by_instruction, outside, outside_count, .. } = &mut self.report;
        let site = &by_instruction[instruction_row].site;
        *outside_count += 1;
        let is_listed =
            || outside.iter().any(|known| known.site.pc == site.pc && known.site.kernel == site.kernel);
        if outside.len() < OUTSIDE_LISTED && !is_listed() {
            outside.push(OutsideAccess { pid, launch, address, bytes, block, thread, site: site.clone() });
        }
    }

    /// Counts the open request towards coalescing, unless the `next` event belongs to it too.
    fn end_request_unless(&mut self, next: Option<RequestId>) {
        let Some(request) = self.request.take_if(|open| Some(open.id) != next) else { return };
        let bytes = request_bytes(&mut self.lanes, self.report.sector_bytes);
        self.report.by_launch[request.launch.in_by_launch].counts.add_request(bytes);
        self.report.by_kernel[request.launch.in_by_kernel].counts.add_request(bytes);
        self.report.by_instruction[request.instruction_row].counts.add_request(bytes);
        self.lanes.clear();
    }

    fn finish(mut self) -> Report {
        self.end_request_unless(None);
        let mut report = self.report;
        report.by_launch.sort_by_key(|row| row.launch);
        report.by_kernel.sort_by_key(|row| Reverse(row.counts.bytes));
        report.by_instruction.sort_by_key(|row| Reverse(row.counts.requests.in_sectors));
        report.allocations.sort_by_key(|row| Reverse(row.counts.bytes));
        report.tensors.sort_by_key(|row| Reverse(row.counts.bytes));
        report
    }
}

fn optional_text(reel: &Reel, text: Text) -> Option<String> {
    Some(reel.text(text).into_owned()).filter(|text| !text.is_empty())
}

/// The index of a key's row, which is added if it is new.
fn row_index<K: Eq + Hash, T>(
    indices: &mut HashMap<K, usize>,
    key: K,
    rows: &mut Vec<T>,
    new_row: impl FnOnce() -> T,
) -> usize {
    *indices.entry(key).or_insert_with(|| {
        rows.push(new_row());
        rows.len() - 1
    })
}

/// Measures a request, given the address and size of each lane's access.
fn request_bytes(lanes: &mut [(u64, u32)], sector_bytes: u64) -> RequestBytes {
    lanes.sort_unstable();
    RequestBytes {
        asked: bytes_covered(lanes, 1).next_multiple_of(sector_bytes),
        in_sectors: bytes_covered(lanes, sector_bytes),
    }
}

/// The total size of the aligned units that the accesses, which are sorted, touch. Each unit counts once.
fn bytes_covered(accesses: &[(u64, u32)], unit_bytes: u64) -> u64 {
    let mut units = 0;
    let mut counted_to = 0;
    for &(address, bytes) in accesses {
        let start = (address / unit_bytes).max(counted_to);
        let end = address.saturating_add(bytes.into()).div_ceil(unit_bytes).max(counted_to);
        units += end - start;
        counted_to = end;
    }
    units * unit_bytes
}

#[cfg(test)]
mod tests {
    fn sectors(lanes: &mut [(u64, u32)], sector_bytes: u64) -> (u64, u64) {
        let bytes = super::request_bytes(lanes, sector_bytes);
        (bytes.asked, bytes.in_sectors)
    }

    #[test]
    fn lanes_that_share_bytes_or_sectors_count_them_once() {
        let strided = |stride: u64| {
            sectors(&mut Vec::from_iter((0..32).rev().map(|lane| (4096 + lane * stride, 4))), 32)
        };
        assert_eq!([0, 4, 8, 64].map(strided), [(32, 32), (128, 128), (128, 256), (128, 1024)]);
        assert_eq!(sectors(&mut [(30, 4), (u64::MAX, 4)], 32), (32, 96));
    }
}
