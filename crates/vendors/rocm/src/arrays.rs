//! The structures in which HIP takes arrays, copies with them, and textures. They are the same in ROCm 5 to 7.

use gpureel_format::Level;

use crate::api::{Hip, Raw, Status, checked};

/// `HIP_ARRAY3D_DESCRIPTOR`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Shape {
    pub size: [u64; 3],
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

/// `hipPitchedPtr`
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PitchedPointer {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Side3D {
    pub array: Raw,
    /// In an array, the first counts elements.
    pub position: [u64; 3],
    pub pointer: PitchedPointer,
}

/// `hipMemcpy3DParms`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Copy3D {
    pub from: Side3D,
    pub to: Side3D,
    /// If either side is an array, the first counts its elements.
    pub extent: [u64; 3],
    pub kind: u32,
}

/// Whole elements within one slice of an array.
#[derive(Clone, Copy)]
pub struct Rectangle {
    pub array: (Level, Raw),
    pub address: u64,
    pub row_bytes: u64,
    pub rows: u64,
}

impl Rectangle {
    /// Copies it to or from rows that lie together. If those are not pageable, they must begin their allocation:
    /// that is where ROCm 5.2 looks for them, whatever it is told.
    ///
    /// # Safety
    /// The array and the stream are live, and the rows last until the copy ends.
    pub unsafe fn copy(self, hip: &Hip, rows_at: u64, is_source: bool, stream: Raw) -> Result<(), Status> {
        const BY_ADDRESS: u32 = 4;
        const INVALID_VALUE: Status = 1;
        let Rectangle { array: (level, array), address, row_bytes, rows } = self;
        let [x, y, z] = level.position(address);
        if [x, row_bytes].iter().any(|bytes| !bytes.is_multiple_of(level.element_bytes)) {
            return Err(INVALID_VALUE);
        }
        let pointer = PitchedPointer { address: rows_at, pitch: row_bytes, width: row_bytes, height: rows };
        let at = |y, z| {
            let own = Side3D { array, position: [x / level.element_bytes, y, z], ..Side3D::default() };
            let other = Side3D { pointer, ..Side3D::default() };
            let (from, to) = if is_source { (own, other) } else { (other, own) };
            let copy =
                Copy3D { from, to, extent: [row_bytes / level.element_bytes, rows, 1], kind: BY_ADDRESS };
            // SAFETY: `copy` is a local, the array and the stream are live, and the rows last until the copy ends.
            checked(unsafe { hip.hipMemcpy3DAsync(&raw const copy, stream) })
        };
        match at(y, z) {
            // ROCm 5 takes the layers of a one-dimensional array for its rows.
            Err(INVALID_VALUE) if level.rows == 1 && z > 0 => at(z, 0),
            outcome => outcome,
        }
    }
}

/// `hipResourceDesc`
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resource {
    pub kind: u32,
    /// An array's handle, or an address.
    pub target: u64,
    /// The bits in each of four channels, and what they mean. An array has none of this or of what follows.
    pub channels: [u32; 5],
    /// A length in bytes, or else a width, a height and a pitch.
    pub size: [u64; 3],
}

impl Resource {
    #[cfg(feature = "replay")]
    pub const ARRAY: u32 = 0;
    pub const LINEAR: u32 = 2;
    pub const PITCHED: u32 = 3;
}

/// `hipTextureDesc`, whose fields all have 32 bits.
pub type Sampling = [u32; 16];

/// `hipResourceViewDesc`
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// 0 if there is no view.
    pub format: u32,
    pub size: [u64; 3],
    pub levels_and_layers: [u32; 4],
}

/// A texture or a surface, as a capture stores it: little-endian words of 64 bits. Nine are the fields of the resource
/// but for its target, and a texture has the 16 of its sampling and the 8 of its view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description {
    pub resource: Resource,
    /// `None` for a surface.
    pub texture: Option<(Sampling, View)>,
}

impl Description {
    /// How much of the object is for kernels to read: the image's descriptor, and then a sampler's.
    pub fn descriptor_bytes(&self) -> u32 {
        if self.texture.is_some() { 80 } else { 48 }
    }

    /// Members of the resource that its kind does not have are stored as zeros.
    #[cfg(feature = "hooks")]
    pub fn encode(&self) -> Vec<u8> {
        let Resource { kind, channels, size, .. } = self.resource;
        let (channels, size) = match kind {
            Resource::PITCHED => (channels, size),
            Resource::LINEAR => (channels, [size[0], 0, 0]),
            _ => Default::default(),
        };
        let mut words = Vec::from_iter([kind].into_iter().chain(channels).map(u64::from).chain(size));
        if let Some((sampling, view)) = self.texture {
            words.extend(sampling.into_iter().chain([view.format]).map(u64::from).chain(view.size));
            words.extend(view.levels_and_layers.map(u64::from));
        }
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    /// Gives `None` for a length that [`Description::encode`] would not have written.
    #[cfg(feature = "replay")]
    pub fn decode(encoded: &[u8]) -> Option<Description> {
        use std::array::from_fn;
        let (words, []) = encoded.as_chunks() else { return None };
        let is_texture = [9, 33].iter().position(|&length| length == words.len())? == 1;
        let wide = |at: usize| u64::from_le_bytes(words[at]);
        let narrow = |at: usize| wide(at) as u32;
        let channels = from_fn(|index| narrow(1 + index));
        let size = from_fn(|index| wide(6 + index));
        let texture = is_texture.then(|| {
            let size = from_fn(|index| wide(26 + index));
            let levels_and_layers = from_fn(|index| narrow(29 + index));
            (from_fn(|index| narrow(9 + index)), View { format: narrow(25), size, levels_and_layers })
        });
        Some(Description { resource: Resource { kind: narrow(0), target: 0, channels, size }, texture })
    }
}

#[cfg(all(test, feature = "hooks", feature = "replay"))]
mod tests {
    use super::*;

    #[test]
    fn each_field_has_its_word_and_no_word_becomes_a_handle() {
        let encoded = Vec::from_iter((3..36u64).flat_map(u64::to_le_bytes));
        let resource = Resource { kind: 3, target: 0, channels: [4, 5, 6, 7, 8], size: [9, 10, 11] };
        let view = View { format: 28, size: [29, 30, 31], levels_and_layers: [32, 33, 34, 35] };
        let texture =
            Description { resource, texture: Some((std::array::from_fn(|index| 12 + index as u32), view)) };
        assert_eq!((Description::decode(&encoded), &texture.encode()), (Some(texture), &encoded));

        let surface = Description { resource: Resource { kind: 0, target: 1, ..resource }, texture: None };
        assert_eq!(surface.encode(), [0; 72]);
        assert!([0, 71, 80, 256].iter().all(|&len| Description::decode(&encoded[..len]).is_none()));
    }
}
