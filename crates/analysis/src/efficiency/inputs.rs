//! What a recording says of one call of an operator.

use gpureel_format::{Element, Reel, Text};
use serde_json::Value;

pub(super) struct Inputs {
    shapes: Value,
    types: Value,
    pub settings: Value,
}

pub(super) fn numbers(list: &Value) -> Option<Vec<u64>> {
    list.as_array()?.iter().map(Value::as_u64).collect()
}

pub(super) fn elements(shape: &[u64]) -> f64 {
    shape.iter().map(|&extent| extent as f64).product()
}

impl Inputs {
    /// The texts are an operator's `detail`, `types` and `settings`. One that is not JSON says nothing.
    pub fn of(reel: &Reel, texts: [Text; 3]) -> Inputs {
        let [shapes, types, settings] =
            texts.map(|text| serde_json::from_slice(reel.bytes(text)).unwrap_or_default());
        Inputs { shapes, types, settings }
    }

    pub fn count(&self) -> usize {
        self.shapes.as_array().map_or(0, Vec::len)
    }

    /// It is empty for a number, and for anything else that is no tensor.
    pub fn shape(&self, place: usize) -> Option<Vec<u64>> {
        numbers(&self.shapes[place])
    }

    pub fn element(&self, place: usize) -> Option<Element> {
        self.types[place].as_str()?.parse().ok()
    }

    /// The size of an input that is a tensor.
    pub fn bytes(&self, place: usize) -> Option<f64> {
        Some(elements(&self.shape(place)?) * self.element(place)?.bytes() as f64)
    }

    pub fn setting(&self, place: usize) -> &Value {
        &self.settings[place.to_string()]
    }
}
