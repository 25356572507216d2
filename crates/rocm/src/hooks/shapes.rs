//! The structures in which HIP takes copies, fills and kernels. They are the same in ROCm 5 to 7.

use std::ffi::c_void;

use gpureel_format::Dim3;
use gpureel_format::op::Fill;
use gpureel_tracker::{Copy, Pitched, Raw, Request, fill_of_rows};

const ARRAY: Request = Request::Unsupported("it copies to or from an array");

/// `hipPitchedPtr`
#[repr(C)]
#[derive(Clone, Copy)]
struct PitchedPointer {
    address: u64,
    pitch: u64,
    width: u64,
    height: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Side3D {
    array: Raw,
    position: [u64; 3],
    pointer: PitchedPointer,
}

/// `hipMemcpy3DParms`
#[repr(C)]
pub struct Copy3D {
    from: Side3D,
    to: Side3D,
    extent: [u64; 3],
    kind: u32,
}

/// `hipKernelNodeParams`
#[repr(C)]
#[derive(Default)]
pub struct KernelNode {
    pub block: Dim3,
    pub extra: *mut *mut c_void,
    pub function: Raw,
    pub grid: Dim3,
    pub parameters: *mut *mut c_void,
    pub shared_bytes: u32,
}

/// `hipMemsetParams`
#[repr(C)]
#[derive(Default)]
pub struct FillNode {
    address: u64,
    width: u32,
    rows: u64,
    pitch: u64,
    value: u32,
    count: u64,
}

/// `hipMemAllocNodeParams`
#[repr(C)]
#[derive(Default)]
pub struct AllocationNode {
    pool_and_access: [u64; 13],
    pub bytes: u64,
    pub address: u64,
}

impl FillNode {
    pub fn fill(&self) -> Fill {
        fill_of_rows(self.address, self.pitch, self.value, self.width, [self.count, self.rows.max(1)])
    }
}

pub fn copy_2d([to, to_pitch, from, from_pitch, row_bytes, rows]: [u64; 6], stream: Option<u64>) -> Request {
    let sides = [(to, to_pitch), (from, from_pitch)].map(|(base, pitch)| Pitched {
        base,
        position: [0; 3],
        pitch,
        rows_in_slice: rows,
    });
    Request::Copy(Copy::pitched(sides, [row_bytes, rows, 1]).in_stream(stream.map(|it| it as Raw)))
}

/// # Safety
/// `parameters` is null or a [`Copy3D`].
pub unsafe fn copy_3d(parameters: u64, stream: Option<u64>) -> Request {
    // SAFETY: as the caller promises.
    let Some(&Copy3D { from, to, extent, .. }) = (unsafe { (parameters as *const Copy3D).as_ref() }) else {
        return Request::Nothing;
    };
    let side = |Side3D { position, pointer, .. }| Pitched {
        base: pointer.address,
        position,
        pitch: pointer.pitch,
        rows_in_slice: pointer.height,
    };
    match from.array | to.array {
        0 => Request::Copy(Copy::pitched([to, from].map(side), extent).in_stream(stream.map(|it| it as Raw))),
        _ => ARRAY,
    }
}

/// Takes a `hipPitchedPtr` and a `hipExtent`, which lie on the stack, and the value and stream.
pub fn fill_3d(stack: &[u64; 12], value: u64, stream: u64) -> Request {
    unsafe fn slice([stack, value, stream, _]: [usize; 4], index: usize) -> Request {
        // SAFETY: these are the words below, which last as long as their call.
        let [address, pitch, _, height, row_bytes, rows, _] = unsafe { *(stack as *const [u64; 7]) };
        let start = address.wrapping_add(pitch.wrapping_mul(height).wrapping_mul(index as u64));
        Request::fill_rows(start, pitch, value as u8, [row_bytes, rows], stream)
    }
    let parameters = [stack.as_ptr().expose_provenance(), value as usize, stream as usize, 0];
    Request::Several { count: stack[6].min(u32::MAX.into()) as usize, parameters, get: slice }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use gpureel_testbed::Stack;

    use super::*;

    #[test]
    fn the_structures_are_laid_out_as_in_the_headers() {
        macro_rules! same {
            ($($ours:ident $theirs:literal { $($($field:ident).+ $name:literal)* })*) => {[$(
                format!("static_assert(sizeof({}) == {});\n", $theirs, size_of::<$ours>()),
                $(format!("static_assert(__builtin_offsetof({}, {}) == {});\n", $theirs, $name, offset_of!($ours, $($field).+)),)*
            )*].concat()};
        }
        let always = same! {
            Copy3D "hipMemcpy3DParms" {
                from.position "srcPos" from.pointer.pitch "srcPtr.pitch" from.pointer.height "srcPtr.ysize"
                to.array "dstArray" to.pointer.address "dstPtr.ptr" extent "extent"
            }
            KernelNode "hipKernelNodeParams" {
                extra "extra" function "func" grid "gridDim" parameters "kernelParams" shared_bytes "sharedMemBytes"
            }
            FillNode "hipMemsetParams" { width "elementSize" rows "height" pitch "pitch" value "value" count "width" }
        };
        let newer = same! { AllocationNode "hipMemAllocNodeParams" { bytes "bytesize" address "dptr" } };
        for stack in Stack::all() {
            let newer = if stack.name.starts_with("5.") { "" } else { &newer };
            let source = format!("#include <hip/hip_runtime_api.h>\n{always}{newer}int main() {{}}");
            stack.compile(&source, "gfx90a", &["--cuda-host-only", "-std=c++17"]);
        }
    }
}
