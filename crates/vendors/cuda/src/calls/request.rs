//! The calls whose parameters are read, and what each one asks for.
//!
//! A pointer to an output may be read only after the call has succeeded.

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

use gpureel_capture::{
    self as capture, Access, Class, Location, MappingRequest, MemoryRequest, PassedArguments, Raw,
    StreamRequest,
};
use gpureel_format::Dim3;
use gpureel_format::event::{Memory, Role};
use gpureel_session::Edge;

use super::shapes::{self, Run};
use crate::sys::driver::*;

/// What a call asks for, whichever of the API's many spellings it uses.
#[derive(Clone, Copy)]
pub enum Request {
    Launch(Launch),
    Code(CodeRequest),
    Graph(GraphRequest),
    Array(ArrayRequest),
    /// Something that is the same for every vendor.
    Common(capture::Request),
}

const _: () = assert!(
    size_of::<Access>() == size_of::<CUmemAccessDesc>()
        && Access::READ_WRITE == CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        && Location::DEVICE == CU_MEM_LOCATION_TYPE_DEVICE
);

#[derive(Clone, Copy)]
pub struct Launch {
    pub function: CUfunction,
    pub shape: Shape,
    pub arguments: PassedArguments,
}

#[derive(Clone, Copy)]
pub enum Shape {
    Plain { stream: CUstream, grid: Dim3, block: Dim3, shared_bytes: u32, cooperative: bool },
    Config(*const CUlaunchConfig),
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
    /// It needs no context.
    GetManaged {
        library: CUlibrary,
        name: *const c_char,
    },
    Unload(CUlibrary),
    SetAttribute {
        function: CUfunction,
        attribute: CUfunction_attribute,
        value: i32,
    },
}

#[derive(Clone, Copy)]
pub enum GraphRequest {
    Instantiate { executable: *const CUgraphExec, graph: CUgraph },
    Destroy(CUgraphExec),
    Launch(CUstream, CUgraphExec),
    Update(CUgraphExec, CUgraph),
    Change(CUgraphExec, CUgraphNode, NodeChange),
}

/// A call on an array, a texture or a surface.
#[derive(Clone, Copy)]
pub enum ArrayRequest {
    CreateFlat(*const CUarray, *const CUDA_ARRAY_DESCRIPTOR),
    Create(*const CUarray, *const CUDA_ARRAY3D_DESCRIPTOR),
    CreateMipmap(*const CUmipmappedArray, *const CUDA_ARRAY3D_DESCRIPTOR, u32),
    GetLevel(*const CUarray, CUmipmappedArray, u32),
    /// Of either kind.
    Destroy(Raw),
    /// A surface has no sampling.
    CreateTexture {
        value: *const u64,
        resource: *const CUDA_RESOURCE_DESC,
        sampling: *const CUDA_TEXTURE_DESC,
        view: *const CUDA_RESOURCE_VIEW_DESC,
    },
    DestroyTexture {
        value: u64,
        is_surface: bool,
    },
}

/// A change to a node of an executable graph.
#[derive(Clone, Copy)]
pub enum NodeChange {
    /// Only the fields of its first version are there, unless it `has_kernel`.
    Kernel {
        node: *const CUDA_KERNEL_NODE_PARAMS,
        has_kernel: bool,
    },
    Copy(*const CUDA_MEMCPY3D),
    Fill(*const CUDA_MEMSET_NODE_PARAMS),
    Child(CUgraph),
    Record(CUevent),
    Wait(CUevent),
    Enable(bool),
    Any(*const CUgraphNodeParams),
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
            arguments: PassedArguments { parameters: $p.kernelParams, extra: $extra },
        })
    };
}

fn copy(to: u64, from: u64, bytes: usize, stream: Option<CUstream>) -> Request {
    Request::Common(capture::Request::copy(to, from, bytes as u64, stream.map(|stream| stream as Raw)))
}

fn fill(address: u64, value: impl Into<u32>, count: usize, stream: CUstream) -> Request {
    Request::Common(capture::Request::fill(address, value, count as u64, stream as Raw))
}

fn allocate<T>(address: *mut T, bytes: usize, memory: Memory) -> Request {
    Request::Common(capture::Request::allocate(address.cast(), bytes as u64, memory))
}

fn free(address: u64, memory: Memory) -> Request {
    Request::Common(capture::Request::free(address, memory))
}

fn memory(request: MemoryRequest) -> Request {
    Request::Common(capture::Request::Memory(request))
}

fn mapping(request: MappingRequest) -> Request {
    Request::Common(capture::Request::Mapping(request))
}

fn fill_rows(
    address: u64,
    pitch: usize,
    value: impl Into<u32>,
    extent: [usize; 2],
    stream: CUstream,
) -> Request {
    Request::Common(capture::Request::fill_rows(
        address,
        pitch as u64,
        value,
        extent.map(|count| count as u64),
        stream as Raw,
    ))
}

fn batch(to: *mut u64, from: *mut u64, sizes: *mut usize, count: usize, stream: CUstream) -> Request {
    Request::Common(capture::Request::batch(
        [to, from, sizes.cast()].map(|array| array.cast_const()),
        count,
        stream as Raw,
    ))
}

fn pitched<T>(
    read: unsafe fn(*const T, Option<CUstream>) -> capture::Request,
    copy: *const T,
    stream: Option<CUstream>,
) -> Request {
    // SAFETY: the program is passing it to the driver.
    Request::Common(unsafe { read(copy, stream) })
}

fn copy_run(to: Run, from: Run, bytes: usize, stream: Option<CUstream>) -> Request {
    Request::Common(shapes::copy_run(to, from, bytes, stream))
}

fn between_peers(copy: Request) -> Request {
    match copy {
        Request::Common(capture::Request::Copy(copy)) => Request::Common(capture::Request::PeerCopy(copy)),
        other => other,
    }
}

fn change(executable: CUgraphExec, node: CUgraphNode, change: NodeChange) -> Request {
    Request::Graph(GraphRequest::Change(executable, node, change))
}

fn stream(request: StreamRequest) -> Request {
    Request::Common(capture::Request::Stream(request))
}

decoded! {
    Replayed Launch "cuLaunchKernel": cuLaunchKernel_params |p| => plain_launch!(p, cooperative: false, extra: p.extra);
    Replayed Launch "cuLaunchCooperativeKernel": cuLaunchCooperativeKernel_params |p| =>
        plain_launch!(p, cooperative: true, extra: null_mut());
    Replayed Launch "cuLaunchKernelEx": cuLaunchKernelEx_params |p| => Request::Launch(Launch {
        function: p.f, shape: Shape::Config(p.config), arguments: PassedArguments { parameters: p.kernelParams, extra: p.extra },
    });

    // Addresses tell a copy's direction, so a call's name is not trusted for it.
    Replayed Copy "cuMemcpy" | "cuMemcpyHtoD_v2" | "cuMemcpyDtoH_v2" | "cuMemcpyDtoD_v2": cuMemcpy_params |p| =>
        copy(p.dst, p.src, p.ByteCount, None);
    Replayed Copy "cuMemcpyAsync" | "cuMemcpyHtoDAsync_v2" | "cuMemcpyDtoHAsync_v2" | "cuMemcpyDtoDAsync_v2":
        cuMemcpyAsync_params |p| => copy(p.dst, p.src, p.ByteCount, Some(p.hStream));
    Replayed Copy "cuMemcpyPeerAsync": cuMemcpyPeerAsync_params |p| =>
        copy(p.dstDevice, p.srcDevice, p.ByteCount, Some(p.hStream));
    Replayed Copy "cuMemcpyPeer": cuMemcpyPeer_params |p| => between_peers(copy(p.dstDevice, p.srcDevice, p.ByteCount, None));

    Replayed Copy "cuMemcpyWithAttributesAsync": cuMemcpyWithAttributesAsync_params |p| => copy(p.dst, p.src, p.size, Some(p.hStream));
    Replayed Copy "cuMemcpy2D_v2" | "cuMemcpy2DUnaligned_v2": cuMemcpy2D_v2_params |p| => pitched(shapes::copy_2d, p.pCopy, None);
    Replayed Copy "cuMemcpy2DAsync_v2": cuMemcpy2DAsync_v2_params |p| => pitched(shapes::copy_2d, p.pCopy, Some(p.hStream));
    Replayed Copy "cuMemcpy3D_v2": cuMemcpy3D_v2_params |p| => pitched(shapes::copy_3d, p.pCopy, None);
    Replayed Copy "cuMemcpy3DAsync_v2": cuMemcpy3DAsync_v2_params |p| => pitched(shapes::copy_3d, p.pCopy, Some(p.hStream));
    Replayed Copy "cuMemcpy3DPeer": cuMemcpy3DPeer_params |p| => between_peers(pitched(shapes::copy_3d_peer, p.pCopy, None));
    Replayed Copy "cuMemcpy3DPeerAsync": cuMemcpy3DPeerAsync_params |p| => pitched(shapes::copy_3d_peer, p.pCopy, Some(p.hStream));
    Replayed Copy "cuMemcpyBatchAsync": cuMemcpyBatchAsync_params |p| => batch(p.dsts, p.srcs, p.sizes, p.count, p.hStream);
    Replayed Copy "cuMemcpyBatchAsync_v2": cuMemcpyBatchAsync_v2_params |p| => batch(p.dsts, p.srcs, p.sizes, p.count, p.hStream);
    Replayed Copy "cuMemcpy3DBatchAsync": cuMemcpy3DBatchAsync_params |p| => Request::Common(shapes::batch_3d(p.opList, p.numOps, p.hStream));
    Replayed Copy "cuMemcpy3DBatchAsync_v2": cuMemcpy3DBatchAsync_v2_params |p| => Request::Common(shapes::batch_3d(p.opList, p.numOps, p.hStream));
    Replayed Copy "cuMemcpy3DWithAttributesAsync": cuMemcpy3DWithAttributesAsync_params |p| => Request::Common(shapes::batch_3d(p.op, 1, p.hStream));

    Replayed Copy "cuMemcpyHtoA_v2" | "cuMemcpyDtoA_v2": cuMemcpyDtoA_v2_params |p| =>
        copy_run(Run::In(p.dstArray, p.dstOffset), Run::At(p.srcDevice), p.ByteCount, None);
    Replayed Copy "cuMemcpyAtoH_v2" | "cuMemcpyAtoD_v2": cuMemcpyAtoD_v2_params |p| =>
        copy_run(Run::At(p.dstDevice), Run::In(p.srcArray, p.srcOffset), p.ByteCount, None);
    Replayed Copy "cuMemcpyAtoA_v2": cuMemcpyAtoA_v2_params |p| =>
        copy_run(Run::In(p.dstArray, p.dstOffset), Run::In(p.srcArray, p.srcOffset), p.ByteCount, None);
    Replayed Copy "cuMemcpyHtoAAsync_v2": cuMemcpyHtoAAsync_v2_params |p| =>
        copy_run(Run::In(p.dstArray, p.dstOffset), Run::At(p.srcHost as u64), p.ByteCount, Some(p.hStream));
    Replayed Copy "cuMemcpyAtoHAsync_v2": cuMemcpyAtoHAsync_v2_params |p| =>
        copy_run(Run::At(p.dstHost as u64), Run::In(p.srcArray, p.srcOffset), p.ByteCount, Some(p.hStream));

    Replayed Allocate "cuArrayCreate_v2": cuArrayCreate_v2_params |p| =>
        Request::Array(ArrayRequest::CreateFlat(p.pHandle, p.pAllocateArray));
    Replayed Allocate "cuArray3DCreate_v2": cuArray3DCreate_v2_params |p| =>
        Request::Array(ArrayRequest::Create(p.pHandle, p.pAllocateArray));
    Replayed Allocate "cuMipmappedArrayCreate": cuMipmappedArrayCreate_params |p| =>
        Request::Array(ArrayRequest::CreateMipmap(p.pHandle, p.pMipmappedArrayDesc, p.numMipmapLevels));
    Replayed Other "cuMipmappedArrayGetLevel": cuMipmappedArrayGetLevel_params |p| =>
        Request::Array(ArrayRequest::GetLevel(p.pLevelArray, p.hMipmappedArray, p.level));
    Replayed Free "cuArrayDestroy" | "cuMipmappedArrayDestroy": cuArrayDestroy_params |p| =>
        Request::Array(ArrayRequest::Destroy(p.hArray as Raw));
    Replayed Other "cuTexObjectCreate": cuTexObjectCreate_params |p| => Request::Array(ArrayRequest::CreateTexture {
        value: p.pTexObject, resource: p.pResDesc, sampling: p.pTexDesc, view: p.pResViewDesc,
    });
    Replayed Other "cuSurfObjectCreate": cuSurfObjectCreate_params |p| => Request::Array(ArrayRequest::CreateTexture {
        value: p.pSurfObject, resource: p.pResDesc, sampling: null(), view: null(),
    });
    Replayed Other "cuTexObjectDestroy": cuTexObjectDestroy_params |p| =>
        Request::Array(ArrayRequest::DestroyTexture { value: p.texObject, is_surface: false });
    Replayed Other "cuSurfObjectDestroy": cuSurfObjectDestroy_params |p| =>
        Request::Array(ArrayRequest::DestroyTexture { value: p.surfObject, is_surface: true });

    Replayed Fill "cuMemsetD2D8_v2": cuMemsetD2D8_v2_params |p| => fill_rows(p.dstDevice, p.dstPitch, p.uc, [p.Width, p.Height], null_mut());
    Replayed Fill "cuMemsetD2D8Async": cuMemsetD2D8Async_params |p| => fill_rows(p.dstDevice, p.dstPitch, p.uc, [p.Width, p.Height], p.hStream);
    Replayed Fill "cuMemsetD2D16_v2": cuMemsetD2D16_v2_params |p| => fill_rows(p.dstDevice, p.dstPitch, p.us, [p.Width, p.Height], null_mut());
    Replayed Fill "cuMemsetD2D16Async": cuMemsetD2D16Async_params |p| => fill_rows(p.dstDevice, p.dstPitch, p.us, [p.Width, p.Height], p.hStream);
    Replayed Fill "cuMemsetD2D32_v2": cuMemsetD2D32_v2_params |p| => fill_rows(p.dstDevice, p.dstPitch, p.ui, [p.Width, p.Height], null_mut());
    Replayed Fill "cuMemsetD2D32Async": cuMemsetD2D32Async_params |p| => fill_rows(p.dstDevice, p.dstPitch, p.ui, [p.Width, p.Height], p.hStream);
    Replayed Fill "cuMemsetD8_v2": cuMemsetD8_v2_params |p| => fill(p.dstDevice, p.uc, p.N, null_mut());
    Replayed Fill "cuMemsetD16_v2": cuMemsetD16_v2_params |p| => fill(p.dstDevice, p.us, p.N, null_mut());
    Replayed Fill "cuMemsetD32_v2": cuMemsetD32_v2_params |p| => fill(p.dstDevice, p.ui, p.N, null_mut());
    Replayed Fill "cuMemsetD8Async": cuMemsetD8Async_params |p| => fill(p.dstDevice, p.uc, p.N, p.hStream);
    Replayed Fill "cuMemsetD16Async": cuMemsetD16Async_params |p| => fill(p.dstDevice, p.us, p.N, p.hStream);
    Replayed Fill "cuMemsetD32Async": cuMemsetD32Async_params |p| => fill(p.dstDevice, p.ui, p.N, p.hStream);

    Replayed Allocate "cuMemAlloc_v2": cuMemAlloc_v2_params |p| => allocate(p.dptr, p.bytesize, Memory::Device);
    Replayed Allocate "cuMemAllocPitch_v2": cuMemAllocPitch_v2_params |p| => memory(MemoryRequest::Allocate {
        address: p.dptr, rows: p.Height as u64, pitch: p.pPitch, memory: Memory::Device,
    });
    Replayed Allocate "cuMemAllocHost_v2" | "cuMemHostAlloc": cuMemAllocHost_v2_params |p| =>
        allocate(p.pp, p.bytesize, Memory::Pinned);
    Replayed Allocate "cuMemHostRegister_v2": cuMemHostRegister_v2_params |p| =>
        memory(MemoryRequest::Register { address: p.p as u64, bytes: p.bytesize as u64 });
    Replayed Allocate "cuMemAllocManaged": cuMemAlloc_v2_params |p| => allocate(p.dptr, p.bytesize, Memory::Managed);
    Replayed Allocate "cuMemAllocAsync": cuMemAllocAsync_params |p| =>
        memory(MemoryRequest::AllocateInStream { address: p.dptr, bytes: p.bytesize as u64, stream: p.hStream as Raw });
    Replayed Allocate "cuMemAllocFromPoolAsync": cuMemAllocFromPoolAsync_params |p| =>
        memory(MemoryRequest::AllocateInStream { address: p.dptr, bytes: p.bytesize as u64, stream: p.hStream as Raw });
    Replayed Free "cuMemFree_v2": cuMemFree_v2_params |p| => free(p.dptr, Memory::Device);
    Replayed Free "cuMemFreeHost" | "cuMemHostUnregister": cuMemFreeHost_params |p| => free(p.p as u64, Memory::Pinned);
    Replayed Free "cuMemFreeAsync": cuMemFreeAsync_params |p| =>
        memory(MemoryRequest::FreeInStream { address: p.dptr, stream: p.hStream as Raw });

    Replayed Other "cuMemCreate": cuMemCreate_params |p| =>
        mapping(MappingRequest::Create {
            backing: p.handle, bytes: p.size as u64,
            location: p.prop.wrapping_byte_add(std::mem::offset_of!(CUmemAllocationProp, location)).cast() });
    Replayed Other "cuMemRetainAllocationHandle": cuMemRetainAllocationHandle_params |p| =>
        mapping(MappingRequest::Retain { backing: p.handle });
    Replayed Other "cuMemRelease": cuMemRelease_params |p| => mapping(MappingRequest::Release { backing: p.handle });
    Replayed Allocate "cuMemMap": cuMemMap_params |p| => mapping(MappingRequest::Map {
        address: p.ptr, bytes: p.size as u64, backing: p.handle, offset: p.offset as u64,
    });
    Replayed Free "cuMemUnmap": cuMemUnmap_params |p| =>
        mapping(MappingRequest::Unmap { address: p.ptr, bytes: p.size as u64 });
    Replayed Other "cuMemSetAccess": cuMemSetAccess_params |p| => mapping(MappingRequest::SetAccess {
        address: p.ptr, bytes: p.size as u64, access: p.desc.cast(), count: p.count,
    });

    Replayed Other "cuStreamDestroy_v2": cuStreamQuery_params |p| => stream(StreamRequest::DestroyStream(p.hStream as Raw));
    Replayed Other "cuEventDestroy_v2": cuEventQuery_params |p| => stream(StreamRequest::DestroyEvent(p.hEvent as Raw));
    Replayed RecordEvent "cuEventRecord" | "cuEventRecordWithFlags": cuEventRecord_params |p| =>
        stream(StreamRequest::RecordEvent { stream: p.hStream as Raw, event: p.hEvent as Raw });
    Replayed StreamWait "cuStreamWaitEvent": cuStreamWaitEvent_params |p| =>
        stream(StreamRequest::StreamWait { stream: p.hStream as Raw, event: p.hEvent as Raw });
    Replayed Wait "cuStreamSynchronize": cuStreamQuery_params |p| => stream(StreamRequest::AwaitStream(p.hStream as Raw));
    Replayed Poll "cuStreamQuery": cuStreamQuery_params |p| => stream(StreamRequest::AwaitStream(p.hStream as Raw));
    Replayed Wait "cuEventSynchronize": cuEventQuery_params |p| => stream(StreamRequest::AwaitEvent(p.hEvent as Raw));
    Replayed Poll "cuEventQuery": cuEventQuery_params |p| => stream(StreamRequest::AwaitEvent(p.hEvent as Raw));
    Replayed Poll "cuEventElapsedTime" | "cuEventElapsedTime_v2": cuEventElapsedTime_params |p| =>
        stream(StreamRequest::AwaitEvent(p.hEnd as Raw));
    Replayed Wait "cuCtxSynchronize" => stream(StreamRequest::AwaitContext(0));
    Replayed Wait "cuCtxSynchronize_v2": cuCtxSynchronize_v2_params |p| => stream(StreamRequest::AwaitContext(p.ctx as Raw));

    Replayed Other "cuLaunchHostFunc" | "cuLaunchHostFunc_v2" | "cuStreamAddCallback": cuStreamQuery_params |p| =>
        stream(StreamRequest::Callback(p.hStream as Raw));
    Replayed Other "cuStreamWaitValue32" | "cuStreamWaitValue32_v2": cuStreamWaitValue32_params |p| =>
        Request::Common(shapes::wait_value(p.stream, p.addr, p.value.into(), 4, p.flags));
    Replayed Other "cuStreamWaitValue64" | "cuStreamWaitValue64_v2": cuStreamWaitValue64_params |p| =>
        Request::Common(shapes::wait_value(p.stream, p.addr, p.value, 8, p.flags));
    Replayed Other "cuStreamWriteValue32" | "cuStreamWriteValue32_v2": cuStreamWriteValue32_params |p| =>
        Request::Common(shapes::write_value(p.stream, p.addr, p.value.into(), 4));
    Replayed Other "cuStreamWriteValue64" | "cuStreamWriteValue64_v2": cuStreamWriteValue64_params |p| =>
        Request::Common(shapes::write_value(p.stream, p.addr, p.value, 8));
    Replayed Other "cuStreamBatchMemOp" | "cuStreamBatchMemOp_v2": cuStreamBatchMemOp_params |p| =>
        Request::Common(shapes::word_operations(p.paramArray, p.count, p.stream));

    Timed Other "cuProfilerStart" => Request::Common(capture::Request::Profiler(Edge::Start));
    Timed Other "cuProfilerStop" => Request::Common(capture::Request::Profiler(Edge::Stop));
    Replayed Other "cuCtxSetLimit": cuCtxSetLimit_params |p| =>
        Request::Common(capture::Request::SetLimit { limit: p.limit, value: p.value as u64 });
    Replayed Other "cuCtxDestroy" | "cuCtxDestroy_v2" | "cuCtxDetach" | "cuDevicePrimaryCtxRelease"
        | "cuDevicePrimaryCtxRelease_v2" | "cuDevicePrimaryCtxReset" | "cuDevicePrimaryCtxReset_v2" =>
        Request::Common(capture::Request::ReleaseContext);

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
    Observed Other "cuLibraryGetManaged": cuLibraryGetManaged_params |p| =>
        Request::Code(CodeRequest::GetManaged { library: p.library, name: p.name });
    Timed Other "cuLibraryUnload": cuLibraryUnload_params |p| => Request::Code(CodeRequest::Unload(p.library));
    Observed Other "cuFuncSetAttribute": cuFuncSetAttribute_params |p| =>
        Request::Code(CodeRequest::SetAttribute { function: p.hfunc, attribute: p.attrib, value: p.value });
    Observed Other "cuKernelSetAttribute": cuKernelSetAttribute_params |p| =>
        Request::Code(CodeRequest::SetAttribute { function: p.kernel.cast(), attribute: p.attrib, value: p.val });

    Replayed Other "cuStreamBeginCapture" | "cuStreamBeginCapture_v2" | "cuStreamBeginCaptureToGraph" =>
        Request::Common(capture::Request::BeginGraphRecording);
    Unsupported Other "cuStreamBeginRecaptureToGraph" => Request::Common(capture::Request::BeginGraphRecording);
    Replayed Other "cuStreamEndCapture" => Request::Common(capture::Request::EndGraphRecording);
    Replayed Other "cuGraphInstantiate" | "cuGraphInstantiate_v2" | "cuGraphInstantiateWithFlags" | "cuGraphInstantiateWithParams":
        cuGraphInstantiateWithFlags_params |p| => Request::Graph(GraphRequest::Instantiate { executable: p.phGraphExec, graph: p.hGraph });
    Replayed Other "cuGraphExecDestroy": cuGraphExecDestroy_params |p| => Request::Graph(GraphRequest::Destroy(p.hGraphExec));
    Replayed GraphLaunch "cuGraphLaunch": cuGraphLaunch_params |p| => Request::Graph(GraphRequest::Launch(p.hStream, p.hGraph));
    Replayed Other "cuGraphExecUpdate" | "cuGraphExecUpdate_v2": cuGraphExecUpdate_v2_params |p| =>
        Request::Graph(GraphRequest::Update(p.hGraphExec, p.hGraph));
    Replayed Other "cuGraphExecKernelNodeSetParams": cuGraphExecKernelNodeSetParams_params |p| =>
        change(p.hGraphExec, p.hNode, NodeChange::Kernel { node: p.nodeParams.cast(), has_kernel: false });
    Replayed Other "cuGraphExecKernelNodeSetParams_v2": cuGraphExecKernelNodeSetParams_v2_params |p| =>
        change(p.hGraphExec, p.hNode, NodeChange::Kernel { node: p.nodeParams, has_kernel: true });
    Replayed Other "cuGraphExecMemcpyNodeSetParams": cuGraphExecMemcpyNodeSetParams_params |p| =>
        change(p.hGraphExec, p.hNode, NodeChange::Copy(p.copyParams));
    Replayed Other "cuGraphExecMemsetNodeSetParams": cuGraphExecMemsetNodeSetParams_params |p| =>
        change(p.hGraphExec, p.hNode, NodeChange::Fill(p.memsetParams));
    Replayed Other "cuGraphExecChildGraphNodeSetParams": cuGraphExecChildGraphNodeSetParams_params |p| =>
        change(p.hGraphExec, p.hNode, NodeChange::Child(p.childGraph));
    Replayed Other "cuGraphExecEventRecordNodeSetEvent": cuGraphExecEventRecordNodeSetEvent_params |p| =>
        change(p.hGraphExec, p.hNode, NodeChange::Record(p.event));
    Replayed Other "cuGraphExecEventWaitNodeSetEvent": cuGraphExecEventWaitNodeSetEvent_params |p| =>
        change(p.hGraphExec, p.hNode, NodeChange::Wait(p.event));
    Replayed Other "cuGraphNodeSetEnabled": cuGraphNodeSetEnabled_params |p| =>
        change(p.hGraphExec, p.hNode, NodeChange::Enable(p.isEnabled != 0));
    Replayed Other "cuGraphExecNodeSetParams": cuGraphExecNodeSetParams_params |p| =>
        change(p.hGraphExec, p.hNode, NodeChange::Any(p.nodeParams));
}
