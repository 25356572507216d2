//! What a graph does on the host: its host nodes, and its copies to and from the host's memory.
//!
//! A capture cannot look at that memory between two nodes. It sees it before the launch and, if it waits, afterwards.

use std::ops::Range;

use gpureel_format::Extent;

use super::nodes::FlatNode;
use super::{Graphs, Step};
use crate::transfers::{CopyOrders, Place, Route};
use crate::{Outcome, Plane, Raw, Runtime, Stream, overlap};

const HOST_NODE: &str =
    "a graph has a host node, and of what that writes a capture sees only what is there when the graph ends";

/// Each plane of each enabled copy among some nodes, with its node's place.
pub fn copies<'a>(nodes: &'a [FlatNode<'_>]) -> impl Iterator<Item = (usize, Plane)> + 'a {
    let copies = nodes.iter().enumerate().filter_map(|(place, node)| match node.step {
        Step::Copy(copy) if node.is_enabled => Some((place, copy)),
        _ => None,
    });
    copies.flat_map(|(place, copy)| copy.planes().map(move |plane| (place, plane)))
}

/// What one launch of a graph does on the host. Nodes are known by their places.
pub struct HostSide {
    host_nodes: Vec<usize>,
    /// The nodes that copy to the host, and the host's addresses that each writes.
    targets: Vec<(usize, Range<u64>)>,
    /// Whether the launch has been waited for.
    pub has_ended: bool,
}

impl HostSide {
    /// Waits for a graph that calls the host, or that writes pageable memory, which could be freed with no call.
    ///
    /// # Safety
    /// The graph has just been launched in `stream`, which the runtime calls `raw`.
    pub unsafe fn wait_if_needed<R: Runtime>(
        graphs: &Graphs<R>,
        nodes: &[FlatNode<'_>],
        stream: Stream,
        raw: Raw,
    ) -> Outcome<HostSide> {
        let is_host_node =
            |&place: &usize| nodes[place].is_enabled && matches!(nodes[place].step, Step::Host);
        let host_nodes = Vec::from_iter((0..nodes.len()).filter(is_host_node));
        let mut must_wait = !host_nodes.is_empty();
        if must_wait {
            graphs.session.doubt(HOST_NODE);
        }
        let mut targets = Vec::new();
        for (node, plane) in copies(nodes) {
            let to = graphs.transfers.place_of(plane.to)?;
            must_wait |= matches!(to, Place::Pageable(_));
            if let Place::Pageable(target) | Place::Host(_, target) = to {
                targets.push((node, target.hull()));
            }
        }
        // SAFETY: a graph has just been put in the stream, so it is live.
        if must_wait && !unsafe { graphs.host.wait_for_stream(stream, raw) }? {
            return Err(
                "its graph calls the host or writes pageable memory, and did not end in time to be read"
                    .into(),
            );
        }
        Ok(HostSide { host_nodes, targets, has_ended: must_wait })
    }

    /// Whether one of these nodes copies to some of `extent`.
    fn is_written_by(&self, extent: Extent, nodes: Range<usize>) -> bool {
        self.targets.iter().any(|(node, target)| nodes.contains(node) && overlap(target, &extent.hull()))
    }

    /// Records one plane of the copy at `node`.
    ///
    /// # Safety
    /// The node's graph has been launched by this route.
    pub unsafe fn record_copy<R: Runtime>(
        &self,
        graphs: &Graphs<R>,
        route: Route,
        node: usize,
        plane: Plane,
    ) -> Outcome {
        let (earlier_nodes, later_nodes) = (0..node, node + 1..usize::MAX);
        let follows_host_node = self.host_nodes.first().is_some_and(|&first| first < node);
        let precedes_host_node = self.host_nodes.last().is_some_and(|&last| node < last);

        let from = match graphs.transfers.place_of(plane.from)? {
            // A replay copies from the buffer's mirror, which was brought up to date before the launch.
            Place::Host(buffer, source)
                if !self.has_ended || !follows_host_node && !self.is_written_by(source, earlier_nodes) =>
            {
                Place::Device(buffer.on_device(source))
            }
            Place::Pageable(source) | Place::Host(_, source)
                if self.is_written_by(source, later_nodes.clone()) =>
            {
                return Err(
                    "its graph overwrites host memory that it has copied, before a capture can read it"
                        .into(),
                );
            }
            from => from,
        };
        let to = graphs.transfers.place_of(plane.to)?;
        if let Place::Pageable(target) | Place::Host(_, target) = to {
            // What the copy brought may be gone, so there is nothing to check.
            if self.has_ended && (precedes_host_node || self.is_written_by(target, later_nodes)) {
                return Ok(());
            }
            graphs.host.drop_checks_overwritten_by(target.hull());
        }
        // SAFETY: the copy has been issued by this route, and a graph that writes pageable memory has ended.
        unsafe {
            graphs.transfers.record_copy(route, CopyOrders::take(graphs.session), to, from, self.has_ended)
        }?;
        Ok(())
    }
}
