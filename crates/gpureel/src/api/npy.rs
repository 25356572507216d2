//! Saves device memory in version 1.0 of NumPy's format.

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, anyhow};
use gpureel_output::{OutputFile, Request};
use gpureel_replay::{Element, Stepper};

use super::error::cannot_write;

const MAGIC_AND_VERSION: &[u8] = b"\x93NUMPY\x01\x00";
/// With the magic, the version and this number before it, the header fills 128 bytes.
const HEADER_BYTES: u16 = 118;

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

/// NumPy has no bf16, so that is widened to f32.
pub fn save(stepper: &mut Stepper<'_>, values: Values, path: &Path) -> anyhow::Result<()> {
    let Values { element, count, .. } = values;
    let stored = if element == Element::Bf16 { Element::F32 } else { element };
    let kind = &stored.to_string()[..1];
    let header =
        format!("{{'descr': '<{kind}{}', 'fortran_order': False, 'shape': ({count},), }}", stored.bytes());
    let header = format!("{header:width$}\n", width = usize::from(HEADER_BYTES) - 1);

    let output = match OutputFile::reserve(&Request::new(path, false)) {
        Err(gpureel_output::Error::Exists) => Err(anyhow!("it exists; name another file")),
        reserved => reserved.map_err(Into::into),
    };
    let output = output.with_context(|| cannot_write(path))?;
    let mut out = BufWriter::new(output.file());
    let mut written =
        out.write_all(&[MAGIC_AND_VERSION, &HEADER_BYTES.to_le_bytes(), header.as_bytes()].concat());
    stepper.read(values.range(), |piece| {
        if written.is_ok() {
            written = match element {
                Element::Bf16 => {
                    piece.chunks(2).try_for_each(|half| out.write_all(&[0, 0, half[0], half[1]]))
                }
                _ => out.write_all(piece),
            };
        }
    })?;
    written.and_then(|()| out.flush()).with_context(|| cannot_write(path))?;
    drop(out);
    output.commit().with_context(|| cannot_write(path))
}
