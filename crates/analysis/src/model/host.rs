//! How the model follows the host: ranges, calls and waits.

use std::rc::Rc;

use gpureel_format::event::{Call, Event, Range, RangeKind, Role};
use gpureel_format::{DeviceId, FrameId, Handle, ProcessId, Result, Text, Time};

use super::streams::StreamPoint;
use super::{HostCall, IN_FLIGHT, Model, Observer, Predecessor, Site, Wait, stack_within};

/// How much later than a wait a GPU's clock may put the end of the work that it waited for.
const SKEW_NS: u64 = 10_000;

/// A call that may be waiting for a GPU.
pub(super) struct PendingWait {
    process: ProcessId,
    thread: usize,
    issue: HostCall,
    target: WaitTarget,
}

enum WaitTarget {
    Point(Rc<StreamPoint>),
    /// A whole GPU or, if the file does not say what it waits for, whatever has ended when it returns.
    Device(Option<DeviceId>),
    /// The copy that the call itself issued.
    OwnCopy,
}

impl<O: Observer> Model<'_, O> {
    #[inline]
    pub(super) fn on_host(&mut self, (process, event): &(ProcessId, Event)) -> Result<()> {
        match event {
            Event::Call(call) => self.on_call(*process, call),
            Event::Range(range) => self.on_range(*process, range),
            _ => Ok(()),
        }
    }

    fn on_range(&mut self, process: ProcessId, range: &Range) -> Result<()> {
        let thread = self.threads.index_of(process, range.thread)?;
        let traits = self.traits(range.name);
        let start = range.start;
        let end = range.start.after(range.duration);
        let in_range = self.selection.range.is_none()
            || traits.is_selected_range
            || self.threads.context(thread, start, end).is_selected_range;
        let is_too_deep = range.kind != RangeKind::Mark
            && !self.threads.open(
                thread,
                *range,
                traits.is_selected_range,
                traits.backward.is_backward(range.kind),
            );
        self.observer.range(process, range, self.selection.clip(start, end).filter(|_| in_range));
        if is_too_deep {
            self.observer.range_too_deep();
        }
        Ok(())
    }

    #[inline]
    fn on_call(&mut self, process: ProcessId, call: &Call) -> Result<()> {
        self.calls += 1;
        let start = call.start;
        let end = call.start.after(call.duration);
        let order = self.calls;
        let thread = self.threads.index_of(process, call.thread)?;
        if self.backward_stacks.contains(call.stack) {
            self.threads.mark_autograd_thread(thread);
        }
        if matches!(call.role, Role::Launch | Role::GraphLaunch) {
            self.threads.note_launch(thread, start);
        }
        let context = self.threads.context(thread, start, end);
        let stack = stack_within(context.operator.as_ref(), call.stack);
        let frame = self.lines.of(stack);
        let range = context
            .scopes
            .last()
            .filter(|_| frame == FrameId(0))
            .map_or(Text::NONE, |scope| scope.range.name);
        let issues_work = matches!(call.role, Role::Launch | Role::GraphLaunch | Role::Copy | Role::Fill);
        let mut issue = HostCall {
            start,
            end,
            thread: call.thread,
            role: call.role,
            stack,
            site: Site { frame, range, name: call.name },
            asynchronous: self.traits(call.name).asynchronous,
            selected: self.selection.clip(start, start).is_some()
                && (context.is_selected_range || self.selection.range.is_none()),
            beside_range: !context.is_selected_range
                && self.selection.clip(start, start).is_some()
                && self.threads.is_during_selection(thread, start),
            after_wait: self.threads.threads[thread].after_wait.take_if(|_| issues_work),
            order,
            context,
            stream_index: None,
            awaits: None,
        };
        self.observer.call(process, call, &issue);
        if call.result != 0 {
            return Ok(());
        }

        let key = (process, call.id);
        let event = (process, call.event);
        let mut stream_of_call = || self.streams.index_for_call(process, call.device, call.stream);
        match call.role {
            Role::Launch if call.launches == 1 => self.launches.insert(key, issue),
            Role::Launch if call.launches == 0 => self.captures.insert(key, issue),
            Role::Launch | Role::Fill => self.other_calls.insert(key, issue),
            Role::GraphLaunch => {
                if call.stream != 0 {
                    issue.stream_index = Some(stream_of_call()? as u32);
                }
                self.other_calls.insert(key, issue);
            }
            Role::Copy => {
                issue.awaits = Some(Rc::default());
                self.other_calls.insert(key, issue.clone());
                self.begin_wait(PendingWait { process, thread, issue, target: WaitTarget::OwnCopy });
            }
            Role::RecordEvent if call.event != Handle(0) => {
                let stream_index = stream_of_call()?;
                self.events.insert(event, self.streams.record(stream_index, order));
            }
            Role::StreamWait => {
                if let Some(point) = self.events.get(&event) {
                    let stream_index = stream_of_call()?;
                    self.streams.wait(stream_index, order, point.clone());
                }
            }
            Role::Wait => {
                let target = match self.events.get(&event) {
                    Some(point) => WaitTarget::Point(point.clone()),
                    None if call.stream == 0 => WaitTarget::Device(call.device),
                    None => {
                        let stream_index = stream_of_call()?;
                        WaitTarget::Point(self.streams.record(stream_index, order))
                    }
                };
                self.begin_wait(PendingWait { process, thread, issue, target });
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_wait(&mut self, waiting: PendingWait) {
        if self.waiting.len() < IN_FLIGHT {
            self.waiting.insert((waiting.issue.end, waiting.issue.order), waiting);
        }
    }

    /// Ends each wait whose call has returned, by the test `has_passed`.
    #[inline]
    pub(super) fn end_waits(&mut self, has_passed: impl Fn(Time) -> bool) {
        while let Some(first) = self.waiting.first_entry().filter(|first| has_passed(first.key().0)) {
            let waiting = first.remove();
            self.end_wait(waiting);
        }
    }

    /// Works out which work a call has waited for, and tells the observer.
    fn end_wait(&mut self, PendingWait { process, thread, issue, target }: PendingWait) {
        let has_ended =
            |done: &Predecessor| done.order <= issue.order && done.end <= issue.end.after(SKEW_NS);
        let awaited = match target {
            // Whether a wait for one stream covers the default stream's work too depends on the vendor.
            WaitTarget::Point(point) => {
                let before = self.streams.work_before(&point, 0).iter().copied();
                before.filter(|done| done.stream_index == point.stream_index || has_ended(done)).collect()
            }
            WaitTarget::Device(device) => self.streams.synchronise(process, device, has_ended),
            WaitTarget::OwnCopy => {
                match issue.awaits.as_ref().and_then(|own_copy| own_copy.get()).filter(has_ended) {
                    Some(copy) => vec![copy],
                    None => return,
                }
            }
        };
        let done = Predecessor {
            node: self.next_node(),
            end: issue.end,
            stream_index: usize::MAX,
            order: issue.order,
        };
        self.threads.note_wait(thread, done, &issue, awaited.iter().any(|work| work.end > issue.start));
        self.observer.wait(&Wait { node: done.node, process, issue: &issue, awaited: &awaited });
    }
}
