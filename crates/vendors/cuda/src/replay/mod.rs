//! The CUDA driver as a [`Backend`] for replays.
//!
//! Every handle in here came from the driver and is consumed by the call that ends it. No number from a
//! file is used as a host pointer. Unless a block says more, that is why its calls are sound.

mod addresses;
mod counters;
mod peers;
mod textures;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::ptr::null_mut;

use gpureel_format::op::{
    CreateArray, CreateTexture, DestroyTexture, Fill, Launch, Parameter, StreamKind, WaitForValue,
};
use gpureel_format::{ARRAY_ADDRESSES, Levels, Patch};
use gpureel_replay::{Arguments, Backend, BackendError, End, Gpu, Ordinal, Side, aligned, c_name};

use self::counters::Counters;
pub use self::counters::USUAL_METRICS;
use crate::driver::{cu, device_location, is_fault};
use crate::sys::driver::*;
use crate::{Driver, DriverError, attributes};

type Result<T = ()> = std::result::Result<T, BackendError>;

const SCAN: &str = include_str!("scan.ptx");

impl From<DriverError> for BackendError {
    fn from(error: DriverError) -> Self {
        match is_fault(error.code) {
            true => BackendError::Fault(error.name.to_owned()),
            false => BackendError::Refused(error.to_string()),
        }
    }
}

/// A handle, and the GPU in whose context it is used.
pub struct Owned<T>(T, Ordinal);

/// A kernel, and where its parameters lie.
pub struct Function(Owned<CUfunction>, Vec<Parameter>);

/// The driver, in a process that has the recorded addresses. It is meant to last as long as the process,
/// and frees nothing when it is dropped.
pub struct Cuda {
    driver: Driver,
    gpus: Vec<Gpu>,
    /// The context of each GPU that is in use.
    contexts: Vec<Option<CUcontext>>,
    current: Option<Ordinal>,
    staging: (*mut u8, usize),
    arguments: Arguments,
    counters: HashMap<Ordinal, Counters>,
    levels: Levels,
    /// By their addresses.
    mipmaps: HashMap<u64, CUmipmappedArray>,
    mappings: peers::Mappings,
    placeholders: HashMap<Ordinal, textures::Placeholders>,
}

impl Cuda {
    /// Initialises the driver, and reserves `used`: the rising ranges of a [`Plan`](gpureel_replay::Plan).
    /// Nothing else in the process may have used CUDA.
    pub fn open(used: &[Range<u64>]) -> Result<Cuda> {
        let driver = Driver::load().map_err(BackendError::Refused)?;
        let ranges = aligned(used, addresses::ALIGNMENT, true);
        addresses::probe(&ranges)?;
        driver.initialise().map_err(BackendError::Refused)?;
        addresses::reserve(&driver, &ranges)?;

        let cards = driver.cards()?.into_iter();
        let gpus: Vec<_> = cards
            .map(|card| Gpu { name: card.name, architecture: card.architecture, uuid: card.uuid })
            .collect();
        Ok(Cuda {
            driver,
            contexts: vec![None; gpus.len()],
            gpus,
            current: None,
            staging: (null_mut(), 0),
            arguments: Arguments::default(),
            counters: HashMap::new(),
            levels: Levels::default(),
            mipmaps: HashMap::new(),
            mappings: peers::Mappings::default(),
            placeholders: HashMap::new(),
        })
    }

    /// Makes a GPU's context current.
    fn on(&mut self, gpu: Ordinal) -> Result<&Driver> {
        if self.current != Some(gpu) {
            let context = self.contexts[gpu.0].unwrap_or_default();
            // SAFETY: see the module's comment.
            unsafe { cu!(self.driver, cuCtxSetCurrent(context)) }?;
            self.current = Some(gpu);
        }
        Ok(&self.driver)
    }

    fn staged(&self, part: &Range<usize>) -> *mut u8 {
        assert!(
            part.start <= part.end && part.end <= self.staging.1,
            "a copy lies outside the staging buffer"
        );
        self.staging.0.wrapping_add(part.start)
    }

    fn address_of(&self, (end, pitch): Side, rows: u64) -> u64 {
        match end {
            End::Device(address) => address,
            End::Staging(start) => self.staged(&(start..start + (pitch * rows) as usize)) as u64,
        }
    }
}

fn properties(gpu: Ordinal) -> CUmemAllocationProp {
    CUmemAllocationProp {
        type_: CU_MEM_ALLOCATION_TYPE_PINNED,
        location: device_location(gpu.0 as CUdevice),
        ..Default::default()
    }
}

/// Calls the driver in a GPU's context.
macro_rules! on {
    ($cuda:ident, $gpu:expr, $($call:tt)*) => {{
        let driver = $cuda.on($gpu)?;
        // SAFETY: see the module's comment.
        unsafe { cu!(driver, $($call)*) }
    }};
}

use on;

impl Backend for Cuda {
    type Backing = Owned<CUmemGenericAllocationHandle>;
    type Module = Owned<CUmodule>;
    type Function = Function;
    type Stream = Owned<CUstream>;
    type Event = Owned<CUevent>;

    fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    fn prepare(&mut self, gpus: &[Ordinal], staging_bytes: usize) -> Result {
        for gpu in gpus {
            // SAFETY: the only pointer is the output.
            self.contexts[gpu.0] =
                Some(unsafe { cu!(self.driver, cuDevicePrimaryCtxRetain(_, gpu.0 as CUdevice)) }?);
        }
        if let Some(&gpu) = gpus.first() {
            let memory = on!(self, gpu, cuMemHostAlloc(_, staging_bytes, CU_MEMHOSTALLOC_PORTABLE))?;
            self.staging = (memory.cast(), staging_bytes);
        }
        Ok(())
    }

    fn free_bytes(&mut self, gpu: Ordinal) -> Result<u64> {
        let mut total = 0;
        Ok(on!(self, gpu, cuMemGetInfo_v2(_, &raw mut total))? as u64)
    }

    fn set_limit(&mut self, gpu: Ordinal, limit: u32, value: u64) -> Result {
        Ok(on!(self, gpu, cuCtxSetLimit(limit, value as usize))?)
    }

    fn page_bytes(&mut self, gpu: Ordinal) -> Result<u64> {
        Ok(on!(
            self,
            gpu,
            cuMemGetAllocationGranularity(_, &properties(gpu), CU_MEM_ALLOC_GRANULARITY_MINIMUM)
        )? as u64)
    }

    fn create_backing(&mut self, gpu: Ordinal, bytes: u64) -> Result<Self::Backing> {
        Ok(Owned(on!(self, gpu, cuMemCreate(_, bytes as usize, &properties(gpu), 0))?, gpu))
    }

    fn release_backing(&mut self, Owned(backing, gpu): Self::Backing) -> Result {
        Ok(on!(self, gpu, cuMemRelease(backing))?)
    }

    fn map(&mut self, range: Range<u64>, &Owned(backing, gpu): &Self::Backing, offset: u64) -> Result {
        let in_use = (0..self.contexts.len()).filter(|&user| self.contexts[user].is_some());
        let can_reach = |user: &Ordinal| self.driver.can_access(user.0 as CUdevice, gpu.0 as CUdevice);
        let users = Vec::from_iter(in_use.map(Ordinal).filter(can_reach));
        let access = Vec::from_iter(users.iter().map(|user| CUmemAccessDesc {
            location: device_location(user.0 as CUdevice),
            flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        }));
        self.mappings.add(&range, gpu, users);
        let bytes = (range.end - range.start) as usize;
        on!(self, gpu, cuMemMap(range.start, bytes, offset as usize, backing, 0))?;
        Ok(on!(self, gpu, cuMemSetAccess(range.start, bytes, access.as_ptr(), access.len()))?)
    }

    fn unmap(&mut self, range: Range<u64>) -> Result {
        self.mappings.remove(&range);
        // SAFETY: the driver unmaps only what it has mapped.
        Ok(unsafe { cu!(self.driver, cuMemUnmap(range.start, (range.end - range.start) as usize)) }?)
    }

    fn create_array(&mut self, gpu: Ordinal, array: CreateArray) -> Result {
        self.add_array(gpu, array)
    }

    fn destroy_array(&mut self, gpu: Ordinal, array: CreateArray) -> Result {
        self.remove_array(gpu, array)
    }

    fn create_texture(&mut self, gpu: Ordinal, texture: &CreateTexture<'_>) -> Result {
        self.add_texture(gpu, texture)
    }

    fn destroy_texture(&mut self, gpu: Ordinal, texture: DestroyTexture) -> Result {
        self.remove_textures(gpu, &[texture.value], texture.is_surface)?;
        self.place_placeholders(gpu, &[texture.value])
    }

    fn reserve_texture_numbers(&mut self, gpu: Ordinal, numbers: &[u64]) -> Result {
        let memory = self.allocate_scratch(gpu, textures::PLACEHOLDER_BYTES)?;
        self.placeholders.insert(gpu, textures::Placeholders { memory, numbers: HashSet::new() });
        self.place_placeholders(gpu, numbers)
    }

    fn load_module(&mut self, gpu: Ordinal, image: &[u8]) -> Result<Self::Module> {
        // The driver takes no length, and finds the end from the image's own headers.
        if !image.starts_with(b"\x7fELF") {
            return Err(BackendError::Refused("a module in the file is not a cubin".to_owned()));
        }
        Ok(Owned(on!(self, gpu, cuModuleLoadData(_, image.as_ptr().cast()))?, gpu))
    }

    fn load_code(&mut self, gpu: Ordinal, code: &[u8]) -> Result<Self::Module> {
        // PTX is text, which has to end in a zero.
        let code = [code, &[0; 64]].concat();
        Ok(Owned(on!(self, gpu, cuModuleLoadData(_, code.as_ptr().cast()))?, gpu))
    }

    fn load_scan(&mut self, gpu: Ordinal) -> Result<Self::Module> {
        self.load_code(gpu, SCAN.as_bytes())
    }

    fn allocate_scratch(&mut self, gpu: Ordinal, bytes: u64) -> Result<u64> {
        Ok(on!(self, gpu, cuMemAlloc_v2(_, bytes as usize))?)
    }

    fn free_scratch(&mut self, gpu: Ordinal, address: u64) -> Result {
        Ok(on!(self, gpu, cuMemFree_v2(address))?)
    }

    fn unload_module(&mut self, Owned(module, gpu): Self::Module) -> Result {
        Ok(on!(self, gpu, cuModuleUnload(module))?)
    }

    fn function(
        &mut self,
        &Owned(module, gpu): &Self::Module,
        name: &[u8],
        parameters: Vec<Parameter>,
    ) -> Result<Function> {
        let c_name = c_name(name)?;
        let function = on!(self, gpu, cuModuleGetFunction(_, module, c_name.as_ptr()))
            .map_err(|error| BackendError::from(error).naming(name))?;
        Ok(Function(Owned(function, gpu), parameters))
    }

    fn set_attribute(
        &mut self,
        &Function(Owned(function, gpu), _): &Function,
        attribute: u32,
        value: i64,
    ) -> Result {
        // A capture has the values that were compiled in too, which may not be set.
        if on!(self, gpu, cuFuncGetAttribute(_, attribute, function))? != value as i32 {
            on!(self, gpu, cuFuncSetAttribute(function, attribute, value as i32))?;
        }
        Ok(())
    }

    fn variable(&mut self, &Owned(module, gpu): &Self::Module, name: &[u8]) -> Result<Range<u64>> {
        let c_name = c_name(name)?;
        let mut bytes = 0;
        let address = on!(self, gpu, cuModuleGetGlobal_v2(_, &raw mut bytes, module, c_name.as_ptr()))
            .map_err(|error| BackendError::from(error).naming(name))?;
        Ok(address..address + bytes as u64)
    }

    fn create_stream(&mut self, gpu: Ordinal, kind: StreamKind, priority: i64) -> Result<Self::Stream> {
        let flags = match kind {
            StreamKind::Default => return Ok(Owned(null_mut(), gpu)),
            StreamKind::Blocking => CU_STREAM_DEFAULT,
            StreamKind::NonBlocking => CU_STREAM_NON_BLOCKING,
        };
        Ok(Owned(on!(self, gpu, cuStreamCreateWithPriority(_, flags, priority as i32))?, gpu))
    }

    fn destroy_stream(&mut self, Owned(stream, gpu): Self::Stream) -> Result {
        if stream.is_null() { Ok(()) } else { Ok(on!(self, gpu, cuStreamDestroy_v2(stream))?) }
    }

    fn create_event(&mut self, gpu: Ordinal) -> Result<Self::Event> {
        Ok(Owned(on!(self, gpu, cuEventCreate(_, CU_EVENT_DISABLE_TIMING))?, gpu))
    }

    fn destroy_event(&mut self, Owned(event, gpu): Self::Event) -> Result {
        Ok(on!(self, gpu, cuEventDestroy_v2(event))?)
    }

    fn record_event(&mut self, &Owned(stream, gpu): &Self::Stream, &Owned(event, _): &Self::Event) -> Result {
        Ok(on!(self, gpu, cuEventRecord(event, stream))?)
    }

    fn stream_wait(&mut self, &Owned(stream, gpu): &Self::Stream, &Owned(event, _): &Self::Event) -> Result {
        Ok(on!(self, gpu, cuStreamWaitEvent(stream, event, 0))?)
    }

    fn wait_for_stream(&mut self, &Owned(stream, gpu): &Self::Stream) -> Result {
        Ok(on!(self, gpu, cuStreamSynchronize(stream))?)
    }

    fn wait_for_event(&mut self, &Owned(event, gpu): &Self::Event) -> Result {
        Ok(on!(self, gpu, cuEventSynchronize(event))?)
    }

    fn has_ended(&mut self, &Owned(event, gpu): &Self::Event) -> Result<bool> {
        match on!(self, gpu, cuEventQuery(event)) {
            Err(error) if error.code == CUDA_ERROR_NOT_READY => Ok(false),
            answer => Ok(answer.map(|()| true)?),
        }
    }

    fn wait_for_gpu(&mut self, gpu: Ordinal) -> Result {
        Ok(on!(self, gpu, cuCtxSynchronize())?)
    }

    fn record_time(&mut self, &Owned(stream, gpu): &Self::Stream) -> Result<Self::Event> {
        let event = on!(self, gpu, cuEventCreate(_, CU_EVENT_DEFAULT))?;
        Ok(on!(self, gpu, cuEventRecord(event, stream)).map(|()| Owned(event, gpu))?)
    }

    fn nanoseconds_between(&mut self, began: Self::Event, ended: Self::Event) -> Result<u64> {
        self.wait_for_event(&ended)?;
        let milliseconds: f32 = on!(self, began.1, cuEventElapsedTime(_, began.0, ended.0))?;
        [began, ended]
            .into_iter()
            .try_for_each(|event| self.destroy_event(event))
            .map(|()| (f64::from(milliseconds) * 1e6) as u64)
    }

    fn staging(&mut self, part: Range<usize>) -> &mut [u8] {
        // SAFETY: the part lies within the pinned buffer, which is never freed, and no copy is using it.
        unsafe { std::slice::from_raw_parts_mut(self.staged(&part), part.len()) }
    }

    fn upload(&mut self, &Owned(stream, gpu): &Self::Stream, to: u64, from: Range<usize>) -> Result {
        let host = self.staged(&from);
        if ARRAY_ADDRESSES.contains(&to) {
            return self.copy_with_array(gpu, stream, Patch::linear(to, host as u64, from.len() as u64));
        }
        Ok(on!(self, gpu, cuMemcpyHtoDAsync_v2(to, host.cast(), from.len(), stream))?)
    }

    fn download(&mut self, &Owned(stream, gpu): &Self::Stream, to: Range<usize>, from: u64) -> Result {
        let host = self.staged(&to);
        if ARRAY_ADDRESSES.contains(&from) {
            return self.copy_with_array(gpu, stream, Patch::linear(host as u64, from, to.len() as u64));
        }
        Ok(on!(self, gpu, cuMemcpyDtoHAsync_v2(host.cast(), from, to.len(), stream))?)
    }

    fn copy(&mut self, &Owned(stream, gpu): &Self::Stream, to: u64, from: u64, bytes: u64) -> Result {
        if [to, from].iter().any(|address| ARRAY_ADDRESSES.contains(address)) {
            return self.copy_with_array(gpu, stream, Patch::linear(to, from, bytes));
        }
        if let Some(peers) = self.mappings.peers(gpu, [to, from]) {
            return self.copy_between_peers(gpu, stream, peers, Patch::linear(to, from, bytes));
        }
        Ok(on!(self, gpu, cuMemcpyDtoDAsync_v2(to, from, bytes as usize, stream))?)
    }

    fn fill(&mut self, &Owned(stream, gpu): &Self::Stream, fill: &Fill) -> Result {
        let Fill { address, value, width, .. } = *fill;
        let count = fill.count as usize;
        if ARRAY_ADDRESSES.contains(&address) && width == 1 {
            return self.fill_array(gpu, stream, address..address + fill.count, value as u8);
        }
        Ok(match width {
            4 => on!(self, gpu, cuMemsetD32Async(address, value, count, stream)),
            2 => on!(self, gpu, cuMemsetD16Async(address, value as u16, count, stream)),
            _ => on!(self, gpu, cuMemsetD8Async(address, value as u8, count, stream)),
        }?)
    }

    fn copy_rows(
        &mut self,
        &Owned(stream, gpu): &Self::Stream,
        to: Side,
        from: Side,
        row_bytes: u64,
        rows: u64,
    ) -> Result {
        let sides = [to, from].map(|side| (self.address_of(side, rows), side.1));
        if sides.iter().any(|side| ARRAY_ADDRESSES.contains(&side.0)) {
            return self.copy_with_array(gpu, stream, Patch { sides, row_bytes, rows });
        }
        if let (End::Device(to), End::Device(from)) = (to.0, from.0)
            && let Some(peers) = self.mappings.peers(gpu, [to, from])
        {
            return self.copy_between_peers(gpu, stream, peers, Patch { sides, row_bytes, rows });
        }
        let copy = CUDA_MEMCPY2D {
            srcMemoryType: CU_MEMORYTYPE_UNIFIED,
            srcDevice: sides[1].0,
            srcPitch: from.1 as usize,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstDevice: sides[0].0,
            dstPitch: to.1 as usize,
            WidthInBytes: row_bytes as usize,
            Height: rows as usize,
            ..Default::default()
        };
        Ok(on!(self, gpu, cuMemcpy2DAsync_v2(&copy, stream))?)
    }

    fn fill_rows(&mut self, &Owned(stream, gpu): &Self::Stream, fill: &Fill, rows: u64) -> Result {
        let Fill { address, value, width, .. } = *fill;
        let [pitch, count, rows] =
            [fill.pitch, fill.row_bytes / u64::from(width), rows].map(|extent| extent as usize);
        Ok(match width {
            4 => on!(self, gpu, cuMemsetD2D32Async(address, pitch, value, count, rows, stream)),
            2 => on!(self, gpu, cuMemsetD2D16Async(address, pitch, value as u16, count, rows, stream)),
            _ => on!(self, gpu, cuMemsetD2D8Async(address, pitch, value as u8, count, rows, stream)),
        }?)
    }

    /// CUDA's waits have no mask.
    fn wait_for_value(&mut self, &Owned(stream, gpu): &Self::Stream, wait: &WaitForValue) -> Result {
        let WaitForValue { address, condition, value, .. } = *wait;
        Ok(match wait.width {
            4 => on!(self, gpu, cuStreamWaitValue32_v2(stream, address, value as u32, condition as u32)),
            _ => on!(self, gpu, cuStreamWaitValue64_v2(stream, address, value, condition as u32)),
        }?)
    }

    fn begin_counting(&mut self, gpu: Ordinal, metrics: &[String]) -> Result {
        let version = self.on(gpu)?.version();
        let context = self.contexts[gpu.0].unwrap_or_default();
        match self.counters.entry(gpu) {
            Entry::Occupied(known) => known.into_mut().start(),
            Entry::Vacant(new) => Counters::new(version, context, gpu.0, metrics)
                .and_then(|counters| new.insert(counters).start()),
        }
        .map_err(BackendError::Refused)
    }

    fn end_counting(&mut self, gpu: Ordinal) -> Result<Vec<f64>> {
        self.on(gpu)?;
        self.counters.get_mut(&gpu).map_or(Ok(Vec::new()), Counters::stop).map_err(BackendError::Refused)
    }

    fn launch(
        &mut self,
        &Owned(stream, gpu): &Self::Stream,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result {
        let unknown =
            || BackendError::Refused("a launch has an attribute that this gpureel does not know".to_owned());
        let mut attributes = attributes::decode(launch.attributes).ok_or_else(unknown)?;
        let Launch { grid: [x, y, z], block, .. } = *launch;
        let config = CUlaunchConfig {
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: launch.shared_bytes,
            hStream: stream,
            attrs: if attributes.is_empty() { null_mut() } else { attributes.as_mut_ptr() },
            numAttrs: attributes.len() as u32,
        };

        let Function(Owned(kernel, _), parameters) = function;
        let pointers = self.arguments.point_at(launch.arguments, parameters);
        match on!(self, gpu, cuLaunchKernelEx(&config, *kernel, pointers, null_mut())) {
            // A graph's node keeps its shared memory when the kernel's limit is lowered afterwards.
            Err(error) if error.code == CUDA_ERROR_INVALID_VALUE && launch.shared_bytes > 0 => {
                let limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                on!(self, gpu, cuFuncSetAttribute(*kernel, limit, launch.shared_bytes as i32))
                    .map_err(|_| error)?;
                Ok(on!(self, gpu, cuLaunchKernelEx(&config, *kernel, pointers, null_mut()))?)
            }
            launched => Ok(launched?),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_scan_kernel_was_built_from_its_source_as_it_is() {
        let source = String::from_iter(
            gpureel_replay::SCAN_SOURCE.lines().map(|line| format!("// {line}").trim_end().to_owned() + "\n"),
        );
        assert!(super::SCAN.contains(&source), "run `cargo xtask bindings`");
    }
}
