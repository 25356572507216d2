//! The program's arrays. They are known here, so that a copy that names one reads as any other copy does.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard};

use gpureel_format::op::CreateArray;
use gpureel_format::{ARRAY_ADDRESSES, Level};
use gpureel_tracker::{Pitched, Raw, lock};

use crate::arrays::Levels;
use crate::sys::driver::*;

/// Never held across a call to the driver.
pub fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    lock(&KNOWN)
}

#[derive(Default)]
pub struct Known {
    pub levels: Levels,
    /// By the handle that the program destroys.
    wholes: HashMap<Raw, CreateArray>,
    /// By each handle that a copy can name.
    parts: HashMap<Raw, Level>,
    /// How many addresses have been given out. None is given twice.
    used: u64,
}

impl Known {
    /// Gives an array its addresses, if any are left.
    pub fn add(&mut self, whole: Raw, made: CreateArray, levels: &[CUarray]) -> Option<CreateArray> {
        /// A gap after each keeps a copy from seeming to run on into the next.
        const SPACING: u64 = 1 << 16;
        let made = CreateArray { address: ARRAY_ADDRESSES.start + self.used, ..made };
        if made.range().end > ARRAY_ADDRESSES.end {
            return None;
        }
        self.used += (made.bytes() + 1).next_multiple_of(SPACING);
        self.wholes.insert(whole, made);
        for (level, &handle) in made.each_level().zip(levels) {
            self.levels.add(level, handle);
            self.parts.insert(handle as Raw, level);
        }
        Some(made)
    }

    /// The program has been given a handle of one level.
    pub fn name_level(&mut self, handle: CUarray, whole: Raw, level: u32) {
        let level = self.whole(whole).and_then(|it| it.each_level().nth(level as usize));
        self.parts.extend(level.map(|it| (handle as Raw, it)));
    }

    pub fn remove(&mut self, whole: Raw) -> Option<CreateArray> {
        let made = self.wholes.remove(&whole)?;
        self.levels.remove(&made.range());
        match made.levels {
            0 => drop(self.parts.remove(&whole)),
            _ => self.parts.retain(|_, it| !made.range().contains(&it.address)),
        }
        Some(made)
    }

    pub fn whole(&self, handle: Raw) -> Option<CreateArray> {
        self.wholes.get(&handle).copied()
    }

    pub fn level(&self, handle: CUarray) -> Option<Level> {
        self.parts.get(&(handle as Raw)).copied()
    }
}

/// A level, as one side of a copy.
pub fn side(level: Level, position: [u64; 3]) -> Pitched {
    Pitched { base: level.address, position, pitch: level.row_bytes, rows_in_slice: level.rows }
}

/// An operation that lacks its order, context and address, or why there can be none.
pub fn describe(it: &CUDA_ARRAY3D_DESCRIPTOR, levels: u32) -> Result<CreateArray, &'static str> {
    let element_bytes = match it.Format {
        _ if it.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING) != 0 => {
            return Err("its array is sparse, or has its memory mapped later");
        }
        CU_AD_FORMAT_UNSIGNED_INT8 | CU_AD_FORMAT_SIGNED_INT8 => it.NumChannels,
        CU_AD_FORMAT_UNSIGNED_INT16 | CU_AD_FORMAT_SIGNED_INT16 | CU_AD_FORMAT_HALF => 2 * it.NumChannels,
        CU_AD_FORMAT_UNSIGNED_INT32 | CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_FLOAT => 4 * it.NumChannels,
        CU_AD_FORMAT_UNORM_INT8X1 | CU_AD_FORMAT_SNORM_INT8X1 => 1,
        CU_AD_FORMAT_UNORM_INT8X2 | CU_AD_FORMAT_SNORM_INT8X2 => 2,
        CU_AD_FORMAT_UNORM_INT8X4 | CU_AD_FORMAT_SNORM_INT8X4 | CU_AD_FORMAT_UNORM_INT_101010_2 => 4,
        CU_AD_FORMAT_UNORM_INT16X1 | CU_AD_FORMAT_SNORM_INT16X1 => 2,
        CU_AD_FORMAT_UNORM_INT16X2 | CU_AD_FORMAT_SNORM_INT16X2 => 4,
        CU_AD_FORMAT_UNORM_INT16X4 | CU_AD_FORMAT_SNORM_INT16X4 => 8,
        _ => return Err("its array has a format for video or of compressed blocks"),
    };
    Ok(CreateArray {
        size: [it.Width, it.Height, it.Depth].map(|it| it as u32),
        element_bytes,
        levels,
        layered: it.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP) != 0,
        format: it.Format,
        channels: it.NumChannels,
        flags: it.Flags,
        ..CreateArray::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_that_is_used_again_gets_new_addresses() {
        let cube = CUDA_ARRAY3D_DESCRIPTOR {
            Width: 4,
            Height: 4,
            Depth: 6,
            Format: CU_AD_FORMAT_HALF,
            NumChannels: 2,
            Flags: CUDA_ARRAY3D_CUBEMAP,
        };
        let (mut known, made) = (Known::default(), describe(&cube, 2).unwrap());
        let first = known.add(7, made, &[8 as _, 9 as _]).unwrap();
        assert_eq!(first.bytes(), 4 * 6 * (16 + 4));
        known.name_level(10 as _, 7, 1);
        assert_eq!(known.level(10 as _).map(|it| it.address), Some(first.address + 4 * 6 * 16));

        assert_eq!(known.remove(7), Some(first));
        assert!(known.level(10 as _).is_none() && known.levels.at(first.address).is_none());
        assert!(known.add(7, made, &[]).unwrap().address > first.range().end);
        assert!(known.add(11, CreateArray { size: [1 << 16; 3], ..made }, &[]).is_none());
        assert!(describe(&CUDA_ARRAY3D_DESCRIPTOR { Format: CU_AD_FORMAT_NV12, ..cube }, 0).is_err());
    }
}
