//! The calls to libdrm with which ROCm asks about a GPU, and maps memory at addresses of its own choice.
//!
//! libdrm's handles are pointers. Ours are numbers that no pointer can be, so a real GPU's are passed on.

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::os::fd::IntoRawFd;
use std::ptr;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::{Errno, Result};

use super::next::interpose;
use super::{guarded, node_of, or_errno};
use crate::driver::Driver;
use crate::machine::{self, Device, MOST_DEVICES};
use crate::memory::{Allocation, Handle, Mapping, PAGE_BYTES, Region};
use crate::node::Node;
use crate::{clock, topology};

const DEVICE_TAG: u64 = 0x51d0 << 48;
const BUFFER_TAG: u64 = 0x51b0 << 48;
const TAG_BITS: u64 = 0xffff << 48;

const NAME: &CStr = c"Simulated AMD GPU";
const DRM_VERSION: (u32, u32) = (3, 57);
const FAMILY_GFX9: u32 = 141;

const HANDLE_KMS: c_int = 1;
const HANDLE_DMABUF: c_int = 2;
const COMMAND_GEM_MMAP: c_ulong = 1;
const OPERATION_MAP: u32 = 1;
const OPERATION_UNMAP: u32 = 2;
const PAGE_READABLE: u64 = 1 << 1;
const PAGE_WRITABLE: u64 = 1 << 2;

/// `amdgpu_gpu_info`.
#[repr(C)]
struct GpuInfo {
    pci_device_id: u32,
    revisions: [u32; 2],
    family: u32,
    unused: [u32; 14],
    counter_kilohertz: u32,
    rest: [u32; 85],
}

/// `amdgpu_bo_import_result`.
#[repr(C)]
struct Imported {
    buffer: u64,
    bytes: u64,
}

interpose! {
    c"libdrm.so.2";

    [drmOpenRender](minor: c_int) -> c_int {
        Node::render(minor as u32).map(|node| or_errno(guarded(|| Driver::open(node)).map(|descriptor| descriptor.into_raw_fd()), -1))
    } else -libc::ENOSYS;

    [drmCommandWriteRead](descriptor: c_int, command: c_ulong, data: *mut c_void, bytes: c_ulong) -> c_int {
        render_node(descriptor).map(|_| status(|driver| {
            if command != COMMAND_GEM_MMAP || bytes != 8 {
                return Err(Errno::INVAL);
            }
            // SAFETY: the command's eight bytes come in as a buffer's number, and go out as its offset.
            let data = unsafe { data.cast::<u64>().as_mut() }.ok_or(Errno::FAULT)?;
            *data = driver.memory.get(Handle(*data & 0xffff_ffff))?.buffer.file_offset().ok_or(Errno::PERM)?;
            Ok(())
        }))
    } else -libc::ENOSYS;
}

interpose! {
    c"libdrm_amdgpu.so.1";

    [amdgpu_device_initialize](descriptor: c_int, major: *mut u32, minor: *mut u32, handle: *mut u64) -> c_int {
        render_node(descriptor).map(|device| {
            // SAFETY: libdrm writes through these three pointers unchecked, so its interface requires them to be writable.
            unsafe { ((*major, *minor), *handle) = (DRM_VERSION, DEVICE_TAG | device.index() as u64) };
            0
        })
    } else -libc::ENOSYS;

    [amdgpu_device_deinitialize](handle: u64) -> c_int {
        device(handle).map(|_| 0)
    } else -libc::ENOSYS;

    [amdgpu_device_get_fd](handle: u64) -> c_int {
        device(handle).map(|device| guarded(|| kept_descriptor(device)).unwrap_or(-1))
    } else -libc::ENOSYS;

    [amdgpu_get_marketing_name](handle: u64) -> *const c_char {
        device(handle).map(|_| NAME.as_ptr())
    } else ptr::null();

    [amdgpu_query_gpu_info](handle: u64, info: *mut GpuInfo) -> c_int {
        device(handle).map(|_| {
            // SAFETY: libdrm's interface requires `info` to point to a writable structure of this layout.
            unsafe { info.write(gpu_info()) };
            0
        })
    } else -libc::ENOSYS;

    [amdgpu_bo_import](handle: u64, kind: c_int, descriptor: u32, result: *mut Imported) -> c_int {
        device(handle).map(|device| status(|driver| {
            let (HANDLE_DMABUF, Some(Node::DmaBuf(exported))) = (kind, node_of(driver, descriptor as c_int)) else {
                return Err(Errno::INVAL);
            };
            let allocation = Allocation { device, address: None, ..driver.memory.get(exported)? };
            let bytes = allocation.buffer.bytes();
            // SAFETY: libdrm's interface requires `result` to point to a writable structure of this layout.
            unsafe { result.write(Imported { buffer: BUFFER_TAG | driver.memory.insert(allocation).0, bytes }) };
            Ok(())
        }))
    } else -libc::ENOSYS;

    [amdgpu_bo_export](handle: u64, kind: c_int, result: *mut u32) -> c_int {
        buffer(handle).map(|buffer| status(|_| {
            let number = u32::try_from(buffer.0).ok().filter(|_| kind == HANDLE_KMS).ok_or(Errno::INVAL)?;
            // SAFETY: libdrm's interface requires `result` to point to a writable `u32`.
            unsafe { result.write(number) };
            Ok(())
        }))
    } else -libc::ENOSYS;

    /// ROCr asks this only of memory that another process has shared.
    [amdgpu_bo_cpu_map](handle: u64, result: *mut *mut c_void) -> c_int {
        buffer(handle).map(|_| -libc::ENOSYS)
    } else -libc::ENOSYS;

    /// ROCr 7.2 notes on a buffer that it has shared it, and goes on if it cannot.
    [amdgpu_bo_query_info](handle: u64, info: *mut c_void) -> c_int {
        buffer(handle).map(|_| -libc::ENOSYS)
    } else -libc::ENOSYS;

    [amdgpu_bo_set_metadata](handle: u64, metadata: *mut c_void) -> c_int {
        buffer(handle).map(|_| -libc::ENOSYS)
    } else -libc::ENOSYS;

    [amdgpu_bo_free](handle: u64) -> c_int {
        buffer(handle).map(|buffer| status(|driver| driver.memory.remove(buffer).map(drop)))
    } else -libc::ENOSYS;

    [amdgpu_bo_va_op](handle: u64, offset: u64, bytes: u64, address: u64, flags: u64, operation: u32) -> c_int {
        buffer(handle).map(|buffer| status(|driver| {
            let Allocation { buffer, device, .. } = driver.memory.get(buffer)?;
            let table = driver.memory.page_table(device);
            match operation {
                OPERATION_MAP if flags & (PAGE_READABLE | PAGE_WRITABLE) == 0 => {}
                OPERATION_MAP => {
                    let region = Region::whole(buffer).part(offset, bytes.next_multiple_of(PAGE_BYTES)).ok_or(Errno::INVAL)?;
                    table.map(address, Mapping { region, writable: flags & PAGE_WRITABLE != 0 })?;
                }
                OPERATION_UNMAP => table.unmap(address, &buffer),
                _ => return Err(Errno::INVAL),
            }
            Ok(())
        }))
    } else -libc::ENOSYS;
}

fn untagged(handle: u64, tag: u64) -> Option<u64> {
    (handle & TAG_BITS == tag).then_some(handle & !TAG_BITS)
}

fn device(handle: u64) -> Option<Device> {
    untagged(handle, DEVICE_TAG).and_then(|index| machine::get().devices().nth(index as usize))
}

fn buffer(handle: u64) -> Option<Handle> {
    untagged(handle, BUFFER_TAG).map(Handle)
}

fn render_node(descriptor: c_int) -> Option<Device> {
    match node_of(Driver::own()?, descriptor)? {
        Node::Render(device) => Some(device),
        _ => None,
    }
}

/// Gives a result in libdrm's manner: zero, or an error's number negated.
fn status(work: impl FnOnce(&Driver) -> Result<()>) -> c_int {
    guarded(|| work(Driver::own().ok_or(Errno::BADF)?)).map_or_else(|error| -error.raw_os_error(), |()| 0)
}

/// The descriptor that libdrm would own. ROCm closes it all the same, after a fork.
fn kept_descriptor(device: Device) -> Result<c_int> {
    static KEPT: [AtomicI32; MOST_DEVICES] = [const { AtomicI32::new(-1) }; MOST_DEVICES];
    let kept = &KEPT[device.index()];
    if render_node(kept.load(Relaxed)) != Some(device) {
        kept.store(Driver::open(Node::Render(device))?.into_raw_fd(), Relaxed);
    }
    Ok(kept.load(Relaxed))
}

fn gpu_info() -> GpuInfo {
    GpuInfo {
        pci_device_id: topology::pci_device_id(machine::get().architecture),
        revisions: [0; 2],
        family: FAMILY_GFX9,
        unused: [0; 14],
        counter_kilohertz: (clock::GPU_HZ / 1000) as u32,
        rest: [0; 85],
    }
}
