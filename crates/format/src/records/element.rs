//! The types of the values in a tensor.

use std::fmt;

use crate::field::Field;
use crate::{Sink, Source};

code! {
    /// A type of value.
    #[non_exhaustive]
    enum Element {
        F16 = 1 "f16",
        Bf16 = 2 "bf16",
        F32 = 3 "f32",
        F64 = 4 "f64",
        I8 = 5 "i8",
        U8 = 6 "u8",
        I16 = 7 "i16",
        U16 = 8 "u16",
        I32 = 9 "i32",
        U32 = 10 "u32",
        I64 = 11 "i64",
        U64 = 12 "u64",
        /// One byte.
        Bool = 13 "bool",
        /// PyTorch's `float8_e4m3fn`. It has no infinity.
        F8e4m3 = 14 "f8e4m3",
        F8e5m2 = 15 "f8e5m2",
        /// AMD's form. It has no infinity, and the bits of -0 are its one NaN.
        F8e4m3fnuz = 16 "f8e4m3fnuz",
        /// AMD's form. It has no infinity, and the bits of -0 are its one NaN.
        F8e5m2fnuz = 17 "f8e5m2fnuz",
        /// A power of two: the scale of a block in the MX formats.
        F8e8m0 = 18 "f8e8m0",
        /// Two values of four bits in one byte.
        F4e2m1x2 = 19 "f4e2m1x2",
        /// A complex number of two `f16`.
        C32 = 20 "c32",
        /// A complex number of two `f32`.
        C64 = 21 "c64",
        /// A complex number of two `f64`.
        C128 = 22 "c128",
    }
}

impl Element {
    /// The type with this number in the format. They count from 1 with no gaps.
    pub fn numbered(number: u64) -> Option<Element> {
        Element::ALL.get(number.checked_sub(1)? as usize).copied()
    }

    /// Its size.
    pub fn bytes(self) -> usize {
        use Element::*;
        match self {
            I8 | U8 | Bool | F8e4m3 | F8e5m2 | F8e4m3fnuz | F8e5m2fnuz | F8e8m0 | F4e2m1x2 => 1,
            F16 | Bf16 | I16 | U16 => 2,
            F32 | I32 | U32 | C32 => 4,
            F64 | I64 | U64 | C64 => 8,
            C128 => 16,
        }
    }

    /// The type in which its bytes are read as plain numbers. For a complex type, that is the type of each part.
    pub fn scalar(self) -> Element {
        match self {
            Element::C32 => Element::F16,
            Element::C64 => Element::F32,
            Element::C128 => Element::F64,
            Element::Bool | Element::F4e2m1x2 => Element::U8,
            plain => plain,
        }
    }

    /// Whether each of its values is one floating-point number.
    pub fn is_float(self) -> bool {
        use Element::*;
        matches!(self, F16 | Bf16 | F32 | F64 | F8e4m3 | F8e5m2 | F8e4m3fnuz | F8e5m2fnuz | F8e8m0)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.label())
    }
}

impl std::str::FromStr for Element {
    type Err = String;

    fn from_str(name: &str) -> Result<Element, String> {
        let found = Element::ALL.iter().copied().find(|element| element.label() == name);
        found.ok_or_else(|| format!("the types are {}", Element::LABELS.join(", ")))
    }
}

/// A type from a newer writer reads as unknown.
impl<'a> Field<'a> for Option<Element> {
    fn put(&self, sink: &mut impl Sink) {
        sink.number(self.map_or(0, |element| element as u64));
    }

    fn take(source: &mut impl Source<'a>) -> Self {
        Element::numbered(source.number())
    }
}
