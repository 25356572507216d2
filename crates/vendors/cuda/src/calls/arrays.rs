//! The structure in which the driver takes an array.

use gpureel_format::op::CreateArray;

use crate::sys::driver::*;

/// An operation that lacks its order, context and address, or why there can be none.
pub fn describe(descriptor: &CUDA_ARRAY3D_DESCRIPTOR, levels: u32) -> Result<CreateArray, &'static str> {
    let element_bytes = match descriptor.Format {
        _ if descriptor.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING) != 0 => {
            return Err("its array is sparse, or has its memory mapped later");
        }
        CU_AD_FORMAT_UNSIGNED_INT8 | CU_AD_FORMAT_SIGNED_INT8 => descriptor.NumChannels,
        CU_AD_FORMAT_UNSIGNED_INT16 | CU_AD_FORMAT_SIGNED_INT16 | CU_AD_FORMAT_HALF => {
            2 * descriptor.NumChannels
        }
        CU_AD_FORMAT_UNSIGNED_INT32 | CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_FLOAT => {
            4 * descriptor.NumChannels
        }
        CU_AD_FORMAT_UNORM_INT8X1 | CU_AD_FORMAT_SNORM_INT8X1 => 1,
        CU_AD_FORMAT_UNORM_INT8X2 | CU_AD_FORMAT_SNORM_INT8X2 => 2,
        CU_AD_FORMAT_UNORM_INT8X4 | CU_AD_FORMAT_SNORM_INT8X4 | CU_AD_FORMAT_UNORM_INT_101010_2 => 4,
        CU_AD_FORMAT_UNORM_INT16X1 | CU_AD_FORMAT_SNORM_INT16X1 => 2,
        CU_AD_FORMAT_UNORM_INT16X2 | CU_AD_FORMAT_SNORM_INT16X2 => 4,
        CU_AD_FORMAT_UNORM_INT16X4 | CU_AD_FORMAT_SNORM_INT16X4 => 8,
        _ => return Err("its array has a format for video or of compressed blocks"),
    };
    Ok(CreateArray {
        size: [descriptor.Width, descriptor.Height, descriptor.Depth].map(|extent| extent as u32),
        element_bytes,
        levels,
        layered: descriptor.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP) != 0,
        format: descriptor.Format,
        channels: descriptor.NumChannels,
        flags: descriptor.Flags,
        ..CreateArray::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cubes_faces_are_layers_and_a_format_for_video_is_refused() {
        let cube = CUDA_ARRAY3D_DESCRIPTOR {
            Width: 4,
            Height: 4,
            Depth: 6,
            Format: CU_AD_FORMAT_HALF,
            NumChannels: 2,
            Flags: CUDA_ARRAY3D_CUBEMAP,
        };
        assert_eq!(describe(&cube, 2).unwrap().bytes(), 4 * 6 * (16 + 4));
        assert!(describe(&CUDA_ARRAY3D_DESCRIPTOR { Format: CU_AD_FORMAT_NV12, ..cube }, 0).is_err());
    }
}
