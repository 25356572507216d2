//! What the names of calls and of device work say about them.

use gpureel_format::event::{Barrier, Event, Kernel, Memcpy, Memory, Memset, Role};

/// A call's name without the suffixes of its version and of per-thread streams.
pub fn plain_name(mut name: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memrchr(b'_', name).filter(|&at| at > 0) {
        match &name[at + 1..] {
            b"ptsz" | b"ptds" | b"spt" => {}
            [b'v', version @ ..] if !version.is_empty() && version.iter().all(u8::is_ascii_digit) => {}
            _ => break,
        }
        name = &name[..at];
    }
    name
}

/// Whether this is the name of a function of a GPU's runtime or driver.
pub fn is_call(name: &[u8]) -> bool {
    let name = name.strip_prefix(b"__").unwrap_or(name);
    let continues =
        |prefix: &[u8]| name.strip_prefix(prefix).and_then(<[u8]>::first).is_some_and(u8::is_ascii_uppercase);
    name.starts_with(b"hsa_") || [&b"cuda"[..], b"cu", b"hip", b"hsaKmt"].into_iter().any(continues)
}

/// The role of a function of CUDA or HIP.
pub fn of(name: &[u8]) -> Role {
    let name = String::from_utf8_lossy(name);
    let rest = ["cuda", "cu", "hipDrv", "hip"].iter().find_map(|prefix| name.strip_prefix(prefix));
    let Some(rest) = rest else { return Role::Other };
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| rest.starts_with(prefix));
    match rest {
        "GraphLaunch" => Role::GraphLaunch,
        "LaunchHostFunc" => Role::Other,
        _ if starts(&["Launch", "ModuleLaunch", "ExtLaunch", "ExtModuleLaunch", "HccModuleLaunch"]) => {
            Role::Launch
        }
        _ if starts(&["Memcpy"]) => Role::Copy,
        _ if starts(&["Memset"]) => Role::Fill,
        _ if starts(&["Malloc", "MemAlloc", "HostMalloc", "HostAlloc", "MemHostAlloc", "ExtMalloc"]) => {
            Role::Allocate
        }
        _ if starts(&["Free", "MemFree", "HostFree"]) => Role::Free,
        _ if rest.ends_with("Synchronize") => Role::Wait,
        "StreamQuery" | "EventQuery" => Role::Poll,
        "EventRecord" | "EventRecordWithFlags" => Role::RecordEvent,
        "StreamWaitEvent" => Role::StreamWait,
        _ if starts(&["ModuleLoad", "LibraryLoad"]) => Role::Load,
        _ => Role::Other,
    }
}

/// How a call bears on the work that was issued before it, beyond what its role says.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Synchronization {
    #[default]
    None,
    WaitsForDevice,
    WaitsForStream,
    /// A copy that returns only when its stream has caught up.
    BlockingCopy,
    BeginCapture,
    EndCapture,
}

pub fn synchronization(name: &[u8]) -> Synchronization {
    let contains = |part: &str| memchr::memmem::find(name, part.as_bytes()).is_some();
    if ["DeviceSynchronize", "CtxSynchronize", "ThreadSynchronize"].into_iter().any(contains) {
        Synchronization::WaitsForDevice
    } else if contains("StreamSynchronize") {
        Synchronization::WaitsForStream
    } else if contains("StreamBeginCapture") {
        Synchronization::BeginCapture
    } else if contains("StreamEndCapture") {
        Synchronization::EndCapture
    } else if of(name) == Role::Copy && !contains("Async") {
        Synchronization::BlockingCopy
    } else {
        Synchronization::None
    }
}

/// The two sides of a copy, from a name such as `Memcpy HtoD (Pinned -> Device)`, `CopyHostToDevice`, `MemcpyH2D`,
/// `[CUDA memcpy Host-to-Device]` or `MEMORY_COPY_HOST_TO_DEVICE`.
pub fn sides(name: &[u8]) -> (Memory, Memory) {
    let name =
        String::from_utf8_lossy(name).to_ascii_lowercase().replace(['_', '[', ']'], "").replace("-to-", "to");
    let general = |letter| match letter {
        b'h' => Memory::Host,
        b'd' | b'p' => Memory::Device,
        b'a' => Memory::Array,
        _ => Memory::Unknown,
    };
    const PLACES: [&str; 4] = ["host", "device", "array", "peer"];
    let spelt_out = name.match_indices("to").find_map(|(at, _)| {
        let from = PLACES.into_iter().find(|place| name[..at].ends_with(place))?;
        let to = PLACES.into_iter().find(|place| name[at + 2..].starts_with(place))?;
        Some((from.as_bytes()[0], to.as_bytes()[0]))
    });
    let letters = spelt_out.or_else(|| {
        name.split(' ').find_map(|word| match word.trim_start_matches("memcpy").as_bytes() {
            [from, b't', b'o', to] | [from, b'2', to] => Some((*from, *to)),
            _ => None,
        })
    });
    let (from, to) = letters.unwrap_or_default();
    let kinds = name.split_once('(').and_then(|(_, kinds)| kinds.split_once("->")).unwrap_or_default();
    let side = |kind: &str, letter| {
        Some(memory(kind.as_bytes())).filter(|memory| *memory != Memory::Unknown).unwrap_or(general(letter))
    };
    (side(kinds.0, from), side(kinds.1, to))
}

/// The kind of memory that some text names.
pub fn memory(text: &[u8]) -> Memory {
    let text = String::from_utf8_lossy(text).to_ascii_lowercase();
    Memory::ALL.iter().copied().find(|kind| text.contains(kind.label())).unwrap_or_default()
}

/// Work on AMD whose kind only its name gives: a kernel, unless the runtime has named it as something else.
pub fn work(name: &[u8], kernel: Kernel, bytes: u64) -> Event {
    let Kernel { start, duration, device, stream, call, .. } = kernel;
    let is_copy = match name.strip_prefix(b"Copy") {
        Some(rest) => {
            rest.iter().all(u8::is_ascii_alphanumeric) && sides(rest).0 != Memory::Unknown
                || [&b"Image"[..], b"BufferToImage", b"ImageToBuffer"].contains(&rest)
        }
        None => name == b"Memcpy" || name.starts_with(b"async-copy"),
    };
    match name {
        _ if is_copy => {
            let (from, to) = sides(name);
            Memcpy { start, duration, device, stream, call, bytes, from, to, ..Memcpy::default() }.into()
        }
        b"FillBuffer" | b"FillImage" | b"Memset" => Memset {
            start,
            duration,
            device,
            stream,
            call,
            bytes,
            memory: Memory::Device,
            ..Memset::default()
        }
        .into(),
        b"Marker" | b"InternalMarker" | b"Barrier" | b"<barrier packet>" => {
            Barrier { start, duration, device, stream, call, ..Barrier::default() }.into()
        }
        _ => kernel.into(),
    }
}

/// A grid in blocks, from one in work-items.
pub fn blocks(items: [u32; 3], block: [u32; 3]) -> [u32; 3] {
    std::array::from_fn(|axis| items[axis].div_ceil(block[axis].max(1)))
}
