//! How the model follows the host: ranges, calls and waits.

use std::rc::Rc;

use gpureel_format::event::{Call, Event, Range, RangeKind, Role};
use gpureel_format::{DeviceId, FrameId, Handle, ProcessId, Result, Text, Time};

use super::lanes::Mark;
use super::{Done, IN_FLIGHT, Issue, Model, Observer, Site, Wait};

/// How much later than a wait a GPU's clock may put the end of the work that it waited for.
const SKEW_NS: u64 = 10_000;

/// A call that may be waiting for a GPU.
pub(super) struct Waiting {
    process: ProcessId,
    thread: usize,
    issue: Issue,
    target: Target,
}

enum Target {
    Mark(Rc<Mark>),
    /// A whole GPU or, if the file does not say what it waits for, whatever has ended when it returns.
    Device(Option<DeviceId>),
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
        let (thread, traits) = (self.threads.find(process, range.thread)?, self.traits(range.name));
        let (start, end) = (range.start, range.start.after(range.duration));
        let in_range = self.selection.range.is_none()
            || traits.chosen
            || self.threads.context(thread, start, end).chosen;
        let is_too_deep = range.kind != RangeKind::Mark
            && !self.threads.open(thread, *range, traits.chosen, traits.backward.is_backward(range.kind));
        self.observer.range(process, range, self.selection.cut(start, end).filter(|_| in_range));
        if is_too_deep {
            self.observer.range_too_deep();
        }
        Ok(())
    }

    #[inline]
    fn on_call(&mut self, process: ProcessId, call: &Call) -> Result<()> {
        self.calls += 1;
        let (start, end, order) = (call.start, call.start.after(call.duration), self.calls);
        let thread = self.threads.find(process, call.thread)?;
        if self.backward_stacks.contains(call.stack) {
            self.threads.mark_helper(thread);
        }
        if matches!(call.role, Role::Launch | Role::GraphLaunch) {
            self.threads.launches(thread, start);
        }
        let (context, frame) = (self.threads.context(thread, start, end), self.lines.of(call.stack));
        let range =
            context.scopes.last().filter(|_| frame == FrameId(0)).map_or(Text::NONE, |it| it.range.name);
        let issues_work = matches!(call.role, Role::Launch | Role::GraphLaunch | Role::Copy | Role::Fill);
        let mut issue = Issue {
            start,
            end,
            thread: call.thread,
            role: call.role,
            stack: call.stack,
            site: Site { frame, range, name: call.name },
            asynchronous: self.traits(call.name).asynchronous,
            selected: self.selection.cut(start, start).is_some()
                && (context.chosen || self.selection.range.is_none()),
            beside_range: !context.chosen
                && self.selection.cut(start, start).is_some()
                && self.threads.is_during_selection(thread, start),
            after_wait: self.threads.threads[thread].after_wait.take_if(|_| issues_work),
            order,
            context,
            lane: None,
            awaits: None,
        };
        self.observer.call(process, call, &issue);
        if call.result != 0 {
            return Ok(());
        }

        let (key, event) = ((process, call.id), (process, call.event));
        let mut lane = || self.lanes.named(process, call.device, call.stream);
        match call.role {
            Role::Launch if call.launches == 1 => self.launches.insert(key, issue),
            Role::Launch if call.launches == 0 => self.captures.insert(key, issue),
            Role::Launch | Role::Fill => self.others.insert(key, issue),
            Role::GraphLaunch => {
                issue.lane = (call.stream != 0).then(lane).transpose()?.map(|lane| lane as u32);
                self.others.insert(key, issue);
            }
            Role::Copy => {
                issue.awaits = Some(Rc::default());
                self.others.insert(key, issue.clone());
                self.begin_wait(Waiting { process, thread, issue, target: Target::OwnCopy });
            }
            Role::RecordEvent if call.event != Handle(0) => {
                let lane = lane()?;
                self.events.insert(event, self.lanes.record(lane, order));
            }
            Role::StreamWait => {
                if let Some(mark) = self.events.get(&event) {
                    let lane = lane()?;
                    self.lanes.wait(lane, order, mark.clone());
                }
            }
            Role::Wait => {
                let target = match self.events.get(&event) {
                    Some(mark) => Target::Mark(mark.clone()),
                    None if call.stream == 0 => Target::Device(call.device),
                    None => {
                        let lane = lane()?;
                        Target::Mark(self.lanes.record(lane, order))
                    }
                };
                self.begin_wait(Waiting { process, thread, issue, target });
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_wait(&mut self, waiting: Waiting) {
        if self.waiting.len() < IN_FLIGHT {
            self.waiting.insert((waiting.issue.end, waiting.issue.order), waiting);
        }
    }

    #[inline]
    pub(super) fn end_waits(&mut self, has_passed: impl Fn(Time) -> bool) {
        while let Some(first) = self.waiting.first_entry().filter(|first| has_passed(first.key().0)) {
            let waiting = first.remove();
            self.end_wait(waiting);
        }
    }

    fn end_wait(&mut self, Waiting { process, thread, issue, target }: Waiting) {
        let has_ended = |done: &Done| done.order <= issue.order && done.end <= issue.end.after(SKEW_NS);
        let awaited = match target {
            // Whether a wait for one stream covers the default stream's work too depends on the vendor.
            Target::Mark(mark) => {
                let before = self.lanes.resolve(&mark, 0).iter().copied();
                before.filter(|done| done.lane == mark.lane || has_ended(done)).collect()
            }
            Target::Device(device) => self.lanes.synchronise(process, device, has_ended),
            Target::OwnCopy => match issue.awaits.as_ref().and_then(|it| it.get()).filter(has_ended) {
                Some(copy) => vec![copy],
                None => return,
            },
        };
        let done = Done { node: self.next_node(), end: issue.end, lane: usize::MAX, order: issue.order };
        self.threads.waited(thread, done, &issue, awaited.iter().any(|it| it.end > issue.start));
        self.observer.wait(&Wait { node: done.node, process, issue: &issue, awaited: &awaited });
    }
}
