//! The structures in which HIP takes copies, fills and kernels. They are the same in ROCm 5 to 7, unless one says otherwise.

use std::ffi::c_void;
use std::sync::LazyLock;

use gpureel_capture::{Copy, Pitched, Raw, Request, UNKNOWN_ARRAY, arrays, fill_of_rows};
use gpureel_format::Dim3;
use gpureel_format::op::Fill;

use crate::api::HIP_LIBRARY;
use crate::arrays::{Copy3D, Side3D};
use crate::library::Library;

/// One side of a copy, with so many numbers before its kind of memory and after its handles.
#[repr(C)]
#[derive(Clone, Copy)]
struct DescribedSide<T, const BEFORE: usize, const AFTER: usize> {
    position: [T; BEFORE],
    kind: u32,
    host: u64,
    device: u64,
    array: Raw,
    /// The pitch, and the rows in a slice.
    steps: [T; AFTER],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Described<T, const BEFORE: usize, const AFTER: usize, const AXES: usize> {
    from: DescribedSide<T, BEFORE, AFTER>,
    to: DescribedSide<T, BEFORE, AFTER>,
    extent: [T; AXES],
}

/// `hip_Memcpy2D`
type Described2D = Described<u64, 2, 1, 2>;
/// `HIP_MEMCPY3D`, whose numbers have 32 bits in ROCm 5.
type Described3D<T> = Described<T, 4, 2, 3>;

/// The `hipMemoryType` of the host and of an array: in ROCm 5, and since.
const MEMORY_TYPES: [[u32; 2]; 2] = [[0, 2], [1, 10]];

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

/// One side of a copy of rows.
#[derive(Clone, Copy)]
pub enum End {
    /// An address and a pitch.
    Rows(u64, u64),
    /// A handle, a byte and a row.
    Array(u64, u64, u64),
}

/// An array, or with none what `plain` says.
fn side(array: Raw, plain: Pitched) -> Option<Pitched> {
    if array == 0 { Some(plain) } else { Some(Pitched::of_level(arrays().level(array)?, plain.position)) }
}

/// HIP takes a pitch or a height of 0 for the copy's own.
fn between(sides: [Option<Pitched>; 2], extent: [u64; 3], stream: Option<u64>) -> Request {
    let [Some(to), Some(from)] = sides else { return UNKNOWN_ARRAY };
    let or = |given: u64, own: u64| if given == 0 { own } else { given };
    let whole = |side: Pitched| Pitched {
        pitch: or(side.pitch, extent[0]),
        rows_in_slice: or(side.rows_in_slice, extent[1]),
        ..side
    };
    Request::Copy(Copy::pitched([to, from].map(whole), extent).in_stream(stream.map(|raw| raw as Raw)))
}

pub fn copy_2d(to: End, from: End, [row_bytes, rows]: [u64; 2], stream: Option<u64>) -> Request {
    let sides = [to, from].map(|end| match end {
        End::Rows(base, pitch) => Some(Pitched { base, position: [0; 3], pitch, rows_in_slice: rows }),
        End::Array(array, x, y) => {
            arrays().level(array as Raw).map(|level| Pitched::of_level(level, [x, y, 0]))
        }
    });
    between(sides, [row_bytes, rows, 1], stream)
}

/// The bytes in a row and the rows that `hipMemcpyToArray` makes of its count. Unlike CUDA's, it does not wrap.
pub fn spread(array: u64, bytes: u64) -> [u64; 2] {
    arrays()
        .level(array as Raw)
        .map_or([0; 2], |level| [bytes / level.rows, bytes.checked_div(level.row_bytes).unwrap_or(0)])
}

/// # Safety
/// `parameters` is null or a [`Copy3D`].
pub unsafe fn copy_3d(parameters: u64, stream: Option<u64>) -> Request {
    // SAFETY: `parameters` is the address of a `Copy3D`, or null, for which `as_ref` reads nothing.
    let Some(&Copy3D { from, to, mut extent, .. }) = (unsafe { (parameters as *const Copy3D).as_ref() })
    else {
        return Request::Nothing;
    };
    let unit =
        |array| if array == 0 { 1 } else { arrays().level(array).map_or(1, |level| level.element_bytes) };
    extent[0] = extent[0].wrapping_mul(unit(to.array).max(unit(from.array)));
    let sides = [to, from].map(|Side3D { array, position: [x, y, z], pointer }| {
        let position = [x.wrapping_mul(unit(array)), y, z];
        side(
            array,
            Pitched { base: pointer.address, position, pitch: pointer.pitch, rows_in_slice: pointer.height },
        )
    });
    between(sides, extent, stream)
}

impl<T: std::marker::Copy + Into<u64>, const BEFORE: usize, const AFTER: usize, const AXES: usize>
    Described<T, BEFORE, AFTER, AXES>
{
    fn request(&self, [host, array]: [u32; 2], stream: Option<u64>) -> Request {
        let number = |all: &[T], index: usize| all.get(index).map(|&value| value.into());
        let sides = [self.to, self.from].map(|end| {
            let plain = Pitched {
                base: if end.kind == host { end.host } else { end.device },
                position: [0, 1, 2].map(|axis| number(&end.position, axis).unwrap_or(0)),
                pitch: end.steps[0].into(),
                rows_in_slice: number(&end.steps, 1).unwrap_or(0),
            };
            side(if end.kind == array { end.array } else { 0 }, plain)
        });
        between(sides, [0, 1, 2].map(|axis| number(&self.extent, axis).unwrap_or(1)), stream)
    }
}

/// # Safety
/// `parameters` is null, or a `hip_Memcpy2D` if it `is_flat`, or else a `HIP_MEMCPY3D`.
pub unsafe fn described_copy(parameters: u64, is_flat: bool, stream: Option<u64>) -> Request {
    // Asking HIP for its version could start it.
    static IS_ROCM_5: LazyLock<bool> = LazyLock::new(|| {
        Library::loaded(HIP_LIBRARY).is_some_and(|hip| hip.symbol(c"hipGetDevicePropertiesR0600").is_none())
    });
    let types = MEMORY_TYPES[usize::from(!*IS_ROCM_5)];
    // SAFETY: null is not read, and any other address is read as the structure that `is_flat` says it is.
    unsafe {
        match parameters {
            0 => Request::Nothing,
            _ if is_flat => (*(parameters as *const Described2D)).request(types, stream),
            _ if *IS_ROCM_5 => (*(parameters as *const Described3D<u32>)).request(types, stream),
            _ => (*(parameters as *const Described3D<u64>)).request(types, stream),
        }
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

    use gpureel_test_support::Stack;

    use super::super::arrays::FlatShape;
    use super::*;
    use crate::arrays::{Resource, Sampling, Shape, View};

    #[gpureel_test_needs::needs(rocm)]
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
            Described2D "hip_Memcpy2D" { from.kind "srcMemoryType" from.array "srcArray" to.host "dstHost" to.steps "dstPitch" extent "WidthInBytes" }
            Shape "HIP_ARRAY3D_DESCRIPTOR" { format "Format" channels "NumChannels" flags "Flags" }
            FlatShape "HIP_ARRAY_DESCRIPTOR" { format "Format" channels "NumChannels" }
            Resource "hipResourceDesc" { target "res.array.array" channels "res.pitch2D.desc" size "res.linear.sizeInBytes" }
            Sampling "hipTextureDesc" {}
            View "hipResourceViewDesc" { size "width" levels_and_layers "firstMipmapLevel" }
            FillNode "hipMemsetParams" { width "elementSize" rows "height" pitch "pitch" value "value" count "width" }
        };
        type Narrow = Described3D<u32>;
        type Wide = Described3D<u64>;
        let older = same! { Narrow "HIP_MEMCPY3D" { from.kind "srcMemoryType" to.position "dstXInBytes" extent "WidthInBytes" } };
        let newer = same! {
            Wide "HIP_MEMCPY3D" { from.kind "srcMemoryType" to.position "dstXInBytes" extent "WidthInBytes" }
            AllocationNode "hipMemAllocNodeParams" { bytes "bytesize" address "dptr" }
        };
        for stack in Stack::all() {
            let release = usize::from(!stack.name.starts_with("5."));
            let own = [&older, &newer][release];
            let [host, array] = MEMORY_TYPES[release];
            let types =
                format!("static_assert(hipMemoryTypeHost == {host} && hipMemoryTypeArray == {array});");
            let source = format!("#include <hip/hip_runtime_api.h>\n{always}{own}{types}int main() {{}}");
            stack.compile(&source, "gfx90a", &["--cuda-host-only", "-std=c++17"]);
        }
    }
}
