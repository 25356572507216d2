//! How the model follows the GPUs: each piece of work is joined to its call, its ranges and its stream.

use gpureel_format::event::{Event, Memory, Role};
use gpureel_format::{ProcessId, Result, Text, Time};

use super::feed::Feed;
use super::threads::Scope;
use super::{Done, Issue, LOOKAHEAD_NS, Model, Node, Observer, Projection, Purpose, Site, Work};

impl<O: Observer> Model<'_, O> {
    #[inline]
    pub(super) fn on_device(&mut self, (process, event): &(ProcessId, Event), host: &mut Feed) -> Result<()> {
        let (device, stream, call, enqueued, name, origin) = match event {
            Event::Kernel(it) => (it.device, it.stream, it.call, it.enqueued, it.name, it.origin),
            Event::Memcpy(it) => (it.device, it.stream, it.call, it.enqueued, Text::NONE, 0),
            Event::Memset(it) => (it.device, it.stream, it.call, it.enqueued, Text::NONE, 0),
            Event::Counter(counter) => {
                self.observer.counter(*process, counter);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let (process, (start, end)) = (*process, event.span());
        let issue = if call == 0 { None } else { self.issue_of((process, call), start, host)? };
        let origin = if origin == 0 { None } else { self.captures.get(&(process, origin)).cloned() };
        let (issue, origin) = (issue.as_ref(), origin.as_ref());
        let purpose = if let Event::Memcpy(_) = event { Purpose::Copy } else { self.traits(name).purpose };

        let lane = self.lanes.find(process, device, stream)?;
        let done = Done { node: self.next_node(), end, lane, order: issue.map_or(0, |it| it.order) };
        self.edges.clear();
        let previous = self.lanes.run(done, &mut self.edges);
        if let Some(issue) = issue {
            self.tell_call(issue, event, done);
        }
        // HIP holds some copies back, inside their calls, until the work before them has ended. That is no delay of the host's.
        let is_held = |it: &Issue| {
            it.role == Role::Copy
                && self.edges.iter().map(|it| it.0).chain(previous).any(|before| before.end > it.start)
        };
        let is_as_called = enqueued == Time(0) || issue.is_some_and(is_held);
        let issued = if is_as_called { issue.map(|it| it.start) } else { Some(enqueued) };
        let issued = issued.map(|issued| issued.min(start));
        let queue_depth = issued.map_or(0, |issued| self.lanes.queue_depth(lane, issued, start));

        let in_range =
            self.selection.range.is_none() || issue.iter().chain(&origin).any(|it| it.context.chosen);
        let selected = self.selection.cut(start, end).filter(|_| in_range);
        let stream = self.lanes.streams[lane];
        let (mut is_first, mut idle_since) = (false, None);
        self.projections.clear();
        if let Some(span) = selected {
            is_first = self.project(done.node, span, issue, origin);
            idle_since = self.occupy(stream.gpu, span).filter(|_| !is_first);
        }

        let (stack, site) = origin.or(issue).map(|it| (it.stack, it.site)).unwrap_or_default();
        self.observer.work(&Work {
            node: done.node,
            event,
            lane,
            stream,
            start,
            end,
            purpose,
            issue,
            issued,
            stack,
            site: if name == Text::NONE { site } else { Site { name, ..site } },
            ranges: &self.projections,
            previous,
            awaited: &self.edges,
            queue_depth,
            selected,
            is_first,
            idle_since,
        });
        Ok(())
    }

    #[inline]
    fn issue_of(&mut self, key: (ProcessId, u64), start: Time, host: &mut Feed) -> Result<Option<Issue>> {
        loop {
            let found = (self.launches.remove(&key))
                .or_else(|| self.others.get(&key).or_else(|| self.captures.get(&key)).cloned());
            if found.is_some() || host.peek()?.is_none_or(|next| next > start.after(LOOKAHEAD_NS)) {
                return Ok(found);
            }
            self.on_host(host.take())?;
        }
    }

    /// Leaves what a call needs to know of its work.
    #[inline]
    fn tell_call(&mut self, issue: &Issue, event: &Event, done: Done) {
        if let Some(launched_in) = issue.lane.filter(|&lane| lane as usize != done.lane) {
            self.lanes.branch(launched_in as usize, done);
        }
        // A copy into pageable memory has ended when its call returns, whatever the call's name.
        if let Some(awaits) = &issue.awaits
            && (!issue.asynchronous || matches!(event, Event::Memcpy(it) if it.to == Memory::Pageable))
        {
            awaits.set(Some(done));
        }
    }

    /// Lays the ranges of a launch, then those of a capture, onto some work. Gives whether it is the first
    /// work of the outermost range that the selection names.
    #[inline]
    fn project(
        &mut self,
        node: Node,
        span: (Time, Time),
        issue: Option<&Issue>,
        origin: Option<&Issue>,
    ) -> bool {
        let mut is_first = None;
        let mut lay = |scope: &Scope, launch: u64| {
            if std::mem::replace(self.projected.get_mut(scope.range.name), node + 1) == node + 1 {
                return;
            }
            let reached = scope.reached.get().filter(|it| it.0 == launch).map(|it| it.1);
            scope.reached.set(Some((launch, reached.map_or(span.1, |it| it.max(span.1)))));
            let extends_ns = span.1.since(reached.unwrap_or(span.0));
            self.projections.push(Projection { range: scope.range, extends_ns });
            if scope.chosen {
                is_first.get_or_insert(reached.is_none());
            }
        };
        issue.iter().flat_map(|it| &it.context.scopes).for_each(|scope| lay(scope, 0));
        let launch = issue.map_or(0, |it| it.order);
        origin.iter().flat_map(|it| &it.context.scopes).for_each(|scope| lay(scope, launch));
        is_first.unwrap_or(false)
    }

    /// Makes a GPU busy, and gives when it fell idle, if it had.
    #[inline]
    fn occupy(&mut self, gpu: usize, (start, end): (Time, Time)) -> Option<Time> {
        if gpu >= self.busy_until.len() {
            self.busy_until.resize(gpu + 1, None);
        }
        let before = self.busy_until[gpu];
        self.busy_until[gpu] = before.max(Some(end));
        before.filter(|&until| until < start)
    }
}
