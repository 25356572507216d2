//! The table of what exists at one point of a capture: contexts, memory, code, streams and events.
//!
//! Each entry is the operation that made it. Applying an operation checks it against the table, so that
//! whatever follows can take its handles and addresses on trust.

use std::collections::BTreeMap;
use std::ops::Range;

use gpureel_format::op::*;
use gpureel_format::{ARRAY_ADDRESSES, DeviceId, Extent, Handle, Text};

/// What is wrong with an operation, as words that follow "it".
pub type Checked<T = ()> = Result<T, String>;

/// No GPU has addresses past this.
const ADDRESS_LIMIT: u64 = ARRAY_ADDRESSES.start;
/// No kernel has more bytes of arguments than this.
pub const MOST_ARGUMENT_BYTES: usize = 32 << 10;

/// Device memory that has an address.
#[derive(Clone, Copy)]
pub enum Region {
    Allocation(Allocate),
    /// A pinned or managed buffer of the host's, which is device memory in a replay.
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
            Region::Array(array) => array.range(),
        }
    }

    /// The region's context, if it is of a kind that [`Free`] ends.
    fn owner(&self) -> Option<Handle> {
        match self {
            Region::Allocation(allocation) | Region::Shared(allocation) => Some(allocation.context),
            Region::Array(array) => Some(array.context),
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
    pub name: Text,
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

/// What identifies a texture or a surface.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TextureKey {
    context: Handle,
    /// The number by which kernels name it.
    value: u64,
    is_surface: bool,
}

/// What exists at one point of a capture.
#[derive(Default)]
pub struct LiveObjects {
    contexts: BTreeMap<Handle, DeviceId>,
    /// By their first addresses. They never overlap.
    regions: BTreeMap<u64, Region>,
    backings: BTreeMap<Handle, Backing>,
    /// The size of each range of pinned host memory, by its address.
    pinned: BTreeMap<u64, u64>,
    /// Each module's context.
    modules: BTreeMap<Handle, Handle>,
    /// Each stream's context.
    streams: BTreeMap<Handle, Handle>,
    /// Each event's context.
    events: BTreeMap<Handle, Handle>,
    functions: BTreeMap<Handle, Kernel>,
    /// The size of each texture's descriptor, or 0 if kernels do not name the texture by its descriptor's address.
    textures: BTreeMap<TextureKey, u32>,
    /// The bytes that allocations and backings take on each GPU.
    pub bytes_in_use: BTreeMap<DeviceId, u64>,
}

/// Looks up an object. `what` is its kind, for the complaint if it does not exist.
fn find<'t, T>(table: &'t BTreeMap<Handle, T>, handle: Handle, what: &str) -> Checked<&'t T> {
    table.get(&handle).ok_or_else(|| format!("uses {what} that does not exist"))
}

/// Checks that an object exists.
fn require<T>(table: &BTreeMap<Handle, T>, handle: Handle, what: &str) -> Checked {
    find(table, handle, what)?;
    Ok(())
}

fn add<T>(table: &mut BTreeMap<Handle, T>, handle: Handle, value: T) -> Checked {
    match table.insert(handle, value) {
        None => Ok(()),
        Some(_) => Err("makes one object twice".to_owned()),
    }
}

fn remove<T>(table: &mut BTreeMap<Handle, T>, handle: Handle, what: &str) -> Checked {
    match table.remove(&handle) {
        Some(_) => Ok(()),
        None => Err(format!("ends {what} that does not exist")),
    }
}

impl LiveObjects {
    pub fn device_of_context(&self, context: Handle) -> Checked<DeviceId> {
        find(&self.contexts, context, "a context").copied()
    }

    pub fn device_of_stream(&self, stream: Handle) -> Checked<DeviceId> {
        self.device_of_context(*find(&self.streams, stream, "a stream")?)
    }

    pub fn device_of_module(&self, module: Handle) -> Checked<DeviceId> {
        self.device_of_context(*find(&self.modules, module, "a module")?)
    }

    /// The regions that start in a range, in rising order.
    pub fn regions(&self, range: Range<u64>) -> impl Iterator<Item = &Region> {
        self.regions.range(range).map(|(_, region)| region)
    }

    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.regions.values().map(|region| {
            let (kind, name) = match region {
                Region::Allocation(_) => ("allocation", Text::NONE),
                Region::Shared(_) => ("host buffer", Text::NONE),
                Region::Mapping(_) => ("mapping", Text::NONE),
                Region::Variable(variable) => ("variable", variable.name),
                Region::Array(_) => ("array", Text::NONE),
            };
            Buffer { range: region.range(), kind, name }
        })
    }

    /// The region that holds an address.
    pub fn region_at(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        region.range().contains(&address).then_some(region)
    }

    /// The GPU that has the memory at an address.
    pub fn device_at(&self, address: u64) -> Checked<DeviceId> {
        match self.region_at(address).ok_or("writes outside any recorded allocation")? {
            Region::Allocation(allocation) | Region::Shared(allocation) => {
                self.device_of_context(allocation.context)
            }
            Region::Mapping(mapping) => Ok(find(&self.backings, mapping.backing, "memory")?.made.device),
            Region::Variable(variable) => self.device_of_module(variable.module),
            Region::Array(array) => self.device_of_context(array.context),
        }
    }

    /// Where kernels read the descriptors of textures and surfaces.
    pub fn descriptors(&self) -> impl Iterator<Item = Buffer> {
        self.textures.iter().filter(|&(_, &bytes)| bytes > 0).map(|(texture, &bytes)| Buffer {
            range: texture.value..texture.value + u64::from(bytes),
            kind: "descriptor",
            name: Text::NONE,
        })
    }

    pub fn has_texture(&self, context: Handle, value: u64, is_surface: bool) -> bool {
        self.textures.contains_key(&TextureKey { context, value, is_surface })
    }

    /// Whether an address is in pinned memory that a replay does not have.
    pub fn is_pinned(&self, address: u64) -> bool {
        self.pinned.range(..=address).next_back().is_some_and(|(start, bytes)| address - start < *bytes)
            && self.region_at(address).is_none()
    }

    /// The operations that wait for a context, and then end each of its objects.
    pub fn teardown(&self, context: Handle) -> Vec<Op<'static>> {
        let in_context = |table: &BTreeMap<Handle, Handle>| -> Vec<Handle> {
            table.iter().filter(|&(_, &owner)| owner == context).map(|(&handle, _)| handle).collect()
        };
        let order = 0;
        let mut ops = vec![WaitForContext { order, context }.into()];
        for &TextureKey { value, is_surface, .. } in
            self.textures.keys().filter(|texture| texture.context == context)
        {
            ops.push(DestroyTexture { order, context, value, is_surface }.into());
        }
        for (&address, region) in &self.regions {
            if region.owner() == Some(context) {
                ops.push(Free { order, address }.into());
            }
        }
        for module in in_context(&self.modules) {
            ops.push(UnloadModule { order, module }.into());
        }
        for stream in in_context(&self.streams) {
            ops.push(DestroyStream { order, stream }.into());
        }
        for event in in_context(&self.events) {
            ops.push(DestroyEvent { order, event }.into());
        }
        ops
    }

    /// The regions that an operation is about to free or unmap.
    pub fn regions_ended_by(&self, op: &Op<'_>) -> Vec<Region> {
        let starts = match *op {
            Op::Free(Free { address, .. }) | Op::FreeInStream(FreeInStream { address, .. }) => {
                address..address.saturating_add(1)
            }
            Op::Unmap(Unmap { address, bytes, .. }) => address..address.saturating_add(bytes),
            _ => return Vec::new(),
        };
        self.regions(starts).copied().collect()
    }

    /// Checks that an operation makes sense at this point, and updates the table with what it makes or ends.
    pub fn apply(&mut self, op: &Op<'_>) -> Checked {
        if let Some(stream) = op.stream() {
            self.device_of_stream(stream)?;
        }
        match *op {
            Op::CreateContext(context) => add(&mut self.contexts, context.context, context.device),
            Op::DestroyContext(destroy) => self.destroy_context(destroy.context),
            Op::SetLimit(SetLimit { context, .. }) | Op::WaitForContext(WaitForContext { context, .. }) => {
                require(&self.contexts, context, "a context")
            }

            Op::Allocate(allocation) => {
                self.allocate(Region::Allocation(allocation), allocation.context, allocation.bytes)
            }
            Op::AllocateInStream(AllocateInStream { order, stream, address, bytes }) => {
                let context = *find(&self.streams, stream, "a stream")?;
                self.allocate(Region::Allocation(Allocate { order, context, address, bytes }), context, bytes)
            }
            Op::Share(Share { order, context, address, bytes }) => {
                self.allocate(Region::Shared(Allocate { order, context, address, bytes }), context, bytes)
            }
            Op::CreateArray(array) if array.levels > CreateArray::MOST_LEVELS => {
                Err(format!("makes an array of {} levels", array.levels))
            }
            Op::CreateArray(array) => self.allocate(Region::Array(array), array.context, array.bytes()),
            Op::Free(Free { address, .. }) | Op::FreeInStream(FreeInStream { address, .. }) => {
                self.free(address)
            }
            Op::CreateTexture(texture) => self.create_texture(&texture),
            Op::DestroyTexture(DestroyTexture { context, value, is_surface, .. }) => {
                self.textures.remove(&TextureKey { context, value, is_surface });
                Ok(())
            }
            Op::CreateBacking(made) => {
                add(&mut self.backings, made.backing, Backing { made, released: false, mappings: 0 })?;
                self.take_memory(made.device, made.bytes)
            }
            Op::ReleaseBacking(release) => self.release_backing(release.backing),
            Op::Map(mapping) => self.map(mapping),
            Op::Unmap(Unmap { address, bytes, .. }) => self.unmap(address..address.saturating_add(bytes)),
            Op::Pin(pin) => {
                self.pinned.insert(pin.address, pin.bytes);
                Ok(())
            }
            Op::Unpin(unpin) => {
                self.pinned.remove(&unpin.address);
                Ok(())
            }

            Op::LoadModule(load) => {
                self.device_of_context(load.context)?;
                add(&mut self.modules, load.module, load.context)
            }
            Op::UnloadModule(unload) => self.unload_module(unload.module),
            Op::Function(function) => self.add_function(&function),
            Op::FunctionAttribute(change) => require(&self.functions, change.function, "a kernel"),
            Op::Variable(variable) => {
                require(&self.modules, variable.module, "a module")?;
                // A variable may be an array of no elements, at the address of the next.
                if variable.bytes == 0 { Ok(()) } else { self.add_region(Region::Variable(variable)) }
            }
            Op::Launch(launch) => {
                let kernel = find(&self.functions, launch.function, "a kernel")?;
                if kernel.argument_bytes != launch.arguments.len() {
                    return Err("launches a kernel with arguments of the wrong size".to_owned());
                }
                Ok(())
            }

            Op::CreateStream(stream) => {
                self.device_of_context(stream.context)?;
                add(&mut self.streams, stream.stream, stream.context)
            }
            Op::DestroyStream(destroy) => remove(&mut self.streams, destroy.stream, "a stream"),
            Op::WaitForStream(wait) => require(&self.streams, wait.stream, "a stream"),
            Op::CreateEvent(event) => {
                self.device_of_context(event.context)?;
                add(&mut self.events, event.event, event.context)
            }
            Op::DestroyEvent(destroy) => remove(&mut self.events, destroy.event, "an event"),
            Op::RecordEvent(RecordEvent { event, .. })
            | Op::StreamWait(StreamWait { event, .. })
            | Op::WaitForEvent(WaitForEvent { event, .. }) => require(&self.events, event, "an event"),
            Op::WaitForValue(wait) if ![4, 8].contains(&wait.width) => {
                Err(format!("waits for a word of {} bytes", wait.width))
            }
            Op::WaitForValue(wait) => self.covers(Extent::linear(wait.address, wait.width.into())),

            Op::Write(write) => {
                let bytes = write.data.size().max(write.omitted).max(1);
                self.covers(Extent::linear(write.address, bytes))
            }
            Op::SharedChange(change) => {
                let is_well_formed = change.contents.size() == 2 * change.bytes();
                if !is_well_formed || !(1..=SharedChange::MOST_BYTES).contains(&change.bytes()) {
                    return Err(format!("has a change to shared memory in {} bytes", change.contents.size()));
                }
                self.covers(Extent::linear(change.address, change.bytes()))
            }
            Op::StoredResult(result) => {
                let bytes = result.data.size();
                if !(1..=StoredResult::MOST_BYTES).contains(&bytes) {
                    return Err(format!("has a stored result of {bytes} bytes"));
                }
                self.covers(Extent::linear(result.address, bytes))
            }
            Op::Upload(upload) => self.covers(Extent::of_upload(&upload)),
            Op::Download(download) => self.covers(Extent::of_download(&download)),
            Op::Move(copy) => Extent::of_move(&copy).into_iter().try_for_each(|side| self.covers(side)),
            Op::Fill(memset) => {
                if ![1, 2, 4].contains(&memset.width) || memset.row_bytes % u64::from(memset.width) != 0 {
                    return Err(format!("fills with values of {} bytes", memset.width));
                }
                self.covers(Extent::of_fill(&memset))
            }

            Op::Fault(_) | Op::Doubt(_) | Op::Extracted(_) => Ok(()),
        }
    }

    fn destroy_context(&mut self, context: Handle) -> Checked {
        for op in self.teardown(context) {
            self.apply(&op)?;
        }
        remove(&mut self.contexts, context, "a context")
    }

    /// Adds a region that takes `bytes` of the memory of a context's GPU.
    fn allocate(&mut self, region: Region, context: Handle, bytes: u64) -> Checked {
        self.add_region(region)?;
        self.take_memory(self.device_of_context(context)?, bytes)
    }

    fn free(&mut self, address: u64) -> Checked {
        let not_allocated = || format!("frees {address:#x}, which is not allocated");
        let region = self.regions.remove(&address).ok_or_else(not_allocated)?;
        let context = region.owner().ok_or_else(not_allocated)?;
        self.return_memory(self.device_of_context(context)?, region.range().end - address);
        Ok(())
    }

    fn create_texture(&mut self, texture: &CreateTexture<'_>) -> Checked {
        let CreateTexture { context, value, is_surface, descriptor_bytes, .. } = *texture;
        if descriptor_bytes > 0 && !(1..ADDRESS_LIMIT).contains(&value) {
            return Err(format!("has a texture at {value:#x}, where none can be"));
        }
        self.device_of_context(context)?;
        self.covers(Extent::linear(texture.address, 1))?;
        if self.textures.insert(TextureKey { context, value, is_surface }, descriptor_bytes).is_some() {
            return Err("makes one texture twice".to_owned());
        }
        Ok(())
    }

    fn release_backing(&mut self, handle: Handle) -> Checked {
        self.change_backing(handle, |backing| {
            if backing.released {
                return Err("releases memory twice");
            }
            backing.released = true;
            Ok(())
        })
    }

    fn map(&mut self, mapping: Map) -> Checked {
        self.add_region(Region::Mapping(mapping))?;
        self.change_backing(mapping.backing, |backing| {
            backing.mappings += 1;
            if backing.released || mapping.offset.saturating_add(mapping.bytes) > backing.made.bytes {
                return Err("maps memory that it does not have");
            }
            Ok(())
        })
    }

    fn unload_module(&mut self, module: Handle) -> Checked {
        self.functions.retain(|_, kernel| kernel.module != module);
        self.regions
            .retain(|_, region| !matches!(region, Region::Variable(variable) if variable.module == module));
        remove(&mut self.modules, module, "a module")
    }

    fn add_function(&mut self, function: &Function<'_>) -> Checked {
        require(&self.modules, function.module, "a module")?;
        let parameters = Parameter::decode(function.parameters);
        let argument_bytes = parameters.iter().map(|parameter| parameter.range().end).max().unwrap_or(0);
        if argument_bytes > MOST_ARGUMENT_BYTES {
            return Err("names a kernel with more than 32 KiB of parameters".to_owned());
        }
        add(&mut self.functions, function.function, Kernel { module: function.module, argument_bytes })
    }

    /// Adds a region, if its addresses are possible and free.
    fn add_region(&mut self, region: Region) -> Checked {
        let Range { start, end } = region.range();
        let possible = if let Region::Array(_) = region { ARRAY_ADDRESSES } else { 1..ADDRESS_LIMIT };
        if start < possible.start || start == end || end > possible.end {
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
        let address = extent.address;
        let bytes = extent.span().ok_or("has rows that are ragged or overlap")?;
        let end = address.saturating_add(bytes);
        let mut covered_to = address;
        while covered_to < end {
            let Some(region) = self.region_at(covered_to) else {
                return Err(format!(
                    "touches {bytes} bytes at {address:#x}, outside any recorded allocation"
                ));
            };
            covered_to = region.range().end;
        }
        Ok(())
    }

    /// Ends every mapping that starts in a range.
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

    /// Changes a backing, and removes it if that leaves it both released and unmapped.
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

    /// Counts more bytes as in use on a GPU.
    fn take_memory(&mut self, device: DeviceId, bytes: u64) -> Checked {
        let bytes_in_use = self.bytes_in_use.entry(device).or_default();
        *bytes_in_use = bytes_in_use
            .checked_add(bytes)
            .filter(|&sum| sum <= ADDRESS_LIMIT)
            .ok_or("takes more memory than can exist")?;
        Ok(())
    }

    fn return_memory(&mut self, device: DeviceId, bytes: u64) {
        *self.bytes_in_use.entry(device).or_default() -= bytes;
    }
}
