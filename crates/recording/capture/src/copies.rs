//! Copies and fills.

use std::sync::Arc;

use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{Download, Fill, Move, Upload, WaitForStream};
use gpureel_format::{Extent, Handle, Payload};

use crate::checks::{Arrival, Echo, Incoming, gather};
use crate::host::{HostBuffer, Kind, UNREADABLE};
use crate::{Caller, Context, Copy, Outcome, Raw, Runtime, Stream, Tracker, lock};

/// A copy sets aside an order for itself, and one on each side for its [`Echo`].
pub const ORDERS: u64 = 3;

/// One side of a copy.
pub enum Place {
    Device(Extent),
    Pageable(Extent),
    /// With the host's addresses.
    Host(Arc<HostBuffer>, Extent),
}

/// Where a piece of work is recorded, and where the event that follows it goes. They differ within a graph.
#[derive(Clone, Copy)]
pub struct Route {
    pub lane: Handle,
    pub stream: Stream,
    pub raw: Raw,
}

impl Route {
    pub fn direct(stream: Stream, raw: Raw) -> Route {
        Route { lane: stream.handle, stream, raw }
    }
}

fn moved(order: u64, stream: Handle, to: Extent, from: Extent) -> Move {
    let Extent { bytes, row_bytes, .. } = to;
    Move {
        order,
        stream,
        to: to.address,
        from: from.address,
        bytes,
        row_bytes,
        to_pitch: to.pitch,
        from_pitch: from.pitch,
    }
}

impl<R: Runtime> Tracker<R> {
    pub(crate) fn place_of(&self, extent: Extent) -> Outcome<Place> {
        let landmarks = self.host.landmarks.load();
        Ok(
            match landmarks
                .buffer_at(extent.address)
                .map(|(buffer, address)| (buffer, Extent { address, ..extent }))
            {
                Some((buffer, _)) if buffer.kind == Kind::Unreadable => return Err(UNREADABLE.into()),
                Some((buffer, host)) if host.hull().end <= buffer.host.end => {
                    Place::Host(buffer.clone(), host)
                }
                // Buffers that are registered side by side can be copied as one.
                Some((_, host)) => Place::Host(Arc::new(HostBuffer::unshareable(host.hull())), host),
                None if self.graphs.allocates(extent.address) => Place::Device(extent),
                None => match self.runtime.memory_at(extent.address)? {
                    Memory::Device => Place::Device(extent),
                    Memory::Pinned => Place::Host(Arc::new(HostBuffer::unshareable(extent.hull())), extent),
                    _ => Place::Pageable(extent),
                },
            },
        )
    }

    /// Comes before work that writes to these addresses of either kind.
    pub(crate) fn before_writing(&self, target: std::ops::Range<u64>) {
        let start = self.host.landmarks.load().buffer_at(target.start).map_or(target.start, |it| it.1);
        self.abandon_checks(&(start..start.saturating_add(target.end - target.start)));
    }

    pub(crate) fn before_copy(&self, caller: Caller, copy: Copy) {
        if !self.session.wants_ops() {
            return;
        }
        self.settle_checks();
        self.before_writing(copy.target());
        // A copy may block, and its place in its stream is where it began. A stream that is new has no
        // operation yet, which has to come first.
        if self.knows_stream(caller, copy.stream) {
            self.order_by_entry(ORDERS);
        }
    }

    /// # Safety
    /// The call has just succeeded.
    pub(crate) unsafe fn after_copy(&self, caller: Caller, copy: Copy, event: &mut Call) -> Outcome {
        event.bytes += copy.bytes();
        if copy.bytes() == 0 {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        let route =
            Route::direct(unsafe { self.stream(caller, copy.stream, event) }?, caller.stream(copy.stream));
        if !self.session.wants_ops() {
            return Ok(());
        }

        let (mut waited, mut unfinished) = (false, None);
        for [to, from] in copy.planes() {
            let (mut order, to, mut from) =
                (self.entry_order(ORDERS), self.place_of(to)?, self.place_of(from)?);
            let is_upload = !matches!(from, Place::Device(_));
            // The host cannot yet read what earlier work is to write. Managed memory lies on either side.
            if let Place::Host(buffer, host) = &from
                && (buffer.is_managed()
                    || self.checks.is_filling(&host.hull())
                    || lock(&buffer.mirror).as_ref().is_some_and(|it| it.launches > 0))
            {
                from = self.through_mirror(buffer, *host, route.stream.context)?;
                order = self.session.next_orders(ORDERS);
            }
            // A copy to pageable memory has ended when its call returns, whatever the call's name.
            waited |= match (&to, &from) {
                (Place::Pageable(_), Place::Device(_)) => true,
                (Place::Device(_), Place::Device(_)) if !is_upload => false,
                (Place::Device(_), _) | (_, Place::Device(_)) => copy.blocking,
                _ => false,
            };
            let is_done = match &to {
                Place::Host(buffer, _) if buffer.is_managed() || lock(&buffer.mirror).is_some() => false,
                Place::Host(..) => copy.blocking || matches!(from, Place::Pageable(_)),
                _ => true,
            };
            // SAFETY: the call has just read or written the host's side, which the program leaves alone until it returns.
            unfinished = unsafe { self.record_copy(route, order, to, from, is_done) }?.or(unfinished);
        }
        if copy.blocking {
            unfinished.map(|id| self.await_arrival(id));
        }
        if waited {
            self.session.op(WaitForStream { order: self.session.next_order(), stream: route.lane });
        }
        Ok(())
    }

    /// Records what the host has written to a copy's source, and gives that as the replay has it.
    pub(crate) fn through_mirror(
        &self,
        buffer: &HostBuffer,
        host: Extent,
        context: &'static Context,
    ) -> Outcome<Place> {
        self.share(buffer, context)?;
        self.publish(buffer, &host.hull())?;
        Ok(Place::Device(buffer.on_device(host)))
    }

    /// Records one plane of a copy, under [`ORDERS`] orders from `first`. Gives an id for it if it has yet to arrive
    /// in the host's memory, as it has unless it `is_done`.
    ///
    /// # Safety
    /// The copy has been issued by this route, and a source on the host holds what it reads.
    pub(crate) unsafe fn record_copy(
        &self,
        route: Route,
        first: u64,
        to: Place,
        from: Place,
        is_done: bool,
    ) -> Outcome<Option<u64>> {
        let (session, stream, order) = (self.session, route.lane, first + 1);
        let upload = |order, Extent { address, row_bytes, pitch, .. }, host| {
            // SAFETY: as the caller promises.
            let data = unsafe { gather(host) };
            session.op(Upload {
                order,
                stream,
                address,
                data: Payload::Inline(&data),
                row_bytes,
                pitch,
                omitted: 0,
            });
            self.search_data(address, &data).map(drop)
        };
        let check = |Extent { address, bytes, row_bytes, pitch }| Download {
            order,
            stream,
            address,
            bytes,
            row_bytes,
            pitch,
            ..Download::default()
        };
        let incoming = match (to, from) {
            (Place::Device(to), Place::Device(from)) => {
                session.op(moved(order, stream, to, from));
                return Ok(None);
            }
            (Place::Device(to), Place::Pageable(host) | Place::Host(_, host)) => {
                return upload(order, to, host).map(|()| None);
            }
            (Place::Pageable(host) | Place::Host(_, host), Place::Device(from)) if is_done => {
                // SAFETY: the copy has ended.
                let data = unsafe { gather(host) };
                session.op(Download { expected: Payload::Inline(&data), ..check(from) });
                return self.search_output(from.address, &data).map(|()| None);
            }

            (Place::Host(buffer, host), Place::Device(from)) => {
                let (context, copy) =
                    (route.stream.context, moved(order + 1, stream, buffer.on_device(host), from));
                if buffer.is_managed() {
                    self.share(&buffer, context)?;
                }
                let echo = Some(Echo { share_order: first, context, copy });
                Incoming { host, buffer, check: Some(check(from)), echo }
            }
            (Place::Host(buffer, host), Place::Pageable(source) | Place::Host(_, source)) if !is_done => {
                self.share(&buffer, route.stream.context)?;
                upload(session.next_order(), buffer.on_device(host), source)?;
                Incoming { host, buffer, check: None, echo: None }
            }
            // The host has copied its own memory, and that is seen as any of its writes is.
            _ => return Ok(None),
        };
        // SAFETY: as the caller promises.
        unsafe { self.expect(route.stream, route.raw, Arrival::Copy(incoming)) }.map(Some)
    }

    /// # Safety
    /// The call has just succeeded.
    pub(crate) unsafe fn after_fill(
        &self,
        caller: Caller,
        raw: Raw,
        fill: Fill,
        event: &mut Call,
    ) -> Outcome {
        event.bytes += Extent::of_fill(&fill).bytes;
        if fill.count == 0 {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        unsafe {
            let route = Route::direct(self.stream(caller, raw, event)?, caller.stream(raw));
            // The forms that take no stream block, if the memory is the host's.
            if self.session.wants_ops()
                && let Some(id) = self.record_fill(route, fill)?.filter(|_| raw == 0)
            {
                self.await_arrival(id);
            }
        }
        Ok(())
    }

    /// Gives an id for a fill of the host's memory.
    ///
    /// # Safety
    /// The fill has been issued by this route.
    pub(crate) unsafe fn record_fill(&self, route: Route, fill: Fill) -> Outcome<Option<u64>> {
        let record = |address| {
            self.session.op(Fill { order: self.session.next_order(), stream: route.lane, address, ..fill })
        };
        match self.place_of(Extent::of_fill(&fill))? {
            Place::Device(_) => record(fill.address),
            Place::Pageable(_) => return Err("it fills pageable memory".into()),
            Place::Host(buffer, host) => {
                self.share(&buffer, route.stream.context)?;
                record(buffer.on_device(host).address);
                let incoming = Incoming { host, buffer, check: None, echo: None };
                // SAFETY: as the caller promises.
                return unsafe { self.expect(route.stream, route.raw, Arrival::Copy(incoming)) }.map(Some);
            }
        }
        Ok(None)
    }
}
