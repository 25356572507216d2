//! The structures in which the driver takes copies, fills and operations on words.

use gpureel_capture::{Copy, Pitched, Raw, Request, StreamRequest, UNKNOWN_ARRAY, arrays, fill_of_rows};
use gpureel_format::op::Fill;

use crate::sys::driver::*;

/// Reads one of the structures that name each side's fields alike. `$rest` gives the two sides' slices and rows
/// in a slice, and how many slices there are.
macro_rules! pitched {
    ($name:ident($structure:ty) |$fields:ident| $rest:expr) => {
        /// # Safety
        /// `copy` is null, or has been passed to the driver.
        pub unsafe fn $name(copy: *const $structure, stream: Option<CUstream>) -> Request {
            // SAFETY: a pointer that is not null is to the structure that the program gave the driver.
            let Some($fields) = (unsafe { copy.as_ref() }) else { return Request::Nothing };
            let ([to, from], slices): ([[usize; 2]; 2], usize) = $rest;
            let side = |kind,
                        host: *const std::ffi::c_void,
                        (device, array),
                        [x, y, pitch]: [usize; 3],
                        [z, rows]: [usize; 2]| {
                let base = if kind == CU_MEMORYTYPE_HOST { host as u64 } else { device };
                let position = [x, y, z].map(|index| index as u64);
                match kind {
                    CU_MEMORYTYPE_ARRAY => {
                        arrays().level(array as Raw).map(|level| Pitched::of_level(level, position))
                    }
                    _ => Some(Pitched { base, position, pitch: pitch as u64, rows_in_slice: rows as u64 }),
                }
            };
            let to = side(
                $fields.dstMemoryType,
                $fields.dstHost,
                ($fields.dstDevice, $fields.dstArray),
                [$fields.dstXInBytes, $fields.dstY, $fields.dstPitch],
                to,
            );
            let from = side(
                $fields.srcMemoryType,
                $fields.srcHost,
                ($fields.srcDevice, $fields.srcArray),
                [$fields.srcXInBytes, $fields.srcY, $fields.srcPitch],
                from,
            );
            let extent = [$fields.WidthInBytes, $fields.Height, slices].map(|extent| extent as u64);
            let stream = stream.map(|raw| raw as Raw);
            to.zip(from).map_or(UNKNOWN_ARRAY, |sides| {
                Request::Copy(Copy::pitched(sides.into(), extent).in_stream(stream))
            })
        }
    };
}

pitched!(copy_2d(CUDA_MEMCPY2D) | copy | ([[0; 2]; 2], 1));
pitched!(
    copy_3d(CUDA_MEMCPY3D) | copy | ([[copy.dstZ, copy.dstHeight], [copy.srcZ, copy.srcHeight]], copy.Depth)
);
pitched!(
    copy_3d_peer(CUDA_MEMCPY3D_PEER)
        | copy
        | ([[copy.dstZ, copy.dstHeight], [copy.srcZ, copy.srcHeight]], copy.Depth)
);

/// Later versions of the structure begin as this one does.
pub fn fill_node(node: &CUDA_MEMSET_NODE_PARAMS) -> Fill {
    fill_of_rows(
        node.dst,
        node.pitch as u64,
        node.value,
        node.elementSize,
        [node.width as u64, node.height.max(1) as u64],
    )
}

fn several<T>(
    array: *const T,
    count: usize,
    stream: CUstream,
    get: unsafe fn([usize; 4], usize) -> Request,
) -> Request {
    Request::Several {
        count: if array.is_null() { 0 } else { count },
        parameters: [array as usize, stream as usize, 0, 0],
        get,
    }
}

pub fn batch_3d(copies: *const CUDA_MEMCPY3D_BATCH_OP, count: usize, stream: CUstream) -> Request {
    unsafe fn get([copies, stream, ..]: [usize; 4], index: usize) -> Request {
        // SAFETY: this is the call's array, and the index is within it.
        let copy = unsafe { &*(copies as *const CUDA_MEMCPY3D_BATCH_OP).add(index) };
        let level = |operand: &CUmemcpy3DOperand| {
            // SAFETY: any bits will do for this member.
            let array = unsafe { operand.op.array.array };
            (operand.type_ == CU_MEMCPY_OPERAND_TYPE_ARRAY).then(|| arrays().level(array as Raw)).flatten()
        };
        // Widths are in an array's elements, if there is one.
        let element_bytes = level(&copy.dst).or(level(&copy.src)).map_or(1, |level| level.element_bytes);
        let bytes = |elements: usize| (elements as u64).saturating_mul(element_bytes);
        let extent = [bytes(copy.extent.width), copy.extent.height as u64, copy.extent.depth as u64];
        let side = |operand: &CUmemcpy3DOperand| {
            // SAFETY: any bits will do for these members.
            let (pointer, CUoffset3D { x, y, z }) = unsafe { (operand.op.ptr, operand.op.array.offset) };
            if operand.type_ != CU_MEMCPY_OPERAND_TYPE_POINTER {
                return level(operand).map(|level| Pitched::of_level(level, [bytes(x), y as u64, z as u64]));
            }
            let or_packed = |given: u64, packed| if given == 0 { packed } else { given };
            let pitch = or_packed(bytes(pointer.rowLength), extent[0]);
            let rows_in_slice = or_packed(pointer.layerHeight as u64, extent[1]);
            Some(Pitched { base: pointer.ptr, position: [0; 3], pitch, rows_in_slice })
        };
        let sides = side(&copy.dst).zip(side(&copy.src));
        sides.map_or(UNKNOWN_ARRAY, |sides| {
            Request::Copy(Copy::pitched(sides.into(), extent).in_stream(Some(stream)))
        })
    }
    several(copies, count, stream, get)
}

/// One side of a copy of bytes that lie together.
#[derive(Clone, Copy)]
pub enum Run {
    At(u64),
    /// This many bytes into an array.
    In(CUarray, usize),
}

pub fn copy_run(to: Run, from: Run, bytes: usize, stream: Option<CUstream>) -> Request {
    let address = |side| match side {
        Run::At(address) => Some(address),
        Run::In(array, offset) => Some(arrays().level(array as Raw)?.address.wrapping_add(offset as u64)),
    };
    let copy = |(to, from)| Request::copy(to, from, bytes as u64, stream.map(|raw| raw as Raw));
    address(to).zip(address(from)).map_or(UNKNOWN_ARRAY, copy)
}

pub fn write_value(stream: CUstream, address: u64, value: u64, width: u32) -> Request {
    Request::Stream(StreamRequest::WriteValue { stream: stream as Raw, address, value, width })
}

pub fn wait_value(stream: CUstream, address: u64, value: u64, width: u32, flags: u32) -> Request {
    Request::wait_for_value(stream as Raw, address, width, [value, u64::MAX], flags)
}

pub fn word_operations(operations: *const CUstreamBatchMemOpParams, count: u32, stream: CUstream) -> Request {
    unsafe fn get([operations, stream, ..]: [usize; 4], index: usize) -> Request {
        // SAFETY: this is the call's array, and the index is within it. A write is laid out as a wait is, and a
        // value of 32 bits lies in the low half of one of 64.
        let (wait, value) = unsafe {
            let wait = (*(operations as *const CUstreamBatchMemOpParams).add(index)).waitValue;
            (wait, wait.__bindgen_anon_1.value64)
        };
        let stream = stream as CUstream;
        match wait.operation {
            CU_STREAM_MEM_OP_WAIT_VALUE_32 => wait_value(stream, wait.address, value, 4, wait.flags),
            CU_STREAM_MEM_OP_WAIT_VALUE_64 => wait_value(stream, wait.address, value, 8, wait.flags),
            CU_STREAM_MEM_OP_WRITE_VALUE_32 => write_value(stream, wait.address, value, 4),
            CU_STREAM_MEM_OP_WRITE_VALUE_64 => write_value(stream, wait.address, value, 8),
            CU_STREAM_MEM_OP_BARRIER => Request::Nothing,
            _ => Request::Unsupported("it has an operation other than a wait, a write or a barrier"),
        }
    }
    several(operations, count as usize, stream, get)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_3d_copy_takes_each_side_by_its_type() {
        let copy = CUDA_MEMCPY3D {
            srcMemoryType: CU_MEMORYTYPE_HOST,
            srcHost: 1000 as _,
            srcDevice: 7,
            srcXInBytes: 1,
            srcY: 2,
            srcZ: 3,
            srcPitch: 10,
            srcHeight: 6,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstDevice: 5000,
            dstPitch: 8,
            dstHeight: 4,
            WidthInBytes: 5,
            Height: 4,
            Depth: 2,
            ..Default::default()
        };
        // SAFETY: it is a local.
        let [plain, array] = [copy, CUDA_MEMCPY3D { dstMemoryType: CU_MEMORYTYPE_ARRAY, ..copy }]
            .map(|described| unsafe { copy_3d(&described, None) });
        let Request::Copy(Copy { to, from, extent, pitches, blocking, .. }) = plain else { panic!() };
        assert_eq!((to, from, extent, pitches, blocking), (5000, 1201, [5, 4, 2], [[8, 32], [10, 60]], true));
        assert!(matches!(array, Request::Unsupported(_)));

        let made =
            gpureel_format::op::CreateArray { size: [3, 5, 7], element_bytes: 4, ..Default::default() };
        let start = arrays().add(55, made, &[55]).unwrap().address;
        let into_array =
            CUDA_MEMCPY3D { dstMemoryType: CU_MEMORYTYPE_ARRAY, dstArray: 55 as _, dstY: 1, dstZ: 2, ..copy };
        // SAFETY: it is a local.
        let Request::Copy(Copy { to, pitches, .. }) = (unsafe { copy_3d(&into_array, None) }) else {
            panic!()
        };
        assert_eq!((to - start, pitches[0]), (2 * 60 + 12, [12, 60]));
    }
}
