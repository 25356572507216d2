//! Memory that both the host and a GPU can reach: pinned, registered and managed.
//!
//! The host reads and writes it with no call, and a replay has no host program. So once a GPU needs such a buffer, a
//! replay gets device memory in its place, the buffer's *mirror*, and the capture keeps a copy of what the mirror holds.
//! Whatever differs from that copy while no work can be writing the buffer was written by the host. It is recorded just
//! before work that could read it.

mod addresses;
mod announced;
mod buffer;
mod concurrent;
mod kernels;
mod pending;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwap;
use gpureel_format::event::Memory;
use gpureel_format::op::{Free, Pin, Share, Unpin, Write};
use gpureel_format::{Extent, Payload};
use gpureel_session::Session;

use self::addresses::AddressTable;
pub use self::announced::AnnouncedWrites;
pub use self::buffer::{BufferKind, HostBuffer, borrow_rows};
use self::buffer::{Mirror, copy_rows};
pub use self::kernels::{HostAccess, ReachableBuffers};
use self::pending::PendingList;
pub use self::pending::{IncomingWrite, RepeatedCopy, WorkId};
use crate::{Context, Outcome, Runtime, lock};

/// Larger data is searched for pointers only in a program that has managed memory.
const MOST_SEARCHED_BYTES: usize = 1 << 20;

pub const UNREADABLE: &str = "it uses virtual memory on the host that the host itself may not read";

/// The host buffers of a process, and the GPU work that is writing them.
pub struct HostMemory<R> {
    session: &'static Session,
    runtime: Arc<R>,
    addresses: ArcSwap<AddressTable>,
    pending: PendingList,
    /// Each of these says that some buffer has the flag of that name. They spare other programs a look at every buffer.
    any_reachable_by_all: AtomicBool,
    any_reached: AtomicBool,
    any_awaited: AtomicBool,
    /// Whether the host has waited for a GPU since the last launch.
    host_has_waited: AtomicBool,
}

/// Of the bytes that lie at an address, those from the first whole word on.
fn from_first_word(address: u64, bytes: &[u8]) -> &[u8] {
    bytes.get(address.wrapping_neg() as usize % 8..).unwrap_or_default()
}

impl<R: Runtime> HostMemory<R> {
    pub(crate) fn new(session: &'static Session, runtime: &Arc<R>) -> Self {
        HostMemory {
            session,
            runtime: runtime.clone(),
            addresses: ArcSwap::default(),
            pending: PendingList::default(),
            any_reachable_by_all: AtomicBool::new(false),
            any_reached: AtomicBool::new(false),
            any_awaited: AtomicBool::new(false),
            host_has_waited: AtomicBool::new(false),
        }
    }

    /// Gives the table as it was before the change.
    fn change_addresses(&self, change: impl Fn(&mut AddressTable)) -> Arc<AddressTable> {
        self.addresses.rcu(|table| table.changed(&change))
    }

    #[inline]
    pub(crate) fn has_buffers(&self) -> bool {
        self.addresses.load().buffers().next().is_some()
    }

    /// The buffer at an address of the host's or of the GPUs', and the host's address for that byte.
    pub(crate) fn buffer_at(&self, address: u64) -> Option<(Arc<HostBuffer>, u64)> {
        self.addresses.load().buffer_at(address).map(|(buffer, host_address)| (buffer.clone(), host_address))
    }

    /// Begins to follow a buffer. It has no mirror until a GPU needs it.
    pub(crate) fn add_buffer(
        &self,
        range: Range<u64>,
        device_address: u64,
        kind: BufferKind,
        owner: Option<&'static Context>,
    ) -> Arc<HostBuffer> {
        let buffer = Arc::new(HostBuffer::new(range, device_address, kind, owner));
        self.session.op(Pin {
            order: self.session.next_order(),
            address: device_address,
            bytes: buffer.bytes(),
        });
        self.change_addresses(|table| table.add_buffer(&buffer));
        buffer
    }

    /// Follows managed memory that any kernel may reach, until [`HostMemory::forget_buffers_within`] is told of it. It
    /// makes no call to the runtime.
    pub fn add_buffer_for_all_kernels(&self, range: Range<u64>) {
        if self.session.wants_ops() {
            let buffer = self.add_buffer(range.clone(), range.start, BufferKind::Managed, None);
            self.make_reachable_by_all(&buffer);
        }
    }

    /// Follows a module's `__managed__` variable, which the program may have written already. Any kernel may reach it.
    ///
    /// # Safety
    /// It lasts until [`HostMemory::forget_buffers_within`] is told of it, or its context ends.
    pub(crate) unsafe fn add_variable(&self, context: &'static Context, range: Range<u64>) -> Outcome {
        let address = self.runtime.address_on_device(Some(context), range.start, Memory::Managed)?;
        let buffer = Arc::new(HostBuffer::new(range.clone(), address, BufferKind::Variable, Some(context)));
        // SAFETY: the variable exists.
        let contents = unsafe { copy_rows(Extent::linear(range.start, buffer.bytes())) };
        let order = self.session.next_order();
        self.session.op(Write { order, address, data: Payload::Inline(&contents), ..Write::default() });
        *lock(&buffer.mirror) =
            Some(Mirror { context, order, contents: contents.clone(), running_launches: 0 });
        self.make_reachable_by_all(&buffer);
        self.change_addresses(|table| table.add_buffer(&buffer));
        self.search_data(address, &contents)?;
        Ok(())
    }

    /// Gives whether that is new.
    fn make_reachable_by_all(&self, buffer: &HostBuffer) -> bool {
        self.any_reachable_by_all.store(true, Relaxed);
        !buffer.is_reachable_by_all.swap(true, Relaxed)
    }

    /// Comes before a free. If a buffer starts at the address, this records all work that has finished, while the buffer can
    /// still be read. It then forgets the buffer, and gives `true`.
    pub(crate) fn forget_buffer_at(&self, address: u64) -> bool {
        match self.buffer_at(address) {
            Some((buffer, host_address)) if host_address == buffer.host.start => {
                self.record_finished_work();
                self.forget_buffers_within(&buffer.host);
                true
            }
            _ => false,
        }
    }

    /// Forgets the buffers that start in a range of the host's addresses, and the copies to it. It makes no call to the
    /// runtime.
    pub fn forget_buffers_within(&self, range: &Range<u64>) {
        self.stop_following_copies(range);
        self.remove_buffers(|buffer| range.contains(&buffer.host.start));
    }

    /// Forgets the buffers and the mirrors that ended contexts have taken with them.
    pub(crate) fn forget_ended(&self) {
        self.remove_buffers(|buffer| buffer.owner.is_some_and(Context::has_ended));
        for buffer in self.addresses.load().buffers() {
            lock(&buffer.mirror).take_if(|mirror| mirror.context.has_ended());
        }
    }

    /// Records the end of some buffers and of their mirrors. No copy to them may still be followed.
    fn remove_buffers(&self, is_gone: impl Fn(&HostBuffer) -> bool) {
        let before = self.change_addresses(|table| table.remove_buffers(&is_gone));
        for buffer in before.buffers().filter(|buffer| is_gone(buffer)) {
            let mirror = lock(&buffer.mirror).take();
            if buffer.kind == BufferKind::Variable {
                continue;
            }
            if mirror.is_some_and(|mirror| !mirror.context.has_ended()) {
                self.session.op(Free { order: self.session.next_order(), address: buffer.device_address });
            }
            self.session.op(Unpin { order: self.session.next_order(), address: buffer.device_address });
        }
    }

    /// Notes addresses of device code, which may not pass through the host.
    pub(crate) fn add_code(&self, machine_code: Option<Range<u64>>, functions: &[u64]) {
        self.change_addresses(|table| table.add_code(machine_code.clone(), functions));
    }

    /// Forgets addresses of device code that is being unloaded.
    pub(crate) fn remove_code(&self, machine_code: Option<Range<u64>>, functions: &[u64]) {
        self.change_addresses(|table| table.remove_code(machine_code.clone(), functions));
    }

    /// Looks for pointers in data that goes to an address of the GPU's. Any kernel can then reach the buffers that they
    /// point into, and this gives those for which that is new.
    pub(crate) fn search_data(&self, address: u64, data: &[u8]) -> Outcome<Vec<Arc<HostBuffer>>> {
        let addresses = self.addresses.load();
        let mut newly_reachable = Vec::new();
        if data.len() <= MOST_SEARCHED_BYTES || addresses.has_managed_memory() {
            let searched = addresses.search(from_first_word(address, data), |_, buffer| {
                if self.make_reachable_by_all(buffer) {
                    newly_reachable.push(buffer.clone());
                }
            });
            searched.map_err(|obstacle| obstacle.with_subject("its data"))?;
        }
        Ok(newly_reachable)
    }

    /// Fails if data that has come from an address of the GPU's holds the address of a device function.
    pub(crate) fn refuse_function_addresses(&self, address: u64, data: &[u8]) -> Outcome {
        if data.len() > MOST_SEARCHED_BYTES {
            return Ok(());
        }
        let searched = self.addresses.load().refuse_function_addresses(from_first_word(address, data));
        searched.map_err(|obstacle| obstacle.with_subject("its data"))
    }

    /// Gives a replay a mirror of a buffer, unless it has one. Copies that are on their way to the buffer are repeated
    /// into the mirror, which is therefore created before the earliest of them.
    pub(crate) fn mirror(&self, buffer: &HostBuffer, context: &'static Context) -> Outcome {
        match buffer.kind {
            BufferKind::Unshareable => {
                return Err("it works in stream order on pinned memory that is not within one buffer".into());
            }
            BufferKind::Unreadable => return Err(UNREADABLE.into()),
            BufferKind::Pinned | BufferKind::Managed | BufferKind::Variable => {}
        }
        let mut pending = self.pending.lock();
        let mut mirror = lock(&buffer.mirror);
        if mirror.is_some() {
            return Ok(());
        }
        let repeats =
            Vec::from_iter(pending.iter_mut().filter_map(|work| work.take_repeat_into(&buffer.host)));
        let (order, context) = match repeats.iter().min_by_key(|repeat| repeat.share_order) {
            Some(earliest) => (earliest.share_order, earliest.context),
            None => (self.session.next_order(), context),
        };
        self.session.op(Share {
            order,
            context: context.handle,
            address: buffer.device_address,
            bytes: buffer.bytes(),
        });
        for repeat in repeats {
            self.session.op(repeat.copy);
        }
        *mirror =
            Some(Mirror { context, order, contents: vec![0; buffer.bytes() as usize], running_launches: 0 });
        Ok(())
    }

    /// Brings part of a buffer's mirror up to date for work that is to read it, and gives that part's device addresses.
    pub(crate) fn mirror_for_reading(
        &self,
        buffer: &HostBuffer,
        part: Extent,
        context: &'static Context,
    ) -> Outcome<Extent> {
        self.mirror(buffer, context)?;
        self.record_host_writes(buffer, &part.hull())?;
        Ok(buffer.on_device(part))
    }

    /// Whether work on a GPU could still change part of a buffer. Managed memory can lie on either side at any time.
    pub(crate) fn may_be_written_by_gpu(&self, buffer: &HostBuffer, part: Extent) -> bool {
        buffer.is_managed()
            || self.pending.any_writes(&part.hull())
            || lock(&buffer.mirror).as_ref().is_some_and(|mirror| mirror.running_launches > 0)
    }

    /// Records what the host has written to some addresses of a mirrored buffer, but for those that GPU work could be
    /// writing. Gives the buffers that pointers in those writes have newly made reachable by all kernels.
    fn record_host_writes(&self, buffer: &HostBuffer, within: &Range<u64>) -> Outcome<Vec<Arc<HostBuffer>>> {
        let pending = self.pending.lock();
        let mut mirror = lock(&buffer.mirror);
        let Some(Mirror { contents, running_launches: 0, .. }) = &mut *mirror else { return Ok(Vec::new()) };
        let mut targets_of_copies = lock(&buffer.announced_writes).clone();
        targets_of_copies.extend(pending.iter().filter_map(|work| work.target()));
        drop(pending);

        let mut newly_reachable = Vec::new();
        for part in buffer.parts_outside(within, &targets_of_copies) {
            // SAFETY: the buffer has a mirror, so it has not been freed.
            for run in unsafe { buffer.refresh(contents, part, |_| ()) } {
                let address = buffer.device_address + run.start as u64;
                let data = &contents[run];
                self.session.op(Write {
                    order: self.session.next_order(),
                    address,
                    data: Payload::Inline(data),
                    ..Write::default()
                });
                newly_reachable.extend(self.search_data(address, data)?);
            }
        }
        Ok(newly_reachable)
    }

    /// Records what the host has written to each buffer that is `chosen`.
    fn record_host_writes_to(&self, chosen: impl Fn(&Arc<HostBuffer>) -> bool) -> Outcome {
        for buffer in self.addresses.load_full().buffers().filter(|buffer| chosen(buffer)) {
            self.record_host_writes(buffer, &buffer.host)?;
        }
        Ok(())
    }

    /// Notes that a stream waits for a word of a buffer.
    pub(crate) fn note_awaited(&self, buffer: &HostBuffer) {
        buffer.was_awaited.store(true, Relaxed);
        self.any_awaited.store(true, Relaxed);
    }

    /// Records what the host has written where streams wait. A replay would hang if that came after a wait for them.
    #[inline]
    pub(crate) fn record_writes_to_awaited_words(&self) -> Outcome {
        if !self.any_awaited.load(Relaxed) || !self.session.wants_ops() {
            return Ok(());
        }
        self.record_host_writes_to(|buffer| buffer.was_awaited.load(Relaxed))
    }

    /// Records what the host has written to `__managed__` variables, which a snapshot treats as device memory.
    pub(crate) fn record_writes_to_variables(&self) -> Outcome {
        self.record_host_writes_to(|buffer| buffer.kind == BufferKind::Variable)
    }

    /// Takes the mirror of each buffer but a variable to hold zeros again, as it does where a window's replay begins.
    pub(crate) fn reset_mirrors(&self) {
        for buffer in self.addresses.load().buffers().filter(|buffer| buffer.kind != BufferKind::Variable) {
            if let Some(mirror) = &mut *lock(&buffer.mirror) {
                mirror.contents = vec![0; mirror.contents.len()];
            }
        }
    }
}
