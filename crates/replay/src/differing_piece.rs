//! Says which value differs, in which tensor, and by what.

use gpureel_analysis::Tensors;
use gpureel_format::Element;
use gpureel_format::event::Tensor;

use crate::{DifferingValue, guess};

/// Some bytes of device memory that are not what they should be.
pub struct DifferingPiece<'a> {
    pub address: u64,
    /// `None` if only their hash is known.
    pub recorded: Option<&'a [u8]>,
    pub arrived: &'a [u8],
}

impl DifferingPiece<'_> {
    /// The tensor that holds all of it.
    pub fn holder<'t>(&self, tensors: &'t Tensors<'_>) -> Option<&'t Tensor> {
        let tensor = tensors.at(self.address)?;
        (self.arrived.len() as u64 <= tensor.bytes - (self.address - tensor.address)).then_some(tensor)
    }

    /// The first value that differs. It is read as the `chosen` type, or else as its tensor's, or else as it looks.
    pub fn first_value(&self, tensors: Option<&Tensors<'_>>, chosen: Option<Element>) -> DifferingValue {
        let Some(recorded) = self.recorded else {
            let tensor = tensors.and_then(|tensors| Some(tensors.describe(self.holder(tensors)?)));
            return DifferingValue { tensor, ..DifferingValue::default() };
        };
        let byte =
            recorded.iter().zip(self.arrived).take_while(|(recorded, arrived)| recorded == arrived).count();
        let place = tensors.and_then(|tensors| tensors.place_of(self.address.saturating_add(byte as u64)));
        let known = place.as_ref().and_then(|place| place.tensor.dtype);
        let dtype = chosen.or(known).or_else(|| guess::float_type(recorded));

        let spell = |bytes: &[u8]| {
            let width = dtype?.bytes();
            let offset = place.as_ref().map_or(byte as u64, |place| place.offset);
            let start = byte.checked_sub((offset % width as u64) as usize)?;
            Some(dtype?.spell(bytes.get(start..start + width)?).join(" + i·"))
        };
        let (expected, actual) = (spell(recorded), spell(self.arrived));
        let (tensor, element) = place.map(|place| (place.tensor, place.element)).unzip();
        DifferingValue { tensor, element: element.flatten(), dtype, expected, actual }
    }
}
