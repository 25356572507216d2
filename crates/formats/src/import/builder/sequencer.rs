//! Writes events in the order of their starts, giving launches their numbers, calls their stacks and tensors their makers.

use std::io::Write;

use foldhash::HashMap;
use gpureel_format::event::{Call, Event, OutOfMemory, RangeKind, Role, Tensor};
use gpureel_format::{FrameId, ProcessId, StackId, Text, Time, Writer};

use super::operators::{Operators, Origin};
use super::owner;
use super::spool::Record;
use super::validator::WorkValidator;
use crate::Result;
use crate::sorter::Key;

pub const MAX_FRAMES: usize = 1024;

/// What a spooled record is for. Of two with one start and duration, the earlier here comes first.
#[derive(Clone, Copy)]
pub enum RecordUse {
    /// A copy of a call, which takes its launch numbers early.
    Numbers,
    /// A range whose name is a frame's id.
    Frame,
    /// A range whose name is a stack's id.
    Stack,
    Event,
}

impl RecordUse {
    /// What encloses comes before what it encloses.
    pub fn key(self, event: &Event) -> Key {
        let (start, end) = event.span();
        [start.0, !end.0, self as u64]
    }
}

/// A frame or a whole stack that a thread is within. Only those with a call in them are written.
struct Scope {
    end: Time,
    frame: FrameId,
    stack: Option<StackId>,
    /// The innermost module among it and the frames around it.
    module: Text,
}

#[derive(Default)]
struct Thread {
    scopes: Vec<Scope>,
    is_used: bool,
}

/// The launch numbers that have been reserved for one call.
struct LaunchNumbers {
    first: u64,
    /// How many records, of the call and of its kernels, have yet to ask for them.
    to_come: u64,
}

pub struct Sequencer<'w, W> {
    writer: &'w mut Writer<W>,
    validator: &'w mut WorkValidator,
    zero: Time,
    /// Without any tie between calls and kernels, each launch is taken to have issued one.
    any_kernel_has_call: bool,
    /// The last launch number that each process has been given.
    last_launches: HashMap<ProcessId, u64>,
    /// For each call in flight, by its id.
    numbered: HashMap<(ProcessId, u64), LaunchNumbers>,
    threads: HashMap<(ProcessId, u32), Thread>,
    operators: Operators,
    /// The names of the operators that only ask for a tensor.
    allocating_operators: Vec<Text>,
}

impl<'w, W: Write> Sequencer<'w, W> {
    pub fn new(
        writer: &'w mut Writer<W>,
        validator: &'w mut WorkValidator,
        zero: Time,
        any_kernel_has_call: bool,
        allocating_operators: Vec<Text>,
    ) -> Self {
        Sequencer {
            writer,
            validator,
            zero,
            any_kernel_has_call,
            last_launches: HashMap::default(),
            numbered: HashMap::default(),
            threads: HashMap::default(),
            operators: Operators::default(),
            allocating_operators,
        }
    }

    /// Takes the next record, in the order of [`RecordUse::key`].
    pub fn add(&mut self, [_, not_end, step]: Key, record: Record) -> Result<()> {
        let process = owner(record.process);
        let mut event = record.event;
        let rebase = |time: &mut Time, zero| *time = Time(time.since(zero));
        match &mut event {
            Event::Call(call) if step == RecordUse::Numbers as u64 => {
                self.reserve_launch_numbers(process, call);
                return Ok(());
            }
            Event::Range(range) if step != RecordUse::Event as u64 => {
                let scopes = &mut self.threads.entry((process, range.thread)).or_default().scopes;
                while scopes.pop_if(|scope| scope.end <= range.start).is_some() {}
                if scopes.len() < MAX_FRAMES {
                    // It may have begun before the first event, and so have had its start moved.
                    let end = Time(Time(!not_end).since(self.zero));
                    let stack = (step == RecordUse::Stack as u64).then_some(StackId(range.name.0));
                    let outer_module = scopes.last().map_or(Text::NONE, |outer| outer.module);
                    let module = if range.module == Text::NONE { outer_module } else { range.module };
                    scopes.push(Scope { end, frame: FrameId(range.name.0), stack, module });
                }
                return Ok(());
            }
            Event::Range(range) if range.kind == RangeKind::Operator => {
                let own =
                    self.origin((process, range.thread), range.start, range.duration, range.sequence != 0);
                self.operators.begin(process, range, own);
            }
            Event::Range(range) => self.threads.entry((process, range.thread)).or_default().is_used = true,
            Event::Tensor(Tensor { start, thread, operator, stack, module, forward, .. })
            | Event::OutOfMemory(OutOfMemory { start, thread, operator, stack, module, forward, .. }) => {
                let own = self.origin((process, *thread), *start, 0, true);
                let only_allocates = |name| self.allocating_operators.contains(&name);
                let maker = self.operators.maker((process, *thread), *start, own, only_allocates);
                (*operator, *stack, *module, *forward) =
                    (maker.operator, maker.stack, maker.module, maker.forward);
            }
            Event::Call(call) => {
                self.number_call(process, call);
                let Origin { stack, .. } =
                    self.origin((process, call.thread), call.start, call.duration, true);
                call.stack = if call.stack == StackId::NONE { stack } else { call.stack };
            }
            Event::Kernel(kernel) => {
                if kernel.launch != 0 {
                    kernel.launch += self.take_first_launch(process, kernel.call).saturating_sub(1);
                }
                rebase(&mut kernel.enqueued, self.zero);
            }
            Event::Barrier(barrier) => rebase(&mut barrier.enqueued, self.zero),
            _ => {}
        }
        let launches = || self.last_launches.get(&process).copied().unwrap_or(0);
        match &mut event {
            Event::Tensor(tensor) => {
                tensor.launches = launches();
                self.operators.number(process, tensor);
            }
            Event::TensorEnd(end) => {
                end.launches = launches();
                self.operators.number_end(process, end);
            }
            _ => {}
        }
        self.validator.write(self.writer, Record { event, ..record })
    }

    /// Gives the threads that have events.
    pub fn finish(self) -> Vec<(ProcessId, u32)> {
        let mut used =
            Vec::from_iter(self.threads.into_iter().filter(|(_, thread)| thread.is_used).map(|(key, _)| key));
        used.sort();
        used
    }

    fn number_call(&mut self, process: ProcessId, call: &mut Call) {
        if call.launches > 0 {
            self.reserve_launch_numbers(process, call);
            call.launch = self.take_first_launch(process, call.id);
        } else if !self.any_kernel_has_call && call.role == Role::Launch && call.result == 0 {
            let last = self.last_launches.entry(process).or_default();
            *last += 1;
            call.launch = *last;
            call.launches = 1;
        }
    }

    fn reserve_launch_numbers(&mut self, process: ProcessId, call: &Call) {
        self.numbered.entry((process, call.id)).or_insert_with(|| {
            let last = self.last_launches.entry(process).or_default();
            let count = u64::from(call.launches);
            *last += count;
            LaunchNumbers { first: *last - count + 1, to_come: count + 1 }
        });
    }

    /// The first launch number of a call, or 0. It is forgotten once the call and all of its kernels have asked.
    fn take_first_launch(&mut self, process: ProcessId, call: u64) -> u64 {
        let Some(LaunchNumbers { first, to_come }) = self.numbered.get_mut(&(process, call)) else {
            return 0;
        };
        *to_come -= 1;
        let first = *first;
        if *to_come == 0 {
            self.numbered.remove(&(process, call));
        }
        first
    }

    /// What the frames that a thread is within say of an event. Its stack is written only if it is wanted.
    fn origin(&mut self, thread: (ProcessId, u32), start: Time, duration: u64, wants_stack: bool) -> Origin {
        let thread = self.threads.entry(thread).or_default();
        thread.is_used = true;
        let has_ended = |scope: &mut Scope| scope.end < start || scope.end == start && duration > 0;
        while thread.scopes.pop_if(has_ended).is_some() {}
        let module = thread.scopes.last().map_or(Text::NONE, |scope| scope.module);
        let mut stack = StackId::NONE;
        if wants_stack {
            let known = thread.scopes.iter().rposition(|scope| scope.stack.is_some()).unwrap_or(0);
            for scope in thread.scopes.iter_mut().skip(known) {
                stack = *scope.stack.get_or_insert_with(|| self.writer.intern_stack(stack, scope.frame));
            }
        }
        Origin { stack, module, ..Origin::default() }
    }
}
