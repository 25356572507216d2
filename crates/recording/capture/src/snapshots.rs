//! Snapshots of all device memory, saved for a replay to begin from or hashed for it to be checked against.

use std::sync::Arc;

use gpureel_format::Payload;
use gpureel_format::op::{Download, Write};
use gpureel_session::{Contents, Session};

use crate::{Context, Contexts, HostMemory, Outcome, Runtime};

/// How much device memory is read at a time.
pub const PIECE_BYTES: u64 = 16 << 20;

/// Reads the memory that the session knows to be live. It can do so at any point of a capture.
///
/// # Safety
/// For each `unsafe` method, no thread is in a call to the runtime, or begins one meanwhile.
pub struct Snapshots<R> {
    session: &'static Session,
    runtime: Arc<R>,
    contexts: Arc<Contexts<R>>,
    host: Arc<HostMemory<R>>,
}

impl<R: Runtime> Snapshots<R> {
    pub fn new(
        session: &'static Session,
        runtime: &Arc<R>,
        contexts: &Arc<Contexts<R>>,
        host: &Arc<HostMemory<R>>,
    ) -> Self {
        Snapshots { session, runtime: runtime.clone(), contexts: contexts.clone(), host: host.clone() }
    }

    /// Waits for all work on the GPUs, and records what it has brought to the host. This comes before either kind of snapshot.
    pub unsafe fn finish_work(&self) -> Outcome {
        for context in self.contexts.all() {
            // SAFETY: no call that could destroy the context is in progress.
            unsafe { self.runtime.wait_for(context) }?;
        }
        self.contexts.record_waits_for_all();
        self.host.record_finished_work();
        self.host.record_writes_to_variables()
    }

    /// Records all device memory as writes, for a replay that begins here.
    pub unsafe fn save_memory(&self) -> Outcome {
        let session = self.session;
        self.host.reset_mirrors();
        let save = |_: &Context, address, data: &[u8]| {
            session.op(Write {
                order: session.next_order(),
                address,
                data: Payload::Inline(data),
                ..Write::default()
            })
        };
        // SAFETY: no call is in progress.
        unsafe { self.read_each_piece(save) }
    }

    /// Records all device memory as checks, which a replay compares with its own memory here.
    pub unsafe fn check_memory(&self) -> Outcome {
        let session = self.session;
        let check = |context: &Context, address, data: &[u8]| {
            let stream = context.check_stream(session);
            let (bytes, expected) = (data.len() as u64, Payload::Inline(data));
            session.op(Download {
                order: session.next_order(),
                stream,
                address,
                bytes,
                expected,
                ..Download::default()
            })
        };
        // SAFETY: no call is in progress.
        unsafe { self.read_each_piece(check) }
    }

    /// Gives `record` each piece of device memory, with its context and address.
    unsafe fn read_each_piece(&self, record: impl Fn(&Context, u64, &[u8])) -> Outcome {
        let mut piece = Vec::new();
        for Contents { range, device, is_variable, .. } in self.session.device_contents() {
            let Some(context) = self.contexts.on_device(device) else { continue };
            for address in range.clone().step_by(PIECE_BYTES as usize) {
                piece.resize(PIECE_BYTES.min(range.end - address) as usize, 0);
                // SAFETY: the memory exists, and no call that could free it is in progress.
                unsafe { self.runtime.read(context, address, &mut piece) }?;
                // The loader puts functions' addresses in a variable, and puts its own there in a replay.
                let is_filled_by_loader =
                    is_variable && self.host.refuse_function_addresses(address, &piece).is_err();
                if !is_filled_by_loader {
                    record(context, address, &piece);
                }
            }
        }
        Ok(())
    }
}
