//! A texture's or a surface's description, as a capture stores it: little-endian words of 64 bits.
//!
//! Six are for the resource: its type, format, channels, width or length, height and pitch. A texture has 14 more for
//! its sampling, and 8 more if it has a view. Those are the fields of the driver's structures, in order.

use crate::sys::driver::*;

/// The resource's handle or address is not part of what is stored.
#[derive(Clone, Copy)]
pub struct Description {
    pub resource: CUDA_RESOURCE_DESC,
    /// `None` for a surface.
    pub sampling: Option<CUDA_TEXTURE_DESC>,
    pub view: Option<CUDA_RESOURCE_VIEW_DESC>,
}

/// A field, as a word.
trait Word {
    /// Gives its value to `change`, and takes what that gives.
    fn pass(&mut self, change: &mut impl FnMut(u64) -> u64);
}

impl Word for u32 {
    fn pass(&mut self, change: &mut impl FnMut(u64) -> u64) {
        *self = change((*self).into()) as u32;
    }
}

impl Word for usize {
    fn pass(&mut self, change: &mut impl FnMut(u64) -> u64) {
        *self = change(*self as u64) as usize;
    }
}

impl Word for f32 {
    fn pass(&mut self, change: &mut impl FnMut(u64) -> u64) {
        *self = f32::from_bits(change(self.to_bits().into()) as u32);
    }
}

impl Description {
    /// Passes each stored field through `change`, in order.
    fn pass(&mut self, mut change: impl FnMut(u64) -> u64) {
        macro_rules! pass {
            ($($field:expr),*) => {{ $($field.pass(&mut change);)* }};
        }
        pass!(self.resource.resType);
        let res = &mut self.resource.res;
        let mut none = 0u32;
        // SAFETY: the type tells which member is set.
        unsafe {
            match self.resource.resType {
                CU_RESOURCE_TYPE_LINEAR => {
                    pass!(res.linear.format, res.linear.numChannels, res.linear.sizeInBytes, none, none)
                }
                CU_RESOURCE_TYPE_PITCH2D => {
                    let rows = &mut res.pitch2D;
                    pass!(rows.format, rows.numChannels, rows.width, rows.height, rows.pitchInBytes)
                }
                _ => pass!(none, none, none, none, none),
            }
        }
        if let Some(sampling) = &mut self.sampling {
            for mode in sampling.addressMode.iter_mut() {
                pass!(mode);
            }
            pass!(sampling.filterMode, sampling.flags, sampling.maxAnisotropy, sampling.mipmapFilterMode);
            pass!(sampling.mipmapLevelBias, sampling.minMipmapLevelClamp, sampling.maxMipmapLevelClamp);
            for channel in sampling.borderColor.iter_mut() {
                pass!(channel);
            }
        }
        if let Some(view) = &mut self.view {
            pass!(view.format, view.width, view.height, view.depth);
            pass!(view.firstMipmapLevel, view.lastMipmapLevel, view.firstLayer, view.lastLayer);
        }
    }

    #[cfg(feature = "hooks")]
    pub fn encode(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.pass(|word| {
            bytes.extend(word.to_le_bytes());
            word
        });
        bytes
    }

    /// Gives `None` for a length that [`Description::encode`] would not have written.
    #[cfg(feature = "replay")]
    pub fn decode(encoded: &[u8]) -> Option<Description> {
        let (words, []) = encoded.as_chunks() else { return None };
        let parts = [6, 20, 28].iter().position(|&length| length == words.len())?;
        let mut description = Description {
            resource: Default::default(),
            sampling: (parts > 0).then(Default::default),
            view: (parts > 1).then(Default::default),
        };
        let mut words = words.iter();
        description.pass(|_| words.next().map_or(0, |&word| u64::from_le_bytes(word)));
        Some(description)
    }
}

#[cfg(all(test, feature = "hooks", feature = "replay"))]
mod tests {
    use super::*;

    fn bytes(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    #[test]
    fn each_field_has_its_word_and_no_word_becomes_a_handle() {
        let encoded = bytes(3..31);
        let decoded = Description::decode(&encoded).unwrap();
        // SAFETY: the type is 3, which is this one.
        let (rows, sampling, view) =
            (unsafe { decoded.resource.res.pitch2D }, decoded.sampling.unwrap(), decoded.view.unwrap());
        assert_eq!(
            (rows.devPtr, rows.format, rows.numChannels, rows.width, rows.pitchInBytes),
            (0, 4, 5, 6, 8)
        );
        assert_eq!(
            (sampling.addressMode, sampling.flags, sampling.borderColor[3].to_bits()),
            ([9, 10, 11], 13, 22)
        );
        assert_eq!((view.format, view.depth, view.lastLayer), (23, 26, 30));
        assert_eq!(decoded.encode(), encoded);

        let surface = Description::decode(&bytes(0..6)).unwrap();
        // SAFETY: the type is 0, which is this one.
        assert!(unsafe { surface.resource.res.array.hArray }.is_null() && surface.sampling.is_none());
        assert!([0, 47, 56, 168].iter().all(|&len| Description::decode(&encoded[..len]).is_none()));
    }
}
