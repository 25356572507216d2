//! The calls whose parameters are read, and what each one asks for.
//!
//! A pointer to an output may be read only after the call has succeeded.

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

use gpureel_format::Dim3;
use gpureel_format::event::{Memory, Role};

use super::Class;
use crate::sys::driver::*;

/// What a call asks for, whichever of the API's many spellings it uses.
#[derive(Clone, Copy)]
pub enum Request {
    Launch(Launch),
    Copy(Copy),
    Fill {
        stream: CUstream,
        address: u64,
        value: u32,
        width: u32,
        count: u64,
    },
    Memory(MemoryRequest),
    Stream(StreamRequest),
    Code(CodeRequest),
    Graph(GraphRequest),
    SetLimit {
        limit: CUlimit,
        value: u64,
    },
    /// The call may destroy a context.
    ReleaseContext,
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub function: CUfunction,
    pub shape: Shape,
    pub parameters: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

#[derive(Clone, Copy)]
pub enum Shape {
    Plain { stream: CUstream, grid: Dim3, block: Dim3, shared_bytes: u32, cooperative: bool },
    Config(*const CUlaunchConfig),
}

#[derive(Clone, Copy)]
pub struct Copy {
    pub stream: CUstream,
    pub to: u64,
    pub from: u64,
    pub bytes: u64,
    /// Whether it is one of the calls that have no stream, and wait for a copy to or from the host.
    pub blocking: bool,
}

#[derive(Clone, Copy)]
pub enum MemoryRequest {
    /// `rows` times the pitch, if there is one.
    Allocate {
        address: *const u64,
        rows: u64,
        pitch: *const usize,
        memory: Memory,
    },
    Register {
        address: u64,
        bytes: u64,
    },
    Free {
        address: u64,
        memory: Memory,
    },
    Create {
        backing: *const u64,
        bytes: u64,
        properties: *const CUmemAllocationProp,
    },
    Retain {
        backing: *const u64,
    },
    Release {
        backing: u64,
    },
    Map {
        address: u64,
        bytes: u64,
        backing: u64,
        offset: u64,
    },
    Unmap {
        address: u64,
        bytes: u64,
    },
    SetAccess {
        address: u64,
        bytes: u64,
        access: *const CUmemAccessDesc,
        count: usize,
    },
}

#[derive(Clone, Copy)]
pub enum StreamRequest {
    DestroyStream(CUstream),
    DestroyEvent(CUevent),
    RecordEvent(CUstream, CUevent),
    StreamWait(CUstream, CUevent),
    /// Success tells the host that the stream's work has ended. So with the next two.
    AwaitStream(CUstream),
    AwaitEvent(CUevent),
    /// Null is the current context.
    AwaitContext(CUcontext),
}

/// Any of these calls may load a module.
#[derive(Clone, Copy)]
pub enum CodeRequest {
    GetModule(*const CUmodule),
    GetLibrary(*const CUlibrary),
    GetFunction(*const CUfunction),
    /// One of `module` and `library` is null.
    GetVariable {
        module: CUmodule,
        library: CUlibrary,
        name: *const c_char,
    },
    SetAttribute {
        function: CUfunction,
        attribute: CUfunction_attribute,
        value: i32,
    },
}

#[derive(Clone, Copy)]
pub enum GraphRequest {
    BeginRecording,
    EndRecording,
    Instantiate { executable: *const CUgraphExec, graph: CUgraph },
    Destroy(CUgraphExec),
    Launch(CUstream, CUgraphExec),
}

/// Reads the structure in which CUPTI passes one call's parameters.
pub type Decoder = unsafe fn(*const c_void) -> Request;

macro_rules! decoded {
    ($($class:ident $role:ident $($name:literal)|+ $(: $structure:ident |$p:ident|)? => $request:expr;)*) => {
        /// Each call's exact name, the name of the structure that it is read as, and its treatment.
        pub const DECODED: &[(&str, &str, Class, Role, Decoder)] = &decoded!(@rows $(
            [$($name)+] ($class $role [$($structure $p)?] $request)
        )*);
    };
    (@rows $([$($name:literal)+] $how:tt)*) => {
        [$($(decoded!(@row $name $how),)+)*]
    };
    (@row $name:literal ($class:ident $role:ident [] $request:expr)) => {
        ($name, "", Class::$class, Role::$role, |_| $request)
    };
    (@row $name:literal ($class:ident $role:ident [$structure:ident $p:ident] $request:expr)) => {
        ($name, stringify!($structure), Class::$class, Role::$role, |parameters| {
            // SAFETY: the caller of a decoder passes the parameters of the call that it is listed for.
            let $p = unsafe { &*parameters.cast::<$structure>() };
            $request
        })
    };
}

macro_rules! plain_launch {
    ($p:ident, cooperative: $cooperative:expr, extra: $extra:expr) => {
        Request::Launch(Launch {
            function: $p.f,
            shape: Shape::Plain {
                stream: $p.hStream,
                grid: [$p.gridDimX, $p.gridDimY, $p.gridDimZ],
                block: [$p.blockDimX, $p.blockDimY, $p.blockDimZ],
                shared_bytes: $p.sharedMemBytes,
                cooperative: $cooperative,
            },
            parameters: $p.kernelParams,
            extra: $extra,
        })
    };
}

fn copy(to: u64, from: u64, bytes: usize, stream: Option<CUstream>) -> Request {
    Request::Copy(Copy {
        stream: stream.unwrap_or_default(),
        to,
        from,
        bytes: bytes as u64,
        blocking: stream.is_none(),
    })
}

fn fill<T: Into<u32>>(address: u64, value: T, count: usize, stream: CUstream) -> Request {
    Request::Fill { stream, address, value: value.into(), width: size_of::<T>() as u32, count: count as u64 }
}

fn allocate<T>(address: *mut T, bytes: usize, memory: Memory) -> Request {
    Request::Memory(MemoryRequest::Allocate {
        address: address.cast(),
        rows: bytes as u64,
        pitch: null(),
        memory,
    })
}

fn free(address: u64, memory: Memory) -> Request {
    Request::Memory(MemoryRequest::Free { address, memory })
}

decoded! {
    Replayed Launch "cuLaunchKernel": cuLaunchKernel_params |p| => plain_launch!(p, cooperative: false, extra: p.extra);
    Replayed Launch "cuLaunchCooperativeKernel": cuLaunchCooperativeKernel_params |p| =>
        plain_launch!(p, cooperative: true, extra: null_mut());
    Replayed Launch "cuLaunchKernelEx": cuLaunchKernelEx_params |p| => Request::Launch(Launch {
        function: p.f, shape: Shape::Config(p.config), parameters: p.kernelParams, extra: p.extra,
    });

    // Addresses tell a copy's direction, so a call's name is not trusted for it.
    Replayed Copy "cuMemcpy" | "cuMemcpyHtoD_v2" | "cuMemcpyDtoH_v2" | "cuMemcpyDtoD_v2": cuMemcpy_params |p| =>
        copy(p.dst, p.src, p.ByteCount, None);
    Replayed Copy "cuMemcpyAsync" | "cuMemcpyHtoDAsync_v2" | "cuMemcpyDtoHAsync_v2" | "cuMemcpyDtoDAsync_v2":
        cuMemcpyAsync_params |p| => copy(p.dst, p.src, p.ByteCount, Some(p.hStream));
    Replayed Copy "cuMemcpyPeerAsync": cuMemcpyPeerAsync_params |p| =>
        copy(p.dstDevice, p.srcDevice, p.ByteCount, Some(p.hStream));
    // It also orders itself against all work in two contexts.
    Unsupported Copy "cuMemcpyPeer": cuMemcpyPeer_params |p| => copy(p.dstDevice, p.srcDevice, p.ByteCount, None);

    Replayed Fill "cuMemsetD8_v2": cuMemsetD8_v2_params |p| => fill(p.dstDevice, p.uc, p.N, null_mut());
    Replayed Fill "cuMemsetD16_v2": cuMemsetD16_v2_params |p| => fill(p.dstDevice, p.us, p.N, null_mut());
    Replayed Fill "cuMemsetD32_v2": cuMemsetD32_v2_params |p| => fill(p.dstDevice, p.ui, p.N, null_mut());
    Replayed Fill "cuMemsetD8Async": cuMemsetD8Async_params |p| => fill(p.dstDevice, p.uc, p.N, p.hStream);
    Replayed Fill "cuMemsetD16Async": cuMemsetD16Async_params |p| => fill(p.dstDevice, p.us, p.N, p.hStream);
    Replayed Fill "cuMemsetD32Async": cuMemsetD32Async_params |p| => fill(p.dstDevice, p.ui, p.N, p.hStream);

    Replayed Allocate "cuMemAlloc_v2": cuMemAlloc_v2_params |p| => allocate(p.dptr, p.bytesize, Memory::Device);
    Replayed Allocate "cuMemAllocPitch_v2": cuMemAllocPitch_v2_params |p| => Request::Memory(MemoryRequest::Allocate {
        address: p.dptr, rows: p.Height as u64, pitch: p.pPitch, memory: Memory::Device,
    });
    Replayed Allocate "cuMemAllocHost_v2" | "cuMemHostAlloc": cuMemAllocHost_v2_params |p| =>
        allocate(p.pp, p.bytesize, Memory::Pinned);
    Replayed Allocate "cuMemHostRegister_v2": cuMemHostRegister_v2_params |p| =>
        Request::Memory(MemoryRequest::Register { address: p.p as u64, bytes: p.bytesize as u64 });
    Unsupported Allocate "cuMemAllocManaged": cuMemAlloc_v2_params |p| => allocate(p.dptr, p.bytesize, Memory::Managed);
    Unsupported Allocate "cuMemAllocAsync" | "cuMemAllocFromPoolAsync": cuMemAlloc_v2_params |p| =>
        allocate(p.dptr, p.bytesize, Memory::Device);
    Replayed Free "cuMemFree_v2": cuMemFree_v2_params |p| => free(p.dptr, Memory::Device);
    Replayed Free "cuMemFreeHost" | "cuMemHostUnregister": cuMemFreeHost_params |p| => free(p.p as u64, Memory::Pinned);
    Unsupported Free "cuMemFreeAsync": cuMemFree_v2_params |p| => free(p.dptr, Memory::Device);

    Replayed Other "cuMemCreate": cuMemCreate_params |p| =>
        Request::Memory(MemoryRequest::Create { backing: p.handle, bytes: p.size as u64, properties: p.prop });
    Replayed Other "cuMemRetainAllocationHandle": cuMemRetainAllocationHandle_params |p| =>
        Request::Memory(MemoryRequest::Retain { backing: p.handle });
    Replayed Other "cuMemRelease": cuMemRelease_params |p| => Request::Memory(MemoryRequest::Release { backing: p.handle });
    Replayed Allocate "cuMemMap": cuMemMap_params |p| => Request::Memory(MemoryRequest::Map {
        address: p.ptr, bytes: p.size as u64, backing: p.handle, offset: p.offset as u64,
    });
    Replayed Free "cuMemUnmap": cuMemUnmap_params |p| =>
        Request::Memory(MemoryRequest::Unmap { address: p.ptr, bytes: p.size as u64 });
    Replayed Other "cuMemSetAccess": cuMemSetAccess_params |p| => Request::Memory(MemoryRequest::SetAccess {
        address: p.ptr, bytes: p.size as u64, access: p.desc, count: p.count,
    });

    Replayed Other "cuStreamDestroy_v2": cuStreamQuery_params |p| => Request::Stream(StreamRequest::DestroyStream(p.hStream));
    Replayed Other "cuEventDestroy_v2": cuEventQuery_params |p| => Request::Stream(StreamRequest::DestroyEvent(p.hEvent));
    Replayed RecordEvent "cuEventRecord" | "cuEventRecordWithFlags": cuEventRecord_params |p| =>
        Request::Stream(StreamRequest::RecordEvent(p.hStream, p.hEvent));
    Replayed StreamWait "cuStreamWaitEvent": cuStreamWaitEvent_params |p| =>
        Request::Stream(StreamRequest::StreamWait(p.hStream, p.hEvent));
    Replayed Wait "cuStreamSynchronize": cuStreamQuery_params |p| => Request::Stream(StreamRequest::AwaitStream(p.hStream));
    Replayed Poll "cuStreamQuery": cuStreamQuery_params |p| => Request::Stream(StreamRequest::AwaitStream(p.hStream));
    Replayed Wait "cuEventSynchronize": cuEventQuery_params |p| => Request::Stream(StreamRequest::AwaitEvent(p.hEvent));
    Replayed Poll "cuEventQuery": cuEventQuery_params |p| => Request::Stream(StreamRequest::AwaitEvent(p.hEvent));
    Replayed Poll "cuEventElapsedTime" | "cuEventElapsedTime_v2": cuEventElapsedTime_params |p| =>
        Request::Stream(StreamRequest::AwaitEvent(p.hEnd));
    Replayed Wait "cuCtxSynchronize" => Request::Stream(StreamRequest::AwaitContext(null_mut()));
    Replayed Wait "cuCtxSynchronize_v2": cuCtxSynchronize_v2_params |p| => Request::Stream(StreamRequest::AwaitContext(p.ctx));

    Replayed Other "cuCtxSetLimit": cuCtxSetLimit_params |p| => Request::SetLimit { limit: p.limit, value: p.value as u64 };
    Replayed Other "cuCtxDestroy" | "cuCtxDestroy_v2" | "cuCtxDetach" | "cuDevicePrimaryCtxRelease"
        | "cuDevicePrimaryCtxRelease_v2" | "cuDevicePrimaryCtxReset" | "cuDevicePrimaryCtxReset_v2" => Request::ReleaseContext;

    Replayed Load "cuModuleLoad" | "cuModuleLoadData" | "cuModuleLoadDataEx" | "cuModuleLoadFatBinary":
        cuModuleLoad_params |p| => Request::Code(CodeRequest::GetModule(p.module));
    Replayed Load "cuLibraryLoadData" | "cuLibraryLoadFromFile": cuModuleLoad_params |p| =>
        Request::Code(CodeRequest::GetLibrary(p.module.cast()));
    Observed Other "cuLibraryGetModule": cuLibraryGetModule_params |p| => Request::Code(CodeRequest::GetModule(p.pMod));
    Observed Other "cuKernelGetFunction": cuKernelGetFunction_params |p| => Request::Code(CodeRequest::GetFunction(p.pFunc));
    Observed Other "cuModuleGetGlobal_v2": cuModuleGetGlobal_v2_params |p| =>
        Request::Code(CodeRequest::GetVariable { module: p.hmod, library: null_mut(), name: p.name });
    Observed Other "cuLibraryGetGlobal": cuLibraryGetGlobal_params |p| =>
        Request::Code(CodeRequest::GetVariable { module: null_mut(), library: p.library, name: p.name });
    Observed Other "cuFuncSetAttribute": cuFuncSetAttribute_params |p| =>
        Request::Code(CodeRequest::SetAttribute { function: p.hfunc, attribute: p.attrib, value: p.value });
    Observed Other "cuKernelSetAttribute": cuKernelSetAttribute_params |p| =>
        Request::Code(CodeRequest::SetAttribute { function: p.kernel.cast(), attribute: p.attrib, value: p.val });

    Unsupported Other "cuStreamBeginCapture" | "cuStreamBeginCapture_v2" | "cuStreamBeginCaptureToGraph"
        | "cuStreamBeginRecaptureToGraph" => Request::Graph(GraphRequest::BeginRecording);
    Timed Other "cuStreamEndCapture" => Request::Graph(GraphRequest::EndRecording);
    Timed Other "cuGraphInstantiate" | "cuGraphInstantiate_v2" | "cuGraphInstantiateWithFlags" | "cuGraphInstantiateWithParams":
        cuGraphInstantiateWithFlags_params |p| => Request::Graph(GraphRequest::Instantiate { executable: p.phGraphExec, graph: p.hGraph });
    Timed Other "cuGraphExecDestroy": cuGraphExecDestroy_params |p| => Request::Graph(GraphRequest::Destroy(p.hGraphExec));
    Unsupported GraphLaunch "cuGraphLaunch": cuGraphLaunch_params |p| => Request::Graph(GraphRequest::Launch(p.hStream, p.hGraph));
}
