//! Brings each call together with its work, so that each has what only the other's record says.

use gpureel_format::event::{Call, Event, Kernel, Role};
use gpureel_format::{ProcessId, Time};

use super::ANY_PROCESS;
use super::sequence::Step;
use super::spool::Spool;
use crate::Result;

/// The order of the records that share a call's id.
#[derive(Clone, Copy)]
pub enum Part {
    Hint,
    Call,
    Work,
}

/// What one process has under the current id.
#[derive(Default)]
struct Group {
    process: ProcessId,
    call: Option<Call>,
    hint: Call,
    shape: Kernel,
    has_work: bool,
    first_kernel: Option<Time>,
}

pub struct Join<'s> {
    out: &'s mut Spool,
    id: u64,
    groups: Vec<Group>,
    any_tied: bool,
}

/// Gives a field that is zero another's value.
fn fill<T: Default + PartialEq>(field: &mut T, value: T) {
    if *field == T::default() {
        *field = value;
    }
}

fn fill_call(call: &mut Call, from: &Call) {
    fill(&mut call.device, from.device);
    fill(&mut call.stream, from.stream);
    fill(&mut call.event, from.event);
    fill(&mut call.bytes, from.bytes);
}

impl<'s> Join<'s> {
    pub fn new(out: &'s mut Spool) -> Self {
        Join { out, id: 0, groups: Vec::new(), any_tied: false }
    }

    pub fn take(&mut self, id: u64, part: u64, process: ProcessId, mut event: Event) -> Result<()> {
        if id != self.id {
            self.close()?;
            self.id = id;
        }
        let matches =
            |group: &Group| process == ANY_PROCESS || [process, ANY_PROCESS].contains(&group.process);
        let place = self.groups.iter().rposition(matches).unwrap_or_else(|| {
            self.groups.push(Group::default());
            self.groups.len() - 1
        });
        let group = &mut self.groups[place];
        fill(&mut group.process, process);

        match &mut event {
            Event::Call(hint) if part == Part::Hint as u64 => {
                fill_call(&mut group.hint, hint);
                return Ok(());
            }
            Event::Kernel(shape) if part == Part::Hint as u64 => {
                group.shape = *shape;
                return Ok(());
            }
            Event::Call(call) if group.call.is_none() => {
                fill_call(call, &group.hint);
                group.call = Some(*call);
                return Ok(());
            }
            // A runtime's call shares its id with the driver's call within it. The work is the outer one's.
            Event::Call(call) => call.id = 0,
            work => group.tie(work),
        }
        Ok(self.out.push(Step::Event.key(&event), group.process, &event)?)
    }

    /// Gives whether any kernel had its call.
    pub fn finish(mut self) -> Result<bool> {
        self.close()?;
        Ok(self.any_tied)
    }

    fn close(&mut self) -> Result<()> {
        for group in self.groups.drain(..) {
            let Some(call) = group.call else { continue };
            self.any_tied |= call.launches > 0;
            // The clocks disagree, and the kernel needs its number before its call comes.
            if let Some(start) = group.first_kernel.filter(|&start| start <= call.start) {
                let early = Call { start, duration: u64::MAX, ..call }.into();
                self.out.push(Step::Numbers.key(&early), group.process, &early)?;
            }
            self.out.push(Step::Event.key(&call.into()), group.process, &call.into())?;
        }
        Ok(())
    }
}

impl Group {
    /// Leaves in a kernel's `launch` its place among its call's kernels, from 1.
    fn tie(&mut self, work: &mut Event) {
        let Some(call) = &mut self.call else { return };
        let is_first = !std::mem::replace(&mut self.has_work, true);
        let mut share_bytes = |bytes: &mut u64| {
            if is_first && call.role != Role::GraphLaunch {
                fill(bytes, call.bytes);
                fill(&mut call.bytes, *bytes);
            }
        };
        let (device, stream) = match work {
            Event::Kernel(kernel) => {
                self.first_kernel.get_or_insert(kernel.start);
                call.launches = call.launches.saturating_add(1);
                kernel.launch = call.launches.into();
                fill(&mut kernel.grid, self.shape.grid);
                fill(&mut kernel.block, self.shape.block);
                fill(&mut kernel.dynamic_shared_bytes, self.shape.dynamic_shared_bytes);
                fill(&mut kernel.local_bytes, self.shape.local_bytes);
                fill(&mut call.role, Role::Launch);
                if call.role == Role::Launch {
                    fill(&mut call.kernel, kernel.name);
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
        fill(&mut call.device, Some(device));
        fill(&mut call.stream, stream);
    }
}
