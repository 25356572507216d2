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
            Some((level, array)) => {
                (CU_MEMORYTYPE_ARRAY, array as CUarray, 0, level.position(address).map(|it| it as usize), 0)
            }
            None => (CU_MEMORYTYPE_UNIFIED, null_mut(), address, [0; 3], pitch as usize),
        });
        let (mut it, rows) = (CUDA_MEMCPY3D::default(), rows as usize);
        (it.dstMemoryType, it.dstArray, it.dstDevice, [it.dstXInBytes, it.dstY, it.dstZ], it.dstPitch) = to;
        (it.srcMemoryType, it.srcArray, it.srcDevice, [it.srcXInBytes, it.srcY, it.srcZ], it.srcPitch) = from;
        CUDA_MEMCPY3D {
            WidthInBytes: row_bytes as usize,
            Height: rows,
            Depth: 1,
            srcHeight: rows,
            dstHeight: rows,
            ..it
        }
    };
    patch.rectangles(|address| levels.at(address).map(|it| it.0)).into_iter().map(copy).collect()
}

/// Puts copies in a stream. One whose pitch the driver refuses goes row by row.
///
/// # Safety
/// Their arrays and the stream are live, and their other sides are memory that lasts until they end.
pub unsafe fn issue(driver: &Driver, copies: &[CUDA_MEMCPY3D], stream: CUstream) -> Result<()> {
    // SAFETY: as the caller promises.
    let issue = |copy: &CUDA_MEMCPY3D| unsafe { cu!(driver, cuMemcpy3DAsync_v2(copy, stream)) };
    copies.iter().try_for_each(|copy| match issue(copy) {
        Err(error) if copy.Height > 1 && !is_fault(error.code) => {
            (0..copy.Height).try_for_each(|row| issue(&one_row(*copy, row)))
        }
        outcome => outcome,
    })
}

fn one_row(mut it: CUDA_MEMCPY3D, row: usize) -> CUDA_MEMCPY3D {
    for (kind, y, address, pitch) in [
        (it.dstMemoryType, &mut it.dstY, &mut it.dstDevice, &mut it.dstPitch),
        (it.srcMemoryType, &mut it.srcY, &mut it.srcDevice, &mut it.srcPitch),
    ] {
        match kind {
            CU_MEMORYTYPE_ARRAY => *y += row,
            _ => *address += (row * std::mem::replace(pitch, it.WidthInBytes)) as u64,
        }
    }
    CUDA_MEMCPY3D { Height: 1, ..it }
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
    // SAFETY: as the caller promises. The source lasts until the stream has finished with it.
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
        let told = |it: &CUDA_MEMCPY3D| {
            assert_eq!((it.dstMemoryType, it.dstArray as usize), (CU_MEMORYTYPE_ARRAY, 77));
            assert_eq!((it.srcMemoryType, it.WidthInBytes, it.Depth), (CU_MEMORYTYPE_UNIFIED, 6, 1));
            ([it.dstXInBytes, it.dstY, it.dstZ], it.srcDevice, it.srcPitch, it.Height)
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
