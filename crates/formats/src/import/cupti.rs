//! CUPTI's records of kernels, copies and ranges, whose columns Nsight Systems and nvprof both keep in their databases.

use gpureel_format::event::{Kernel, Memory, RangeKind};

use super::row::Row;

/// The `copyKind` of a copy between two GPUs.
pub const PEER_TO_PEER: u64 = 10;

/// A kernel with its launch's sizes, and nothing else.
pub fn kernel_shape(row: &Row<'_>) -> Kernel {
    Kernel {
        grid: row.extents("grid"),
        block: row.extents("block"),
        cluster: row.extents("cluster"),
        registers: row.get("registersperthread").small(),
        static_shared_bytes: row.get("staticsharedmemory").small(),
        dynamic_shared_bytes: row.get("dynamicsharedmemory").small(),
        local_bytes: row.get("localmemoryperthread").small(),
        ..Kernel::default()
    }
}

/// The kind of memory that CUPTI has this number for.
pub fn memory(kind: i64) -> Memory {
    match kind {
        1 => Memory::Pageable,
        2 => Memory::Pinned,
        3 | 6 => Memory::Device,
        4 => Memory::Array,
        5 | 7 => Memory::Managed,
        _ => Memory::Unknown,
    }
}

/// A copy's two sides, from its `copyKind` and its kinds of memory. Where they disagree, the kind of copy counts.
pub fn sides(copy_kind: u64, from: Memory, to: Memory) -> (Memory, Memory) {
    use Memory::{Array, Device, Host, Pageable, Pinned, Unknown};
    let general = match copy_kind {
        1 | 11 => (Host, Device),
        2 | 12 => (Device, Host),
        3 => (Host, Array),
        4 => (Array, Host),
        5 => (Array, Array),
        6 => (Array, Device),
        7 => (Device, Array),
        8 | 10 | 13 => (Device, Device),
        9 => (Host, Host),
        _ => (Unknown, Unknown),
    };
    let side = |exact, general| match (exact, general) {
        (Unknown, _) | (Pageable | Pinned, Device) | (Device, Host) => general,
        _ => exact,
    };
    (side(from, general.0), side(to, general.1))
}

/// A stream's or an event's id, or 0 for the value with which CUPTI says that there is none.
pub fn known_id(row: &Row<'_>, key: &str) -> u64 {
    Some(row.get(key).count()).filter(|&id| id != u64::from(u32::MAX)).unwrap_or(0)
}

/// An NVTX range's name, kind and detail. PyTorch's `emit_nvtx` writes an operator and its shapes as
/// `aten::mm, seq = 3, op_id = 7, sizes = [[2, 2]]`.
pub fn range_label(text: &[u8], kind: RangeKind) -> (&[u8], RangeKind, &[u8]) {
    let find = |text, part: &str| memchr::memmem::find(text, part.as_bytes());
    let Some(end) = [", seq = ", ", op_id = "].into_iter().filter_map(|part| find(text, part)).min() else {
        return (text, kind, b"");
    };
    let sizes = find(text, ", sizes = ").map_or(&[][..], |at| &text[at + ", sizes = ".len()..]);
    (&text[..end], RangeKind::Operator, &sizes[..find(sizes, ", input_op_ids").unwrap_or(sizes.len())])
}
