//! Brings each call together with its work, so that each has what only the other's record says.

use foldhash::HashMap;
use gpureel_format::event::{Call, Event, Kernel, Role};
use gpureel_format::{DeviceId, ProcessId, Time};

use super::sequencer::RecordUse;
use super::spool::Record;
use super::{ANY_PROCESS, JoinedEvents, Placement, times};
use crate::Result;

/// The order of the records that share a call's id.
#[derive(Clone, Copy)]
pub enum RecordRole {
    Hint,
    Call,
    Work,
}

/// What one process has under the current id.
#[derive(Default)]
struct CallAndWork {
    process: ProcessId,
    call: Option<Call>,
    /// What other records say of the call.
    hint: Call,
    /// What other records say of its kernel's grid, block and memory.
    shape: Kernel,
    work_end: Option<Time>,
    first_kernel: Option<Time>,
}

/// What the join found in the source as a whole.
#[derive(Default)]
pub struct JoinResults {
    /// Whether any kernel had its call.
    pub any_kernel_has_call: bool,
    /// How many pieces of work were left out, because their calls show their times to be impossible.
    pub impossible: u64,
    /// Whether some work could have belonged to more than one process.
    pub is_ambiguous: bool,
}

pub struct Join<'t> {
    joined_events: &'t mut JoinedEvents,
    /// `None` if the times of work are not to be checked against those of calls.
    last_call_start: Option<Time>,
    id: u64,
    groups: Vec<CallAndWork>,
    /// The process whose call was first tied to work on each GPU.
    device_owners: HashMap<DeviceId, ProcessId>,
    results: JoinResults,
}

/// Sets a field, unless it has a value other than its default.
fn set_if_unset<T: Default + PartialEq>(field: &mut T, value: T) {
    if *field == T::default() {
        *field = value;
    }
}

fn complete_call(call: &mut Call, from: &Call) {
    set_if_unset(&mut call.device, from.device);
    set_if_unset(&mut call.stream, from.stream);
    set_if_unset(&mut call.event, from.event);
    set_if_unset(&mut call.bytes, from.bytes);
}

impl<'t> Join<'t> {
    pub fn new(joined_events: &'t mut JoinedEvents, last_call_start: Option<Time>) -> Self {
        Join {
            joined_events,
            last_call_start,
            id: 0,
            groups: Vec::new(),
            device_owners: HashMap::default(),
            results: JoinResults::default(),
        }
    }

    /// Takes the next record, in the order of call ids and then of [`RecordRole`]s.
    pub fn add(&mut self, id: u64, part: u64, record: Record) -> Result<()> {
        let Record { process, mut event, .. } = record;
        if id != self.id {
            self.write_groups()?;
            self.id = id;
        }
        let device =
            Placement::of(&event).filter(|_| part == RecordRole::Work as u64).map(|work| work.device);
        let index = self.group_for(process, device);
        let group = &mut self.groups[index];
        set_if_unset(&mut group.process, process);

        let mut call_start = None;
        match &mut event {
            Event::Call(hint) if part == RecordRole::Hint as u64 => {
                complete_call(&mut group.hint, hint);
                return Ok(());
            }
            Event::Kernel(shape) if part == RecordRole::Hint as u64 => {
                group.shape = *shape;
                return Ok(());
            }
            Event::Call(call) if group.call.is_none() => {
                complete_call(call, &group.hint);
                group.call = Some(*call);
                return Ok(());
            }
            // A runtime's call shares its id with the driver's call within it. The work is the outer one's.
            Event::Call(call) => call.id = 0,
            work => {
                if let (Some(call), Some(device)) = (group.call, device) {
                    let work_start = work.span().0;
                    if self
                        .last_call_start
                        .is_some_and(|last| times::contradicts_call(work_start, call.start, last))
                    {
                        self.results.impossible += 1;
                        group.work_end.get_or_insert(call.start);
                        return Ok(());
                    }
                    call_start = Some(call.start);
                    self.device_owners.entry(device).or_insert(group.process);
                    group.add_work(work);
                }
            }
        }
        self.joined_events.push(Record { process: group.process, event, counterpart: call_start })
    }

    pub fn finish(mut self) -> Result<JoinResults> {
        self.write_groups()?;
        Ok(self.results)
    }

    /// The index of the group that a record belongs to. `device` is that of a piece of work.
    fn group_for(&mut self, process: ProcessId, device: Option<DeviceId>) -> usize {
        if let Some(device) = device.filter(|_| process == ANY_PROCESS && self.groups.len() > 1) {
            // Merged traces repeat their ids. Each process is taken to have a GPU of its own.
            self.results.is_ambiguous = true;
            let owner = self.device_owners.get(&device);
            let by_device = self.groups.iter().position(|group| Some(&group.process) == owner);
            let without_work =
                || self.groups.iter().position(|group| group.call.is_some() && group.work_end.is_none());
            if let Some(index) = by_device.or_else(without_work) {
                return index;
            }
        }
        let matches =
            |group: &CallAndWork| process == ANY_PROCESS || [process, ANY_PROCESS].contains(&group.process);
        self.groups.iter().rposition(matches).unwrap_or_else(|| {
            self.groups.push(CallAndWork::default());
            self.groups.len() - 1
        })
    }

    /// Passes on the calls that have the current id, now that all of their work has been seen.
    fn write_groups(&mut self) -> Result<()> {
        for group in self.groups.drain(..) {
            let Some(call) = group.call else { continue };
            self.results.any_kernel_has_call |= call.launches > 0;
            // The clocks disagree, and the kernel needs its number before its call comes.
            if let Some(start) = group.first_kernel.filter(|&start| start <= call.start) {
                let early = Call { start, duration: u64::MAX, ..call }.into();
                self.joined_events.by_start.push(RecordUse::Numbers.key(&early), group.process, &early)?;
            }
            self.joined_events.push(Record {
                process: group.process,
                event: call.into(),
                counterpart: group.work_end,
            })?;
        }
        Ok(())
    }
}

impl CallAndWork {
    /// Gives the call and some of its work what only the other's record says. Leaves in a kernel's `launch` its place among its call's kernels, from 1.
    fn add_work(&mut self, work: &mut Event) {
        let Some(call) = &mut self.call else { return };
        let is_first = self.work_end.is_none();
        self.work_end = self.work_end.max(Some(work.span().1));
        let mut share_bytes = |bytes: &mut u64| {
            if is_first && call.role != Role::GraphLaunch {
                set_if_unset(bytes, call.bytes);
                set_if_unset(&mut call.bytes, *bytes);
            }
        };
        let (device, stream) = match work {
            Event::Kernel(kernel) => {
                self.first_kernel.get_or_insert(kernel.start);
                call.launches = call.launches.saturating_add(1);
                kernel.launch = call.launches.into();
                // A kernel's record may repeat a grid that its call gave in work-items. A hint's grid is in blocks.
                if self.shape.grid != [0; 3] {
                    kernel.grid = self.shape.grid;
                }
                set_if_unset(&mut kernel.block, self.shape.block);
                set_if_unset(&mut kernel.dynamic_shared_bytes, self.shape.dynamic_shared_bytes);
                set_if_unset(&mut kernel.local_bytes, self.shape.local_bytes);
                set_if_unset(&mut call.role, Role::Launch);
                if call.role == Role::Launch {
                    set_if_unset(&mut call.kernel, kernel.name);
                }
                (kernel.device, kernel.stream)
            }
            Event::Memcpy(copy) => {
                share_bytes(&mut copy.bytes);
                (copy.device, copy.stream)
            }
            Event::Memset(set) => {
                share_bytes(&mut set.bytes);
                (set.device, set.stream)
            }
            Event::Barrier(barrier) => (barrier.device, barrier.stream),
            _ => return,
        };
        set_if_unset(&mut call.device, Some(device));
        set_if_unset(&mut call.stream, stream);
    }
}
