//! How the model follows the GPUs: each piece of work is joined to its call, its ranges and its stream.

use gpureel_format::event::{Event, Kernel, Memcpy, Memory, Memset, Role};
use gpureel_format::{ProcessId, Result, Text, Time};

use super::event_reader::EventReader;
use super::threads::{Scope, WorkSoFar};
use super::{HostCall, LOOKAHEAD_NS, Model, Node, Observer, Predecessor, Projection, Purpose, Site, Work};

impl<O: Observer> Model<'_, O> {
    #[inline]
    pub(super) fn on_device(
        &mut self,
        (process, event): &(ProcessId, Event),
        host: &mut EventReader,
    ) -> Result<()> {
        let (device, stream, call, enqueued) = match event {
            Event::Kernel(Kernel { device, stream, call, enqueued, .. })
            | Event::Memcpy(Memcpy { device, stream, call, enqueued, .. })
            | Event::Memset(Memset { device, stream, call, enqueued, .. }) => {
                (*device, *stream, *call, *enqueued)
            }
            Event::Counter(counter) => {
                self.observer.counter(*process, counter);
                return Ok(());
            }
            _ => return Ok(()),
        };
        // A kernel of a graph has a second call, its origin, which captured it into that graph.
        let (name, origin) = match event {
            Event::Kernel(kernel) => (kernel.name, kernel.origin),
            _ => (Text::NONE, 0),
        };
        let process = *process;
        let (start, end) = event.span();
        let issue = if call == 0 { None } else { self.issue_of((process, call), start, host)? };
        let origin = if origin == 0 { None } else { self.captures.get(&(process, origin)).cloned() };
        let issue = issue.as_ref();
        let origin = origin.as_ref();
        let purpose = if let Event::Memcpy(_) = event { Purpose::Copy } else { self.traits(name).purpose };

        let stream_index = self.streams.index_of(process, device, stream)?;
        let this_work = Predecessor {
            node: self.next_node(),
            end,
            stream_index,
            order: issue.map_or(0, |call| call.order),
        };
        self.edges.clear();
        let previous = self.streams.add_work(this_work, &mut self.edges);
        if let Some(issue) = issue {
            self.link_to_call(issue, event, this_work);
        }
        // HIP holds some copies back, inside their calls, until the work before them has ended. That is no delay of the host's.
        let was_held_back = |call: &HostCall| {
            call.role == Role::Copy
                && self
                    .edges
                    .iter()
                    .map(|(before, _)| *before)
                    .chain(previous)
                    .any(|before| before.end > call.start)
        };
        let was_issued_at_call = enqueued == Time(0) || issue.is_some_and(was_held_back);
        let issued = if was_issued_at_call { issue.map(|call| call.start) } else { Some(enqueued) };
        let issued = issued.map(|issued| issued.min(start));
        let queue_depth = issued.map_or(0, |issued| self.streams.queue_depth(stream_index, issued, start));

        let in_range = self.selection.range.is_none()
            || issue.iter().chain(&origin).any(|call| call.context.is_selected_range);
        let selected = self.selection.clip(start, end).filter(|_| in_range);
        let stream = self.streams.identities[stream_index];
        let mut is_first = false;
        let mut idle_since = None;
        self.projections.clear();
        if let Some(span) = selected {
            is_first = self.project_ranges(this_work.node, span, issue, origin);
            idle_since = self.mark_gpu_busy(stream.gpu, span).filter(|_| !is_first);
        }

        let (stack, site) = origin.or(issue).map(|call| (call.stack, call.site)).unwrap_or_default();
        self.observer.work(&Work {
            node: this_work.node,
            event,
            stream_index,
            stream,
            start,
            end,
            purpose,
            issue,
            issued,
            stack,
            site: if name == Text::NONE { site } else { Site { name, ..site } },
            operator: origin.into_iter().chain(issue).find_map(|call| call.context.operator.as_ref()),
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

    /// Finds the call that issued some work, and reads ahead among the host's events if it has not come yet.
    #[inline]
    fn issue_of(
        &mut self,
        key: (ProcessId, u64),
        start: Time,
        host: &mut EventReader,
    ) -> Result<Option<HostCall>> {
        loop {
            let found = (self.launches.remove(&key))
                .or_else(|| self.other_calls.get(&key).or_else(|| self.captures.get(&key)).cloned());
            if found.is_some() || host.peek()?.is_none_or(|next| next > start.after(LOOKAHEAD_NS)) {
                return Ok(found);
            }
            self.on_host(host.take())?;
        }
    }

    /// Links work to its call: as a branch of a graph that ran in another stream, or as the copy that the call waits for.
    #[inline]
    fn link_to_call(&mut self, issue: &HostCall, event: &Event, this_work: Predecessor) {
        if let Some(launched_in) =
            issue.stream_index.filter(|&stream_index| stream_index as usize != this_work.stream_index)
        {
            self.streams.add_branch(launched_in as usize, this_work);
        }
        // A copy into pageable memory has ended when its call returns, whatever the call's name.
        if let Some(awaits) = &issue.awaits
            && (!issue.asynchronous || matches!(event, Event::Memcpy(copy) if copy.to == Memory::Pageable))
        {
            awaits.set(Some(this_work));
        }
    }

    /// Adds to `projections` the ranges around some work's call, and then those around its origin. Gives whether it is the first
    /// work of the outermost range that the selection names.
    #[inline]
    fn project_ranges(
        &mut self,
        node: Node,
        span: (Time, Time),
        issue: Option<&HostCall>,
        origin: Option<&HostCall>,
    ) -> bool {
        let mut is_first = None;
        let (start, end) = span;
        let mut add_scope = |scope: &Scope, launch: u64| {
            // Ranges of one name may be nested, and the work counts once for that name.
            let last_node = self.projected.get_mut(scope.range.name);
            if *last_node == node + 1 {
                return;
            }
            *last_node = node + 1;
            let so_far = scope.work_so_far.get().filter(|so_far| so_far.launch == launch);
            let latest_end = so_far.map(|so_far| so_far.latest_end);
            scope.work_so_far.set(Some(WorkSoFar { launch, latest_end: latest_end.unwrap_or(end).max(end) }));
            let extends_ns = end.since(latest_end.unwrap_or(start));
            self.projections.push(Projection { range: scope.range, extends_ns });
            if scope.is_selected_range && is_first.is_none() {
                is_first = Some(so_far.is_none());
            }
        };
        for scope in issue.iter().flat_map(|call| &call.context.scopes) {
            add_scope(scope, 0);
        }
        let graph_launch = issue.map_or(0, |call| call.order);
        for scope in origin.iter().flat_map(|call| &call.context.scopes) {
            add_scope(scope, graph_launch);
        }
        is_first.unwrap_or(false)
    }

    /// Makes a GPU busy, and gives when it fell idle, if it had.
    #[inline]
    fn mark_gpu_busy(&mut self, gpu: usize, (start, end): (Time, Time)) -> Option<Time> {
        if gpu >= self.busy_until.len() {
            self.busy_until.resize(gpu + 1, None);
        }
        let before = self.busy_until[gpu];
        self.busy_until[gpu] = before.max(Some(end));
        before.filter(|&until| until < start)
    }
}
