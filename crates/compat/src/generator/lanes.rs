//! The generator's lanes, which are numbered in the order in which they appear.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::io;

use gpureel_formats::rtg::Caller;
use serde_json::json;

use super::events::{Events, Place};

/// Each is a process of the viewer's, with this pid, unless lanes are grouped by their real process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Gpu = 0,
    Hsa = 1,
    Hip = 2,
}

impl Group {
    fn word(self) -> &'static str {
        ["GPU", "HSA", "HIP"][self as usize]
    }
}

#[derive(Default)]
pub struct Lanes {
    by_process: bool,
    pids: BTreeSet<u32>,
    /// HSA's threads, then HIP's.
    threads: [HashMap<Caller, u64>; 2],
    agents: HashMap<(u32, u64), u64>,
    copy_agents: HashMap<(u32, u64), u64>,
    queues: HashMap<u64, HashMap<u64, u64>>,
    /// Each lane's group, real pid and label.
    labels: BTreeMap<Place, (Group, u32, String)>,
}

fn number<K: Hash + Eq>(numbers: &mut HashMap<K, u64>, key: K) -> u64 {
    let next = numbers.len() as u64;
    *numbers.entry(key).or_insert(next)
}

impl Lanes {
    pub fn new(by_process: bool) -> Lanes {
        Lanes { by_process, ..Lanes::default() }
    }

    pub fn host(&mut self, group: Group, caller: Caller) -> Place {
        let first = if group == Group::Hip { 10_000_001 } else { 100_001 };
        let tid = first + number(&mut self.threads[usize::from(group == Group::Hip)], caller);
        self.lane(group, caller.pid, tid, || caller.tid.to_string())
    }

    pub fn queue(&mut self, pid: u32, agent: u64, queue: u64) -> Place {
        let agent = number(&mut self.agents, (pid, agent));
        let queue = number(self.queues.entry(agent).or_default(), queue);
        self.lane(Group::Gpu, pid, agent * 1000 + queue + 1, || format!("{agent}.{queue}"))
    }

    pub fn copies(&mut self, pid: u32, agent: u64) -> Place {
        let agent = number(&mut self.copy_agents, (pid, agent));
        self.lane(Group::Gpu, pid, agent * 1000, || format!("{agent}.copy"))
    }

    fn lane(&mut self, group: Group, pid: u32, tid: u64, label: impl FnOnce() -> String) -> Place {
        self.pids.insert(pid);
        let place = (if self.by_process { pid.into() } else { group as i64 }, Some(tid));
        self.labels.entry(place).or_insert_with(|| (group, pid, label()));
        place
    }

    /// Names every lane that has been used.
    pub fn describe(&self, events: &mut Events<'_>) -> io::Result<()> {
        if self.by_process {
            self.pids
                .iter()
                .try_for_each(|&pid| events.name_process(pid.into(), &format!("Process {pid}")))?;
        } else {
            (0..)
                .zip(["GPU Activity", "HSA API Activity", "HIP API Activity"])
                .try_for_each(|(pid, name)| events.name_process(pid, name))?;
            (0..3).try_for_each(|pid| {
                events.metadata("process_sort_index", (pid, None), json!({"sort_index": pid}))
            })?;
        }
        for (&place, (group, pid, label)) in &self.labels {
            let label = if *group == Group::Gpu || self.pids.len() == 1 {
                label.clone()
            } else {
                format!("{pid}.{label}")
            };
            let label = if self.by_process { format!("{} {label}", group.word()) } else { label };
            events.metadata("thread_name", place, json!({"name": label}))?;
            events.metadata("thread_sort_index", place, json!({"sort_index": place.1}))?;
        }
        Ok(())
    }
}
