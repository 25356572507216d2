//! The table of what exists at one point of a capture: contexts, memory, code, streams and events.
//!
//! Each entry is the operation that made it. Applying an operation checks it against the table, so that
//! whatever follows can take its handles and addresses on trust.

use std::collections::BTreeMap;
use std::ops::Range;

use gpureel_format::op::*;
use gpureel_format::{ARRAY_ADDRESSES, DeviceId, Extent, Handle};

/// What is wrong with an operation, as words that follow "it".
pub type Checked<T = ()> = Result<T, String>;

/// No GPU has addresses past this.
const ADDRESS_LIMIT: u64 = ARRAY_ADDRESSES.start;
/// No kernel has more.
pub const MOST_ARGUMENT_BYTES: usize = 32 << 10;

/// Device memory that has an address.
#[derive(Clone, Copy)]
pub enum Region {
    Allocation(Allocate),
    Shared(Allocate),
    Mapping(Map),
    Variable(Variable),
    Array(CreateArray),
}

impl Region {
    pub fn range(&self) -> Range<u64> {
        match *self {
            Region::Allocation(Allocate { address, bytes, .. })
            | Region::Shared(Allocate { address, bytes, .. })
            | Region::Mapping(Map { address, bytes, .. })
            | Region::Variable(Variable { address, bytes, .. }) => address..address.saturating_add(bytes),
            Region::Array(it) => it.range(),
        }
    }

    /// The context of one that [`Free`] ends.
    fn owner(&self) -> Option<Handle> {
        match self {
            Region::Allocation(it) | Region::Shared(it) => Some(it.context),
            Region::Array(it) => Some(it.context),
            Region::Mapping(_) | Region::Variable(_) => None,
        }
    }
}

/// Memory that exists at some point of a replay.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// Its recorded addresses.
    pub range: Range<u64>,
    /// What kind it is.
    pub kind: &'static str,
    /// Its name, if it is a variable.
    pub name: gpureel_format::Text,
}

struct Backing {
    made: CreateBacking,
    released: bool,
    mappings: u32,
}

struct Kernel {
    module: Handle,
    argument_bytes: usize,
}

#[derive(Default)]
pub struct Live {
    contexts: BTreeMap<Handle, DeviceId>,
    regions: BTreeMap<u64, Region>,
    backings: BTreeMap<Handle, Backing>,
    pinned: BTreeMap<u64, u64>,
    /// These three give each object's context.
    modules: BTreeMap<Handle, Handle>,
    streams: BTreeMap<Handle, Handle>,
    events: BTreeMap<Handle, Handle>,
    functions: BTreeMap<Handle, Kernel>,
    /// The context and the value of each, and whether it is a surface.
    /// How many bytes kernels read at each one's number.
    textures: BTreeMap<(Handle, u64, bool), u32>,
    /// The bytes that allocations and backings take on each GPU.
    pub in_use: BTreeMap<DeviceId, u64>,
}

fn find<'t, T>(table: &'t BTreeMap<Handle, T>, handle: Handle, what: &str) -> Checked<&'t T> {
    table.get(&handle).ok_or_else(|| format!("uses {what} that does not exist"))
}

fn add<T>(table: &mut BTreeMap<Handle, T>, handle: Handle, value: T) -> Checked {
    table.insert(handle, value).map_or(Ok(()), |_| Err("makes one object twice".to_owned()))
}

fn remove<T>(table: &mut BTreeMap<Handle, T>, handle: Handle, what: &str) -> Checked<T> {
    table.remove(&handle).ok_or_else(|| format!("ends {what} that does not exist"))
}

impl Live {
    pub fn device_of_context(&self, context: Handle) -> Checked<DeviceId> {
        find(&self.contexts, context, "a context").copied()
    }

    pub fn device_of_stream(&self, stream: Handle) -> Checked<DeviceId> {
        self.device_of_context(*find(&self.streams, stream, "a stream")?)
    }

    pub fn device_of_module(&self, module: Handle) -> Checked<DeviceId> {
        self.device_of_context(*find(&self.modules, module, "a module")?)
    }

    pub fn regions(&self, range: Range<u64>) -> impl Iterator<Item = &Region> {
        self.regions.range(range).map(|(_, region)| region)
    }

    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.regions.values().map(|region| {
            let (kind, name) = match region {
                Region::Allocation(_) => ("allocation", Default::default()),
                Region::Shared(_) => ("host buffer", Default::default()),
                Region::Mapping(_) => ("mapping", Default::default()),
                Region::Variable(it) => ("variable", it.name),
                Region::Array(_) => ("array", Default::default()),
            };
            Buffer { range: region.range(), kind, name }
        })
    }

    pub fn region_at(&self, address: u64) -> Option<&Region> {
        self.regions.range(..=address).next_back().map(|it| it.1).filter(|it| it.range().contains(&address))
    }

    /// The GPU that has the memory at an address.
    pub fn device_at(&self, address: u64) -> Checked<DeviceId> {
        match self.region_at(address).ok_or("writes outside any recorded allocation")? {
            Region::Allocation(it) | Region::Shared(it) => self.device_of_context(it.context),
            Region::Mapping(it) => Ok(find(&self.backings, it.backing, "memory")?.made.device),
            Region::Variable(it) => self.device_of_module(it.module),
            Region::Array(it) => self.device_of_context(it.context),
        }
    }

    /// Where kernels read the descriptors of textures and surfaces.
    pub fn descriptors(&self) -> impl Iterator<Item = Buffer> {
        self.textures.iter().filter(|it| *it.1 > 0).map(|(&(_, value, _), &bytes)| Buffer {
            range: value..value + u64::from(bytes),
            kind: "descriptor",
            name: Default::default(),
        })
    }

    pub fn has_texture(&self, context: Handle, value: u64, is_surface: bool) -> bool {
        self.textures.contains_key(&(context, value, is_surface))
    }

    /// Whether an address is in pinned memory that a replay does not have.
    pub fn is_pinned(&self, address: u64) -> bool {
        self.pinned.range(..=address).next_back().is_some_and(|(start, bytes)| address - start < *bytes)
            && self.region_at(address).is_none()
    }

    /// The operations that end, one by one, all that a context takes with it.
    pub fn teardown(&self, context: Handle) -> Vec<Op<'static>> {
        let owned = |table: &BTreeMap<Handle, Handle>| -> Vec<Handle> {
            table.iter().filter(|&(_, &owner)| owner == context).map(|(&handle, _)| handle).collect()
        };
        let textures = (self.textures.keys().filter(|it| it.0 == context))
            .map(|&(_, value, is_surface)| DestroyTexture { order: 0, context, value, is_surface }.into());
        let frees = (self.regions.iter().filter(|it| it.1.owner() == Some(context)))
            .map(|(&address, _)| Free { order: 0, address }.into());
        std::iter::once(WaitForContext { order: 0, context }.into())
            .chain(textures)
            .chain(frees)
            .chain(owned(&self.modules).into_iter().map(|module| UnloadModule { order: 0, module }.into()))
            .chain(owned(&self.streams).into_iter().map(|stream| DestroyStream { order: 0, stream }.into()))
            .chain(owned(&self.events).into_iter().map(|event| DestroyEvent { order: 0, event }.into()))
            .collect()
    }

    pub fn apply(&mut self, op: &Op<'_>) -> Checked {
        let stream = |live: &Live, stream| live.device_of_stream(stream).map(drop);
        let event = |live: &Live, event| find(&live.events, event, "an event").map(drop);
        match *op {
            Op::CreateContext(it) => add(&mut self.contexts, it.context, it.device),
            Op::DestroyContext(it) => {
                self.teardown(it.context).iter().try_for_each(|op| self.apply(op))?;
                remove(&mut self.contexts, it.context, "a context").map(drop)
            }
            Op::SetLimit(SetLimit { context, .. }) | Op::WaitForContext(WaitForContext { context, .. }) => {
                self.device_of_context(context).map(drop)
            }

            Op::Allocate(it) => {
                self.add_region(Region::Allocation(it))?;
                self.take_memory(self.device_of_context(it.context)?, it.bytes)
            }
            Op::Share(Share { order, context, address, bytes }) => {
                self.add_region(Region::Shared(Allocate { order, context, address, bytes }))?;
                self.take_memory(self.device_of_context(context)?, bytes)
            }
            Op::CreateArray(it) if it.levels > CreateArray::MOST_LEVELS => {
                Err(format!("makes an array of {} levels", it.levels))
            }
            Op::CreateArray(it) => {
                self.add_region(Region::Array(it))?;
                self.take_memory(self.device_of_context(it.context)?, it.bytes())
            }
            Op::CreateTexture(it) if it.descriptor_bytes > 0 && !(1..ADDRESS_LIMIT).contains(&it.value) => {
                Err(format!("has a texture at {:#x}, where none can be", it.value))
            }
            Op::CreateTexture(it) => {
                self.device_of_context(it.context).and(self.covers(Extent::linear(it.address, 1)))?;
                let is_new = self
                    .textures
                    .insert((it.context, it.value, it.is_surface), it.descriptor_bytes)
                    .is_none();
                is_new.then_some(()).ok_or_else(|| "makes one texture twice".to_owned())
            }
            Op::DestroyTexture(it) => {
                self.textures.remove(&(it.context, it.value, it.is_surface));
                Ok(())
            }
            Op::Free(Free { address, .. }) => {
                let freed = self.regions.remove(&address).and_then(|it| Some((it.owner()?, it.range().end)));
                let (context, end) =
                    freed.ok_or_else(|| format!("frees {address:#x}, which is not allocated"))?;
                self.return_memory(self.device_of_context(context)?, end - address);
                Ok(())
            }
            Op::AllocateInStream(AllocateInStream { order, stream, address, bytes }) => {
                let context = *find(&self.streams, stream, "a stream")?;
                self.apply(&Allocate { order, context, address, bytes }.into())
            }
            Op::FreeInStream(it) => stream(self, it.stream)
                .and_then(|()| self.apply(&Free { order: it.order, address: it.address }.into())),
            Op::CreateBacking(made) => {
                add(&mut self.backings, made.backing, Backing { made, released: false, mappings: 0 })?;
                self.take_memory(made.device, made.bytes)
            }
            Op::ReleaseBacking(it) => self.change_backing(it.backing, |backing| {
                (!std::mem::replace(&mut backing.released, true)).then_some(()).ok_or("releases memory twice")
            }),
            Op::Map(it) => {
                self.add_region(Region::Mapping(it))?;
                self.change_backing(it.backing, |backing| {
                    backing.mappings += 1;
                    let fits = it.offset.saturating_add(it.bytes) <= backing.made.bytes;
                    (fits && !backing.released).then_some(()).ok_or("maps memory that it does not have")
                })
            }
            Op::Unmap(it) => self.unmap(it.address..it.address.saturating_add(it.bytes)),
            Op::Pin(it) => {
                self.pinned.insert(it.address, it.bytes);
                Ok(())
            }
            Op::Unpin(it) => {
                self.pinned.remove(&it.address);
                Ok(())
            }

            Op::LoadModule(it) => {
                self.device_of_context(it.context).and_then(|_| add(&mut self.modules, it.module, it.context))
            }
            Op::UnloadModule(it) => {
                self.functions.retain(|_, kernel| kernel.module != it.module);
                self.regions
                    .retain(|_, region| !matches!(region, Region::Variable(v) if v.module == it.module));
                remove(&mut self.modules, it.module, "a module").map(drop)
            }
            Op::Function(it) => {
                find(&self.modules, it.module, "a module")?;
                let ends =
                    Parameter::decode(it.parameters).into_iter().map(|parameter| parameter.range().end);
                match ends.max().unwrap_or(0) {
                    argument_bytes @ ..=MOST_ARGUMENT_BYTES => {
                        add(&mut self.functions, it.function, Kernel { module: it.module, argument_bytes })
                    }
                    _ => Err("names a kernel with more than 32 KiB of parameters".to_owned()),
                }
            }
            Op::FunctionAttribute(it) => find(&self.functions, it.function, "a kernel").map(drop),
            Op::Variable(it) => {
                find(&self.modules, it.module, "a module")?;
                // A variable may be an array of no elements, at the address of the next.
                if it.bytes == 0 { Ok(()) } else { self.add_region(Region::Variable(it)) }
            }

            Op::CreateStream(it) => {
                self.device_of_context(it.context).and_then(|_| add(&mut self.streams, it.stream, it.context))
            }
            Op::DestroyStream(it) => remove(&mut self.streams, it.stream, "a stream").map(drop),
            Op::CreateEvent(it) => {
                self.device_of_context(it.context).and_then(|_| add(&mut self.events, it.event, it.context))
            }
            Op::DestroyEvent(it) => remove(&mut self.events, it.event, "an event").map(drop),
            Op::RecordEvent(it) => stream(self, it.stream).and(event(self, it.event)),
            Op::StreamWait(it) => stream(self, it.stream).and(event(self, it.event)),
            Op::WaitForStream(it) => stream(self, it.stream),
            Op::WaitForEvent(it) => event(self, it.event),

            Op::WaitForValue(it) if ![4, 8].contains(&it.width) => {
                Err(format!("waits for a word of {} bytes", it.width))
            }
            Op::WaitForValue(it) => {
                stream(self, it.stream).and(self.covers(Extent::linear(it.address, it.width.into())))
            }
            Op::Fault(_) | Op::Doubt(_) | Op::Extracted(_) => Ok(()),

            Op::Write(it) => self.covers(Extent::linear(it.address, it.data.size().max(it.omitted).max(1))),
            Op::SharedChange(change) => {
                let is_well_formed = change.contents.size() == 2 * change.bytes();
                if !is_well_formed || !(1..=SharedChange::MOST_BYTES).contains(&change.bytes()) {
                    return Err(format!("has a change to shared memory in {} bytes", change.contents.size()));
                }
                self.covers(Extent::linear(change.address, change.bytes()))
            }
            Op::Upload(it) => stream(self, it.stream).and(self.covers(Extent::of_upload(&it))),
            Op::Download(it) => stream(self, it.stream).and(self.covers(Extent::of_download(&it))),
            Op::Move(it) => {
                stream(self, it.stream)?;
                Extent::of_move(&it).into_iter().try_for_each(|side| self.covers(side))
            }
            Op::Fill(it) if ![1, 2, 4].contains(&it.width) || it.row_bytes % u64::from(it.width) != 0 => {
                Err(format!("fills with values of {} bytes", it.width))
            }
            Op::Fill(it) => stream(self, it.stream).and(self.covers(Extent::of_fill(&it))),
            Op::Launch(it) => {
                stream(self, it.stream)?;
                let fits =
                    find(&self.functions, it.function, "a kernel")?.argument_bytes == it.arguments.len();
                fits.then_some(())
                    .ok_or_else(|| "launches a kernel with arguments of the wrong size".to_owned())
            }
        }
    }

    fn add_region(&mut self, region: Region) -> Checked {
        let Range { start, end } = region.range();
        let room = if let Region::Array(_) = region { ARRAY_ADDRESSES } else { 1..ADDRESS_LIMIT };
        if start < room.start || start == end || end > room.end {
            return Err(format!("puts memory at {start:#x}..{end:#x}, where none can be"));
        }
        if self.regions.range(..end).next_back().is_some_and(|(_, other)| other.range().end > start) {
            return Err(format!("puts memory at {start:#x}, where there is some already"));
        }
        self.regions.insert(start, region);
        Ok(())
    }

    /// Checks that every byte is device memory. A copy may run on from one mapping into the next.
    pub fn covers(&self, extent: Extent) -> Checked {
        let (address, bytes) = (extent.address, extent.span().ok_or("has rows that are ragged or overlap")?);
        let (mut at, end) = (address, address.saturating_add(bytes));
        while at < end {
            at = self.region_at(at).map(|region| region.range().end).ok_or_else(|| {
                format!("touches {bytes} bytes at {address:#x}, outside any recorded allocation")
            })?;
        }
        Ok(())
    }

    fn unmap(&mut self, range: Range<u64>) -> Checked {
        for region in self.regions(range.clone()).copied().collect::<Vec<_>>() {
            let Region::Mapping(mapping) = region else {
                return Err(format!("unmaps {:#x}, which is not a mapping", region.range().start));
            };
            self.regions.remove(&mapping.address);
            self.change_backing(mapping.backing, |backing| {
                backing.mappings -= 1;
                Ok(())
            })?;
        }
        Ok(())
    }

    /// A backing lasts until it is both released and unmapped.
    fn change_backing(
        &mut self,
        handle: Handle,
        change: impl FnOnce(&mut Backing) -> Result<(), &'static str>,
    ) -> Checked {
        let backing = self.backings.get_mut(&handle).ok_or("uses memory that does not exist")?;
        change(backing)?;
        if backing.released && backing.mappings == 0 {
            let made = backing.made;
            self.backings.remove(&handle);
            self.return_memory(made.device, made.bytes);
        }
        Ok(())
    }

    fn take_memory(&mut self, device: DeviceId, bytes: u64) -> Checked {
        let in_use = self.in_use.entry(device).or_default();
        *in_use = in_use
            .checked_add(bytes)
            .filter(|&sum| sum <= ADDRESS_LIMIT)
            .ok_or("takes more memory than can exist")?;
        Ok(())
    }

    fn return_memory(&mut self, device: DeviceId, bytes: u64) {
        *self.in_use.entry(device).or_default() -= bytes;
    }
}
