//! The functions of HIP and HSA that gpureel calls. Their types are the same in ROCm 5 to 7.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "these are the vendor's declarations")]
#![allow(dead_code, reason = "the hooks and the replay each call some of them")]

use std::ffi::{CStr, c_char, c_void};

use crate::arrays::{Copy3D, Resource, Sampling, Shape, View};
use crate::library::Library;

pub const HIP_LIBRARY: &str = "libamdhip64";
pub const HSA_LIBRARY: &str = "libhsa-runtime64";

/// A handle of either API. HSA's are structures of one word.
pub type Raw = usize;
/// 0 is success.
pub type Status = u32;
pub type Visit = unsafe extern "C" fn(Raw, *mut c_void) -> Status;
/// Takes the error, the queue and the handler's own data.
pub type QueueErrorHandler = unsafe extern "C" fn(Status, Raw, usize);

/// A `dim3`, as a function takes it by value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dimensions(pub [u32; 3]);

pub const NOT_READY: Status = 600;
const NOT_SUPPORTED: Status = 801;

macro_rules! api {
    ($(#[$doc:meta])* $api:ident { $($name:ident $(or $other:literal)? ($($argument:ident: $type:ty),*) $(-> $returns:ty = $missing:expr)?;)* }) => {
        $(#[$doc])*
        pub struct $api {
            pub library: Library,
            $($name: Option<usize>,)*
        }

        impl $api {
            pub fn of(library: Library) -> $api {
                let find = |name: &str| library.symbol(&std::ffi::CString::new(name).ok()?);
                $api { $($name: find(stringify!($name)) $(.or_else(|| find($other)))?,)* library }
            }

            $(
                /// # Safety
                /// As the vendor documents.
                pub unsafe fn $name(&self, $($argument: $type),*) -> api!(@returns $($returns)?) {
                    type Function = unsafe extern "C" fn($($type),*) -> api!(@returns $($returns)?);
                    // SAFETY: the symbol is the function of this type, and the caller vouches for the arguments.
                    self.$name.map_or(api!(@missing $($missing)?), |address| unsafe {
                        std::mem::transmute::<usize, Function>(address)($($argument),*)
                    })
                }
            )*
        }
    };
    (@returns) => { Status };
    (@returns $returns:ty) => { $returns };
    (@missing) => { NOT_SUPPORTED };
    (@missing $missing:expr) => { $missing };
}

api! {
    /// HIP, beneath our own hooks.
    Hip {
        hipGetErrorName(status: Status) -> *const c_char = std::ptr::null();
        hipGetLastError();
        hipPeekAtLastError();
        hipRuntimeGetVersion(version: *mut i32);
        hipGetDeviceCount(count: *mut i32);
        hipGetDevice(device: *mut i32);
        hipSetDevice(device: i32);
        hipDeviceGetPCIBusId(text: *mut u8, len: i32, device: i32);
        hipDeviceEnablePeerAccess(peer: i32, flags: u32);
        hipDeviceSetLimit(limit: u32, value: u64);
        hipDeviceSynchronize();
        hipMemGetInfo(free: *mut u64, total: *mut u64);
        hipMalloc(address: *mut u64, bytes: u64);
        hipFree(address: u64);
        hipHostMalloc(address: *mut usize, bytes: usize, flags: u32);
        hipHostGetDevicePointer(address: *mut u64, host: u64, flags: u32);
        hipMemGetAddressRange(start: *mut u64, bytes: *mut u64, address: u64);
        hipGetSymbolAddress(address: *mut u64, symbol: u64);
        hipMemcpyAsync(to: u64, from: u64, bytes: u64, kind: u32, stream: Raw);
        hipMemsetD8Async(address: u64, value: u8, count: u64, stream: Raw);
        hipMemsetD16Async(address: u64, value: u16, count: u64, stream: Raw);
        hipMemsetD32Async(address: u64, value: u32, count: u64, stream: Raw);
        hipMemcpy2DAsync(to: u64, to_pitch: u64, from: u64, from_pitch: u64, row_bytes: u64, rows: u64, kind: u32, stream: Raw);
        hipMemset2DAsync(address: u64, pitch: u64, value: u32, row_bytes: u64, rows: u64, stream: Raw);
        hipMemcpy3DAsync(copy: *const Copy3D, stream: Raw);
        hipArray3DCreate(array: *mut Raw, shape: *const Shape);
        hipArrayDestroy(array: Raw);
        hipCreateTextureObject(texture: *mut u64, resource: *const Resource, sampling: *const Sampling, view: *const View);
        hipDestroyTextureObject(texture: u64);
        hipGetTextureObjectResourceDesc(resource: *mut Resource, texture: u64);
        hipGetTextureObjectTextureDesc(sampling: *mut Sampling, texture: u64);
        hipGetTextureObjectResourceViewDesc(view: *mut View, texture: u64);
        hipCreateSurfaceObject or "_Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc"
            (surface: *mut u64, resource: *const Resource);
        hipDestroySurfaceObject or "_Z23hipDestroySurfaceObjectP13__hip_surface" (surface: u64);
        hipStreamWaitValue32(stream: Raw, address: u64, value: u32, flags: u32, mask: u32);
        hipStreamWaitValue64(stream: Raw, address: u64, value: u64, flags: u32, mask: u64);
        hipModuleLoadData(module: *mut Raw, image: *const u8);
        hipModuleUnload(module: Raw);
        hipModuleGetFunction(function: *mut Raw, module: Raw, name: *const c_char);
        hipModuleGetGlobal(address: *mut u64, bytes: *mut u64, module: Raw, name: *const c_char);
        hipExtModuleLaunchKernel
            or "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j"
            (function: Raw, x: u32, y: u32, z: u32, block_x: u32, block_y: u32, block_z: u32, shared_bytes: u64,
             stream: Raw, parameters: *mut *mut c_void, extra: usize, start: Raw, stop: Raw, flags: u32);
        hipModuleLaunchCooperativeKernel(
            function: Raw, x: u32, y: u32, z: u32, block_x: u32, block_y: u32, block_z: u32, shared_bytes: u32,
            stream: Raw, parameters: *mut *mut c_void);
        hipLaunchCooperativeKernel(
            stub: usize, grid: Dimensions, block: Dimensions, parameters: *mut *mut c_void, shared_bytes: u32, stream: Raw);
        __hipRegisterFatBinary(wrapper: *const c_void) -> Raw = 0;
        __hipRegisterFunction(
            binary: Raw, stub: usize, symbol: *const c_char, name: *const c_char, thread_limit: i32, thread: usize,
            block: usize, block_size: usize, grid_size: usize, warp_size: usize) -> () = ();
        __hipRegisterVar(
            binary: Raw, stub: usize, symbol: *const c_char, name: *const c_char, is_extern: i32, bytes: u64,
            is_constant: i32, is_global: i32) -> () = ();
        hipGetStreamDeviceId(stream: Raw) -> i32 = -1;
        hipStreamCreateWithPriority(stream: *mut Raw, flags: u32, priority: i32);
        hipStreamGetFlags(stream: Raw, flags: *mut u32);
        hipStreamGetPriority(stream: Raw, priority: *mut i32);
        hipStreamIsCapturing(stream: Raw, status: *mut u32);
        hipStreamQuery(stream: Raw);
        hipStreamSynchronize(stream: Raw);
        hipStreamWaitEvent(stream: Raw, event: Raw, flags: u32);
        hipStreamGetCaptureInfo_v2(
            stream: Raw, status: *mut u32, id: *mut u64, graph: *mut Raw, nodes: *mut *const Raw, count: *mut usize);
        hipThreadExchangeStreamCaptureMode(mode: *mut u32);
        hipKernelNameRef(function: Raw) -> *const c_char = std::ptr::null();
        hipKernelNameRefByPtr(stub: Raw, stream: Raw) -> *const c_char = std::ptr::null();
        hipGraphCreate(graph: *mut Raw, flags: u32);
        hipGraphDestroy(graph: Raw);
        hipGraphAddEmptyNode(node: *mut Raw, graph: Raw, after: *const Raw, count: usize);
        hipGraphGetNodes(graph: Raw, nodes: *mut Raw, count: *mut usize);
        hipGraphGetEdges(graph: Raw, from: *mut Raw, to: *mut Raw, count: *mut usize);
        hipGraphNodeGetType(node: Raw, kind: *mut u32);
        hipGraphKernelNodeGetParams(node: Raw, parameters: *mut c_void);
        hipGraphMemsetNodeGetParams(node: Raw, parameters: *mut c_void);
        hipGraphMemAllocNodeGetParams(node: Raw, parameters: *mut c_void);
        hipGraphMemFreeNodeGetParams(node: Raw, address: *mut u64);
        hipGraphChildGraphNodeGetGraph(node: Raw, graph: *mut Raw);
        hipGraphEventRecordNodeGetEvent(node: Raw, event: *mut Raw);
        hipGraphEventWaitNodeGetEvent(node: Raw, event: *mut Raw);
        hipEventCreateWithFlags(event: *mut Raw, flags: u32);
        hipEventDestroy(event: Raw);
        hipEventRecord(event: Raw, stream: Raw);
        hipEventElapsedTime(milliseconds: *mut f32, began: Raw, ended: Raw);
        hipEventQuery(event: Raw);
        hipEventSynchronize(event: Raw);
    }
}

api! {
    /// HIP's compiler. Up to ROCm 5.2 it is part of HIP's own library.
    Hiprtc {
        hiprtcCreateProgram(program: *mut Raw, source: *const c_char, name: *const c_char, headers: i32, texts: usize, names: usize);
        hiprtcCompileProgram(program: Raw, options: i32, texts: usize);
        hiprtcGetCodeSize(program: Raw, bytes: *mut usize);
        hiprtcGetCode(program: Raw, code: *mut u8);
    }
}

pub const STREAM_NON_BLOCKING: u32 = 1;
pub const EVENT_DISABLE_TIMING: u32 = 2;

impl Hip {
    pub fn error_name(&self, status: Status) -> String {
        // SAFETY: HIP gives a static string for any number.
        unsafe { text(self.hipGetErrorName(status)) }
    }
}

api! {
    /// HSA. Calls pass through our own hooks, which let a hook's calls by.
    Hsa {
        hsa_status_string(status: Status, text: *mut *const c_char);
        hsa_system_get_info(attribute: u32, value: *mut u64);
        hsa_iterate_agents(visit: Visit, data: *mut c_void);
        hsa_agent_get_info(agent: Raw, attribute: u32, value: *mut c_void);
        hsa_amd_agent_iterate_memory_pools(agent: Raw, visit: Visit, data: *mut c_void);
        hsa_amd_memory_pool_get_info(pool: Raw, attribute: u32, value: *mut c_void);
        hsa_amd_agent_memory_pool_get_info(agent: Raw, pool: Raw, attribute: u32, value: *mut c_void);
        hsa_amd_register_system_event_handler(handler: unsafe extern "C" fn(*const [u64; 3], *mut c_void) -> Status, data: *mut c_void);
        hsa_amd_async_function(function: extern "C" fn(*mut c_void), data: *mut c_void);
        hsa_amd_pointer_info(address: u64, info: *mut PointerInfo, allocate: usize, count: usize, agents: usize);
        hsa_memory_copy(to: *mut u8, from: u64, bytes: usize);
        hsa_amd_memory_fill(address: u64, value: u32, count: u64);
        hsa_amd_memory_lock(host: usize, bytes: usize, agents: usize, count: i32, address: *mut u64);
        hsa_amd_memory_unlock(host: usize);
        hsa_amd_memory_async_copy(to: u64, to_agent: Raw, from: u64, from_agent: Raw, bytes: u64, count: u32, after: usize, signal: Raw);
        hsa_code_object_reader_create_from_memory(image: *const u8, len: usize, reader: *mut Raw);
        hsa_executable_create_alt(profile: u32, rounding: u32, options: usize, executable: *mut Raw);
        hsa_executable_load_agent_code_object(executable: Raw, agent: Raw, reader: Raw, options: usize, loaded: usize);
        hsa_executable_freeze(executable: Raw, options: usize);
        hsa_executable_get_symbol_by_name(executable: Raw, name: *const c_char, agent: *const Raw, symbol: *mut Raw);
        hsa_amd_signal_create(value: i64, consumers: u32, agents: *const Raw, attributes: u64, signal: *mut Raw);
        hsa_signal_load_scacquire(signal: Raw) -> i64 = 0;
        hsa_signal_silent_store_relaxed(signal: Raw, value: i64) -> () = ();
        hsa_signal_store_screlease(signal: Raw, value: i64) -> () = ();
        hsa_signal_wait_scacquire(signal: Raw, condition: u32, value: i64, timeout: u64, wait: u32) -> i64 = 0;
        hsa_signal_destroy(signal: Raw);
        hsa_queue_destroy(queue: Raw);
        hsa_queue_add_write_index_screlease(queue: Raw, count: u64) -> u64 = 0;
        hsa_queue_load_read_index_scacquire(queue: Raw) -> u64 = 0;
        hsa_amd_queue_set_priority(queue: Raw, priority: u32);
        hsa_amd_queue_cu_set_mask(queue: Raw, bits: u32, mask: *const u32);
        hsa_amd_queue_cu_get_mask(queue: Raw, bits: u32, mask: *mut u32);
        hsa_amd_profiling_set_profiler_enabled(queue: Raw, enable: i32);
        hsa_amd_profiling_async_copy_enable(enable: bool);
        hsa_amd_profiling_get_dispatch_time(agent: Raw, signal: Raw, times: *mut [u64; 2]);
        hsa_amd_profiling_get_async_copy_time(signal: Raw, times: *mut [u64; 2]);
        hsa_executable_iterate_agent_symbols(
            executable: Raw, agent: Raw, visit: unsafe extern "C" fn(Raw, Raw, Raw, *mut c_void) -> Status, data: *mut c_void);
        hsa_executable_symbol_get_info(symbol: Raw, attribute: u32, value: *mut c_void);
    }
}

/// The start of an `hsa_amd_pointer_info_t`, which is as much as HSA fills in.
#[derive(Default)]
#[repr(C)]
pub struct PointerInfo {
    bytes: u32,
    kind: u32,
    extent: [u64; 4],
    owner: Raw,
}

impl Hsa {
    /// The agent on which HSA has allocated some memory, if it has.
    pub fn owner_of(&self, address: u64) -> Option<Raw> {
        const ALLOCATED_BY_HSA: u32 = 1;
        let mut info = PointerInfo { bytes: size_of::<PointerInfo>() as u32, ..PointerInfo::default() };
        // SAFETY: it takes any address, and the output is a local.
        let status = unsafe { self.hsa_amd_pointer_info(address, &raw mut info, 0, 0, 0) };
        (status == 0 && info.kind == ALLOCATED_BY_HSA).then_some(info.owner)
    }

    /// Has `tell` called, on a thread of HSA's, when a GPU has a memory fault. If it returns, HSA goes on to
    /// end the process.
    pub fn on_fault(&self, tell: Box<dyn Fn(&str) + Send + Sync>) {
        type Tell = Box<dyn Fn(&str) + Send + Sync>;
        unsafe extern "C" fn handle(event: *const [u64; 3], tell: *mut c_void) -> Status {
            const MEMORY_FAULT: u32 = 0;
            const NOT_HANDLED: Status = 0x1000;
            // SAFETY: every event has at least these words, and `tell` is the box below.
            let ([kind, _agent, address], tell) = unsafe { (*event, &*tell.cast::<Tell>()) };
            if kind as u32 == MEMORY_FAULT {
                tell(&format!("a memory access fault in the page at {address:#x}"));
            }
            NOT_HANDLED
        }
        // SAFETY: the handler has the declared type, and its data is never freed.
        unsafe { self.hsa_amd_register_system_event_handler(handle, Box::into_raw(Box::new(tell)).cast()) };
    }

    /// Describes the status that a queue's handler of errors is given, unless it is no error.
    pub fn queue_fault(&self, status: Status) -> Option<String> {
        const INFO_BREAK: Status = 1;
        const EXCEPTION: Status = 0x1016;
        match status {
            0 | INFO_BREAK => None,
            EXCEPTION => Some(format!("{}, as from a failed assert or a trap", self.error_name(status))),
            _ => Some(self.error_name(status)),
        }
    }

    pub fn error_name(&self, status: Status) -> String {
        let mut sentence = std::ptr::null();
        // SAFETY: HSA leaves the output null, or points it at a static string that begins with the name.
        let sentence = unsafe {
            self.hsa_status_string(status, &raw mut sentence);
            text(sentence)
        };
        sentence.split(':').next().unwrap_or_default().to_owned()
    }
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: a pointer that is not null is to a C string, which is copied before this returns.
    unsafe {
        pointer.as_ref().map_or_else(String::new, |first| CStr::from_ptr(first).to_string_lossy().into())
    }
}

/// Gives the output of a call that writes one, or its status.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Status) -> Result<T, Status> {
    let mut value = T::default();
    checked(call(&raw mut value)).map(|()| value)
}

pub fn checked(status: Status) -> Result<(), Status> {
    if status == 0 { Ok(()) } else { Err(status) }
}

/// Collects the handles that one of HSA's iterations visits.
pub fn collect(iterate: impl FnOnce(Visit, *mut c_void) -> Status) -> Vec<Raw> {
    unsafe extern "C" fn visit(handle: Raw, found: *mut c_void) -> Status {
        // SAFETY: `found` is the vector below.
        unsafe { (*found.cast::<Vec<Raw>>()).push(handle) };
        0
    }
    let mut found = Vec::new();
    iterate(visit, (&raw mut found).cast());
    found
}
