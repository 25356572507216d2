//! Allocations: plain, in a stream's order, by a graph's nodes, and pinned.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use gpureel_format::Handle;
use gpureel_format::event::{Call, Memory};
use gpureel_format::op::*;
use gpureel_session::Session;

use crate::call::EntryNotes;
use crate::host::BufferKind;
use crate::left_overs::LeftOvers;
use crate::unread::{Ending, UnreadMemory};
use crate::{
    Caller, Context, Contexts, HostMemory, MemoryRequest, Outcome, Raw, Runtime, Streams, lock, overlap,
};

const GRAPH_MEMORY_IS_UNKNOWN: &str = "a graph allocates memory, which a capture can neither read nor zero, so bytes that it never writes can differ";

/// The addresses that one of a graph's nodes allocates at each launch.
struct GraphAllocation {
    end: u64,
    is_allocated: bool,
}

/// Turns each [`MemoryRequest`] into operations.
pub struct DeviceMemory<R> {
    session: &'static Session,
    runtime: Arc<R>,
    contexts: Arc<Contexts<R>>,
    streams: Arc<Streams<R>>,
    host: Arc<HostMemory<R>>,
    unread: Arc<UnreadMemory<R>>,
    left_overs: LeftOvers<R>,
    /// By their addresses. The runtime knows such an address only while it is allocated.
    graph_allocations: Mutex<BTreeMap<u64, GraphAllocation>>,
}

impl<R: Runtime> DeviceMemory<R> {
    pub fn new(
        session: &'static Session,
        runtime: &Arc<R>,
        contexts: &Arc<Contexts<R>>,
        streams: &Arc<Streams<R>>,
        host: &Arc<HostMemory<R>>,
        unread: &Arc<UnreadMemory<R>>,
    ) -> Self {
        DeviceMemory {
            session,
            runtime: runtime.clone(),
            contexts: contexts.clone(),
            streams: streams.clone(),
            host: host.clone(),
            unread: unread.clone(),
            left_overs: LeftOvers::new(session, runtime),
            graph_allocations: Mutex::default(),
        }
    }

    /// Comes before the call. A free takes its order here, since another thread may be given the same address before it
    /// returns. After the call its memory could no longer be read, either.
    pub fn prepare(&self, notes: &mut EntryNotes, caller: Caller, request: MemoryRequest) {
        match request {
            MemoryRequest::Free { address, .. } => {
                notes.frees_host_memory = self.host.forget_buffer_at(address);
                self.before_ending(address..address.saturating_add(1), Ending::BlockingFree);
                notes.take_orders_now(self.session, 1);
            }
            MemoryRequest::FreeInStream { address, stream } => {
                self.before_ending(address..address.saturating_add(1), Ending::AsynchronousFree);
                notes.stream_was_known = self.streams.known(caller, stream).is_some();
                notes.take_orders_now(self.session, 1);
            }
            MemoryRequest::Allocate { .. }
            | MemoryRequest::AllocateInStream { .. }
            | MemoryRequest::Register { .. } => {}
        }
    }

    /// Comes before a call that ends the device memory which starts in a range.
    pub fn before_ending(&self, starts: Range<u64>, ending: Ending) {
        self.unread.check(starts.clone(), ending);
        self.unread.forget(starts);
    }

    /// Comes when the device memory that starts in a range may no longer be read.
    pub fn note_unreadable(&self, starts: Range<u64>) {
        self.unread.forget(starts);
    }

    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn complete(
        &self,
        notes: &mut EntryNotes,
        caller: Caller,
        request: MemoryRequest,
        call: &mut Call,
    ) -> Outcome {
        // SAFETY: the call has succeeded in this context, and has written its outputs.
        let context = unsafe {
            (call.address, call.bytes, call.memory) = request.memory_concerned();
            self.contexts.find(caller.context)
        };
        call.device = context.as_ref().ok().map(|context| context.device);
        let range = call.address..call.address + call.bytes;
        let is_recorded = self.session.wants_ops() && call.address != 0;

        match request {
            MemoryRequest::AllocateInStream { stream: raw, .. } => {
                // SAFETY: the call has just succeeded with this stream.
                let stream = unsafe { self.streams.find(caller, raw, call) }?;
                if is_recorded {
                    // SAFETY: the memory has just been allocated in this stream.
                    unsafe {
                        self.allocated_in_stream(
                            stream.context,
                            stream.handle,
                            caller.stream(raw),
                            range,
                            call.id,
                        )
                    }?;
                }
            }
            MemoryRequest::FreeInStream { stream: raw, address } => {
                // SAFETY: the call has just succeeded with this stream.
                let stream = unsafe { self.streams.find(caller, raw, call) }?.handle;
                if is_recorded {
                    // A stream that was new is created later in the replay than this free. A plain free needs no stream,
                    // and waits for all that the other would have.
                    self.freed(notes, address, notes.stream_was_known.then_some(stream));
                }
            }
            _ if !is_recorded => {}
            MemoryRequest::Allocate { memory: Memory::Device, .. } => {
                let context = context?;
                let order = self.session.next_order();
                self.session.op(Allocate {
                    order,
                    context: context.handle,
                    address: call.address,
                    bytes: call.bytes,
                });
                self.store_left_overs(context, range)?;
            }
            MemoryRequest::Allocate { .. } | MemoryRequest::Register { .. } => {
                self.allocated_on_host(context.ok(), range, call.memory)?
            }
            MemoryRequest::Free { address, memory: Memory::Device } if !notes.frees_host_memory => {
                self.freed(notes, address, None)
            }
            // The end of the host's memory was recorded before the call.
            MemoryRequest::Free { .. } => {}
        }
        Ok(())
    }

    /// # Safety
    /// The call with the id `call` has just allocated the range in this stream, which the runtime calls `raw`.
    unsafe fn allocated_in_stream(
        &self,
        context: &'static Context,
        stream: Handle,
        raw: Raw,
        range: Range<u64>,
        call: u64,
    ) -> Outcome {
        let (address, bytes) = (range.start, range.end - range.start);
        if self.runtime.memory_at(address)? == Memory::Pinned {
            return Err("its pool is of host memory".into());
        }
        if self.session.knows_new_memory() {
            // SAFETY: the stream is live, and the program has not yet been able to use the range.
            unsafe { self.left_overs.zero_in_stream(context, raw, range.clone(), call) }?;
            self.unread.follow(context, range);
        }
        self.session.op(AllocateInStream { order: self.session.next_order(), stream, address, bytes });
        Ok(())
    }

    /// Begins to follow pinned, registered or managed memory.
    fn allocated_on_host(
        &self,
        context: Option<&'static Context>,
        range: Range<u64>,
        memory: Memory,
    ) -> Outcome {
        let device_address = self.runtime.address_on_device(context, range.start, memory)?;
        // Addresses that a graph once allocated can be used again for something else.
        lock(&self.graph_allocations).retain(|&start, allocation| !overlap(&(start..allocation.end), &range));
        let kind = if memory == Memory::Managed { BufferKind::Managed } else { BufferKind::Pinned };
        self.host.add_buffer(range, device_address, kind, context);
        Ok(())
    }

    /// Records a free of device memory, in a stream's order or else at once.
    fn freed(&self, notes: &mut EntryNotes, address: u64, stream: Option<Handle>) {
        self.set_allocated_by_graph(address, false);
        let order = notes.first_order(self.session, 1);
        match stream {
            Some(stream) => self.session.op(FreeInStream { order, stream, address }),
            None => self.session.op(Free { order, address }),
        }
    }

    /// Comes after the operation that makes new memory, so that bytes which no kernel writes cannot differ in a replay.
    pub fn store_left_overs(&self, context: &'static Context, range: Range<u64>) -> Outcome {
        if self.session.knows_new_memory() {
            // SAFETY: the program has not yet been able to use the range.
            unsafe { self.left_overs.store(context, range.clone()) }?;
            self.unread.follow(context, range);
        }
        Ok(())
    }

    /// Notes the addresses of a graph's allocation node, before the graph is launched.
    pub fn expect_graph_allocation(&self, address: u64, bytes: u64) {
        let mut allocations = lock(&self.graph_allocations);
        let allocation =
            allocations.entry(address).or_insert(GraphAllocation { end: 0, is_allocated: false });
        allocation.end = address + bytes;
    }

    /// Whether an address is one that a graph's node allocates.
    pub fn is_graph_allocation(&self, address: u64) -> bool {
        let allocations = lock(&self.graph_allocations);
        allocations.range(..=address).next_back().is_some_and(|(_, allocation)| address < allocation.end)
    }

    /// Records what a graph's allocation node does, in the stream that a replay runs it in.
    pub fn allocated_by_graph(&self, stream: Handle, address: u64, bytes: u64) {
        let session = self.session;
        let was_allocated = self.set_allocated_by_graph(address, true);
        // A graph can be told to free what its last launch left.
        if was_allocated {
            session.op(FreeInStream { order: session.next_order(), stream, address });
        }
        session.doubt(GRAPH_MEMORY_IS_UNKNOWN);
        session.op(AllocateInStream { order: session.next_order(), stream, address, bytes });
    }

    /// Records what a graph's free node does, in the stream that a replay runs it in.
    pub fn freed_by_graph(&self, stream: Handle, address: u64) {
        self.set_allocated_by_graph(address, false);
        self.unread.forget(address..address + 1);
        self.session.op(FreeInStream { order: self.session.next_order(), stream, address });
    }

    /// Gives whether a graph had the address allocated before. It does nothing to an address that is not a graph's.
    fn set_allocated_by_graph(&self, address: u64, is_allocated: bool) -> bool {
        match lock(&self.graph_allocations).get_mut(&address) {
            Some(allocation) => std::mem::replace(&mut allocation.is_allocated, is_allocated),
            None => false,
        }
    }
}
