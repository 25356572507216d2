//! What exists on the GPUs, as the operations that made it.
//!
//! Every capture keeps this table. A snapshot reads the memory that it lists, and a window begins by writing it out, so
//! that whatever came and went before the window costs nothing.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use gpureel_format::op::*;
use gpureel_format::{DeviceId, Handle, HeldOp};

/// Device memory whose contents a snapshot saves or checks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    /// Its addresses.
    pub range: Range<u64>,
    /// Its GPU.
    pub device: DeviceId,
    /// Whether it is a module's variable.
    pub is_variable: bool,
    /// Whether it is a mapping of virtual memory, which a buffer can run past the end of into the next.
    pub is_mapping: bool,
}

/// One thread's free can be recorded after another's allocation of the same address, so an address alone is no key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct MemoryKey {
    address: u64,
    order: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TextureKey {
    context: Handle,
    value: u64,
    is_surface: bool,
}

struct Texture {
    /// Where its memory lies.
    address: u64,
    creation: HeldOp,
}

struct Module {
    context: Handle,
    variables: Vec<Range<u64>>,
}

/// Physical memory lasts until it has been both released and unmapped.
struct Backing {
    creation: CreateBacking,
    release: Option<ReleaseBacking>,
    mappings: usize,
}

#[derive(Default)]
pub struct LiveObjects {
    contexts: HashMap<Handle, DeviceId>,
    modules: HashMap<Handle, Module>,
    /// Allocations, arrays, mappings and mirrors of the host's memory.
    memory: BTreeMap<MemoryKey, Op<'static>>,
    pins: HashMap<u64, Pin>,
    backings: HashMap<Handle, Backing>,
    streams: HashMap<Handle, CreateStream>,
    events: HashMap<Handle, CreateEvent>,
    /// By function and attribute.
    attributes: HashMap<(Handle, u32), FunctionAttribute>,
    textures: HashMap<TextureKey, Texture>,
    doubts: Vec<Doubt>,
}

/// What an operation leaves behind it, which decides what becomes of one that comes before a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It is work or a wait, and makes or ends nothing. A window has no use for it.
    Passing,
    /// It makes or ends something that the table can write out again.
    Tabled,
    /// It concerns a context or code, which is too large to hold and does not pile up. It is written at once.
    Lasting,
}

impl Effect {
    #[inline]
    pub fn of(op: &Op<'_>) -> Effect {
        use Op::*;
        match op {
            CreateContext(_) | DestroyContext(_) | LoadModule(_) | UnloadModule(_) | Variable(_)
            | Function(_) | SetLimit(_) | Fault(_) => Effect::Lasting,
            Allocate(_) | AllocateInStream(_) | Free(_) | FreeInStream(_) | Share(_) | Pin(_) | Unpin(_)
            | Map(_) | Unmap(_) | CreateBacking(_) | ReleaseBacking(_) | CreateArray(_)
            | CreateTexture(_) | DestroyTexture(_) | CreateStream(_) | DestroyStream(_) | CreateEvent(_)
            | DestroyEvent(_) | FunctionAttribute(_) | Doubt(_) => Effect::Tabled,
            Launch(_) | Upload(_) | Download(_) | Move(_) | Fill(_) | Write(_) | SharedChange(_)
            | RecordEvent(_) | StreamWait(_) | WaitForStream(_) | WaitForEvent(_) | WaitForContext(_)
            | WaitForValue(_) | Extracted(_) | StoredResult(_) => Effect::Passing,
        }
    }
}

impl LiveObjects {
    /// Adds what an operation makes, or removes what it ends.
    pub fn follow(&mut self, op: &Op<'_>) {
        match *op {
            Op::CreateContext(created) => _ = self.contexts.insert(created.context, created.device),
            Op::DestroyContext(destroyed) => self.end_context(destroyed.context),
            Op::LoadModule(LoadModule { module, context, .. }) => {
                self.modules.insert(module, Module { context, variables: Vec::new() });
            }
            Op::UnloadModule(unloaded) => _ = self.modules.remove(&unloaded.module),
            Op::Variable(Variable { module, address, bytes, .. }) => {
                if let Some(module) = self.modules.get_mut(&module) {
                    module.variables.push(address..address + bytes);
                }
            }
            Op::FunctionAttribute(set) => _ = self.attributes.insert((set.function, set.attribute), set),

            Op::Allocate(made) => self.add_memory(made.address, made.order, made.into()),
            Op::Share(made) => self.add_memory(made.address, made.order, made.into()),
            Op::CreateArray(made) => self.add_memory(made.address, made.order, made.into()),
            // Its stream may end before it does.
            Op::AllocateInStream(AllocateInStream { order, stream, address, bytes }) => {
                let context = self.streams.get(&stream).map_or(Handle(0), |stream| stream.context);
                self.add_memory(address, order, Allocate { order, context, address, bytes }.into());
            }
            Op::Free(Free { order, address }) | Op::FreeInStream(FreeInStream { order, address, .. }) => {
                let earlier = MemoryKey { address, order: 0 }..MemoryKey { address, order };
                if let Some((&freed, _)) = self.memory.range(earlier).next() {
                    self.memory.remove(&freed);
                }
            }
            Op::Pin(pin) => _ = self.pins.insert(pin.address, pin),
            Op::Unpin(unpin) => _ = self.pins.remove(&unpin.address),

            Op::CreateBacking(creation) => {
                self.backings.insert(creation.backing, Backing { creation, release: None, mappings: 0 });
            }
            Op::ReleaseBacking(release) => {
                self.change_backing(release.backing, |backing| backing.release = Some(release))
            }
            Op::Map(map) => {
                self.add_memory(map.address, map.order, map.into());
                self.change_backing(map.backing, |backing| backing.mappings += 1);
            }
            Op::Unmap(unmap) => self.unmap(unmap),

            Op::CreateTexture(CreateTexture { context, value, is_surface, address, .. }) => {
                self.textures.insert(
                    TextureKey { context, value, is_surface },
                    Texture { address, creation: HeldOp::new(op) },
                );
            }
            Op::DestroyTexture(DestroyTexture { context, value, is_surface, .. }) => {
                self.textures.remove(&TextureKey { context, value, is_surface });
            }
            Op::CreateStream(created) => _ = self.streams.insert(created.stream, created),
            Op::DestroyStream(destroyed) => _ = self.streams.remove(&destroyed.stream),
            Op::CreateEvent(created) => _ = self.events.insert(created.event, created),
            Op::DestroyEvent(destroyed) => _ = self.events.remove(&destroyed.event),
            Op::Doubt(doubt) => self.doubts.push(doubt),
            _ => debug_assert_ne!(Effect::of(op), Effect::Tabled),
        }
    }

    fn add_memory(&mut self, address: u64, order: u64, op: Op<'static>) {
        self.memory.insert(MemoryKey { address, order }, op);
    }

    fn unmap(&mut self, Unmap { order, address, bytes }: Unmap) {
        let within = MemoryKey { address, order: 0 }..MemoryKey { address: address + bytes, order: 0 };
        let unmapped =
            Vec::from_iter(self.memory.range(within).map(|(&key, _)| key).filter(|key| key.order <= order));
        for key in unmapped {
            if let Some(Op::Map(map)) = self.memory.remove(&key) {
                self.change_backing(map.backing, |backing| backing.mappings -= 1);
            }
        }
    }

    /// Changes a backing, and forgets it if it has then been both released and unmapped.
    fn change_backing(&mut self, handle: Handle, change: impl FnOnce(&mut Backing)) {
        let Some(backing) = self.backings.get_mut(&handle) else { return };
        change(backing);
        if backing.release.is_some() && backing.mappings == 0 {
            self.backings.remove(&handle);
        }
    }

    fn end_context(&mut self, ended: Handle) {
        self.modules.retain(|_, module| module.context != ended);
        self.streams.retain(|_, stream| stream.context != ended);
        self.events.retain(|_, event| event.context != ended);
        self.textures.retain(|texture, _| texture.context != ended);
        self.memory.retain(|_, op| match *op {
            Op::Allocate(Allocate { context, .. })
            | Op::Share(Share { context, .. })
            | Op::CreateArray(CreateArray { context, .. }) => context != ended,
            _ => true,
        });
    }

    /// The [`Effect::Tabled`] operations that make all that exists now. Each has its first order.
    pub fn creations(&self) -> Vec<Op<'_>> {
        let mut ops: Vec<Op<'_>> = self.memory.values().copied().collect();
        for backing in self.backings.values() {
            ops.push(backing.creation.into());
            ops.extend(backing.release.map(Op::from));
        }
        ops.extend(self.pins.values().copied().map(Op::from));
        ops.extend(self.streams.values().copied().map(Op::from));
        ops.extend(self.events.values().copied().map(Op::from));
        ops.extend(self.attributes.values().copied().map(Op::from));
        ops.extend(self.doubts.iter().copied().map(Op::from));
        // A texture can outlast its memory, and then cannot be made again.
        let contents = if self.textures.is_empty() { Vec::new() } else { self.contents() };
        let has_memory =
            |texture: &&Texture| contents.iter().any(|memory| memory.range.contains(&texture.address));
        ops.extend(self.textures.values().filter(has_memory).map(|texture| texture.creation.get()));
        ops
    }

    /// All device memory. Mirrors are not among it, since the host's own memory is what is followed.
    pub fn contents(&self) -> Vec<Contents> {
        let device_of = |context| self.contexts.get(&context).copied();
        let memory = self.memory.values().filter_map(|op| {
            let (range, device) = match *op {
                Op::Allocate(Allocate { context, address, bytes, .. }) => {
                    (address..address + bytes, device_of(context)?)
                }
                Op::Map(Map { backing, address, bytes, .. }) => {
                    (address..address + bytes, self.backings.get(&backing)?.creation.device)
                }
                Op::CreateArray(array) => (array.range(), device_of(array.context)?),
                _ => return None,
            };
            Some(Contents { range, device, is_variable: false, is_mapping: matches!(op, Op::Map(_)) })
        });
        let mut all = Vec::from_iter(memory);
        for module in self.modules.values() {
            let Some(device) = device_of(module.context) else { continue };
            all.extend(module.variables.iter().cloned().map(|range| Contents {
                range,
                device,
                is_variable: true,
                is_mapping: false,
            }));
        }
        all.retain(|contents| !contents.range.is_empty());
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(ops: &[Op<'static>]) -> Vec<Op<'static>> {
        let mut live = LiveObjects::default();
        for op in ops.iter() {
            live.follow(op);
        }
        Box::leak(Box::new(live)).creations()
    }

    #[test]
    fn a_free_that_is_recorded_late_ends_the_earlier_allocation() {
        let allocate = |order| Op::from(Allocate { order, context: Handle(1), address: 64, bytes: 8 });
        assert_eq!(after(&[allocate(1), allocate(3), Free { order: 2, address: 64 }.into()]), [allocate(3)]);
    }

    #[test]
    fn a_texture_is_held_while_both_it_and_its_memory_exist() {
        let context = Handle(1);
        let address = 64;
        let value = 3;
        let array = CreateArray {
            order: 1,
            context,
            address,
            size: [4, 2, 0],
            element_bytes: 4,
            ..Default::default()
        };
        let texture =
            CreateTexture { order: 2, context, value, address, description: &[7], ..Default::default() };
        let made: [Op<'_>; 2] = [array.into(), texture.into()];
        let destroy = |is_surface| Op::from(DestroyTexture { order: 3, context, value, is_surface });
        for (last, left) in [(destroy(true), 2), (destroy(false), 1), (Free { order: 3, address }.into(), 0)]
        {
            let mut live = LiveObjects::default();
            live.follow(&CreateContext { order: 0, context, device: DeviceId(0) }.into());
            for op in made.iter().chain([&last]) {
                live.follow(op);
            }
            assert_eq!(live.creations(), made[..left]);
            assert_eq!(live.contents().pop().map(|memory| memory.range), (left > 0).then_some(64..96));
        }
    }

    #[test]
    fn a_backing_is_held_until_it_is_both_released_and_unmapped() {
        let backing = Handle(1);
        let ops: [Op<'_>; 4] = [
            CreateBacking { order: 1, backing, device: DeviceId(0), bytes: 8 }.into(),
            Map { order: 2, address: 64, bytes: 8, backing, offset: 0 }.into(),
            ReleaseBacking { order: 3, backing }.into(),
            Unmap { order: 4, address: 0, bytes: 128 }.into(),
        ];
        assert_eq!(after(&ops[..3]), [ops[1], ops[0], ops[2]]);
        assert_eq!(after(&ops), []);
        assert_eq!(after(&[ops[0], ops[1], ops[3]]), [ops[0]]);
    }
}
