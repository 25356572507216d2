//! Reaches arrays through the addresses that a capture gives them.

use std::ops::Range;
use std::ptr::null_mut;

use gpureel_format::{BLOCK_BYTES, Levels, Patch};

use crate::Driver;
use crate::driver::{Result, cu, is_fault};
use crate::sys::driver::*;

/// The driver's copies that together make a patch.
pub fn copies(levels: &Levels, patch: Patch) -> Vec<CUDA_MEMCPY3D> {
    let copy = |Patch { sides, row_bytes, rows }| {
        let [to, from] = sides.map(|(address, pitch)| match levels.at(address) {
            Some((level, array)) => (
                CU_MEMORYTYPE_ARRAY,
                array as CUarray,
                0,
                level.position(address).map(|index| index as usize),
                0,
            ),
            None => (CU_MEMORYTYPE_UNIFIED, null_mut(), address, [0; 3], pitch as usize),
        });
        let mut copy = CUDA_MEMCPY3D::default();
        let rows = rows as usize;
        (
            copy.dstMemoryType,
            copy.dstArray,
            copy.dstDevice,
            [copy.dstXInBytes, copy.dstY, copy.dstZ],
            copy.dstPitch,
        ) = to;
        (
            copy.srcMemoryType,
            copy.srcArray,
            copy.srcDevice,
            [copy.srcXInBytes, copy.srcY, copy.srcZ],
            copy.srcPitch,
        ) = from;
        CUDA_MEMCPY3D {
            WidthInBytes: row_bytes as usize,
            Height: rows,
            Depth: 1,
            srcHeight: rows,
            dstHeight: rows,
            ..copy
        }
    };
    patch.rectangles(|address| levels.at(address).map(|found| found.0)).into_iter().map(copy).collect()
}

/// Puts copies in a stream. One whose pitch the driver refuses goes row by row.
///
/// # Safety
/// Their arrays and the stream are live, and their other sides are memory that lasts until they end.
pub unsafe fn issue(driver: &Driver, copies: &[CUDA_MEMCPY3D], stream: CUstream) -> Result<()> {
    // SAFETY: the stream and each copy's array are live, and its other side lasts until the copy ends.
    let issue = |copy: &CUDA_MEMCPY3D| unsafe { cu!(driver, cuMemcpy3DAsync_v2(copy, stream)) };
    copies.iter().try_for_each(|copy| match issue(copy) {
        Err(error) if copy.Height > 1 && !is_fault(error.code) => {
            (0..copy.Height).try_for_each(|row| issue(&one_row(*copy, row)))
        }
        outcome => outcome,
    })
}

fn one_row(mut copy: CUDA_MEMCPY3D, row: usize) -> CUDA_MEMCPY3D {
    for (kind, y, address, pitch) in [
        (copy.dstMemoryType, &mut copy.dstY, &mut copy.dstDevice, &mut copy.dstPitch),
        (copy.srcMemoryType, &mut copy.srcY, &mut copy.srcDevice, &mut copy.srcPitch),
    ] {
        match kind {
            CU_MEMORYTYPE_ARRAY => *y += row,
            _ => *address += (row * std::mem::replace(pitch, copy.WidthInBytes)) as u64,
        }
    }
    CUDA_MEMCPY3D { Height: 1, ..copy }
}

/// Fills part of an array, for which the driver has no call, and waits for the stream.
///
/// # Safety
/// The range is of an array whose `copies` come from [`copies()`]. It and the stream are live.
pub unsafe fn fill(
    driver: &Driver,
    copies: impl Fn(Patch) -> Vec<CUDA_MEMCPY3D>,
    (range, byte): (Range<u64>, u8),
    stream: CUstream,
) -> Result<()> {
    let source = vec![byte; BLOCK_BYTES.min((range.end - range.start) as usize)];
    let piece =
        |start| Patch::linear(start, source.as_ptr() as u64, (range.end - start).min(BLOCK_BYTES as u64));
    // SAFETY: the array and the stream are live. The source lasts until the stream has finished with it.
    unsafe {
        let issued = range
            .clone()
            .step_by(BLOCK_BYTES)
            .try_for_each(|start| issue(driver, &copies(piece(start)), stream));
        cu!(driver, cuStreamSynchronize(stream)).and(issued)
    }
}

#[cfg(test)]
mod tests {
    use gpureel_format::Level;

    use super::*;

    #[test]
    fn a_copy_names_an_array_by_position_and_other_memory_by_address() {
        let mut levels = Levels::default();
        levels.add(Level { address: 1000, element_bytes: 2, row_bytes: 10, rows: 4, slices: 3 }, 77);
        let patch = Patch { sides: [(1052, 10), (500, 32)], row_bytes: 6, rows: 4 };
        let told = |copy: &CUDA_MEMCPY3D| {
            assert_eq!((copy.dstMemoryType, copy.dstArray as usize), (CU_MEMORYTYPE_ARRAY, 77));
            assert_eq!((copy.srcMemoryType, copy.WidthInBytes, copy.Depth), (CU_MEMORYTYPE_UNIFIED, 6, 1));
            ([copy.dstXInBytes, copy.dstY, copy.dstZ], copy.srcDevice, copy.srcPitch, copy.Height)
        };
        let copies = copies(&levels, patch);
        assert_eq!(
            Vec::from_iter(copies.iter().map(told)),
            [([2, 1, 1], 500, 32, 3), ([2, 0, 2], 596, 32, 1)]
        );
        assert_eq!(told(&one_row(copies[0], 2)), ([2, 3, 1], 564, 6, 1));

        assert!(levels.at(1119).is_some() && levels.at(1120).is_none());
        levels.remove(&(1000..1120));
        assert!(levels.at(1000).is_none());
    }
}
