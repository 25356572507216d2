//! The blocks that allocators above the driver have given out.
//!
//! They are followed from the process's start, so that a window can begin with those that exist then.

mod pools;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use gpureel_format::event::{Call, Event, OutOfMemory, Role, Tensor, TensorEnd};
use gpureel_format::{DeviceId, Element, StackId, Text, Time};
use gpureel_ring::control::MarkedTensor;

use self::pools::Pools;
use crate::outlet::lock;
use crate::{Edge, Session, now, thread};

/// A program whose shapes keep changing has the later ones recorded as unknown.
const MOST_SHAPES: usize = 1 << 18;
/// Past this many live blocks, new ones are counted as lost.
const MOST_LIVE: usize = 1 << 22;
const TOO_MANY: &str = "tensors past the 4,194,304 that can be live at once";
const LONGEST_NAME: usize = 4096;

/// How a block's bytes are read.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Layout<'a> {
    pub element: Element,
    pub shape: &'a [u64],
    /// In elements. Empty for row-major order.
    pub strides: &'a [u64],
}

/// What asked for a block.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs, reason = "the fields are those of a tensor")]
pub struct Maker {
    pub operator: Text,
    pub stack: StackId,
    pub module: Text,
    pub forward: Text,
}

/// An allocator's own sums for one device.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs, reason = "the fields are those of a tensor")]
pub struct Totals {
    pub allocated_bytes: u64,
    pub reserved_bytes: u64,
}

/// A block that an allocator has given out, or has been asked for.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs, reason = "a field has a comment where it differs from a tensor's")]
pub struct NewTensor<'a> {
    pub device: Option<DeviceId>,
    pub address: u64,
    pub bytes: u64,
    pub layout: Option<Layout<'a>>,
    pub name: &'a [u8],
    pub maker: Maker,
    /// With none, the live blocks are added up.
    pub totals: Option<Totals>,
}

/// A session's table of blocks.
pub struct Tensors {
    /// This is locked after the live objects, and before the strings.
    table: Mutex<Table>,
    has_had_any: AtomicBool,
}

#[derive(Default)]
struct Table {
    /// By address. No two overlap.
    live: BTreeMap<u64, Tensor>,
    pools: Pools,
    usage: HashMap<Option<DeviceId>, Usage>,
    /// The text of each shape, and of each list of strides.
    lists: HashMap<Box<[u64]>, Text>,
    last_number: u64,
    last_time: Time,
    is_window_open: bool,
}

#[derive(Default)]
struct Usage {
    /// The sum of the live blocks.
    live_bytes: u64,
    /// What an allocator last said. It also knows of the blocks that it gave out before we came.
    reported: Option<Totals>,
}

impl Tensors {
    pub fn new(is_window_open: bool) -> Tensors {
        let table = Table { is_window_open, ..Table::default() };
        Tensors { table: Mutex::new(table), has_had_any: AtomicBool::new(false) }
    }

    #[inline]
    pub fn has_had_any(&self) -> bool {
        self.has_had_any.load(Relaxed)
    }
}

impl Session {
    /// Records a block that an allocator has given out. It ends any others that it overlaps.
    pub fn tensor(&self, new: NewTensor<'_>) {
        self.tensors.has_had_any.store(true, Relaxed);
        lock(&self.tensors.table).add(self, new);
    }

    /// Records that a block has been given back.
    pub fn tensor_ended(&self, device: Option<DeviceId>, address: u64, totals: Option<Totals>) {
        let mut table = lock(&self.tensors.table);
        table.report(device, totals);
        if !table.end(self, address) && totals.is_some() {
            table.write_end(self, Tensor { device, address, ..Tensor::default() });
        }
    }

    /// Records that an allocator could not give a block.
    pub fn out_of_memory(&self, wanted: NewTensor<'_>) {
        let mut table = lock(&self.tensors.table);
        table.report(wanted.device, wanted.totals);
        let described = table.describe(self, wanted);
        let tensor = table.stamp(self, described);
        let Tensor { start, thread, device, bytes, element, shape, operator, stack, module, .. } = tensor;
        let failure = OutOfMemory {
            start,
            duration: 0,
            thread,
            device,
            bytes,
            element,
            shape,
            operator,
            stack,
            module,
            forward: tensor.forward,
            allocated_bytes: tensor.allocated_bytes,
            reserved_bytes: tensor.reserved_bytes,
        };
        table.write(self, failure.into());
    }

    /// Records a block that the program has marked. One that is known already takes the mark's type, shape and name.
    pub fn mark_tensor(&self, marked: &MarkedTensor) {
        if !self.details().tensors || marked.bytes == 0 {
            return;
        }
        self.tensors.has_had_any.store(true, Relaxed);
        let &MarkedTensor { address, bytes, element, ref shape, ref name } = marked;
        let layout = element.map(|element| Layout { element, shape, strides: &[] });
        let stack = if self.settings().stacks { crate::stacks::capture(self) } else { StackId::NONE };
        let maker = Maker { stack, ..Maker::default() };

        let mut table = lock(&self.tensors.table);
        let device = table.pools.claim(address);
        let new = NewTensor { device, address, bytes, layout, name, maker, totals: None };
        // A framework's block lasts until the framework ends it, and keeps its maker.
        let is_frameworks = table.usage.get(&device).is_some_and(|usage| usage.reported.is_some());
        match table.live.get(&address).copied().filter(|known| is_frameworks && bytes <= known.bytes) {
            Some(known) => {
                let new = table.describe(self, new);
                let Tensor { element, shape, strides, .. } = if layout.is_some() { new } else { known };
                table.insert(self, Tensor { element, shape, strides, name: new.name, ..known });
            }
            None => table.add(self, new),
        }
    }

    /// Ends the blocks that start in a range.
    pub fn unmark_tensors(&self, starts: Range<u64>) {
        lock(&self.tensors.table).end_all(self, starts, Time(u64::MAX));
    }

    /// The addresses of the block that holds this one.
    pub fn tensor_at(&self, address: u64) -> Option<Range<u64>> {
        let table = lock(&self.tensors.table);
        let (&start, tensor) = table.live.range(..=address).next_back()?;
        Some(start..start.saturating_add(tensor.bytes)).filter(|block| block.contains(&address))
    }

    /// Gives a name to the block at an address.
    pub fn name_tensor(&self, address: u64, name: &[u8]) {
        let mut table = lock(&self.tensors.table);
        if let Some(&known) = table.live.get(&address) {
            table.insert(self, Tensor { name: self.intern(&name[..name.len().min(LONGEST_NAME)]), ..known });
        }
    }

    /// Takes the name, type and shape from the block at an address, if this thread made it and it has this name.
    pub fn forget_description(&self, address: u64, name: &[u8]) {
        let mut table = lock(&self.tensors.table);
        if let Some(&known) = table.live.get(&address)
            && (known.thread, known.name) == (thread::id(self), self.intern(name))
        {
            table.insert(self, Tensor { name: Text::NONE, element: None, shape: Text::NONE, ..known });
        }
    }

    /// Gives another size to the block at an address.
    pub fn resize_tensor(&self, address: u64, bytes: u64) {
        let mut table = lock(&self.tensors.table);
        if let Some(&known) = table.live.get(&address) {
            table.end_all(self, address.saturating_add(1)..address.saturating_add(bytes), Time(u64::MAX));
            table.insert(
                self,
                Tensor { bytes, element: None, shape: Text::NONE, strides: Text::NONE, ..known },
            );
        }
    }

    /// Follows a call that allocates or frees the driver's memory. The blocks of a pool end with it.
    #[inline(never)]
    pub(crate) fn follow_allocation(&self, call: Call) {
        if call.result != 0 || call.address == 0 || !self.outlet.is_open() {
            return;
        }
        // A resident session's next recording may want tensors, in pools that are allocated now.
        if !self.details().tensors && !self.is_resident() {
            return;
        }
        let mut table = lock(&self.tensors.table);
        if call.role == Role::Allocate {
            return table.pools.allocate(&call);
        }
        // Another thread may have been given the same addresses while this call was returning.
        for freed in table.pools.free(&call) {
            table.end_all(self, freed, call.start);
        }
    }

    /// As a window starts, writes the blocks that exist.
    pub(crate) fn tensors_cross(&self, edge: Edge) {
        let mut table = lock(&self.tensors.table);
        table.is_window_open = edge == Edge::Start;
        if edge == Edge::Start {
            for tensor in Vec::from_iter(table.live.values().copied()) {
                let tensor = table.stamp(self, Tensor { is_earlier: true, ..tensor });
                table.write(self, tensor.into());
            }
        }
    }
}

impl Table {
    fn add(&mut self, session: &Session, new: NewTensor<'_>) {
        let end = new.address.saturating_add(new.bytes);
        while let Some((&start, last)) = self.live.range(..end).next_back()
            && start.saturating_add(last.bytes) > new.address
        {
            self.end(session, start);
        }
        self.report(new.device, new.totals);
        if self.live.len() == MOST_LIVE {
            return session.lost(TOO_MANY, 1);
        }
        self.last_number += 1;
        let tensor = Tensor { number: self.last_number, ..self.describe(session, new) };
        self.insert(session, tensor);
    }

    /// Writes a block, and keeps it in place of any at its address.
    fn insert(&mut self, session: &Session, tensor: Tensor) {
        let replaced_bytes = self.live.get(&tensor.address).map_or(0, |replaced| replaced.bytes);
        let usage = self.usage.entry(tensor.device).or_default();
        usage.live_bytes = usage.live_bytes.saturating_sub(replaced_bytes).saturating_add(tensor.bytes);
        let tensor = self.stamp(session, tensor);
        self.live.insert(tensor.address, tensor);
        self.write(session, tensor.into());
    }

    /// Gives whether there was a block at the address.
    fn end(&mut self, session: &Session, address: u64) -> bool {
        let Some(tensor) = self.live.remove(&address) else { return false };
        let usage = self.usage.entry(tensor.device).or_default();
        usage.live_bytes = usage.live_bytes.saturating_sub(tensor.bytes);
        self.write_end(session, tensor);
        true
    }

    fn end_all(&mut self, session: &Session, starts: Range<u64>, made_before: Time) {
        let within = self.live.range(starts.start..starts.end.max(starts.start));
        let ended = within.filter(|(_, tensor)| tensor.start < made_before).map(|(&address, _)| address);
        for address in Vec::from_iter(ended) {
            self.end(session, address);
        }
    }

    fn report(&mut self, device: Option<DeviceId>, totals: Option<Totals>) {
        if totals.is_some() {
            self.usage.entry(device).or_default().reported = totals;
        }
    }

    fn describe(&mut self, session: &Session, new: NewTensor<'_>) -> Tensor {
        let NewTensor { device, address, bytes, layout, name, maker, .. } = new;
        let Maker { operator, stack, module, forward } = maker;
        let thread = thread::id(session);
        let name = session.intern(&name[..name.len().min(LONGEST_NAME)]);
        let mut tensor = Tensor {
            thread,
            device,
            address,
            bytes,
            name,
            operator,
            stack,
            module,
            forward,
            ..Tensor::default()
        };
        if let Some(Layout { element, shape, strides }) = layout {
            tensor.element = Some(element);
            tensor.strides = if strides.is_empty() { Text::NONE } else { self.text_of(session, strides) };
            // Without its strides, a shape would put each element in the wrong place.
            if strides.is_empty() || tensor.strides != Text::NONE {
                tensor.shape = self.text_of(session, shape);
            }
        }
        tensor
    }

    fn text_of(&mut self, session: &Session, list: &[u64]) -> Text {
        if let Some(&text) = self.lists.get(list) {
            return text;
        }
        if self.lists.len() == MOST_SHAPES {
            return Text::NONE;
        }
        *self.lists.entry(list.into()).or_insert(session.intern(format!("{list:?}").as_bytes()))
    }

    /// Fills in the moment of an event. Times rise strictly, so that a reader has events in the order of this table's changes.
    fn stamp(&mut self, session: &Session, tensor: Tensor) -> Tensor {
        self.last_time = now().max(self.last_time.after(1));
        let usage = self.usage.entry(tensor.device).or_default();
        let Totals { allocated_bytes, reserved_bytes } = usage.reported.unwrap_or_else(|| Totals {
            allocated_bytes: usage.live_bytes,
            reserved_bytes: self.pools.claimed_bytes(tensor.device),
        });
        Tensor {
            start: self.last_time,
            order: session.orders_so_far(),
            launches: session.launches_so_far(),
            allocated_bytes,
            reserved_bytes,
            ..tensor
        }
    }

    fn write_end(&mut self, session: &Session, tensor: Tensor) {
        let Tensor {
            start, number, order, launches, device, address, allocated_bytes, reserved_bytes, ..
        } = self.stamp(session, tensor);
        let end = TensorEnd {
            start,
            duration: 0,
            number,
            order,
            launches,
            device,
            address,
            allocated_bytes,
            reserved_bytes,
        };
        self.write(session, end.into());
    }

    fn write(&self, session: &Session, event: Event) {
        if self.is_window_open && session.settings().details.tensors {
            session.host_event(event);
        }
    }
}
