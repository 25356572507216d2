//! The names that PyTorch's profiler has for the types of an operator's inputs.

use gpureel_format::Element::{self, *};

const NAMES: [(Element, &str); 22] = [
    (F16, "c10::Half"),
    (Bf16, "c10::BFloat16"),
    (F32, "float"),
    (F64, "double"),
    (I8, "signed char"),
    (U8, "unsigned char"),
    (I16, "short int"),
    (U16, "short unsigned int"),
    (I32, "int"),
    (U32, "unsigned int"),
    (I64, "long int"),
    (U64, "long unsigned int"),
    (Bool, "bool"),
    (F8e4m3, "c10::Float8_e4m3fn"),
    (F8e5m2, "c10::Float8_e5m2"),
    (F8e4m3fnuz, "c10::Float8_e4m3fnuz"),
    (F8e5m2fnuz, "c10::Float8_e5m2fnuz"),
    (F8e8m0, "c10::Float8_e8m0fnu"),
    (F4e2m1x2, "c10::Float4_e2m1fn_x2"),
    (C32, "c10::complex<c10::Half>"),
    (C64, "c10::complex<float>"),
    (C128, "c10::complex<double>"),
];

/// `None` for anything but a tensor's type.
pub fn element(name: &[u8]) -> Option<Element> {
    match name {
        // As Clang spells them.
        b"long" | b"long long" => Some(I64),
        b"short" => Some(I16),
        _ => NAMES.iter().find(|(_, known)| known.as_bytes() == name).map(|&(element, _)| element),
    }
}

/// The name for one of our own, or nothing.
pub fn name(label: &str) -> &'static str {
    NAMES.iter().find(|(element, _)| element.label() == label).map_or("", |&(_, name)| name)
}

/// The type that a collective's record names, as `c10::ScalarType` does.
pub fn of_scalar_type(name: &str) -> Option<Element> {
    let plain = [
        ("Float", F32),
        ("Double", F64),
        ("Char", I8),
        ("Byte", U8),
        ("Short", I16),
        ("Int", I32),
        ("Long", I64),
        ("Bool", Bool),
    ];
    let found = plain.into_iter().find(|&(known, _)| known == name);
    found.map(|(_, element)| element).or_else(|| element(format!("c10::{name}").as_bytes()))
}
