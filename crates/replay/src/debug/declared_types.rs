//! The types that a kernel's signature gives to the memory that its parameters point at.

use crate::Element;

/// For each parameter in a demangled name, the type that it points at, if it is a plain pointer to a number. A pointer to
/// bytes says nothing.
pub fn of_parameters(name: &str) -> Vec<Option<Element>> {
    let Some(inside) = name.strip_suffix(')') else { return Vec::new() };
    let mut types = Vec::new();
    let mut depth = 0usize;
    let mut end = inside.len();
    for (place, character) in inside.char_indices().rev() {
        match character {
            ')' | '>' | '}' => depth += 1,
            ',' | '(' if depth == 0 => {
                types.push(pointee(&inside[place + 1..end]));
                end = place;
                if character == '(' {
                    break;
                }
            }
            '(' | '<' | '{' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    types.reverse();
    types
}

fn pointee(parameter: &str) -> Option<Element> {
    let (pointee, qualifiers) = parameter.split_once('*')?;
    if qualifiers.contains(['*', '>', ')']) {
        return None;
    }
    let words =
        Vec::from_iter(pointee.split_whitespace().filter(|&word| word != "const" && word != "volatile"));
    Some(match &*words.join(" ") {
        "float" | "float2" | "float4" => Element::F32,
        "double" | "double2" => Element::F64,
        "__half" | "__half2" | "_Float16" | "half" | "c10::Half" => Element::F16,
        "__nv_bfloat16" | "__nv_bfloat162" | "__hip_bfloat16" | "hip_bfloat16" | "c10::BFloat16" => {
            Element::Bf16
        }
        "int" => Element::I32,
        "unsigned int" => Element::U32,
        "long" | "long long" => Element::I64,
        "unsigned long" | "unsigned long long" => Element::U64,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_pointers_to_numbers_have_a_type() {
        let name = "void k<pair<int, float*>, 2>(float const*, View<int*, 3>, __half* restrict, float**, char*, int, \
                    main::{lambda(int, int)#1}, unsigned int*)";
        let expected =
            [Some(Element::F32), None, Some(Element::F16), None, None, None, None, Some(Element::U32)];
        assert_eq!(of_parameters(name), expected);
        assert_eq!(of_parameters("triton_poi_fused_0"), []);
    }
}
