//! NVTX's extension for memory, with which an allocator marks the blocks of its pool. Each region becomes a tensor with no type.
//!
//! A region's handle is its address, and so is a heap's.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use gpureel_capture::lock;
use gpureel_ring::control::MarkedTensor;
use gpureel_session::Session;

use super::nvtx::{self, Named};

/// The one type of heap and of region that is followed.
const VIRTUAL_ADDRESSES: u32 = 1;
/// The heap that holds all memory.
const WHOLE_PROCESS: u64 = 0;
/// What NVTX gives for a heap that no tool follows.
const NO_HEAP: u64 = u64::MAX;

/// The size of each heap, by its address.
static HEAPS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

#[repr(C)]
#[derive(Clone, Copy)]
struct AddressRange {
    bytes: u64,
    address: u64,
}

#[repr(C)]
struct Heap {
    version_and_size: [u32; 2],
    usage: u32,
    kind: u32,
    description_bytes: usize,
    description: *const AddressRange,
}

/// An array whose elements may be longer than the `T` that each begins with.
#[repr(C)]
struct Elements<T> {
    count: usize,
    element_bytes: usize,
    start: *const T,
}

impl<T: Copy> Elements<T> {
    /// # Safety
    /// The array is as it says.
    unsafe fn read(&self) -> Vec<T> {
        let is_readable = !self.start.is_null() && self.element_bytes >= size_of::<T>();
        // SAFETY: each element begins with a `T`.
        let element = |index| unsafe { self.start.byte_add(index * self.element_bytes).read_unaligned() };
        (0..if is_readable { self.count } else { 0 }).map(element).collect()
    }
}

#[repr(C)]
struct NewRegions {
    version_and_size: u32,
    kind: u32,
    heap: u64,
    regions: Elements<AddressRange>,
    handles: *mut u64,
}

#[repr(C)]
struct Batch<T> {
    version_and_size: u32,
    kind: u32,
    elements: Elements<T>,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RegionName {
    reference_kind: u32,
    name_kind: i32,
    region: u64,
    name: *const c_void,
}

/// Runs `body` if this process is being recorded, with its tensors.
fn hook(body: impl FnOnce(&Session)) {
    gpureel_session::session().or_else(gpureel_session::attach);
    gpureel_session::hook(|session| session.details().tensors.then(|| body(session)));
}

unsafe extern "C" fn register_heap(_: Named, heap: *const Heap) -> u64 {
    // SAFETY: NVTX passes on null or the program's heap, whose kind says what its description is.
    let range = unsafe {
        heap.as_ref().filter(|heap| heap.kind == VIRTUAL_ADDRESSES).and_then(|heap| heap.description.as_ref())
    };
    let Some(&AddressRange { address, bytes }) = range else { return NO_HEAP };
    hook(|_| _ = lock(&HEAPS).insert(address, bytes));
    address
}

extern "C" fn unregister_heap(domain: Named, heap: u64) {
    reset_heap(domain, heap);
    hook(|_| _ = lock(&HEAPS).remove(&heap));
}

extern "C" fn reset_heap(_: Named, heap: u64) {
    hook(|session| {
        for (&address, &bytes) in
            lock(&HEAPS).iter().filter(|&(&address, _)| [WHOLE_PROCESS, address].contains(&heap))
        {
            session.unmark_tensors(address..address.saturating_add(bytes));
        }
    });
}

unsafe extern "C" fn register_regions(_: Named, batch: *const NewRegions) {
    // SAFETY: NVTX passes on null or the program's batch.
    let Some(batch) = unsafe { batch.as_ref() }.filter(|batch| batch.kind == VIRTUAL_ADDRESSES) else {
        return;
    };
    // SAFETY: the kind says what the elements are.
    for (index, AddressRange { address, bytes }) in unsafe { batch.regions.read() }.into_iter().enumerate() {
        if !batch.handles.is_null() {
            // SAFETY: the program has passed room for a handle for each region.
            unsafe { batch.handles.add(index).write(address) };
        }
        hook(|session| session.mark_tensor(&MarkedTensor { address, bytes, ..MarkedTensor::default() }));
    }
}

unsafe extern "C" fn resize_regions(_: Named, batch: *const Batch<AddressRange>) {
    // SAFETY: NVTX passes on null or the program's batch, whose kind says what its elements are.
    let regions = unsafe {
        batch.as_ref().filter(|batch| batch.kind == VIRTUAL_ADDRESSES).map(|it| it.elements.read())
    };
    for AddressRange { address, bytes } in regions.unwrap_or_default() {
        hook(|session| session.resize_tensor(address, bytes));
    }
}

unsafe extern "C" fn unregister_regions(_: Named, batch: *const Batch<u64>) {
    // SAFETY: NVTX passes on null or the program's batch of addresses or handles.
    for address in unsafe { batch.as_ref().map(|batch| batch.elements.read()) }.unwrap_or_default() {
        hook(|session| session.unmark_tensors(address..address.saturating_add(1)));
    }
}

unsafe extern "C" fn name_regions(_: Named, batch: *const Batch<RegionName>) {
    // SAFETY: NVTX passes on null or the program's batch of names.
    for named in unsafe { batch.as_ref().map(|batch| batch.elements.read()) }.unwrap_or_default() {
        // SAFETY: each name says of what kind it is.
        let name = unsafe { nvtx::text(named.name_kind, named.name) };
        hook(|session| session.name_tensor(named.region, &name));
    }
}

/// The functions of the extension, by their slots.
pub fn functions() -> Vec<(usize, *const ())> {
    vec![
        (0, register_heap as _),
        (1, unregister_heap as _),
        (2, reset_heap as _),
        (3, register_regions as _),
        (4, resize_regions as _),
        (5, unregister_regions as _),
        (6, name_regions as _),
    ]
}
