//! HIP as a [`Backend`] for replays.
//!
//! ROCm 5 cannot map memory at an address, so each recorded range becomes one allocation, steered there by
//! the library `gpureel-rocm-mmap`, when it is first mapped. It then stays for the rest of the replay.
//!
//! Every handle in here came from HIP and is consumed by the call that ends it. No number from a file is used
//! as a host pointer. Unless a block says more, that is why its calls are sound.

mod backings;
mod compile;
mod cooperative;
mod faults;
mod locate;
mod managed;
mod textures;

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use gpureel_format::op::{
    CreateArray, CreateTexture, DestroyTexture, Fill, Launch, Parameter, StreamKind, WaitForValue,
};
use gpureel_format::{ARRAY_ADDRESSES, Patch};
use gpureel_replay::{Arguments, Backend, BackendError, End, Gpu, Ordinal, Side, aligned, c_name};

use self::backings::{Backing, Backings};
use self::cooperative::Twins;
use self::faults::{Listener, OnFault};
pub use self::locate::{RecordedHip, find_hip};
use self::textures::Textures;
use crate::agents::{self, Agent};
use crate::api::{self, HSA_LIBRARY, Hip, Hsa, Raw, Status, checked, output};
use crate::library::{Library, look_up};

type Result<T = ()> = std::result::Result<T, BackendError>;

/// What a worker's environment needs: each allocation is to get addresses of its own, aligned to a huge page.
pub const WORKER_VARIABLES: [(&str, &str); 3] =
    [("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1"), ("HSA_MAX_VA_ALIGN", "9"), ("HSA_SVM_GUARD_PAGES", "1")];

const PAGE_BYTES: u64 = 2 << 20;
const HOST_PORTABLE: u32 = 1;
const COPY_BY_ADDRESS: u32 = 4;
/// `hipErrorIllegalAddress`, `hipErrorAssert` and `hipErrorLaunchFailure`.
const FAULTS: [Status; 3] = [700, 710, 719];

/// A handle, and the GPU that it is of.
pub struct Owned(Raw, Ordinal);

/// HIP, in a process that has the recorded addresses. It is meant to last as long as the process.
pub struct Rocm {
    hip: Hip,
    is_rocm_5: bool,
    listener: Listener,
    steer: extern "C" fn(u64, u64),
    gpus: Vec<Gpu>,
    /// The recorded ranges that are reserved, and not yet allocated.
    reserved: Vec<Range<u64>>,
    backings: Backings,
    textures: Textures,
    twins: Twins,
    /// The GPU, flags and priority of each stream that has been made.
    stream_settings: HashMap<Raw, (Ordinal, u32, i64)>,
    /// Streams that the program has destroyed. An event goes on pointing to the stream that it was recorded in, and HIP follows
    /// that pointer in a wait, so these are used again and never destroyed.
    spare_streams: Vec<Raw>,
    staging: (usize, usize),
    arguments: Arguments,
}

impl Rocm {
    /// Reserves `used`, the rising ranges of a [`Plan`](gpureel_replay::Plan), and starts HIP: if it can, the
    /// `recorded` copy. Nothing else in the process may have used it.
    ///
    /// ROCm ends the process at a fault, where no call could report it. So `on_fault` is called first.
    pub fn open(used: &[Range<u64>], recorded: RecordedHip<'_>, on_fault: OnFault) -> Result<Rocm> {
        let reserved = aligned(used, PAGE_BYTES, false);
        for range in &reserved {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: without `MAP_FIXED` the address is a hint, so nothing is replaced.
            let got = unsafe {
                libc::mmap(
                    range.start as _,
                    (range.end - range.start) as usize,
                    libc::PROT_NONE,
                    flags,
                    -1,
                    0,
                )
            };
            if got as u64 != range.start {
                return Err(BackendError::address_taken(range));
            }
        }
        let steer = look_up(libc::RTLD_DEFAULT, c"gpureel_steer")
            .ok_or_else(|| refused("the worker lacks its library"))?;
        let hip = locate::load(recorded).map_err(BackendError::Refused)?;
        // SAFETY: the only argument is the output.
        if let Err(status) = output(|out| unsafe { hip.hipGetDeviceCount(out) }) {
            let name = hip.error_name(status);
            return Err(refused(format!(
                "no AMD GPU can be used here ({name}); check rocminfo, or replay with --sim"
            )));
        }

        let hsa = Library::loaded(HSA_LIBRARY)
            .map(Hsa::of)
            .ok_or_else(|| refused("HSA's library was not found"))?;
        let all = Agent::all(&hsa);
        let describe = |agent: &Agent<'_>| Gpu {
            name: agent.text(agents::PRODUCT_NAME),
            architecture: agent.text(agents::NAME),
            uuid: agent.uuid(),
        };
        let gpus = agents::of_hip_devices(&hip, &all)
            .into_iter()
            .filter_map(|place| all.get(place).map(describe))
            .collect();
        // SAFETY: it is the function of that name.
        let steer = unsafe { std::mem::transmute::<usize, extern "C" fn(u64, u64)>(steer) };
        // SAFETY: the only argument is the output.
        let version = output(|version| unsafe { hip.hipRuntimeGetVersion(version) });
        Ok(Rocm {
            hip,
            is_rocm_5: version.is_ok_and(|version| version < 60_000_000),
            listener: Listener::new(hsa, on_fault),
            steer,
            gpus,
            reserved,
            backings: Backings::default(),
            textures: Textures::default(),
            twins: Twins::default(),
            stream_settings: HashMap::new(),
            spare_streams: Vec::new(),
            staging: (0, 0),
            arguments: Arguments::default(),
        })
    }

    fn explain<T>(&self, call: &str, result: std::result::Result<T, Status>) -> Result<T> {
        result.map_err(|status| match self.hip.error_name(status) {
            name if FAULTS.contains(&status) => BackendError::Fault(name),
            name => refused(format!("{call} gave {name} ({status})")),
        })
    }

    fn staged(&self, part: &Range<usize>) -> usize {
        assert!(
            part.start <= part.end && part.end <= self.staging.1,
            "a copy lies outside the staging buffer"
        );
        self.staging.0 + part.start
    }

    fn address_of(&self, (end, pitch): Side, rows: u64) -> u64 {
        match end {
            End::Device(address) => address,
            End::Staging(start) => self.staged(&(start..start + (pitch * rows) as usize)) as u64,
        }
    }
}

fn refused(why: impl Into<String>) -> BackendError {
    BackendError::Refused(why.into())
}

/// Calls HIP on a GPU. An argument written `_` at the front is the call's output.
macro_rules! on {
    ($rocm:ident, $gpu:expr, $function:ident(_ $(, $argument:expr)*)) => {
        on!(@ $rocm, $gpu, $function, output(|out| $rocm.hip.$function(out $(, $argument)*)))
    };
    ($rocm:ident, $gpu:expr, $function:ident($($argument:expr),*)) => {
        on!(@ $rocm, $gpu, $function, checked($rocm.hip.$function($($argument),*)))
    };
    (@ $rocm:ident, $gpu:expr, $function:ident, $call:expr) => {{
        let Ordinal(device) = $gpu;
        // SAFETY: see the module's comment.
        let result = unsafe { checked($rocm.hip.hipSetDevice(device as i32)).and_then(|()| $call) };
        $rocm.explain(stringify!($function), result)
    }};
}
use on;

impl Rocm {
    /// Comes before a wait. In ROCm 5, a thread that waits for work spins, and HSA's event thread then spins beside it.
    /// With few cores, each wait would cost the threads that do the work a time slice of the scheduler's.
    fn sleep_until_ended(&mut self, gpu: Ordinal, query: impl Fn(&Hip) -> Status) -> Result {
        const PAUSE: Duration = Duration::from_micros(20);
        if self.is_rocm_5 {
            on!(self, gpu, hipSetDevice(gpu.0 as i32))?;
            while query(&self.hip) == api::NOT_READY {
                self.listener.rouse();
                std::thread::sleep(PAUSE);
            }
        }
        Ok(())
    }

    /// Copies between addresses that no work is using.
    fn copy_now(&mut self, gpu: Ordinal, to: u64, from: u64, bytes: u64) -> Result {
        let stream = self.create_stream(gpu, StreamKind::NonBlocking, 0)?;
        self.copy(&stream, to, from, bytes)?;
        self.wait_for_stream(&stream)?;
        self.destroy_stream(stream)
    }

    fn copy_plain_rows(
        &self,
        &Owned(stream, gpu): &Owned,
        Patch { sides: [to, from], row_bytes, rows }: Patch,
    ) -> Result {
        on!(self, gpu, hipMemcpy2DAsync(to.0, to.1, from.0, from.1, row_bytes, rows, COPY_BY_ADDRESS, stream))
    }

    /// Sees to it that some recorded addresses have memory.
    fn allocate_reserved(&mut self, gpu: Ordinal, wanted: &Range<u64>) -> Result {
        for range in Vec::from_iter(
            self.reserved.extract_if(.., |range| range.start < wanted.end && wanted.start < range.end),
        ) {
            (self.steer)(range.start, range.end - range.start);
            let got = on!(self, gpu, hipMalloc(_, range.end - range.start));
            (self.steer)(0, 0);
            if got? != range.start {
                return Err(refused("this release of ROCm would not allocate at a recorded address"));
            }
        }
        Ok(())
    }
}

impl Backend for Rocm {
    type Backing = Backing;
    type Module = Owned;
    type Function = (Owned, Vec<Parameter>);
    type Stream = Owned;
    type Event = Owned;

    fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    fn prepare(&mut self, gpus: &[Ordinal], staging_bytes: usize) -> Result {
        for &gpu in gpus {
            // Whatever a GPU's first allocation sets up is not to be steered.
            on!(self, gpu, hipMalloc(_, 1))?;
            for peer in gpus.iter().filter(|&&peer| peer != gpu) {
                // Where this fails, the program could not have done it either.
                let _ = on!(self, gpu, hipDeviceEnablePeerAccess(peer.0 as i32, 0));
            }
        }
        if let Some(&gpu) = gpus.first() {
            self.staging = (on!(self, gpu, hipHostMalloc(_, staging_bytes, HOST_PORTABLE))?, staging_bytes);
        }
        Ok(())
    }

    fn free_bytes(&mut self, gpu: Ordinal) -> Result<u64> {
        on!(self, gpu, hipMemGetInfo(_, &mut 0))
    }

    fn attributes_for_another_shape(attributes: &[u8]) -> &[u8] {
        // Three words are the threads of a grid that is no whole number of blocks.
        if attributes.len() == size_of::<[u32; 3]>() { &[] } else { attributes }
    }

    fn set_limit(&mut self, gpu: Ordinal, limit: u32, value: u64) -> Result {
        on!(self, gpu, hipDeviceSetLimit(limit, value))
    }

    fn page_bytes(&mut self, _: Ordinal) -> Result<u64> {
        Ok(PAGE_BYTES)
    }

    fn create_backing(&mut self, gpu: Ordinal, bytes: u64) -> Result<Backing> {
        Ok(self.backings.create(gpu, bytes))
    }

    fn release_backing(&mut self, backing: Backing) -> Result {
        self.backings.release(backing).map_or(Ok(()), |aside| on!(self, backing.gpu, hipFree(aside)))
    }

    fn map(&mut self, wanted: Range<u64>, &backing: &Backing, offset: u64) -> Result {
        let gpu = backing.gpu;
        self.allocate_reserved(gpu, &wanted)?;
        match self.backings.map(wanted.clone(), backing, offset).map_err(refused)? {
            Some(aside) => self.copy_now(gpu, wanted.start, aside, wanted.end - wanted.start),
            None => Ok(()),
        }
    }

    fn unmap(&mut self, range: Range<u64>) -> Result {
        let mut backings = std::mem::take(&mut self.backings);
        let saved = backings.unmap(range.start).map(|(Backing { gpu, bytes, .. }, offset, aside)| {
            let aside = *aside.insert(aside.map_or_else(|| on!(self, gpu, hipMalloc(_, bytes)), Ok)?);
            self.copy_now(gpu, aside + offset, range.start, range.end - range.start)
        });
        self.backings = backings;
        saved.unwrap_or(Ok(()))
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
        self.remove_texture(gpu, texture)
    }

    fn load_module(&mut self, gpu: Ordinal, image: &[u8]) -> Result<Owned> {
        if !image.starts_with(b"\x7fELF") {
            return Err(refused("a module in the file is not a code object"));
        }
        self.load_code(gpu, image)
    }

    fn load_code(&mut self, gpu: Ordinal, code: &[u8]) -> Result<Owned> {
        // HIP takes no length, and goes on reading the code for as long as the module is loaded.
        let code = [code, &[0; 64]].concat().leak();
        managed::hide_variables(code);
        let module = on!(self, gpu, hipModuleLoadData(_, code.as_ptr()))?;
        self.twins.add_module(module, code);
        Ok(Owned(module, gpu))
    }

    fn load_scan(&mut self, gpu: Ordinal) -> Result<Owned> {
        on!(self, gpu, hipDeviceSynchronize())?;
        self.load_code(gpu, &compile::compile(gpureel_replay::SCAN_SOURCE).map_err(refused)?)
    }

    fn allocate_scratch(&mut self, gpu: Ordinal, bytes: u64) -> Result<u64> {
        on!(self, gpu, hipMalloc(_, bytes))
    }

    fn free_scratch(&mut self, gpu: Ordinal, address: u64) -> Result {
        on!(self, gpu, hipFree(address))
    }

    fn unload_module(&mut self, Owned(module, gpu): Owned) -> Result {
        on!(self, gpu, hipModuleUnload(module))
    }

    fn function(
        &mut self,
        &Owned(module, gpu): &Owned,
        name: &[u8],
        parameters: Vec<Parameter>,
    ) -> Result<Self::Function> {
        let c_name = c_name(name)?;
        let function = on!(self, gpu, hipModuleGetFunction(_, module, c_name.as_ptr()))
            .map_err(|error| error.naming(name))?;
        self.twins.add_function(function, module, c_name);
        Ok((Owned(function, gpu), parameters))
    }

    fn set_attribute(&mut self, _: &Self::Function, attribute: u32, _: i64) -> Result {
        Err(refused(format!("a kernel has attribute {attribute}, which this gpureel does not know on AMD")))
    }

    fn variable(&mut self, &Owned(module, gpu): &Owned, name: &[u8]) -> Result<Range<u64>> {
        let c_name = c_name(name)?;
        let mut bytes = 0;
        let address = on!(self, gpu, hipModuleGetGlobal(_, &raw mut bytes, module, c_name.as_ptr()))
            .map_err(|error| error.naming(name))?;
        self.twins.add_variable(module, c_name, address..address + bytes);
        Ok(address..address + bytes)
    }

    fn create_stream(&mut self, gpu: Ordinal, kind: StreamKind, priority: i64) -> Result<Owned> {
        let flags = match kind {
            StreamKind::Default => return Ok(Owned(0, gpu)),
            StreamKind::Blocking => 0,
            StreamKind::NonBlocking => api::STREAM_NON_BLOCKING,
        };
        let settings = (gpu, flags, priority);
        // SAFETY: see the module's comment.
        let is_idle = |stream| checked(unsafe { self.hip.hipStreamQuery(stream) }).is_ok();
        let fits = |&stream: &Raw| self.stream_settings[&stream] == settings && is_idle(stream);
        if let Some(place) = self.spare_streams.iter().position(fits) {
            return Ok(Owned(self.spare_streams.remove(place), gpu));
        }
        let stream = on!(self, gpu, hipStreamCreateWithPriority(_, flags, priority as i32))?;
        self.stream_settings.insert(stream, settings);
        Ok(Owned(stream, gpu))
    }

    fn destroy_stream(&mut self, Owned(stream, gpu): Owned) -> Result {
        self.textures.stream_ended(stream, gpu);
        self.spare_streams.extend((stream != 0).then_some(stream));
        Ok(())
    }

    fn create_event(&mut self, gpu: Ordinal) -> Result<Owned> {
        Ok(Owned(on!(self, gpu, hipEventCreateWithFlags(_, api::EVENT_DISABLE_TIMING))?, gpu))
    }

    fn destroy_event(&mut self, Owned(event, gpu): Owned) -> Result {
        on!(self, gpu, hipEventDestroy(event))
    }

    fn record_event(&mut self, &Owned(stream, gpu): &Owned, &Owned(event, _): &Owned) -> Result {
        on!(self, gpu, hipEventRecord(event, stream))
    }

    fn stream_wait(&mut self, &Owned(stream, gpu): &Owned, &Owned(event, _): &Owned) -> Result {
        on!(self, gpu, hipStreamWaitEvent(stream, event, 0))
    }

    fn wait_for_stream(&mut self, &Owned(stream, gpu): &Owned) -> Result {
        // SAFETY: see the module's comment.
        self.sleep_until_ended(gpu, |hip| unsafe { hip.hipStreamQuery(stream) })?;
        on!(self, gpu, hipStreamSynchronize(stream))
    }

    fn wait_for_event(&mut self, &Owned(event, gpu): &Owned) -> Result {
        // SAFETY: see the module's comment.
        self.sleep_until_ended(gpu, |hip| unsafe { hip.hipEventQuery(event) })?;
        on!(self, gpu, hipEventSynchronize(event))
    }

    fn has_ended(&mut self, &Owned(event, _): &Owned) -> Result<bool> {
        // SAFETY: see the module's comment.
        match unsafe { self.hip.hipEventQuery(event) } {
            api::NOT_READY => {
                self.listener.rouse();
                Ok(false)
            }
            status => self.explain("hipEventQuery", checked(status)).map(|()| true),
        }
    }

    fn wait_for_gpu(&mut self, gpu: Ordinal) -> Result {
        on!(self, gpu, hipDeviceSynchronize()).and_then(|()| self.free_bounces(gpu))
    }

    fn record_time(&mut self, &Owned(stream, gpu): &Owned) -> Result<Owned> {
        let event = on!(self, gpu, hipEventCreateWithFlags(_, 0))?;
        on!(self, gpu, hipEventRecord(event, stream)).map(|()| Owned(event, gpu))
    }

    fn nanoseconds_between(&mut self, began: Owned, ended: Owned) -> Result<u64> {
        self.wait_for_event(&ended)?;
        let milliseconds: f32 = on!(self, began.1, hipEventElapsedTime(_, began.0, ended.0))?;
        [began, ended]
            .into_iter()
            .try_for_each(|event| self.destroy_event(event))
            .map(|()| (f64::from(milliseconds) * 1e6) as u64)
    }

    fn staging(&mut self, part: Range<usize>) -> &mut [u8] {
        // SAFETY: the part lies within the pinned buffer, which is never freed, and no copy is using it.
        unsafe { std::slice::from_raw_parts_mut(self.staged(&part) as *mut u8, part.len()) }
    }

    fn upload(&mut self, stream: &Owned, to: u64, from: Range<usize>) -> Result {
        self.copy(stream, to, self.staged(&from) as u64, from.len() as u64)
    }

    fn download(&mut self, stream: &Owned, to: Range<usize>, from: u64) -> Result {
        self.copy(stream, self.staged(&to) as u64, from, to.len() as u64)
    }

    fn copy(&mut self, owned @ &Owned(stream, gpu): &Owned, to: u64, from: u64, bytes: u64) -> Result {
        if [to, from].iter().any(|address| ARRAY_ADDRESSES.contains(address)) {
            return self.copy_with_array(owned, Patch::linear(to, from, bytes));
        }
        on!(self, gpu, hipMemcpyAsync(to, from, bytes, COPY_BY_ADDRESS, stream))
    }

    fn fill(
        &mut self,
        owned @ &Owned(stream, gpu): &Owned,
        &Fill { address, value, width, count, .. }: &Fill,
    ) -> Result {
        match width {
            1 if ARRAY_ADDRESSES.contains(&address) => self.fill_array(owned, address, count, value as u8),
            4 => on!(self, gpu, hipMemsetD32Async(address, value, count, stream)),
            2 => on!(self, gpu, hipMemsetD16Async(address, value as u16, count, stream)),
            _ => on!(self, gpu, hipMemsetD8Async(address, value as u8, count, stream)),
        }
    }

    fn copy_rows(&mut self, stream: &Owned, to: Side, from: Side, row_bytes: u64, rows: u64) -> Result {
        let sides = [to, from].map(|side| (self.address_of(side, rows), side.1));
        match sides.iter().any(|side| ARRAY_ADDRESSES.contains(&side.0)) {
            true => self.copy_with_array(stream, Patch { sides, row_bytes, rows }),
            false => self.copy_plain_rows(stream, Patch { sides, row_bytes, rows }),
        }
    }

    fn fill_rows(&mut self, &Owned(stream, gpu): &Owned, fill: &Fill, rows: u64) -> Result {
        match fill.width {
            1 => on!(
                self,
                gpu,
                hipMemset2DAsync(fill.address, fill.pitch, fill.value, fill.row_bytes, rows, stream)
            ),
            _ => Err(refused("HIP fills rows only with bytes")),
        }
    }

    fn wait_for_value(&mut self, &Owned(stream, gpu): &Owned, wait: &WaitForValue) -> Result {
        let WaitForValue { address, condition, value, mask, .. } = *wait;
        match wait.width {
            4 => on!(
                self,
                gpu,
                hipStreamWaitValue32(stream, address, value as u32, condition as u32, mask as u32)
            ),
            _ => on!(self, gpu, hipStreamWaitValue64(stream, address, value, condition as u32, mask)),
        }
    }

    fn begin_counting(&mut self, _: Ordinal, _: &[String]) -> Result {
        Err(refused("counters cannot be collected on AMD GPUs"))
    }

    fn end_counting(&mut self, gpu: Ordinal) -> Result<Vec<f64>> {
        self.begin_counting(gpu, &[]).map(|()| Vec::new())
    }

    fn launch(
        &mut self,
        &Owned(stream, gpu): &Owned,
        (Owned(kernel, _), parameters): &Self::Function,
        launch: &Launch<'_>,
    ) -> Result {
        let [width, height, depth] = launch.block;
        let shared_bytes = launch.shared_bytes.into();
        let pointers = self.arguments.point_at(launch.arguments, parameters);
        let [x, y, z] = match launch.attributes.as_chunks() {
            ([[1, 0, 0, 0]], [])
                if self.hip.library.symbol(c"hipModuleLaunchCooperativeKernel").is_none() =>
            {
                return self.launch_twin(&Owned(stream, gpu), *kernel, launch, pointers);
            }
            ([[1, 0, 0, 0]], []) => {
                let [x, y, z] = launch.grid;
                let shared = launch.shared_bytes;
                return on!(
                    self,
                    gpu,
                    hipModuleLaunchCooperativeKernel(
                        *kernel, x, y, z, width, height, depth, shared, stream, pointers
                    )
                );
            }
            ([], []) => [0, 1, 2].map(|axis| launch.grid[axis].saturating_mul(launch.block[axis])),
            (&[x, y, z], []) => [x, y, z].map(u32::from_le_bytes),
            _ => return Err(refused("a launch has an attribute that this gpureel does not know")),
        };
        on!(
            self,
            gpu,
            hipExtModuleLaunchKernel(
                *kernel,
                x,
                y,
                z,
                width,
                height,
                depth,
                shared_bytes,
                stream,
                pointers,
                0,
                0,
                0,
                0
            )
        )
    }
}
