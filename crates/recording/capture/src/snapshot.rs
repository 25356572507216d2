//! The GPUs' memory at the edges of a window. At each, a capture lets the GPUs finish. It then saves their memory, or
//! at the end checks it.

use gpureel_format::Payload;
use gpureel_format::op::{Download, Write};
use gpureel_session::{Contents, Edge};

use crate::{Obstacle, Outcome, Runtime, Tracker};

/// How much device memory is read at a time.
pub const PIECE_BYTES: u64 = 16 << 20;

impl<R: Runtime> Tracker<R> {
    /// Waits for all work in the contexts that have been used, unless that would spoil a graph.
    pub fn wait_for_all(&self) {
        for context in self.contexts.values().into_iter().filter(|_| !self.runtime.any_graph_recording()) {
            // SAFETY: it has not been destroyed. After a fault there is nothing more to wait for.
            let _ = unsafe { self.runtime.wait_for(context) };
        }
    }

    /// Crosses an edge while no thread is in a call. Every call that has begun has a lower id than `call`.
    pub(crate) fn cross_with_snapshot(&self, edge: Edge, call: u64) {
        let outcome = self.finish_work().and_then(|()| match edge {
            Edge::Start => {
                self.session.cross(edge, call);
                self.forget_shadows();
                self.read_memory(edge)
            }
            Edge::Stop => self.read_memory(edge),
        });
        if let Err(Obstacle(reason)) = outcome {
            self.session
                .obstacle(&format!("the GPU's memory could not be read at the window's edge: {reason}"));
        }
        if edge == Edge::Stop || self.session.is_before_window() {
            self.session.cross(edge, call);
        }
    }

    fn finish_work(&self) -> Outcome {
        for context in self.contexts.values() {
            // SAFETY: no call that could destroy it is in progress.
            unsafe { self.runtime.wait_for(context) }?;
        }
        self.record_waits_for_all();
        self.settle_checks();
        self.publish_variables()
    }

    fn read_memory(&self, edge: Edge) -> Outcome {
        let (session, mut buffer) = (self.session, Vec::new());
        for Contents { range, device, is_variable } in session.device_contents() {
            let Some(context) = self.contexts.find(|it| it.device == device) else { continue };
            for address in range.clone().step_by(PIECE_BYTES as usize) {
                let bytes = PIECE_BYTES.min(range.end - address);
                buffer.resize(bytes as usize, 0);
                // SAFETY: the memory exists, and no call that could free it is in progress.
                unsafe { self.runtime.read(context, address, &mut buffer) }?;
                let data = Payload::Inline(&buffer);
                match edge {
                    // The loader fills in such a variable, and does so again in a replay.
                    _ if is_variable && self.search_output(address, &buffer).is_err() => {}
                    Edge::Start => {
                        session.op(Write { order: session.next_order(), address, data, omitted: 0 })
                    }
                    Edge::Stop => {
                        let (stream, order) = (self.own_stream(context), session.next_order());
                        session.op(Download {
                            order,
                            stream,
                            address,
                            bytes,
                            expected: data,
                            ..Download::default()
                        });
                    }
                }
            }
        }
        Ok(())
    }
}
