//! The streams in which a replay runs a graph's nodes, so that its branches can run side by side.
//!
//! A *branch* here is one such stream. Branch 0 is the stream in which the program launched the graph.

use gpureel_format::Handle;
use gpureel_format::op::{
    CreateEvent, CreateStream, DestroyEvent, DestroyStream, RecordEvent, StreamKind, StreamWait,
};
use gpureel_session::Session;

use crate::{Context, Outcome, Stream};

/// Past this many in a context, nodes that could run side by side share a branch.
const MOST_BRANCHES: usize = 4;

/// Where a node runs, and what it waits for.
pub struct Placement {
    pub context: &'static Context,
    /// The earlier nodes that it depends on.
    pub after: Vec<usize>,
}

/// Streams or events that exist only in a replay. Each launch of a graph uses the same ones again.
#[derive(Default)]
struct Pool {
    unused: Vec<(&'static Context, Handle)>,
    used: Vec<(&'static Context, Handle)>,
}

impl Pool {
    /// One of this context's that the launch has not yet used, or else a new one.
    fn take(&mut self, context: &'static Context, create: impl FnOnce() -> Handle) -> Handle {
        let handle = match self.unused.iter().rposition(|(owner, _)| owner.handle == context.handle) {
            Some(place) => self.unused.swap_remove(place).1,
            None => create(),
        };
        self.used.push((context, handle));
        handle
    }

    fn begin_launch(&mut self) {
        self.unused.append(&mut self.used);
    }

    /// Empties it, and gives those that have not ended with their contexts.
    fn take_all(&mut self) -> impl Iterator<Item = Handle> {
        self.begin_launch();
        self.unused.drain(..).filter(|(context, _)| !context.has_ended()).map(|(_, handle)| handle)
    }
}

/// The streams and events of one executable graph.
pub struct Branches {
    session: &'static Session,
    streams: Pool,
    events: Pool,
    /// The stream of the last launch, and the event at that launch's end.
    last_launch: Option<(Stream, Handle)>,
}

impl Branches {
    pub fn new(session: &'static Session) -> Self {
        Branches { session, streams: Pool::default(), events: Pool::default(), last_launch: None }
    }

    /// Records the end of all its streams and events.
    pub fn destroy(&mut self) {
        let session = self.session;
        for stream in self.streams.take_all() {
            session.op(DestroyStream { order: session.next_order(), stream });
        }
        for event in self.events.take_all() {
            session.op(DestroyEvent { order: session.next_order(), event });
        }
    }

    /// Records one launch in `stream`. `record_node` records each node's own operations in the stream that it is given,
    /// and this adds the events and waits that keep to the graph's edges.
    pub fn record_launch(
        &mut self,
        stream: Stream,
        nodes: &[Placement],
        mut record_node: impl FnMut(usize, Stream) -> Outcome,
    ) -> Outcome {
        self.streams.begin_launch();
        self.events.begin_launch();
        // A graph's launches run one after another, whatever their streams.
        if let Some((last_stream, last_end)) = self.last_launch
            && last_stream.handle != stream.handle
            && !last_stream.context.has_ended()
        {
            self.wait(stream, last_end);
        }

        let shape = Vec::from_iter(nodes.iter().map(|node| (node.context.handle, &node.after[..])));
        let branch_of = assign_branches(stream.context.handle, &shape);
        let other_branches_before = |node: usize| {
            nodes[node]
                .after
                .iter()
                .copied()
                .filter(|&earlier| branch_of[earlier] != branch_of[node])
                .collect::<Vec<_>>()
        };
        let mut needs_end_event = vec![false; nodes.len()];
        for earlier in (0..nodes.len()).flat_map(other_branches_before) {
            needs_end_event[earlier] = true;
        }

        let has_other_branches = branch_of.iter().any(|&branch| branch > 0);
        let start = has_other_branches.then(|| self.record_event(stream));
        let mut branches = vec![stream];
        let mut end_events: Vec<Option<Handle>> = Vec::with_capacity(nodes.len());
        for (node, &Placement { context, .. }) in nodes.iter().enumerate() {
            if let Some(start) = start.filter(|_| branch_of[node] == branches.len()) {
                let branch = self.take_stream(context, stream.number);
                self.wait(branch, start);
                branches.push(branch);
            }
            let branch = branches[branch_of[node]];
            for end in other_branches_before(node).into_iter().filter_map(|earlier| end_events[earlier]) {
                self.wait(branch, end);
            }
            record_node(node, branch)?;
            end_events.push(needs_end_event[node].then(|| self.record_event(branch)));
        }

        for &branch in &branches[1..] {
            let end = self.record_event(branch);
            self.wait(stream, end);
        }
        self.last_launch = Some((stream, self.record_event(stream)));
        Ok(())
    }

    /// A stream for a branch. `number` is what the timeline calls the stream of the launch.
    fn take_stream(&mut self, context: &'static Context, number: u64) -> Stream {
        let session = self.session;
        let handle = self.streams.take(context, || {
            let (order, stream) = (session.next_order(), session.next_handle());
            let kind = StreamKind::NonBlocking;
            session.op(CreateStream { order, context: context.handle, stream, kind, priority: 0, number });
            stream
        });
        Stream { handle, number, context }
    }

    fn record_event(&mut self, stream: Stream) -> Handle {
        let session = self.session;
        let event = self.events.take(stream.context, || {
            let (order, event) = (session.next_order(), session.next_handle());
            session.op(CreateEvent { order, context: stream.context.handle, event });
            event
        });
        session.op(RecordEvent { order: session.next_order(), stream: stream.handle, event });
        event
    }

    fn wait(&self, stream: Stream, event: Handle) {
        self.session.op(StreamWait { order: self.session.next_order(), stream: stream.handle, event });
    }
}

/// Gives each node's branch, from each node's context and dependencies. Branches are numbered as they are first used.
///
/// A node continues a branch whose last node it depends on. Otherwise it begins a new branch or, past the limit, joins
/// the one that has been idle longest.
fn assign_branches(launch_context: Handle, nodes: &[(Handle, &[usize])]) -> Vec<usize> {
    struct Branch {
        context: Handle,
        last_node: Option<usize>,
    }
    let mut branches = vec![Branch { context: launch_context, last_node: None }];
    let mut branch_of = Vec::with_capacity(nodes.len());
    for (node, &(context, after)) in nodes.iter().enumerate() {
        let in_context = || branches.iter().enumerate().filter(|(_, branch)| branch.context == context);
        let continued =
            in_context().find(|(_, branch)| branch.last_node.is_none_or(|last| after.contains(&last)));
        let is_at_limit = in_context().count() >= MOST_BRANCHES;
        let idle_longest = in_context().min_by_key(|(_, branch)| branch.last_node).filter(|_| is_at_limit);
        let chosen = continued.or(idle_longest).map_or(branches.len(), |(index, _)| index);
        match branches.get_mut(chosen) {
            Some(branch) => branch.last_node = Some(node),
            None => branches.push(Branch { context, last_node: Some(node) }),
        }
        branch_of.push(chosen);
    }
    branch_of
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_keeps_its_branch_and_forks_and_other_contexts_get_their_own() {
        let branches = |nodes: &[(u64, &[usize])]| {
            assign_branches(
                Handle(1),
                &Vec::from_iter(nodes.iter().map(|&(context, after)| (Handle(context), after))),
            )
        };
        assert_eq!(
            branches(&[(1, &[]), (1, &[0]), (1, &[0]), (1, &[2]), (1, &[1, 3]), (2, &[4])]),
            [0, 0, 1, 1, 0, 2]
        );
        assert_eq!(branches(&[(1, &[][..]); 6]), [0, 1, 2, 3, 0, 1]);
    }
}
