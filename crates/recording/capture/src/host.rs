//! Memory that both the host and a GPU can reach: pinned, registered and managed.
//!
//! The host reads and writes it with no call. So once a GPU needs a buffer, a replay gets an allocation in its
//! place, and we keep a shadow of what that holds. Whatever differs from the shadow while no work can be
//! writing the buffer was written by the host, and is recorded just before work that could read it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use gpureel_format::event::Memory;
use gpureel_format::op::{Free, Pin, Share, Unpin, Write};
use gpureel_format::{Extent, Payload};

use crate::checks::{copy_of, overlap};
use crate::concurrent::ConcurrentBytes;
use crate::{Context, Outcome, Runtime, Tracker, lock};

/// Bytes are compared in pieces of this size, and changes in neighbouring pieces are recorded as one.
const PIECE_BYTES: u64 = 256;
/// Larger data is searched for pointers only in a program that has managed memory.
const MOST_SEARCHED: usize = 1 << 20;

const MOVED_CODE: &str = "has the address of a device function, which a replay cannot put at that address";

pub const UNREADABLE: &str = "it uses virtual memory on the host that the host itself may not read";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Pinned,
    Managed,
    /// A `__managed__` variable. In a replay its module provides the memory.
    Variable,
    /// Pinned memory that is not one buffer that was seen to be made. It can be copied to and from, and no more.
    Unshareable,
    /// A mapping to which the host has no access.
    Unreadable,
}

pub struct HostBuffer {
    /// Where the host sees it.
    pub host: Range<u64>,
    /// Where GPUs see its start.
    pub device: u64,
    pub kind: Kind,
    owner: Option<&'static Context>,
    /// Whether its address has been seen in data, so that any kernel may reach it.
    pub escaped: AtomicBool,
    /// Whether a kernel has reached it.
    pub used: AtomicBool,
    /// Whether a stream has waited for a word of it.
    awaited: AtomicBool,
    pub mirror: Mutex<Option<Mirror>>,
}

/// A buffer that a replay has.
pub struct Mirror {
    pub context: &'static Context,
    /// That of its `Share`.
    pub order: u64,
    pub shadow: Vec<u8>,
    /// How many launches that reach it are not known to have ended.
    pub launches: u32,
}

impl HostBuffer {
    pub fn unshareable(host: Range<u64>) -> HostBuffer {
        HostBuffer::new(host.clone(), host.start, Kind::Unshareable, None)
    }

    fn new(host: Range<u64>, device: u64, kind: Kind, owner: Option<&'static Context>) -> HostBuffer {
        let (escaped, used, awaited, mirror) = Default::default();
        HostBuffer { host, device, kind, owner, escaped, used, awaited, mirror }
    }

    pub fn is_managed(&self) -> bool {
        matches!(self.kind, Kind::Managed | Kind::Variable)
    }

    pub fn len(&self) -> u64 {
        self.host.end - self.host.start
    }

    /// The GPUs' addresses for some of the host's.
    pub fn on_device(&self, host: Extent) -> Extent {
        Extent { address: self.device + (host.address - self.host.start), ..host }
    }

    /// The place in the shadow of some of the host's addresses.
    pub fn offsets(&self, host: &Range<u64>) -> Range<usize> {
        let offset =
            |address: u64| (address.clamp(self.host.start, self.host.end) - self.host.start) as usize;
        offset(host.start)..offset(host.end)
    }

    /// Brings part of a shadow up to date, and gives the runs that changed.
    ///
    /// # Safety
    /// The buffer has not been freed, as it has not while it has a mirror.
    pub unsafe fn refresh(&self, shadow: &mut [u8], part: Range<usize>) -> Vec<Range<usize>> {
        // SAFETY: the caller knows that the buffer exists.
        unsafe { self.refresh_showing(shadow, part, |_| ()) }
    }

    /// The same, and shows `replaced` what the shadow held in each piece that changed, in rising order.
    ///
    /// # Safety
    /// The buffer has not been freed.
    pub unsafe fn refresh_showing(
        &self,
        shadow: &mut [u8],
        part: Range<usize>,
        mut replaced: impl FnMut(&[u8]),
    ) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for start in part.clone().step_by(PIECE_BYTES as usize) {
            let piece = start..part.end.min(start + PIECE_BYTES as usize);
            let known = &mut shadow[piece.clone()];
            let addresses = self.host.start + piece.start as u64..self.host.start + piece.end as u64;
            // SAFETY: the buffer exists, and the piece lies within its shadow, which is as long.
            let now = unsafe { ConcurrentBytes::at(addresses) };
            if !now.equals(known) {
                replaced(known);
                now.copy_to(known);
                match runs.last_mut() {
                    Some(last) if last.end == start => last.end = piece.end,
                    _ => runs.push(piece),
                }
            }
        }
        runs
    }

    /// The parts of `within`, as places in the shadow, that lie in none of the `holes`.
    pub fn outside(&self, within: &Range<u64>, holes: &[Range<u64>]) -> Vec<Range<usize>> {
        let mut holes =
            Vec::from_iter(holes.iter().filter(|it| overlap(it, within)).map(|it| self.offsets(it)));
        let Range { mut start, end } = self.offsets(within);
        holes.sort_by_key(|hole| hole.start);
        let parts = holes.into_iter().chain(std::iter::once(end..end)).map(|hole| {
            let part = start..hole.start.min(end);
            start = start.max(hole.end);
            part
        });
        parts.filter(|part| !part.is_empty()).collect()
    }
}

/// The addresses that mean something in arguments and data.
#[derive(Clone, Default)]
pub struct Landmarks {
    /// In rising order. A buffer that GPUs see at another address than the host does is here twice.
    buffers: Vec<(Range<u64>, Arc<HostBuffer>)>,
    code: Vec<Range<u64>>,
    /// Holds them all.
    hull: Range<u64>,
    /// The addresses of single functions, in rising order. They are looked for only in what comes from a GPU, since we
    /// have had them on the program's stack, from where they may stray into the padding of its arguments.
    functions: Vec<u64>,
    pub has_managed: bool,
}

impl Landmarks {
    /// The buffer at an address of either kind, and the host's address for that.
    #[inline]
    pub fn buffer_at(&self, address: u64) -> Option<(&Arc<HostBuffer>, u64)> {
        let (range, buffer) = self.buffers.get(self.buffers.partition_point(|it| it.0.end <= address))?;
        range.contains(&address).then(|| (buffer, buffer.host.start + (address - range.start)))
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Arc<HostBuffer>> {
        self.buffers.iter().filter(|(range, buffer)| *range == buffer.host).map(|it| &it.1)
    }

    /// Shows `found` each aligned word that is a GPU's address in a buffer, with its offset. Fails at one in code.
    #[inline]
    pub fn search(&self, bytes: &[u8], mut found: impl FnMut(usize, &Arc<HostBuffer>)) -> Outcome {
        if self.hull.is_empty() {
            return Ok(());
        }
        let words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        for (index, word) in words.enumerate().filter(|(_, word)| self.hull.contains(word)) {
            match self.buffer_at(word) {
                Some((buffer, _)) if word.wrapping_sub(buffer.device) < buffer.len() => {
                    found(8 * index, buffer)
                }
                None if self.code.iter().any(|code| code.contains(&word)) => return Err(MOVED_CODE.into()),
                _ => {}
            }
        }
        Ok(())
    }
}

/// The bytes that lie at an address, from the first whole word on.
fn aligned(address: u64, bytes: &[u8]) -> &[u8] {
    bytes.get(address.wrapping_neg() as usize % 8..).unwrap_or_default()
}

#[derive(Default)]
pub struct Host {
    pub landmarks: ArcSwap<Landmarks>,
    /// Spare the launches of other programs a look at each buffer.
    pub any_escaped: AtomicBool,
    pub any_used: AtomicBool,
    any_awaited: AtomicBool,
    /// Whether the host has waited for the GPU since the last launch.
    pub waited: AtomicBool,
}

impl Host {
    /// Gives the table as it was.
    fn change(&self, change: impl Fn(&mut Landmarks)) -> Arc<Landmarks> {
        self.landmarks.rcu(|old| {
            let mut new = Landmarks::clone(old);
            change(&mut new);
            new.buffers.sort_by_key(|it| it.0.start);
            let ranges = new.buffers.iter().map(|it| &it.0).chain(&new.code).cloned();
            new.hull = ranges.reduce(|all, it| all.start.min(it.start)..all.end.max(it.end)).unwrap_or(0..0);
            new.has_managed = new.buffers.iter().any(|it| it.1.is_managed());
            new.functions.sort_unstable();
            new
        })
    }
}

impl<R: Runtime> Tracker<R> {
    pub(crate) fn pin(&self, host: Range<u64>, device: u64, kind: Kind, owner: Option<&'static Context>) {
        let bytes = host.end - host.start;
        self.session.op(Pin { order: self.session.next_order(), address: device, bytes });
        let alias = (device != host.start).then_some(device..device + bytes);
        let buffer = Arc::new(HostBuffer::new(host, device, kind, owner));
        let entries = Vec::from_iter(
            [buffer.host.clone()].into_iter().chain(alias).map(|range| (range, buffer.clone())),
        );
        self.host.change(|table| table.buffers.extend_from_slice(&entries));
    }

    /// Follows managed memory that any kernel may reach, until [`Tracker::unpin_within`] is told of it. It makes no
    /// call to the runtime.
    pub fn pin_for_all_kernels(&self, range: Range<u64>) {
        if self.session.wants_ops() {
            self.pin(range.clone(), range.start, Kind::Managed, None);
            self.host.landmarks.load().buffer_at(range.start).inspect(|it| it.0.escaped.store(true, Relaxed));
            self.host.any_escaped.store(true, Relaxed);
        }
    }

    /// Follows a `__managed__` variable, which the program may have written already. Any kernel may reach it.
    ///
    /// # Safety
    /// It lasts until [`Tracker::unpin_within`] is told of it, or its context ends.
    pub unsafe fn share_variable(&self, context: &'static Context, range: Range<u64>) -> Outcome {
        let address = self.runtime.address_on_device(Some(context), range.start, Memory::Managed)?;
        let buffer = Arc::new(HostBuffer::new(range.clone(), address, Kind::Variable, Some(context)));
        // SAFETY: the caller knows that the variable exists.
        let contents = unsafe { copy_of(Extent::linear(range.start, buffer.len())) };
        let (order, data) = (self.session.next_order(), Payload::Inline(&contents));
        self.session.op(Write { order, address, data, omitted: 0 });
        *lock(&buffer.mirror) = Some(Mirror { context, order, shadow: contents.clone(), launches: 0 });
        buffer.escaped.store(true, Relaxed);
        self.host.any_escaped.store(true, Relaxed);
        self.host.change(|table| table.buffers.push((range.clone(), buffer.clone())));
        self.search_data(address, &contents).map(drop)
    }

    /// Forgets the buffers that start in a range, and the copies to it. It makes no call to the runtime.
    pub fn unpin_within(&self, host: &Range<u64>) {
        self.forget_copies(host);
        self.unpin(|buffer| host.contains(&buffer.host.start));
    }

    /// No copy to the buffers may still be pending.
    fn unpin(&self, is_gone: impl Fn(&HostBuffer) -> bool) {
        let before = self.host.change(|table| table.buffers.retain(|it| !is_gone(&it.1)));
        for buffer in before.buffers().filter(|it| is_gone(it)) {
            let mirror = lock(&buffer.mirror).take();
            if buffer.kind == Kind::Variable {
                continue;
            }
            if mirror.is_some_and(|mirror| !mirror.context.has_ended()) {
                self.session.op(Free { order: self.session.next_order(), address: buffer.device });
            }
            self.session.op(Unpin { order: self.session.next_order(), address: buffer.device });
        }
    }

    /// Forgets what contexts that have ended took with them.
    pub(crate) fn unpin_ended(&self) {
        self.unpin(|buffer| buffer.owner.is_some_and(Context::has_ended));
        for buffer in self.host.landmarks.load().buffers() {
            lock(&buffer.mirror).take_if(|mirror| mirror.context.has_ended());
        }
    }

    /// Says where device functions have come to lie.
    pub fn code_lies_at(&self, range: Range<u64>) {
        self.host.change(|table| table.code.push(range.clone()));
    }

    /// Says that they no longer do.
    pub fn code_has_left(&self, range: Range<u64>) {
        self.host.change(|table| table.code.retain(|code| *code != range));
    }

    /// Says that these are the addresses of device functions.
    pub fn functions_lie_at(&self, addresses: &[u64]) {
        self.host.change(|table| table.functions.extend(addresses));
    }

    /// Says that they no longer are.
    pub fn functions_have_left(&self, addresses: &[u64]) {
        self.host.change(|table| table.functions.retain(|it| !addresses.contains(it)));
    }

    /// Looks for pointers in data that lies at an address of the GPU's, and gives the buffers that have newly escaped.
    pub(crate) fn search_data(&self, address: u64, bytes: &[u8]) -> Outcome<Vec<Arc<HostBuffer>>> {
        let (landmarks, mut escaped) = (self.host.landmarks.load(), Vec::new());
        if bytes.len() <= MOST_SEARCHED || landmarks.has_managed {
            let found = landmarks.search(aligned(address, bytes), |_, buffer| {
                self.host.any_escaped.store(true, Relaxed);
                escaped.extend((!buffer.escaped.swap(true, Relaxed)).then(|| buffer.clone()));
            });
            found.map_err(|it| it.following("its data"))?;
        }
        Ok(escaped)
    }

    /// Fails if data that has come from an address of the GPU's holds that of a device function.
    pub(crate) fn search_output(&self, address: u64, bytes: &[u8]) -> Outcome {
        let searched = if bytes.len() <= MOST_SEARCHED { aligned(address, bytes) } else { &[] };
        let landmarks = self.host.landmarks.load();
        let is_function =
            |word: &[u8; 8]| landmarks.functions.binary_search(&u64::from_le_bytes(*word)).is_ok();
        let found = match !landmarks.functions.is_empty() && searched.as_chunks().0.iter().any(is_function) {
            true => Err(MOVED_CODE.into()),
            false => landmarks.search(searched, |_, _| ()),
        };
        found.map_err(|it| it.following("its data"))
    }

    /// Gives a replay a buffer, unless it has it. Copies that are on their way to it are repeated there.
    pub(crate) fn share(&self, buffer: &HostBuffer, context: &'static Context) -> Outcome {
        match buffer.kind {
            Kind::Unshareable => {
                Err("it works in stream order on pinned memory that is not within one buffer")
            }
            Kind::Unreadable => Err(UNREADABLE),
            _ => Ok(()),
        }?;
        let (mut pending, mut mirror) = (lock(&self.checks.pending), lock(&buffer.mirror));
        if mirror.is_some() {
            return Ok(());
        }
        let echoes = Vec::from_iter(pending.iter_mut().filter_map(|it| it.take_echo(&buffer.host)));
        let earliest = echoes.iter().min_by_key(|echo| echo.share_order);
        let (order, context) =
            earliest.map_or_else(|| (self.session.next_order(), context), |it| (it.share_order, it.context));
        self.session.op(Share {
            order,
            context: context.handle,
            address: buffer.device,
            bytes: buffer.len(),
        });
        echoes.into_iter().for_each(|echo| self.session.op(echo.copy));
        *mirror = Some(Mirror { context, order, shadow: vec![0; buffer.len() as usize], launches: 0 });
        Ok(())
    }

    /// Records what the host has written to some of its addresses, and gives the buffers that have newly escaped.
    /// Nothing is looked at while a kernel could be writing it.
    pub(crate) fn publish(&self, buffer: &HostBuffer, within: &Range<u64>) -> Outcome<Vec<Arc<HostBuffer>>> {
        let (pending, mut mirror, mut escaped) =
            (lock(&self.checks.pending), lock(&buffer.mirror), Vec::new());
        let Some(Mirror { shadow, launches: 0, .. }) = &mut *mirror else { return Ok(escaped) };
        let holes = Vec::from_iter(pending.iter().filter_map(|it| it.target()));
        drop(pending);
        for part in buffer.outside(within, &holes) {
            // SAFETY: it has a mirror.
            for run in unsafe { buffer.refresh(shadow, part) } {
                let (address, data) = (buffer.device + run.start as u64, &shadow[run]);
                self.session.op(Write {
                    order: self.session.next_order(),
                    address,
                    data: Payload::Inline(data),
                    omitted: 0,
                });
                escaped.extend(self.search_data(address, data)?);
            }
        }
        Ok(escaped)
    }

    pub(crate) fn mark_awaited(&self, buffer: &HostBuffer) {
        buffer.awaited.store(true, Relaxed);
        self.host.any_awaited.store(true, Relaxed);
    }

    /// Records what the host has written where streams wait. That has to come before any wait for those streams.
    #[inline]
    pub(crate) fn publish_awaited(&self) -> Outcome {
        if !self.host.any_awaited.load(Relaxed) || !self.session.wants_ops() {
            return Ok(());
        }
        let landmarks = self.host.landmarks.load_full();
        landmarks
            .buffers()
            .filter(|it| it.awaited.load(Relaxed))
            .try_for_each(|it| self.publish(it, &it.host).map(drop))
    }

    /// Records what the host has written to variables, which a window saves and checks as it does device memory.
    pub(crate) fn publish_variables(&self) -> Outcome {
        let landmarks = self.host.landmarks.load_full();
        let mut variables = landmarks.buffers().filter(|it| it.kind == Kind::Variable);
        variables.try_for_each(|it| self.publish(it, &it.host).map(drop))
    }

    /// Forgets what has been recorded of the other buffers, as a window does.
    pub(crate) fn forget_shadows(&self) {
        for buffer in self.host.landmarks.load().buffers().filter(|it| it.kind != Kind::Variable) {
            lock(&buffer.mirror).iter_mut().for_each(|mirror| mirror.shadow = vec![0; mirror.shadow.len()]);
        }
    }
}
