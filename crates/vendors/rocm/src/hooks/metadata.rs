//! What a code object says of its kernels, in the MessagePack note that versions 3 and later have.

use std::collections::HashMap;
use std::ops::Range;

use gpureel_format::op::Parameter;
use object::elf::{FileHeader64, PT_NOTE};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rmpv::Value;

const NT_AMDGPU_METADATA: u32 = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    /// The parameters that the program passes. The runtime fills in the hidden ones, and does so again in a
    /// replay.
    pub parameters: Vec<Parameter>,
    pub registers: u32,
    pub static_shared_bytes: u32,
}

/// Each kernel, by the name of its descriptor's symbol.
pub fn kernels(image: &[u8]) -> Option<HashMap<String, Description>> {
    let header = FileHeader64::<LittleEndian>::parse(image).ok()?;
    let mut kernels = HashMap::new();
    for segment in header
        .program_headers(LittleEndian, image)
        .ok()?
        .iter()
        .filter(|segment| segment.p_type(LittleEndian) == PT_NOTE)
    {
        for note in segment.notes(LittleEndian, image).ok()??.map_while(Result::ok) {
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian) == NT_AMDGPU_METADATA {
                let root = rmpv::decode::read_value(&mut note.desc()).ok()?;
                kernels.extend(root["amdhsa.kernels"].as_array()?.iter().filter_map(describe));
            }
        }
    }
    Some(kernels)
}

/// A kernel descriptor's symbol, and where the machine code lies from that descriptor once both are loaded.
pub fn code_from_descriptor(image: &[u8]) -> Option<(String, Range<i64>)> {
    let file = ElfFile64::<LittleEndian>::parse(image).ok()?;
    let descriptor =
        file.dynamic_symbols().find(|symbol| symbol.name().is_ok_and(|name| name.ends_with(".kd")))?;
    let text = file.section_by_name(".text")?;
    let start = text.address().wrapping_sub(descriptor.address()) as i64;
    Some((descriptor.name().ok()?.into(), start..start.checked_add_unsigned(text.size())?))
}

fn describe(kernel: &Value) -> Option<(String, Description)> {
    let number = |value: &Value| value.as_u64().unwrap_or(0) as u32;
    let arguments = kernel[".args"].as_array().map_or(&[][..], Vec::as_slice).iter();
    let explicit = arguments
        .filter(|argument| !argument[".value_kind"].as_str().unwrap_or_default().starts_with("hidden_"));
    let description = Description {
        name: kernel[".name"].as_str()?.to_owned(),
        parameters: explicit
            .map(|argument| Parameter {
                offset: number(&argument[".offset"]),
                bytes: number(&argument[".size"]),
            })
            .collect(),
        registers: number(&kernel[".vgpr_count"]),
        static_shared_bytes: number(&kernel[".group_segment_fixed_size"]),
    };
    Some((kernel[".symbol"].as_str()?.to_owned(), description))
}
