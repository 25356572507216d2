//! Chrome traces that were merged from several ranks' files, with each rank's label in front of its pids:
//! `"pid": "[TP01] 4101"`. Every rank counts its correlation ids and its GPUs from the start.

use foldhash::{HashMap, HashSet};
use gpureel_format::{DeviceId, ProcessId};

use super::builder::{ANY_PROCESS, Builder};
use super::json::Value;
use super::number;

/// A `pid` member's label, and the number after it.
pub fn split_pid(pid: &[u8]) -> (Option<&[u8]>, Option<i64>) {
    if let Some(number) = number::integer(pid) {
        return (None, Some(number));
    }
    if let Some(close) = memchr::memchr(b']', pid).filter(|_| pid.starts_with(b"[")) {
        return (Some(&pid[..=close]), number::integer(&pid[close + 1..]));
    }
    let Some(separator) = pid.iter().rposition(|byte| b" :_/".contains(byte)) else { return (None, None) };
    let label = &pid[..separator];
    let number = number::integer(&pid[separator + 1..]);
    if number.is_some() && label.iter().any(u8::is_ascii_digit) {
        (Some(label), number)
    } else {
        (None, None)
    }
}

struct Rank {
    /// The process that the rank's device work belongs to.
    process: ProcessId,
    /// By their pids. The first to appear is `process`.
    host_processes: HashMap<u32, ProcessId>,
    devices: HashMap<DeviceId, DeviceId>,
}

#[derive(Default)]
pub struct MergedRanks {
    by_label: HashMap<Box<[u8]>, Rank>,
    taken_devices: HashSet<DeviceId>,
}

impl MergedRanks {
    /// The process of an event on the host.
    pub fn host_process(&mut self, builder: &mut Builder, pid: Value<'_>) -> ProcessId {
        let (label, number) = split_pid(pid.raw());
        let pid = number.and_then(|number| u32::try_from(number).ok());
        let Some(label) = label else { return pid.map_or(ANY_PROCESS, |pid| builder.facts.process(pid)) };
        let rank = rank(&mut self.by_label, builder, label);
        let Some(pid) = pid else { return rank.process };
        let is_first = rank.host_processes.is_empty();
        *rank.host_processes.entry(pid).or_insert_with(|| {
            if is_first {
                builder.facts.set_pid(rank.process, pid);
                rank.process
            } else {
                builder.facts.new_process(pid)
            }
        })
    }

    /// The process and the GPU of an event on a device. A GPU keeps its number unless another rank has taken it.
    pub fn device(
        &mut self,
        builder: &mut Builder,
        pid: Value<'_>,
        device: DeviceId,
    ) -> (ProcessId, DeviceId) {
        let (Some(label), _) = split_pid(pid.raw()) else { return (ANY_PROCESS, device) };
        let rank = rank(&mut self.by_label, builder, label);
        let own = *rank.devices.entry(device).or_insert_with(|| {
            let mut candidates = [device].into_iter().chain((0..).map(DeviceId));
            candidates.find(|&candidate| self.taken_devices.insert(candidate)).unwrap_or(device)
        });
        (rank.process, own)
    }

    /// Gives each label's processes their rank: the label's number, or where those repeat, its place in their order.
    pub fn finish(self, builder: &mut Builder) {
        let mut ranks =
            Vec::from_iter(self.by_label.into_iter().map(|(label, rank)| (numbers(&label), label, rank)));
        ranks.sort_by(|first, second| (&first.0, &first.1).cmp(&(&second.0, &second.1)));
        let first_numbers =
            HashSet::from_iter(ranks.iter().filter_map(|(numbers, ..)| numbers.first().copied()));
        let labels_are_ranks = first_numbers.len() == ranks.len();
        let stated_size = builder.facts.rank.map_or(0, |(_, world_size)| world_size);
        let world_size = if stated_size as usize >= ranks.len() { stated_size } else { 0 };
        for (place, (numbers, _, rank)) in (0..).zip(ranks) {
            let number = if labels_are_ranks { numbers[0] } else { place };
            for process in rank.host_processes.into_values().chain([rank.process]) {
                builder.facts.merged_ranks.insert(process, (number, world_size));
            }
        }
    }
}

fn rank<'r>(by_label: &'r mut HashMap<Box<[u8]>, Rank>, builder: &mut Builder, label: &[u8]) -> &'r mut Rank {
    by_label.entry(label.into()).or_insert_with(|| Rank {
        process: builder.facts.new_process(0),
        host_processes: HashMap::default(),
        devices: HashMap::default(),
    })
}

/// The numbers in a label such as `[TP01-DP00]`.
fn numbers(label: &[u8]) -> Vec<u32> {
    let runs = label.split(|byte| !byte.is_ascii_digit());
    runs.filter_map(|digits| number::integer(digits)?.try_into().ok()).collect()
}
