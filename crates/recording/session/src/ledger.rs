//! What exists on the GPUs, as the operations that made it. A capture's window begins by writing these out, so
//! whatever came and went before it costs nothing.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use gpureel_format::op::*;
use gpureel_format::{DeviceId, Handle, HeldOp};

/// Device memory whose contents a window saves and checks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    /// Its addresses.
    pub range: Range<u64>,
    /// Its GPU.
    pub device: DeviceId,
    /// Whether it is a module's variable.
    pub is_variable: bool,
}

/// What becomes of an operation that comes before the window.
#[derive(Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is written at once. Code is too large to hold, and does not pile up.
    Written,
    /// It is held, or is of no interest to the window.
    Withheld,
}

/// An address and an order. One thread's free can be recorded after another's allocation of the same address.
type Key = (u64, u64);

#[derive(Default)]
pub struct Ledger {
    contexts: HashMap<Handle, DeviceId>,
    modules: HashMap<Handle, (Handle, Vec<Range<u64>>)>,
    /// Allocations, arrays, mappings and shared memory.
    memory: BTreeMap<Key, Op<'static>>,
    pins: HashMap<u64, Pin>,
    backings: HashMap<Handle, (CreateBacking, Option<ReleaseBacking>)>,
    streams: HashMap<Handle, CreateStream>,
    events: HashMap<Handle, CreateEvent>,
    attributes: HashMap<(Handle, u32), FunctionAttribute>,
    /// By context, value and whether it is a surface, each with the address of its memory.
    textures: HashMap<(Handle, u64, bool), (u64, HeldOp)>,
    doubts: Vec<Doubt>,
}

impl Ledger {
    /// Whether an operation makes or ends nothing, which needs no lock to tell.
    #[inline]
    pub fn ignores(op: &Op<'_>) -> bool {
        op.stream().is_some() && !matches!(op, Op::AllocateInStream(_) | Op::FreeInStream(_))
    }

    pub fn follow(&mut self, op: &Op<'_>) -> Fate {
        match *op {
            Op::CreateContext(it) => drop(self.contexts.insert(it.context, it.device)),
            Op::DestroyContext(DestroyContext { context: ended, .. }) => {
                self.modules.retain(|_, (context, _)| *context != ended);
                self.streams.retain(|_, it| it.context != ended);
                self.events.retain(|_, it| it.context != ended);
                self.textures.retain(|key, _| key.0 != ended);
                self.memory.retain(|_, op| match *op {
                    Op::Allocate(Allocate { context, .. })
                    | Op::Share(Share { context, .. })
                    | Op::CreateArray(CreateArray { context, .. }) => context != ended,
                    _ => true,
                });
            }
            Op::LoadModule(it) => drop(self.modules.insert(it.module, (it.context, Vec::new()))),
            Op::UnloadModule(it) => drop(self.modules.remove(&it.module)),
            Op::Variable(it) => {
                self.modules
                    .entry(it.module)
                    .and_modify(|module| module.1.push(it.address..it.address + it.bytes));
            }
            Op::Function(_) | Op::SetLimit(_) | Op::Fault(_) => {}
            _ => {
                self.hold(op);
                return Fate::Withheld;
            }
        }
        Fate::Written
    }

    fn hold(&mut self, op: &Op<'_>) {
        match *op {
            Op::Allocate(it) => drop(self.memory.insert((it.address, it.order), it.into())),
            Op::Share(it) => drop(self.memory.insert((it.address, it.order), it.into())),
            Op::Map(it) => drop(self.memory.insert((it.address, it.order), it.into())),
            Op::CreateArray(it) => drop(self.memory.insert((it.address, it.order), it.into())),
            Op::CreateTexture(it) => {
                self.textures.insert((it.context, it.value, it.is_surface), (it.address, HeldOp::new(op)));
            }
            Op::DestroyTexture(it) => drop(self.textures.remove(&(it.context, it.value, it.is_surface))),
            Op::AllocateInStream(AllocateInStream { order, stream, address, bytes }) => {
                let context = self.streams.get(&stream).map_or(Handle(0), |it| it.context);
                self.hold(&Allocate { order, context, address, bytes }.into());
            }
            Op::Free(Free { order, address }) | Op::FreeInStream(FreeInStream { order, address, .. }) => {
                let freed = self.memory.range((address, 0)..(address, order)).next().map(|(&key, _)| key);
                freed.map(|key| self.memory.remove(&key));
            }
            Op::Unmap(Unmap { order, address, bytes }) => {
                self.memory.retain(|key, _| key.1 > order || !(address..address + bytes).contains(&key.0));
                self.forget_unused_backings();
            }
            Op::CreateBacking(it) => drop(self.backings.insert(it.backing, (it, None))),
            Op::ReleaseBacking(it) => {
                self.backings.entry(it.backing).and_modify(|backing| backing.1 = Some(it));
                self.forget_unused_backings();
            }
            Op::Pin(it) => drop(self.pins.insert(it.address, it)),
            Op::Unpin(it) => drop(self.pins.remove(&it.address)),
            Op::CreateStream(it) => drop(self.streams.insert(it.stream, it)),
            Op::DestroyStream(it) => drop(self.streams.remove(&it.stream)),
            Op::CreateEvent(it) => drop(self.events.insert(it.event, it)),
            Op::DestroyEvent(it) => drop(self.events.remove(&it.event)),
            Op::FunctionAttribute(it) => drop(self.attributes.insert((it.function, it.attribute), it)),
            Op::Doubt(it) => self.doubts.push(it),
            _ => {}
        }
    }

    fn forget_unused_backings(&mut self) {
        let is_mapped =
            |handle| self.memory.values().any(|op| matches!(op, Op::Map(it) if it.backing == handle));
        self.backings.retain(|&handle, (_, released)| released.is_none() || is_mapped(handle));
    }

    /// The operations that have been withheld and still matter. Each has its first order.
    pub fn held(&self) -> impl Iterator<Item = Op<'_>> {
        // A texture can outlast its memory, and then cannot be made again.
        let contents = if self.textures.is_empty() { Vec::new() } else { self.contents() };
        let textures = (self.textures.values())
            .filter(move |(address, _)| contents.iter().any(|it| it.range.contains(address)));
        let backings =
            self.backings.values().flat_map(|&(made, released)| [Some(made.into()), released.map(Op::from)]);
        (self.memory.values().copied().chain(backings.flatten()))
            .chain(self.pins.values().map(|&it| it.into()))
            .chain(self.streams.values().map(|&it| it.into()))
            .chain(self.events.values().map(|&it| it.into()))
            .chain(self.attributes.values().map(|&it| it.into()))
            .chain(self.doubts.iter().map(|&it| it.into()))
            .chain(textures.map(|it| it.1.get()))
    }

    /// Shared memory is not among these, since the host's view of it is followed.
    pub fn contents(&self) -> Vec<Contents> {
        let memory = self.memory.values().filter_map(|op| match *op {
            Op::Allocate(it) => {
                Some((it.address..it.address + it.bytes, *self.contexts.get(&it.context)?, false))
            }
            Op::Map(it) => {
                Some((it.address..it.address + it.bytes, self.backings.get(&it.backing)?.0.device, false))
            }
            Op::CreateArray(it) => Some((it.range(), *self.contexts.get(&it.context)?, false)),
            _ => None,
        });
        let variables = self.modules.values().flat_map(|(context, ranges)| {
            ranges.iter().filter_map(|range| Some((range.clone(), *self.contexts.get(context)?, true)))
        });
        let all = memory.chain(variables).filter(|(range, ..)| !range.is_empty());
        all.map(|(range, device, is_variable)| Contents { range, device, is_variable }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(ops: &[Op<'static>]) -> Vec<Op<'static>> {
        let mut ledger = Ledger::default();
        ops.iter().for_each(|op| assert_eq!(ledger.follow(op), Fate::Withheld));
        Box::leak(Box::new(ledger)).held().collect()
    }

    #[test]
    fn a_free_that_is_recorded_late_ends_the_earlier_allocation() {
        let allocate = |order| Op::from(Allocate { order, context: Handle(1), address: 64, bytes: 8 });
        assert_eq!(after(&[allocate(1), allocate(3), Free { order: 2, address: 64 }.into()]), [allocate(3)]);
    }

    #[test]
    fn a_texture_is_held_while_both_it_and_its_memory_exist() {
        let (context, address, value) = (Handle(1), 64, 3);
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
            let mut ledger = Ledger::default();
            ledger.follow(&CreateContext { order: 0, context, device: DeviceId(0) }.into());
            made.iter().chain([&last]).for_each(|op| assert_eq!(ledger.follow(op), Fate::Withheld));
            assert_eq!(Vec::from_iter(ledger.held()), made[..left]);
            assert_eq!(ledger.contents().pop().map(|it| it.range), (left > 0).then_some(64..96));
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
