//! Saves device memory in version 1.0 of NumPy's format.

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, anyhow};
use gpureel_analysis::TensorPlace;
use gpureel_output::{OutputFile, Request};
use gpureel_replay::{Element, Stepper};

use crate::api::Array;
use crate::api::error::cannot_write;

const MAGIC_AND_VERSION: &[u8] = b"\x93NUMPY\x01\x00";
/// With the magic, the version and its length before it, the header fills a multiple of this.
const ALIGNMENT: usize = 128;

/// Consecutive values in device memory.
#[derive(Clone, Copy)]
pub struct Values {
    pub address: u64,
    pub element: Element,
    pub count: u64,
}

impl Values {
    pub fn range(self) -> Range<u64> {
        self.address..self.address.saturating_add(self.count.saturating_mul(self.element.bytes() as u64))
    }
}

/// A type as NumPy writes it, and whether its values have to be [`widened`] to be of that type.
pub fn descriptor(element: Element) -> (String, bool) {
    use Element::*;
    let kind = match element {
        F16 | F32 | F64 => 'f',
        I8 | I16 | I32 | I64 => 'i',
        C64 | C128 => 'c',
        Bool => 'b',
        C32 => return ("<c8".into(), true),
        _ if element.is_float() => return ("<f4".into(), true),
        _ => 'u',
    };
    (format!("<{kind}{}", element.bytes()), false)
}

/// Each value as an f32.
pub fn widened(element: Element, bytes: &[u8]) -> Vec<u8> {
    element.values(bytes).flat_map(|value| (value as f32).to_le_bytes()).collect()
}

fn header(descriptor: &str, shape: &[u64]) -> anyhow::Result<Vec<u8>> {
    let extents = String::from_iter(shape.iter().map(|extent| format!("{extent},")));
    let text = format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': ({extents}), }}");
    let before = MAGIC_AND_VERSION.len() + size_of::<u16>();
    let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let length_bytes = u16::try_from(length).context("it has too many dimensions")?.to_le_bytes();
    Ok([MAGIC_AND_VERSION, &length_bytes, format!("{text:0$}\n", length - 1).as_bytes()].concat())
}

/// Values that are the whole of the tensor at a `place` are saved in its shape.
pub fn save(
    stepper: &mut Stepper<'_>,
    values: Values,
    place: Option<&TensorPlace>,
    path: &Path,
) -> anyhow::Result<()> {
    let Values { element, count, .. } = values;
    let (descriptor, is_widened) = descriptor(element);
    let output = match OutputFile::reserve(&Request::new(path, false)) {
        Err(gpureel_output::Error::Exists) => Err(anyhow!("it exists; name another file")),
        reserved => reserved.map_err(Into::into),
    };
    let output = output.with_context(|| cannot_write(path))?;
    let mut out = BufWriter::new(output.file());
    let mut written = Ok(());
    let mut write = |bytes: &[u8], is_widened: bool| {
        if written.is_ok() {
            written = if is_widened { out.write_all(&widened(element, bytes)) } else { out.write_all(bytes) };
        }
    };
    let range = values.range();
    let is_whole = |place: &&TensorPlace| {
        place.offset == 0
            && place.tensor.dtype == Some(element)
            && place.tensor.used_bytes() == Some(range.end - range.start)
    };
    if let Some(place) = place.filter(is_whole) {
        let mut memory = Vec::new();
        stepper.read(range, |piece| memory.extend_from_slice(piece))?;
        let Array { shape, bytes, .. } = Array::of(memory, Some(place));
        write(&header(&descriptor, &shape.unwrap_or(vec![count]))?, false);
        write(&bytes, is_widened);
    } else {
        write(&header(&descriptor, &[count])?, false);
        stepper.read(range, |piece| write(piece, is_widened))?;
    }
    written.and_then(|()| out.flush()).with_context(|| cannot_write(path))?;
    drop(out);
    output.commit().with_context(|| cannot_write(path))
}
