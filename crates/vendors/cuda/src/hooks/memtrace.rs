//! Instruments a program's kernels through the Sanitizer API.
//!
//! That API cannot share a process with CUPTI, so this is all of the recording: it has launches alone, timed on the
//! host. An instrumented launch is waited for, and its entries are then moved to the log.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, Once};
use std::time::Duration;

use gpureel_capture::lock;
use gpureel_format::event::{Call, Kernel, Role};
use gpureel_format::{DeviceId, Dim3, Time};
use gpureel_memtrace::log::{Launch, Log, MODULE, Note, Region};
use gpureel_session::Session;

use crate::driver::c_bytes;
use crate::sys::driver::CU_GRAPH_NODE_TYPE_KERNEL;
use crate::sys::sanitizer::*;
use crate::{Driver, Version, locate};

/// Names the library to use, in place of the search.
const OVERRIDE: &str = "GPUREEL_SANITIZER";
const LIBRARY: &str = "libsanitizer-public.so";
/// The version of the compiler that built the patches.
const PATCHES_NEED: Version = Version { major: 13, minor: 0 };

#[repr(align(8))]
struct Aligned<T: ?Sized>(T);
static FATBIN: &Aligned<[u8]> = &Aligned(*include_bytes!("patches.fatbin"));

/// An older library lacks the later ones, as an older GPU does.
const PATCHES: [(Sanitizer_InstructionId, &CStr); 5] = [
    (SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, c"global_access"),
    (SANITIZER_INSTRUCTION_MEMCPY_ASYNC, c"async_load"),
    (SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED, c"bulk_load"),
    (SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL, c"bulk_store"),
    (SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL, c"bulk_reduction"),
];

/// The words of the patches' `Launch`: `used`, `room`, `entries`, `first_pc` and `slot`, then the totals.
type Words = [u64; 10];
const TOTALS: usize = 5;

type Outcome<T = ()> = Result<T, String>;

macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        match $api.$function.as_ref().map(|function| function($($argument),*)) {
            Ok(SANITIZER_SUCCESS) => Ok(()),
            Ok(code) => Err(format!("{} gave {code}", stringify!($function))),
            Err(_) => Err(format!("{LIBRARY} lacks {}", stringify!($function))),
        }
    };
}

struct Module {
    cubin: Vec<u8>,
    /// Its place in the log.
    noted: Option<u64>,
    patched: Outcome,
}

/// A context's memory for the patches: a `Launch` on the GPU, and entries on the host, which outlast a fault.
#[derive(Clone, Copy)]
struct Buffers {
    launch: usize,
    entries: usize,
}

/// A launch that has begun on this thread.
#[derive(Clone, Copy)]
struct Begun {
    start: Time,
    number: u64,
    /// Its grid and block, which are not given again as it ends.
    shape: (Dim3, Dim3),
    instrumented: Option<(Buffers, Words)>,
}

thread_local!(static BEGUN: std::cell::Cell<Option<Begun>> = const { std::cell::Cell::new(None) });

struct Memtrace {
    session: &'static Session,
    driver: &'static Driver,
    api: Sanitizer,
    log: Log,
    devices_described: Once,
    /// It is also what keeps two threads from patching at once.
    modules: Mutex<HashMap<usize, Module>>,
    /// Buffers that no launch is using, by context.
    spare: Mutex<Vec<(usize, Buffers)>>,
    /// The program's memory, and whether the log has it as it is.
    memory: Mutex<(BTreeMap<u64, Region>, bool)>,
}

pub fn install(session: &'static Session, driver: &'static Driver, log: Log) -> Outcome {
    if driver.version() < PATCHES_NEED {
        return Err(format!(
            "the driver is for CUDA {}, and memtrace needs {PATCHES_NEED} or later",
            driver.version()
        ));
    }
    let paths = match std::env::var_os(OVERRIDE).filter(|path| !path.is_empty()) {
        Some(path) => vec![path.into()],
        None => locate::Clues::gather().paths_of(&[LIBRARY.into()]),
    };
    // SAFETY: the file is that library by its name or by the user's word, and its functions have the declared types.
    let api = paths.iter().find_map(|path| unsafe { Sanitizer::new(path) }.ok()).ok_or_else(|| {
        format!("{LIBRARY} was not found; install the CUDA toolkit or `pip install nvidia-cuda-sanitizer-api`, or set {OVERRIDE} to its path")
    })?;
    let (modules, spare, memory) = Default::default();
    let this = &*Box::leak(Box::new(Memtrace {
        session,
        driver,
        api,
        log,
        devices_described: Once::new(),
        modules,
        spare,
        memory,
    }));
    let mut subscriber = null_mut();
    // SAFETY: the callback's data is never freed, and the subscriber is what the first call gave.
    unsafe {
        call!(
            this.api,
            sanitizerSubscribe(
                &raw mut subscriber,
                Some(callback),
                std::ptr::from_ref(this).cast_mut().cast()
            )
        )?;
        for domain in [SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CB_DOMAIN_GRAPHS] {
            call!(this.api, sanitizerEnableDomain(1, subscriber, domain))?;
        }
    }
    session.flush_with(Duration::from_secs(1), |_, _| {});
    Ok(())
}

unsafe extern "C" fn callback(
    this: *mut c_void,
    domain: Sanitizer_CallbackDomain,
    id: Sanitizer_CallbackId,
    data: *const c_void,
) {
    // SAFETY: `this` is what was subscribed, and `data` has the type that goes with the domain and the id.
    gpureel_session::hook(|_| unsafe {
        let this = &*this.cast::<Memtrace>();
        match (domain, id) {
            (SANITIZER_CB_DOMAIN_RESOURCE, _) => this.resource(id, data),
            (SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CBID_LAUNCH_BEGIN) => this.begin(&*data.cast(), false),
            (SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CBID_LAUNCH_END) => this.end(&*data.cast()),
            (SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN) => {
                let node = &*data.cast::<Sanitizer_GraphNodeLaunchData>();
                if node.nodeType == CU_GRAPH_NODE_TYPE_KERNEL && node.isGraphUpload == 0 {
                    this.begin(&node.__bindgen_anon_1.launchData, true);
                    this.end(&node.__bindgen_anon_1.launchData);
                }
            }
            _ => {}
        }
    });
}

impl Memtrace {
    /// # Safety
    /// These are a resource callback's arguments.
    unsafe fn resource(&self, id: Sanitizer_CallbackId, data: *const c_void) {
        // SAFETY: each arm reads the type that goes with its id.
        unsafe {
            match id {
                SANITIZER_CBID_RESOURCE_MODULE_LOADED => {
                    let loaded = &*data.cast::<Sanitizer_ResourceModuleData>();
                    let mut modules = lock(&self.modules);
                    let cubin = gpureel_capture::slice(loaded.pCubin.cast::<u8>(), loaded.cubinSize).to_vec();
                    modules.insert(
                        loaded.module.addr(),
                        Module { cubin, noted: None, patched: self.patch(loaded) },
                    );
                }
                SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING => {
                    lock(&self.modules).remove(&(*data.cast::<Sanitizer_ResourceModuleData>()).module.addr());
                }
                SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => lock(&self.spare).retain(|spare| {
                    spare.0 != (*data.cast::<Sanitizer_ResourceContextData>()).context.addr()
                }),
                SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC
                | SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC
                | SANITIZER_CBID_RESOURCE_MEMORY_ALLOC_ASYNC => {
                    let &Sanitizer_ResourceMemoryData { address, size: bytes, flags, .. } = &*data.cast();
                    let memory = &mut *lock(&self.memory);
                    let name = (flags & SANITIZER_MEMORY_FLAG_MODULE != 0).then(|| MODULE.into());
                    memory.0.insert(address, Region { address, bytes, name });
                    memory.1 = false;
                }
                SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_FREE
                | SANITIZER_CBID_RESOURCE_HOST_MEMORY_FREE
                | SANITIZER_CBID_RESOURCE_MEMORY_FREE_ASYNC => {
                    let memory = &mut *lock(&self.memory);
                    memory.0.remove(&(*data.cast::<Sanitizer_ResourceMemoryData>()).address);
                    memory.1 = false;
                }
                _ => {}
            }
        }
    }

    /// # Safety
    /// The module has just been loaded.
    unsafe fn patch(
        &self,
        &Sanitizer_ResourceModuleData { context, module, .. }: &Sanitizer_ResourceModuleData,
    ) -> Outcome {
        // SAFETY: the module has just been loaded, so it and its context are live. The patches are a fat
        // binary, and their names are C strings.
        unsafe {
            // A context that has them already may refuse them.
            let added = call!(self.api, sanitizerAddPatches(FATBIN.0.as_ptr().cast(), context));
            let [first, ..] = PATCHES
                .map(|(id, name)| call!(self.api, sanitizerPatchInstructions(id, module, name.as_ptr())));
            first.map_err(|why| added.err().unwrap_or(why))?;
            call!(self.api, sanitizerPatchModule(module))
        }
    }

    /// # Safety
    /// The launch is about to be made.
    unsafe fn begin(&self, launch_data: &Sanitizer_LaunchData, is_in_graph: bool) {
        self.devices_described.call_once(|| super::devices::describe(self.session, self.driver));
        let number = self.session.next_launches(1);
        let mut instrumented = None;
        let (grid, block) = (
            [launch_data.gridDim_x, launch_data.gridDim_y, launch_data.gridDim_z],
            [launch_data.blockDim_x, launch_data.blockDim_y, launch_data.blockDim_z],
        );
        // SAFETY: the handles are live, since the launch is about to be made. The patches take null to mean
        // that they are to do nothing.
        let give = |data: usize| unsafe {
            call!(
                self.api,
                sanitizerSetLaunchCallbackData(
                    launch_data.hLaunch,
                    launch_data.function,
                    launch_data.hStream,
                    data as _
                )
            )
        };
        if self.log.wants(number) {
            let prepared = match is_in_graph {
                true => {
                    Err("it is in a graph, which only `gpureel memtrace` on a capture looks inside".into())
                }
                false => {
                    // SAFETY: the launch has not been made yet, which is what `prepare` needs.
                    unsafe { self.prepare(launch_data) }.and_then(|made| give(made.0.launch).map(|()| made))
                }
            };
            // SAFETY: a name is null or a C string.
            let kernel = String::from_utf8_lossy(unsafe { c_bytes(launch_data.functionName) }).into();
            let pid = std::process::id();
            let slot = prepared.as_ref().map_or(0, |made| made.1[4] as u32);
            let skipped = prepared.clone().err();
            let launch =
                Launch { pid, call: (number, 0), number, kernel, block, slot, skipped, ..Launch::default() };
            instrumented = self.logged(self.note(launch_data.module.addr(), launch)).and(prepared.ok());
        }
        if instrumented.is_none() {
            let _ = give(0);
        }
        BEGUN.set(Some(Begun { start: gpureel_session::now(), number, shape: (grid, block), instrumented }));
    }

    fn logged<T>(&self, outcome: std::io::Result<T>) -> Option<T> {
        outcome
            .inspect_err(|error| self.session.fail(&format!("memtrace's log cannot be written: {error}")))
            .ok()
    }

    fn note(&self, module: usize, mut launch: Launch) -> std::io::Result<u64> {
        if let Some(Module { cubin, noted, .. }) = lock(&self.modules).get_mut(&module) {
            launch.image = *noted.insert(noted.map_or_else(|| self.log.note(&Note::Image(cubin)), Ok)?);
        }
        let (regions, is_noted) = &mut *lock(&self.memory);
        if !std::mem::replace(is_noted, true) {
            self.log.note(&Note::Regions(launch.pid, regions.values().cloned().collect()))?;
        }
        self.log.note(&Note::Launch(launch))
    }

    /// # Safety
    /// The launch is about to be made.
    unsafe fn prepare(&self, launch_data: &Sanitizer_LaunchData) -> Outcome<(Buffers, Words)> {
        let patched =
            lock(&self.modules).get(&launch_data.module.addr()).map(|module| module.patched.clone());
        patched
            .ok_or("its code was not seen to load")?
            .map_err(|why| format!("its code cannot be patched: {why}"))?;
        let slot = self.log.take_slot()?;
        let room = self.log.room().map_err(|error| error.to_string())?;
        let spare = lock(&self.spare).extract_if(.., |spare| spare.0 == launch_data.context.addr()).next();
        // SAFETY: the launch is about to be made, so its context, module, name and stream are live. The other
        // pointers are to locals, or to buffers of the stated sizes.
        unsafe {
            let new = || {
                let mut launch = null_mut();
                let mut entries = null_mut();
                let bytes = self.log.options.bytes as usize + 8;
                call!(self.api, sanitizerAlloc(launch_data.context, &raw mut launch, size_of::<Words>()))?;
                call!(self.api, sanitizerAllocHost(launch_data.context, &raw mut entries, bytes))?;
                entries.cast::<u8>().write_bytes(0, bytes);
                Outcome::Ok(Buffers { launch: launch as usize, entries: entries as usize })
            };
            let buffers = spare.map_or_else(new, |spare| Ok(spare.1))?;
            let mut first_pc = 0;
            call!(
                self.api,
                sanitizerGetFunctionPcAndSize(
                    launch_data.module,
                    launch_data.functionName,
                    &raw mut first_pc,
                    &mut 0
                )
            )?;
            let mut words = [0, room, buffers.entries as u64, first_pc, slot.into(), 0, 0, 0, 0, 0];
            // A copy from pageable memory has read it by the time that it returns.
            call!(
                self.api,
                sanitizerMemcpyHostToDeviceAsync(
                    buffers.launch as _,
                    words.as_mut_ptr().cast(),
                    size_of::<Words>(),
                    launch_data.hStream
                )
            )?;
            Ok((buffers, words))
        }
    }

    /// # Safety
    /// The launch has just been made.
    unsafe fn end(&self, launch_data: &Sanitizer_LaunchData) {
        let Some(Begun { start, number, shape: (grid, block), instrumented }) = BEGUN.take() else { return };
        let mut ended = start;
        if let Some((buffers, mut words)) = instrumented {
            // SAFETY: the launch has just been made, so its stream is live. After the wait the kernel has ended,
            // one way or another, so the entries are ours.
            let (read, entries) = unsafe {
                let waited = call!(self.api, sanitizerStreamSynchronize(launch_data.hStream));
                ended = gpureel_session::now();
                let (to, from) = (words.as_mut_ptr().cast(), buffers.launch as _);
                let read = waited.and_then(|()| {
                    call!(
                        self.api,
                        sanitizerMemcpyDeviceToHost(to, from, size_of::<Words>(), launch_data.hStream)
                    )
                });
                (read, std::slice::from_raw_parts_mut(buffers.entries as *mut u8, words[1] as usize))
            };
            let last_written = || {
                entries.iter().rposition(|&byte| byte != 0).map_or(0, |last| (last + 1).next_multiple_of(8))
            };
            let used = if read.is_ok() { words[0] } else { last_written() as u64 };
            let kept = entries.len().min(used as usize);
            let totals = words[TOTALS..].iter().flat_map(|total| total.to_le_bytes());
            self.logged(self.log.add(words[4] as u32, &Vec::from_iter(totals), &entries[..kept], used));
            entries[..kept].fill(0);
            lock(&self.spare).push((launch_data.context.addr(), buffers));
        }

        // SAFETY: a name is null or a C string.
        let (name, device) = (
            self.session.intern(unsafe { c_bytes(launch_data.functionName) }),
            DeviceId(launch_data.device as u32),
        );
        let duration = ended.since(start);
        let call = Call { name: self.session.intern(b"launch"), role: Role::Launch, ..Call::default() };
        self.session.call(Call {
            start,
            duration,
            id: number,
            launch: number,
            launches: 1,
            kernel: name,
            device: Some(device),
            ..call
        });
        self.session.device_event(Kernel {
            start,
            duration,
            device,
            call: number,
            name,
            grid,
            block,
            ..Kernel::default()
        });
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_patches_were_built_from_their_source_as_it_is() {
        assert!(super::FATBIN.0.ends_with(include_bytes!("patches.cu")), "run `cargo xtask bindings`");
    }
}
