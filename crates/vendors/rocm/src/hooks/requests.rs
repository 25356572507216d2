//! The class of every call to HIP, and what those whose parameters matter ask for.

use gpureel_capture::{Class, Copy, MappingRequest, MemoryRequest, Raw, Request, StreamRequest};
use gpureel_format::event::{Memory, Role};
use gpureel_session::Edge;

use super::arrays::{ArrayCall, AskedShape};
use super::families::FAMILIES;
use super::graphs::{GraphCall, Target};
use super::shapes::{self, End, copy_2d};
use super::signature::Frame;

/// What a call asks for.
#[derive(Clone, Copy)]
pub enum Asked {
    Common(Request),
    Symbol(SymbolCopy),
    Graph(GraphCall),
    Array(ArrayCall),
    /// Writes the module's handle.
    LoadModule(*const Raw),
    UnloadModule(Raw),
    /// Tells HIP of a `__managed__` variable, whose address it is to write.
    RegisterVariable {
        pointer: *const u64,
        bytes: u64,
    },
    /// Frees a device's memory and ends its streams, and keeps its code.
    Reset,
    /// Writes the address of the function of this name.
    Address {
        name: *const std::ffi::c_char,
        address: *mut usize,
    },
}

/// A copy that lacks its source or destination, which lies this far into a module's variable.
#[derive(Clone, Copy)]
pub struct SymbolCopy {
    pub copy: Copy,
    pub symbol: u64,
    pub offset: u64,
    pub is_source: bool,
}

#[derive(Clone, Copy)]
pub struct Treatment {
    pub class: Class,
    pub role: Role,
    pub decode: Option<fn(&Frame) -> Asked>,
}

impl Treatment {
    /// The treatment of a call to HSA.
    pub const TIMED: Treatment = Treatment { class: Class::Timed, role: Role::Other, decode: None };
}

/// A call's name as it is written in source code.
pub fn source_name(name: &str) -> &str {
    ["_spt", "R0000", "R0600"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

macro_rules! decoded {
    ($($class:ident $role:ident $($name:ident)|+ [$($word:tt),*] $($frame:ident)? => $asked:expr;)*) => {
        #[cfg(test)]
        const DECODED: &[(Class, &str)] = &[$($((Class::$class, stringify!($name)),)+)*];

        /// Gives `None` for a call that the tables do not know.
        pub fn treatment(name: &str) -> Option<Treatment> {
            let name = source_name(name).trim_start_matches('_').strip_prefix("hip")?;
            let (class, role, decode): (_, _, Option<fn(&Frame) -> Asked>) = match name {
                $($(stringify!($name))|+ => (Class::$class, Role::$role, Some(|frame| {
                    let [$($word),*] = std::array::from_fn(|index| -> u64 { frame.word(index) });
                    $(let $frame = frame;)?
                    $asked.into()
                })),)*
                _ => FAMILIES.find(name).map(|(class, role)| (class, role, None))?,
            };
            Some(Treatment { class, role, decode })
        }
    };
}

impl From<Request> for Asked {
    fn from(request: Request) -> Asked {
        Asked::Common(request)
    }
}

impl From<StreamRequest> for Asked {
    fn from(request: StreamRequest) -> Asked {
        Asked::Common(Request::Stream(request))
    }
}

impl From<MemoryRequest> for Asked {
    fn from(request: MemoryRequest) -> Asked {
        Asked::Common(Request::Memory(request))
    }
}

impl From<MappingRequest> for Asked {
    fn from(request: MappingRequest) -> Asked {
        Asked::Common(Request::Mapping(request))
    }
}

impl From<GraphCall> for Asked {
    fn from(call: GraphCall) -> Asked {
        Asked::Graph(call)
    }
}

impl From<ArrayCall> for Asked {
    fn from(call: ArrayCall) -> Asked {
        Asked::Array(call)
    }
}

impl From<SymbolCopy> for Asked {
    fn from(copy: SymbolCopy) -> Asked {
        Asked::Symbol(copy)
    }
}

fn copy_3d(parameters: u64, stream: Option<u64>) -> Request {
    // SAFETY: the program is passing it to a call that takes this structure.
    unsafe { shapes::copy_3d(parameters, stream) }
}

fn described(parameters: u64, is_flat: bool, stream: Option<u64>) -> Request {
    // SAFETY: the program is passing it to a call that takes this structure.
    unsafe { shapes::described_copy(parameters, is_flat, stream) }
}

fn create_array(array: u64, asked: AskedShape) -> ArrayCall {
    ArrayCall::Create { array: array as _, asked }
}

fn write_value(stream: u64, address: u64, value: u64, width: u32) -> StreamRequest {
    StreamRequest::WriteValue { stream: stream as Raw, address, value, width }
}

fn copy(to: u64, from: u64, bytes: u64, stream: Option<u64>) -> Request {
    Request::copy(to, from, bytes, stream.map(|stream| stream as Raw))
}

/// `to` or `from` is `None`, for the side that the symbol names.
fn symbol(
    symbol: u64,
    offset: u64,
    [to, from]: [Option<u64>; 2],
    bytes: u64,
    stream: Option<u64>,
) -> SymbolCopy {
    let copy =
        Copy::linear(to.unwrap_or(0), from.unwrap_or(0), bytes).in_stream(stream.map(|raw| raw as Raw));
    SymbolCopy { copy, symbol, offset, is_source: from.is_none() }
}

fn allocate(address: u64, bytes: u64, memory: Memory) -> Request {
    Request::allocate(address as *const u64, bytes, memory)
}

fn allocate_in(stream: u64, address: u64, bytes: u64) -> Request {
    Request::Memory(MemoryRequest::AllocateInStream {
        address: address as *const u64,
        bytes,
        stream: stream as Raw,
    })
}

decoded! {
    // Addresses tell a copy's direction, so neither a call's name nor its kind is trusted for it.
    Replayed Copy Memcpy | MemcpyHtoD | MemcpyDtoH | MemcpyDtoD [to, from, bytes] => copy(to, from, bytes, None);
    Replayed Copy MemcpyHtoDAsync | MemcpyDtoHAsync | MemcpyDtoDAsync [to, from, bytes, stream] => copy(to, from, bytes, Some(stream));
    Replayed Copy MemcpyAsync [to, from, bytes, _, stream] => copy(to, from, bytes, Some(stream));
    Replayed Copy MemcpyWithStream [to, from, bytes, _, stream] =>
        Request::Copy(Copy { stream: stream as Raw, blocking: true, ..Copy::linear(to, from, bytes) });
    Replayed Copy MemcpyPeer [to, _, from, _, bytes] => copy(to, from, bytes, None);
    Replayed Copy MemcpyPeerAsync [to, _, from, _, bytes, stream] => copy(to, from, bytes, Some(stream));
    Replayed Copy MemcpyToSymbol [name, from, bytes, offset] => symbol(name, offset, [None, Some(from)], bytes, None);
    Replayed Copy MemcpyFromSymbol [to, name, bytes, offset] => symbol(name, offset, [Some(to), None], bytes, None);
    Replayed Copy MemcpyToSymbolAsync [name, from, bytes, offset, _, stream] =>
        symbol(name, offset, [None, Some(from)], bytes, Some(stream));
    Replayed Copy MemcpyFromSymbolAsync [to, name, bytes, offset, _, stream] =>
        symbol(name, offset, [Some(to), None], bytes, Some(stream));

    Replayed Copy Memcpy2D [to, to_pitch, from, pitch, bytes, rows] => copy_2d(End::Rows(to, to_pitch), End::Rows(from, pitch), [bytes, rows], None);
    Replayed Copy Memcpy2DAsync [to, to_pitch, from, pitch, bytes, rows, _, stream] =>
        copy_2d(End::Rows(to, to_pitch), End::Rows(from, pitch), [bytes, rows], Some(stream));
    Replayed Copy MemcpyParam2D | DrvMemcpy2DUnaligned [parameters] => described(parameters, true, None);
    Replayed Copy MemcpyParam2DAsync [parameters, stream] => described(parameters, true, Some(stream));
    Replayed Copy DrvMemcpy3D [parameters] => described(parameters, false, None);
    Replayed Copy DrvMemcpy3DAsync [parameters, stream] => described(parameters, false, Some(stream));
    Replayed Copy Memcpy3D [parameters] => copy_3d(parameters, None);
    Replayed Copy Memcpy3DAsync [parameters, stream] => copy_3d(parameters, Some(stream));
    Replayed Copy MemcpyBatchAsync [to, from, sizes, count, _, _, _, _, stream] =>
        Request::batch([to, from, sizes].map(|array| array as *const u64), count as usize, stream as Raw);

    Replayed Copy Memcpy2DToArray [to, x, y, from, pitch, bytes, rows] => copy_2d(End::Array(to, x, y), End::Rows(from, pitch), [bytes, rows], None);
    Replayed Copy Memcpy2DToArrayAsync [to, x, y, from, pitch, bytes, rows, _, stream] =>
        copy_2d(End::Array(to, x, y), End::Rows(from, pitch), [bytes, rows], Some(stream));
    Replayed Copy Memcpy2DFromArray [to, pitch, from, x, y, bytes, rows] => copy_2d(End::Rows(to, pitch), End::Array(from, x, y), [bytes, rows], None);
    Replayed Copy Memcpy2DFromArrayAsync [to, pitch, from, x, y, bytes, rows, _, stream] =>
        copy_2d(End::Rows(to, pitch), End::Array(from, x, y), [bytes, rows], Some(stream));
    Replayed Copy Memcpy2DArrayToArray [to, to_x, to_y, from, x, y, bytes, rows] =>
        copy_2d(End::Array(to, to_x, to_y), End::Array(from, x, y), [bytes, rows], None);
    Replayed Copy MemcpyToArray [to, x, y, from, bytes] => copy_2d(End::Array(to, x, y), End::Rows(from, 0), shapes::spread(to, bytes), None);
    Replayed Copy MemcpyFromArray [to, from, x, y, bytes] => copy_2d(End::Rows(to, 0), End::Array(from, x, y), shapes::spread(from, bytes), None);
    Replayed Copy MemcpyHtoA | MemcpyDtoA [to, x, from, bytes] => copy_2d(End::Array(to, x, 0), End::Rows(from, 0), [bytes, 1], None);
    Replayed Copy MemcpyHtoAAsync [to, x, from, bytes, stream] => copy_2d(End::Array(to, x, 0), End::Rows(from, 0), [bytes, 1], Some(stream));
    Replayed Copy MemcpyAtoH | MemcpyAtoD [to, from, x, bytes] => copy_2d(End::Rows(to, 0), End::Array(from, x, 0), [bytes, 1], None);
    Replayed Copy MemcpyAtoHAsync [to, from, x, bytes, stream] => copy_2d(End::Rows(to, 0), End::Array(from, x, 0), [bytes, 1], Some(stream));
    Replayed Copy MemcpyAtoA [to, to_x, from, x, bytes] => copy_2d(End::Array(to, to_x, 0), End::Array(from, x, 0), [bytes, 1], None);

    Replayed Fill Memset2D [address, pitch, value, count, rows] => Request::fill_rows(address, pitch, value as u8, [count, rows], 0);
    Replayed Fill Memset2DAsync [address, pitch, value, count, rows, stream] =>
        Request::fill_rows(address, pitch, value as u8, [count, rows], stream as Raw);
    Replayed Fill Memset3D [value] frame => shapes::fill_3d(&frame.stack.0, value, 0);
    Replayed Fill Memset3DAsync [value, stream] frame => shapes::fill_3d(&frame.stack.0, value, stream);
    Replayed Fill Memset | MemsetD8 [address, value, count] => Request::fill(address, value as u8, count, 0);
    Replayed Fill MemsetD16 [address, value, count] => Request::fill(address, value as u16, count, 0);
    Replayed Fill MemsetD32 [address, value, count] => Request::fill(address, value as u32, count, 0);
    Replayed Fill MemsetAsync | MemsetD8Async [address, value, count, stream] => Request::fill(address, value as u8, count, stream as Raw);
    Replayed Fill MemsetD16Async [address, value, count, stream] => Request::fill(address, value as u16, count, stream as Raw);
    Replayed Fill MemsetD32Async [address, value, count, stream] => Request::fill(address, value as u32, count, stream as Raw);

    Replayed Allocate Malloc | ExtMallocWithFlags [address, bytes] => allocate(address, bytes, Memory::Device);
    Replayed Allocate MallocPitch | MemAllocPitch [address, pitch, _, rows] => Request::Memory(MemoryRequest::Allocate {
        address: address as *const u64, rows, pitch: pitch as *const usize, memory: Memory::Device,
    });
    Replayed Allocate HostMalloc | HostAlloc | MallocHost | MemAllocHost [address, bytes] => allocate(address, bytes, Memory::Pinned);
    Replayed Allocate HostRegister [address, bytes] => Request::Memory(MemoryRequest::Register { address, bytes });
    Replayed Allocate Malloc3D [pointer] frame => Request::Memory(MemoryRequest::Allocate {
        address: pointer as *const u64, rows: frame.stack.0[1].wrapping_mul(frame.stack.0[2]),
        pitch: (pointer as *const usize).wrapping_add(1), memory: Memory::Device,
    });
    Replayed Allocate MallocManaged [address, bytes] => allocate(address, bytes, Memory::Managed);
    Replayed Allocate MallocAsync [address, bytes, stream] => allocate_in(stream, address, bytes);
    Replayed Allocate MallocFromPoolAsync [address, bytes, _, stream] => allocate_in(stream, address, bytes);
    Replayed Free Free [address] => Request::free(address, Memory::Device);
    Replayed Free HostFree | FreeHost | HostUnregister [address] => Request::free(address, Memory::Pinned);
    Replayed Free FreeAsync [address, stream] => Request::Memory(MemoryRequest::FreeInStream { address, stream: stream as Raw });

    Replayed Allocate MallocArray [array, channels, width, height, flags] =>
        create_array(array, AskedShape::ByChannels { channels: channels as _, size: [width, height, 0], flags: flags as u32 });
    Replayed Allocate Malloc3DArray [array, channels, flags] frame => create_array(array, AskedShape::ByChannels {
        channels: channels as _, size: std::array::from_fn(|axis| frame.stack.0[axis]), flags: flags as u32,
    });
    Replayed Allocate ArrayCreate [array, shape] => create_array(array, AskedShape::Flat(shape as _));
    Replayed Allocate Array3DCreate [array, shape] => create_array(array, AskedShape::Whole(shape as _));
    Replayed Free FreeArray | ArrayDestroy [array] => ArrayCall::Destroy(array as Raw);
    Replayed Other CreateTextureObject | TexObjectCreate [value] => ArrayCall::CreateTexture { value: value as _, surface: std::ptr::null() };
    Replayed Other CreateSurfaceObject [value, resource] => ArrayCall::CreateTexture { value: value as _, surface: resource as _ };
    Replayed Other DestroyTextureObject | TexObjectDestroy | DestroySurfaceObject [value] => ArrayCall::DestroyTexture(value);

    Replayed Allocate RegisterManagedVar [_, pointer, _, _, bytes] => Asked::RegisterVariable { pointer: pointer as _, bytes };
    Timed Load ModuleLoad | ModuleLoadData | ModuleLoadDataEx [module] => Asked::LoadModule(module as _);
    Timed Other ModuleUnload [module] => Asked::UnloadModule(module as Raw);

    // A location follows two words of 32 bits in the properties.
    Replayed Other MemCreate [backing, bytes, properties] =>
        MappingRequest::Create { backing: backing as _, bytes, location: properties.wrapping_add(8) as _ };
    Replayed Other MemRetainAllocationHandle [backing] => MappingRequest::Retain { backing: backing as _ };
    Replayed Other MemRelease [backing] => MappingRequest::Release { backing };
    Replayed Allocate MemMap [address, bytes, offset, backing] => MappingRequest::Map { address, bytes, backing, offset };
    Replayed Free MemUnmap [address, bytes] => MappingRequest::Unmap { address, bytes };
    Replayed Other MemSetAccess [address, bytes, access, count] =>
        MappingRequest::SetAccess { address, bytes, access: access as _, count: count as usize };

    Replayed Other StreamDestroy [stream] => StreamRequest::DestroyStream(stream as Raw);
    Replayed Other EventDestroy [event] => StreamRequest::DestroyEvent(event as Raw);
    Replayed RecordEvent EventRecord | EventRecordWithFlags [event, stream] =>
        StreamRequest::RecordEvent { stream: stream as Raw, event: event as Raw };
    Replayed StreamWait StreamWaitEvent [stream, event] => StreamRequest::StreamWait { stream: stream as Raw, event: event as Raw };
    Replayed Wait StreamSynchronize [stream] => StreamRequest::AwaitStream(stream as Raw);
    Replayed Poll StreamQuery [stream] => StreamRequest::AwaitStream(stream as Raw);
    Replayed Wait EventSynchronize [event] => StreamRequest::AwaitEvent(event as Raw);
    Replayed Poll EventQuery [event] => StreamRequest::AwaitEvent(event as Raw);
    Replayed Poll EventElapsedTime [_, _, stop] => StreamRequest::AwaitEvent(stop as Raw);
    Replayed Wait DeviceSynchronize | CtxSynchronize [] => StreamRequest::AwaitContext(0);

    Replayed Other LaunchHostFunc | StreamAddCallback [stream] => StreamRequest::Callback(stream as Raw);
    Replayed Other StreamWaitValue32 [stream, address, value, flags, mask] =>
        Request::wait_for_value(stream as Raw, address, 4, [value, mask], flags as u32);
    Replayed Other StreamWaitValue64 [stream, address, value, flags, mask] =>
        Request::wait_for_value(stream as Raw, address, 8, [value, mask], flags as u32);
    Replayed Other StreamWriteValue32 [stream, address, value] => write_value(stream, address, value, 4);
    Replayed Other StreamWriteValue64 [stream, address, value] => write_value(stream, address, value, 8);

    Replayed Other StreamBeginCapture | StreamBeginCaptureToGraph [] => Request::BeginGraphRecording;
    Replayed Other StreamEndCapture [] => Request::EndGraphRecording;
    Replayed Other GraphInstantiate | GraphInstantiateWithFlags | GraphInstantiateWithParams [executable, graph] =>
        GraphCall::Instantiate { executable: executable as _, graph: graph as Raw };
    Replayed GraphLaunch GraphLaunch [executable, stream] => GraphCall::Launch { executable: executable as Raw, stream: stream as Raw };
    Replayed Other GraphExecDestroy [executable] => GraphCall::Destroy(executable as Raw);
    Replayed Other GraphExecUpdate [executable, graph] => GraphCall::Update { executable: executable as Raw, graph: graph as Raw };
    Replayed Other GraphClone [clone, graph] => GraphCall::Clone { clone: clone as _, graph: graph as Raw };
    Replayed Other GraphAddKernelNode | GraphAddNode | DrvGraphAddMemcpyNode [node] => GraphCall::Unread(Target::new(node));
    Replayed Other GraphNodeSetParams | DrvGraphMemcpyNodeSetParams [node] => GraphCall::Unread(Target::node(node));
    Replayed Other GraphAddChildGraphNode [node, _, _, _, child] => GraphCall::Child(Target::new(node), child as Raw);
    Replayed Other GraphExecChildGraphNodeSetParams [executable, node, child] => GraphCall::Child(Target::of(executable, node), child as Raw);
    Replayed Other GraphExecKernelNodeSetParams [executable, node, kernel] => GraphCall::Kernel(Target::of(executable, node), kernel as _);
    Replayed Other GraphExecMemsetNodeSetParams [executable, node, fill] => GraphCall::Fill(Target::of(executable, node), fill as _);
    Replayed Other GraphExecEventRecordNodeSetEvent [executable, node, event] => GraphCall::Record(Target::of(executable, node), event as Raw);
    Replayed Other GraphExecEventWaitNodeSetEvent [executable, node, event] => GraphCall::Wait(Target::of(executable, node), event as Raw);
    Replayed Other GraphNodeSetEnabled [executable, node, on] =>
        GraphCall::Enable { executable: executable as Raw, node: node as Raw, is_enabled: on as u32 != 0 };
    Replayed Other GraphAddMemcpyNode [node, _, _, _, parameters] => GraphCall::Copy(Target::new(node), copy_3d(parameters, None));
    Replayed Other GraphMemcpyNodeSetParams [node, parameters] => GraphCall::Copy(Target::node(node), copy_3d(parameters, None));
    Replayed Other GraphExecMemcpyNodeSetParams [executable, node, parameters] =>
        GraphCall::Copy(Target::of(executable, node), copy_3d(parameters, None));
    Replayed Other GraphAddMemcpyNode1D [node, _, _, _, to, from, bytes] => GraphCall::Copy(Target::new(node), copy(to, from, bytes, None));
    Replayed Other GraphMemcpyNodeSetParams1D [node, to, from, bytes] => GraphCall::Copy(Target::node(node), copy(to, from, bytes, None));
    Replayed Other GraphExecMemcpyNodeSetParams1D [executable, node, to, from, bytes] =>
        GraphCall::Copy(Target::of(executable, node), copy(to, from, bytes, None));
    Replayed Other GraphAddMemcpyNodeToSymbol [node, _, _, _, name, from, bytes, offset] =>
        GraphCall::Symbol(Target::new(node), symbol(name, offset, [None, Some(from)], bytes, None));
    Replayed Other GraphAddMemcpyNodeFromSymbol [node, _, _, _, to, name, bytes, offset] =>
        GraphCall::Symbol(Target::new(node), symbol(name, offset, [Some(to), None], bytes, None));
    Replayed Other GraphMemcpyNodeSetParamsToSymbol [node, name, from, bytes, offset] =>
        GraphCall::Symbol(Target::node(node), symbol(name, offset, [None, Some(from)], bytes, None));
    Replayed Other GraphMemcpyNodeSetParamsFromSymbol [node, to, name, bytes, offset] =>
        GraphCall::Symbol(Target::node(node), symbol(name, offset, [Some(to), None], bytes, None));
    Replayed Other GraphExecMemcpyNodeSetParamsToSymbol [executable, node, name, from, bytes, offset] =>
        GraphCall::Symbol(Target::of(executable, node), symbol(name, offset, [None, Some(from)], bytes, None));
    Replayed Other GraphExecMemcpyNodeSetParamsFromSymbol [executable, node, to, name, bytes, offset] =>
        GraphCall::Symbol(Target::of(executable, node), symbol(name, offset, [Some(to), None], bytes, None));

    Timed Other ProfilerStart [] => Request::Profiler(Edge::Start);
    Timed Other ProfilerStop [] => Request::Profiler(Edge::Stop);
    Replayed Other DeviceSetLimit [limit, value] => Request::SetLimit { limit: limit as u32, value };
    Replayed Other DeviceReset [] => Asked::Reset;
    Timed Other GetProcAddress | GetDriverEntryPoint [name, address] => Asked::Address { name: name as _, address: address as _ };
}

#[cfg(test)]
mod tests {
    use gpureel_test_support::Stack;

    use super::super::newer_calls::is_name_of_call;
    use super::super::signature::Signature;
    use super::super::tables::{HIP, SITES};
    use super::*;

    #[test]
    fn every_call_in_hips_header_has_a_class() {
        let unclassed =
            Vec::from_iter(SITES[HIP].iter().map(|site| site.name).filter(|name| treatment(name).is_none()));
        assert!(HIP.len() > 450 && unclassed.is_empty(), "{unclassed:?}");
        // The broad families of calls that change nothing must not have swallowed one that does.
        for name in SITES[HIP].iter().map(|site| site.name).filter(|name| !name.contains("Graph")) {
            let changes = ["Memcpy", "Memset", "Malloc", "Launch"].iter().any(|word| name.contains(word));
            assert!(!changes || treatment(name).unwrap().class != Class::Timed, "{name}");
        }
    }

    #[test]
    fn the_manual_has_the_classes() {
        gpureel_test_support::check_generated(
            "docs/replay.md",
            "HIP",
            &FAMILIES.coverage(DECODED.iter().copied()),
        );
    }

    #[test]
    fn every_function_fits_a_frame() {
        for site in &SITES {
            Signature::parse(site.signature);
            assert!(!site.signature.contains('?'), "{}", site.name);
        }
    }

    #[gpureel_test_needs::needs(rocm)]
    #[test]
    fn every_call_that_a_runtime_exports_is_stood_in_for() {
        for stack in Stack::all() {
            let mut nm = std::process::Command::new("nm");
            let listing = nm
                .args(["-D", "--defined-only"])
                .arg(stack.libraries.join("libamdhip64.so"))
                .output()
                .unwrap();
            let listing = String::from_utf8(listing.stdout).unwrap();
            let symbols = listing.lines().filter_map(|line| line.split_once(" T ")?.1.split('@').next());
            let is_call = |name: &&str| {
                is_name_of_call(name.trim_start_matches("_Z").trim_start_matches(char::is_numeric))
            };
            let calls = Vec::from_iter(symbols.filter(is_call));
            let missed =
                Vec::from_iter(calls.iter().filter(|&&name| {
                    SITES[HIP].iter().all(|site| site.symbol.to_bytes() != name.as_bytes())
                }));
            assert!(calls.len() > 300 && missed.is_empty(), "ROCm {}: {missed:?}", stack.name);
        }
    }
}
