//! The streams in which a replay runs a graph's nodes, so that branches can run side by side.

use gpureel_format::Handle;
use gpureel_format::op::{
    CreateEvent, CreateStream, DestroyEvent, DestroyStream, RecordEvent, StreamKind, StreamWait,
};
use gpureel_session::Session;

use crate::{Context, Stream};

/// Past this many in a context, branches share them.
const MOST_LANES: usize = 4;

/// The streams and events that an executable graph's launches take turns to use. They exist only in a replay.
#[derive(Default)]
pub struct Stock {
    streams: Vec<(&'static Context, Handle)>,
    events: Vec<(&'static Context, Handle)>,
    /// The stream of the last launch, and the event at that launch's end.
    last: Option<(Stream, Handle)>,
}

impl Stock {
    pub fn release(self, session: &Session) {
        let live = |all: Vec<(&Context, Handle)>| {
            Vec::from_iter(all.iter().filter(|it| !it.0.has_ended()).map(|it| it.1))
        };
        live(self.streams)
            .into_iter()
            .for_each(|stream| session.op(DestroyStream { order: session.next_order(), stream }));
        live(self.events)
            .into_iter()
            .for_each(|event| session.op(DestroyEvent { order: session.next_order(), event }));
    }
}

/// Gives each node a lane: that of a node just before it if that lane has nothing later, and else a new one.
/// Lane 0 is the launch's own stream. Also gives each lane's context.
fn assign(own: Handle, nodes: &[(Handle, &[usize])]) -> (Vec<usize>, Vec<Handle>) {
    let (mut lanes, mut contexts, mut tips) = (Vec::<usize>::new(), vec![own], vec![None]);
    for (node, &(context, after)) in nodes.iter().enumerate() {
        let usable = || (0..contexts.len()).filter(|&lane| contexts[lane] == context);
        let free = usable().find(|&lane| tips[lane].is_none_or(|tip| after.contains(&tip)));
        let shared = usable().min_by_key(|&lane| tips[lane]).filter(|_| usable().count() >= MOST_LANES);
        let lane = free.or(shared).unwrap_or(contexts.len());
        if lane == contexts.len() {
            contexts.push(context);
            tips.push(None);
        }
        tips[lane] = Some(node);
        lanes.push(lane);
    }
    (lanes, contexts)
}

/// One launch's use of a [`Stock`].
struct Launching<'a> {
    session: &'a Session,
    /// What this launch has not yet used, and what it has.
    spare: Stock,
    used: Stock,
}

impl Launching<'_> {
    fn take(
        spare: &mut Vec<(&'static Context, Handle)>,
        used: &mut Vec<(&'static Context, Handle)>,
        context: &'static Context,
        make: impl FnOnce() -> Handle,
    ) -> Handle {
        let found = spare.iter().rposition(|it| it.0.handle == context.handle);
        let handle = found.map_or_else(make, |index| spare.swap_remove(index).1);
        used.push((context, handle));
        handle
    }

    fn stream(&mut self, context: &'static Context, number: u64) -> Handle {
        Self::take(&mut self.spare.streams, &mut self.used.streams, context, || {
            let (order, stream) = (self.session.next_order(), self.session.next_handle());
            let kind = StreamKind::NonBlocking;
            self.session.op(CreateStream {
                order,
                context: context.handle,
                stream,
                kind,
                priority: 0,
                number,
            });
            stream
        })
    }

    fn record(&mut self, (context, stream): (&'static Context, Handle)) -> Handle {
        let event = Self::take(&mut self.spare.events, &mut self.used.events, context, || {
            let (order, event) = (self.session.next_order(), self.session.next_handle());
            self.session.op(CreateEvent { order, context: context.handle, event });
            event
        });
        self.session.op(RecordEvent { order: self.session.next_order(), stream, event });
        event
    }

    fn wait(&self, stream: Handle, event: Handle) {
        self.session.op(StreamWait { order: self.session.next_order(), stream, event });
    }
}

/// Has `record` record each node in its lane, with the events and waits that keep to the graph's edges. A node is
/// its context, and the earlier nodes that it follows.
pub fn run<E>(
    session: &Session,
    stock: &mut Stock,
    stream: Stream,
    nodes: &[(&'static Context, Vec<usize>)],
    mut record: impl FnMut(usize, Stream) -> Result<(), E>,
) -> Result<(), E> {
    let mut launch = Launching { session, spare: std::mem::take(stock), used: Stock::default() };
    // A graph's launches run one after another, whatever their streams.
    if let Some((_, ended)) =
        launch.spare.last.filter(|it| it.0.handle != stream.handle && !it.0.context.has_ended())
    {
        launch.wait(stream.handle, ended);
    }
    let (lane_of, contexts) =
        assign(stream.context.handle, &Vec::from_iter(nodes.iter().map(|it| (it.0.handle, &it.1[..]))));
    let mut lanes = vec![(stream.context, stream.handle)];
    let began = (contexts.len() > 1).then(|| launch.record(lanes[0]));
    let mut is_awaited = vec![false; nodes.len()];
    for (node, (_, after)) in nodes.iter().enumerate() {
        after.iter().for_each(|&earlier| is_awaited[earlier] |= lane_of[earlier] != lane_of[node]);
    }

    let mut ends: Vec<Option<Handle>> = Vec::with_capacity(nodes.len());
    for (node, &(context, ref after)) in nodes.iter().enumerate() {
        if lane_of[node] == lanes.len() {
            lanes.push((context, launch.stream(context, stream.number)));
            began.inspect(|&event| launch.wait(lanes[lane_of[node]].1, event));
        }
        let lane = lanes[lane_of[node]];
        let elsewhere = after.iter().filter(|&&earlier| lane_of[earlier] != lane_of[node]);
        elsewhere.filter_map(|&earlier| ends[earlier]).for_each(|event| launch.wait(lane.1, event));
        record(node, Stream { handle: lane.1, context, ..stream })?;
        ends.push(is_awaited[node].then(|| launch.record(lane)));
    }
    for &lane in &lanes[1..] {
        let ended = launch.record(lane);
        launch.wait(stream.handle, ended);
    }
    let last = Some((stream, launch.record(lanes[0])));
    let Launching { mut spare, mut used, .. } = launch;
    spare.streams.append(&mut used.streams);
    spare.events.append(&mut used.events);
    *stock = Stock { last, ..spare };
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_keeps_its_lane_and_branches_and_other_contexts_get_their_own() {
        let lanes = |nodes: &[(u64, &[usize])]| {
            assign(Handle(1), &Vec::from_iter(nodes.iter().map(|it| (Handle(it.0), it.1)))).0
        };
        assert_eq!(
            lanes(&[(1, &[]), (1, &[0]), (1, &[0]), (1, &[2]), (1, &[1, 3]), (2, &[4])]),
            [0, 0, 1, 1, 0, 2]
        );
        assert_eq!(lanes(&[(1, &[][..]); 6]), [0, 1, 2, 3, 0, 1]);
    }
}
