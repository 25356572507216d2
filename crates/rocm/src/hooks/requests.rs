//! The class of every call to HIP, and what those whose parameters matter ask for.

use gpureel_format::event::{Memory, Role};
use gpureel_tracker::{Class, Copy, MemoryRequest, Raw, Request, StreamRequest};

use super::families::FAMILIES;
use super::signature::Frame;

/// What a call asks for.
#[derive(Clone, Copy)]
pub enum Asked {
    Common(Request),
    /// A copy that lacks its source or destination, which lies this far into a module's variable.
    Symbol {
        copy: Copy,
        symbol: u64,
        offset: u64,
        is_source: bool,
    },
    /// Writes the address of the function of this name.
    Address {
        name: *const std::ffi::c_char,
        address: *mut usize,
    },
}

#[derive(Clone, Copy)]
pub struct Treatment {
    pub class: Class,
    pub role: Role,
    pub decode: Option<fn(&Frame) -> Asked>,
}

impl Treatment {
    /// That of a call to HSA.
    pub const TIMED: Treatment = Treatment { class: Class::Timed, role: Role::Other, decode: None };
}

/// A call's name as it is written in source code.
pub fn source_name(name: &str) -> &str {
    ["_spt", "R0000", "R0600"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

macro_rules! decoded {
    ($($class:ident $role:ident $($name:ident)|+ [$($word:tt),*] => $asked:expr;)*) => {
        /// Gives `None` for a call that the tables do not know.
        pub fn treatment(name: &str) -> Option<Treatment> {
            let name = source_name(name).strip_prefix("hip")?;
            let (class, role, decode): (_, _, Option<fn(&Frame) -> Asked>) = match name {
                $($(stringify!($name))|+ => (Class::$class, Role::$role, Some(|frame| {
                    let [$($word),*] = std::array::from_fn(|index| -> u64 { frame.word(index) });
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

fn copy(to: u64, from: u64, bytes: u64, stream: Option<u64>) -> Request {
    Request::copy(to, from, bytes, stream.map(|stream| stream as Raw))
}

/// `to` or `from` is `None`, for the side that the symbol names.
fn symbol(symbol: u64, offset: u64, [to, from]: [Option<u64>; 2], bytes: u64, stream: Option<u64>) -> Asked {
    let copy = Copy {
        stream: stream.unwrap_or(0) as Raw,
        to: to.unwrap_or(0),
        from: from.unwrap_or(0),
        bytes,
        blocking: stream.is_none(),
    };
    Asked::Symbol { copy, symbol, offset, is_source: from.is_none() }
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
        Request::Copy(Copy { stream: stream as Raw, to, from, bytes, blocking: true });
    Replayed Copy MemcpyPeer [to, _, from, _, bytes] => copy(to, from, bytes, None);
    Replayed Copy MemcpyPeerAsync [to, _, from, _, bytes, stream] => copy(to, from, bytes, Some(stream));
    Replayed Copy MemcpyToSymbol [name, from, bytes, offset] => symbol(name, offset, [None, Some(from)], bytes, None);
    Replayed Copy MemcpyFromSymbol [to, name, bytes, offset] => symbol(name, offset, [Some(to), None], bytes, None);
    Replayed Copy MemcpyToSymbolAsync [name, from, bytes, offset, _, stream] =>
        symbol(name, offset, [None, Some(from)], bytes, Some(stream));
    Replayed Copy MemcpyFromSymbolAsync [to, name, bytes, offset, _, stream] =>
        symbol(name, offset, [Some(to), None], bytes, Some(stream));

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
    Unsupported Allocate MallocManaged [address, bytes] => allocate(address, bytes, Memory::Managed);
    Replayed Allocate MallocAsync [address, bytes, stream] => allocate_in(stream, address, bytes);
    Replayed Allocate MallocFromPoolAsync [address, bytes, _, stream] => allocate_in(stream, address, bytes);
    Replayed Free Free [address] => Request::free(address, Memory::Device);
    Replayed Free HostFree | FreeHost | HostUnregister [address] => Request::free(address, Memory::Pinned);
    Replayed Free FreeAsync [address, stream] => Request::Memory(MemoryRequest::FreeInStream { address, stream: stream as Raw });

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

    Replayed Other DeviceSetLimit [limit, value] => Request::SetLimit { limit: limit as u32, value };
    // It frees a device's memory but keeps its code, which no operation says.
    Unsupported Other DeviceReset [] => Request::ReleaseContext;
    Timed Other GetProcAddress | GetDriverEntryPoint [name, address] => Asked::Address { name: name as _, address: address as _ };
}

#[cfg(test)]
mod tests {
    use gpureel_testbed::Stack;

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
    fn every_function_fits_a_frame() {
        for site in &SITES {
            Signature::parse(site.signature);
            assert!(!site.signature.contains('?'), "{}", site.name);
        }
    }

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
            let for_tools = |name: &str| {
                name.starts_with("hiprtc")
                    || name.ends_with("Callback") && !name.contains("Stream")
                    || name == "hipGetCmdName"
            };
            let calls = Vec::from_iter(symbols.filter(|name| name.starts_with("hip") && !for_tools(name)));
            let missed =
                Vec::from_iter(calls.iter().filter(|&&name| SITES[HIP].iter().all(|site| site.name != name)));
            assert!(calls.len() > 300 && missed.is_empty(), "ROCm {}: {missed:?}", stack.name);
        }
    }
}
