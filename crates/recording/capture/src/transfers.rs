//! Copies and memsets, which the file calls fills.

use std::sync::Arc;

use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{Download, Fill, Move, Upload, WaitForStream};
use gpureel_format::{Extent, Handle, Payload};
use gpureel_session::Session;

use crate::call::EntryNotes;
use crate::host::{BufferKind, HostBuffer, IncomingWrite, RepeatedCopy, UNREADABLE, WorkId, borrow_rows};
use crate::memory::DeviceMemory;
use crate::{Caller, Copy, HostMemory, Outcome, Plane, Raw, Runtime, Stream, Streams};

/// Three orders in a row, which a copy sets aside. The outer two are for a [`RepeatedCopy`], should one be needed.
#[derive(Clone, Copy)]
pub struct CopyOrders {
    share: u64,
    copy: u64,
    repeat: u64,
}

impl CopyOrders {
    const COUNT: u64 = 3;

    pub fn take(session: &Session) -> CopyOrders {
        CopyOrders::starting_at(session.next_orders(CopyOrders::COUNT))
    }

    fn starting_at(first: u64) -> CopyOrders {
        CopyOrders { share: first, copy: first + 1, repeat: first + 2 }
    }
}

/// One side of a copy.
pub enum Place {
    /// Device memory, or a host buffer as a replay has it.
    Device(Extent),
    /// The host's ordinary memory.
    Pageable(Extent),
    /// Pinned or managed memory, with the host's addresses.
    Host(Arc<HostBuffer>, Extent),
}

/// The streams of a piece of work. They differ within a graph.
#[derive(Clone, Copy)]
pub struct Route {
    /// The stream in which a replay runs it.
    pub replay_stream: Handle,
    /// The stream in which the program has issued it.
    pub stream: Stream,
    /// What the runtime calls that.
    pub raw: Raw,
}

impl Route {
    /// That of work which is not in a graph.
    pub fn direct(stream: Stream, raw: Raw) -> Route {
        Route { replay_stream: stream.handle, stream, raw }
    }
}

fn move_between(order: u64, stream: Handle, to: Extent, from: Extent) -> Move {
    Move {
        order,
        stream,
        to: to.address,
        from: from.address,
        bytes: to.bytes,
        row_bytes: to.row_bytes,
        to_pitch: to.pitch,
        from_pitch: from.pitch,
    }
}

/// The check of a copy from the device, which still lacks what the copy brought.
fn download_of(order: u64, stream: Handle, from: Extent) -> Download<'static> {
    let Extent { address, bytes, row_bytes, pitch } = from;
    Download { order, stream, address, bytes, row_bytes, pitch, ..Download::default() }
}

/// Turns copies and memsets into operations.
pub struct Transfers<R> {
    session: &'static Session,
    runtime: Arc<R>,
    streams: Arc<Streams<R>>,
    host: Arc<HostMemory<R>>,
    memory: Arc<DeviceMemory<R>>,
}

impl<R: Runtime> Transfers<R> {
    pub fn new(
        session: &'static Session,
        runtime: &Arc<R>,
        streams: &Arc<Streams<R>>,
        host: &Arc<HostMemory<R>>,
        memory: &Arc<DeviceMemory<R>>,
    ) -> Self {
        Transfers {
            session,
            runtime: runtime.clone(),
            streams: streams.clone(),
            host: host.clone(),
            memory: memory.clone(),
        }
    }

    /// Tells what kind of memory one side of a copy is.
    pub fn place_of(&self, extent: Extent) -> Outcome<Place> {
        let unshareable =
            |extent: Extent| Place::Host(Arc::new(HostBuffer::unshareable(extent.hull())), extent);
        if let Some((buffer, host_address)) = self.host.buffer_at(extent.address) {
            if buffer.kind == BufferKind::Unreadable {
                return Err(UNREADABLE.into());
            }
            let on_host = Extent { address: host_address, ..extent };
            // Buffers that are registered side by side can be copied as one.
            let is_within_buffer = on_host.hull().end <= buffer.host.end;
            return Ok(if is_within_buffer { Place::Host(buffer, on_host) } else { unshareable(on_host) });
        }
        if self.memory.is_graph_allocation(extent.address) {
            return Ok(Place::Device(extent));
        }
        Ok(match self.runtime.memory_at(extent.address)? {
            Memory::Device => Place::Device(extent),
            Memory::Pinned => unshareable(extent),
            _ => Place::Pageable(extent),
        })
    }

    /// Comes before a copy's call.
    pub fn prepare_copy(&self, notes: &mut EntryNotes, caller: Caller, copy: Copy) {
        self.host.record_finished_work();
        self.host.drop_checks_overwritten_by(copy.target());
        // A copy may block, and its place in its stream is where it began. But a new stream has to be created first.
        if self.streams.known(caller, copy.stream).is_some() {
            notes.take_orders_now(self.session, CopyOrders::COUNT);
        }
    }

    /// Comes before a memset's call.
    pub fn prepare_fill(&self, fill: Fill) {
        self.host.record_finished_work();
        self.host.drop_checks_overwritten_by(Extent::of_fill(&fill).hull());
    }

    /// Records a copy, and the wait that its call implies.
    ///
    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn complete_copy(
        &self,
        notes: &mut EntryNotes,
        caller: Caller,
        copy: Copy,
        call: &mut Call,
    ) -> Outcome {
        call.bytes += copy.bytes();
        if copy.bytes() == 0 {
            return Ok(());
        }
        // SAFETY: the call has just succeeded with this stream.
        let stream = unsafe { self.streams.find(caller, copy.stream, call) }?;
        if !self.session.wants_ops() {
            return Ok(());
        }

        let route = Route::direct(stream, caller.stream(copy.stream));
        let mut call_has_waited = false;
        let mut last_unfinished = None;
        for Plane { to, from } in copy.planes() {
            let mut orders = CopyOrders::starting_at(notes.first_order(self.session, CopyOrders::COUNT));
            let to = self.place_of(to)?;
            let mut from = self.place_of(from)?;
            let is_from_host = !matches!(from, Place::Device(_));
            // The source's bytes cannot be read now if earlier work is still to write them. A replay then copies them from
            // its own mirror of the buffer, after the writes that bring that up to date.
            if let Place::Host(buffer, source) = &from
                && self.host.may_be_written_by_gpu(buffer, *source)
            {
                from = Place::Device(self.host.mirror_for_reading(buffer, *source, stream.context)?);
                // Those writes have just taken orders, and the copy has to come after them.
                orders = CopyOrders::take(self.session);
            }
            call_has_waited |= match (&to, &from) {
                // A copy to pageable memory has ended when its call returns, whatever the call's name.
                (Place::Pageable(_), Place::Device(_)) => true,
                (Place::Device(_), Place::Device(_)) if !is_from_host => false,
                (Place::Device(_), _) | (_, Place::Device(_)) => copy.blocking,
                _ => false,
            };
            // Whether the destination can be taken as written now. If not, the copy is followed until it ends.
            let has_arrived = match &to {
                // A replay has such a buffer too, so the copy has to be followed into it.
                Place::Host(buffer, _) if buffer.is_managed() || buffer.is_mirrored() => false,
                Place::Host(..) => copy.blocking || matches!(from, Place::Pageable(_)),
                Place::Device(_) | Place::Pageable(_) => true,
            };
            // SAFETY: the call has just read or written the host's side, which the program leaves alone until it returns.
            let unfinished = unsafe { self.record_copy(route, orders, to, from, has_arrived) }?;
            last_unfinished = unfinished.or(last_unfinished);
        }
        if let Some(work) = last_unfinished.filter(|_| copy.blocking) {
            self.host.wait_for_work(work);
        }
        if call_has_waited {
            self.session.op(WaitForStream { order: self.session.next_order(), stream: route.replay_stream });
        }
        Ok(())
    }

    /// Records one plane of a copy. If it writes a host buffer and `has_arrived` is false, it is followed until it ends,
    /// and this gives its id.
    ///
    /// # Safety
    /// The copy has been issued by this route. A source on the host holds what the copy reads, and if the copy
    /// `has_arrived`, a destination on the host holds what it wrote.
    pub unsafe fn record_copy(
        &self,
        route: Route,
        orders: CopyOrders,
        to: Place,
        from: Place,
        has_arrived: bool,
    ) -> Outcome<Option<WorkId>> {
        let (stream, context) = (route.replay_stream, route.stream.context);
        let incoming = match (to, from) {
            (Place::Device(to), Place::Device(from)) => {
                self.session.op(move_between(orders.copy, stream, to, from));
                return Ok(None);
            }
            (Place::Device(to), Place::Pageable(source) | Place::Host(_, source)) => {
                // SAFETY: the source holds what the copy reads.
                unsafe { self.record_upload(orders.copy, stream, to, source) }?;
                return Ok(None);
            }
            (Place::Pageable(target) | Place::Host(_, target), Place::Device(from)) if has_arrived => {
                // SAFETY: the copy has ended, and the program is still in its call.
                let data = unsafe { borrow_rows(target) };
                self.host.refuse_function_addresses(from.address, &data)?;
                self.session.op(Download {
                    expected: Payload::Inline(&data),
                    ..download_of(orders.copy, stream, from)
                });
                return Ok(None);
            }
            (Place::Host(buffer, target), Place::Device(from)) => {
                if buffer.is_managed() {
                    self.host.mirror(&buffer, context)?;
                }
                let copy = move_between(orders.repeat, stream, buffer.on_device(target), from);
                let repeat = Some(RepeatedCopy { share_order: orders.share, context, copy });
                IncomingWrite { target, buffer, check: Some(download_of(orders.copy, stream, from)), repeat }
            }
            (Place::Host(buffer, target), Place::Pageable(source) | Place::Host(_, source))
                if !has_arrived =>
            {
                self.host.mirror(&buffer, context)?;
                // SAFETY: the source holds what the copy reads.
                unsafe {
                    self.record_upload(self.session.next_order(), stream, buffer.on_device(target), source)
                }?;
                IncomingWrite { target, buffer, check: None, repeat: None }
            }
            // The host has copied its own memory, and that is seen as any of its writes is.
            _ => return Ok(None),
        };
        // SAFETY: the copy has just been put in the route's stream.
        unsafe { self.host.follow_write(route.stream, route.raw, incoming) }.map(Some)
    }

    /// # Safety
    /// `source` is the host's memory, and nothing changes it meanwhile.
    unsafe fn record_upload(&self, order: u64, stream: Handle, to: Extent, source: Extent) -> Outcome {
        // SAFETY: the source stays as it is until this returns.
        let data = unsafe { borrow_rows(source) };
        let Extent { address, row_bytes, pitch, .. } = to;
        self.session.op(Upload {
            order,
            stream,
            address,
            data: Payload::Inline(&data),
            row_bytes,
            pitch,
            omitted: 0,
        });
        self.host.search_data(address, &data)?;
        Ok(())
    }

    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn complete_fill(&self, caller: Caller, raw: Raw, fill: Fill, call: &mut Call) -> Outcome {
        call.bytes += Extent::of_fill(&fill).bytes;
        if fill.count == 0 {
            return Ok(());
        }
        // SAFETY: the call has just succeeded with this stream.
        let stream = unsafe { self.streams.find(caller, raw, call) }?;
        if !self.session.wants_ops() {
            return Ok(());
        }
        // SAFETY: the call has just put the memset in this stream.
        let unfinished = unsafe { self.record_fill(Route::direct(stream, caller.stream(raw)), fill) }?;
        // The forms that take no stream block, if the memory is the host's.
        if let Some(work) = unfinished.filter(|_| raw == 0) {
            self.host.wait_for_work(work);
        }
        Ok(())
    }

    /// Records a memset. If it writes a host buffer, it is followed until it ends, and this gives its id.
    ///
    /// # Safety
    /// The memset has been issued by this route.
    pub unsafe fn record_fill(&self, route: Route, fill: Fill) -> Outcome<Option<WorkId>> {
        let record_at = |address| {
            self.session.op(Fill {
                order: self.session.next_order(),
                stream: route.replay_stream,
                address,
                ..fill
            })
        };
        match self.place_of(Extent::of_fill(&fill))? {
            Place::Device(_) => {
                record_at(fill.address);
                Ok(None)
            }
            Place::Pageable(_) => Err("it fills pageable memory".into()),
            Place::Host(buffer, target) => {
                self.host.mirror(&buffer, route.stream.context)?;
                record_at(buffer.on_device(target).address);
                let incoming = IncomingWrite { target, buffer, check: None, repeat: None };
                // SAFETY: the memset has just been put in the route's stream.
                unsafe { self.host.follow_write(route.stream, route.raw, incoming) }.map(Some)
            }
        }
    }
}
