//! A buffer's values, printed or saved for NumPy.

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use gpureel_output::{OutputFile, Request};
use gpureel_replay::{Backend, Element, Replay};

const MOST_PRINTED: u64 = 1 << 16;
const IN_A_LINE: usize = 8;

/// Some values in memory.
#[derive(Clone, Copy)]
pub struct Selection {
    address: u64,
    pub element: Element,
    pub count: u64,
}

impl Selection {
    /// Takes a type and a count from `words`, in either order. The count is at most what `rest` holds, unless
    /// the user gives it: a tensor can run on from one mapping into the next.
    pub fn new(rest: Range<u64>, words: &[&str], usual_count: Option<u64>) -> anyhow::Result<Selection> {
        let (mut element, mut count) = (Element::F32, None);
        for word in words {
            match word.parse() {
                Ok(number) => count = Some(number),
                Err(_) => {
                    element = word.parse().map_err(|why| anyhow!("{word} is no count and no type; {why}"))?
                }
            }
        }
        let held = (rest.end - rest.start) / element.bytes() as u64;
        Ok(Selection {
            address: rest.start,
            element,
            count: count.unwrap_or(held.min(usual_count.unwrap_or(held))),
        })
    }

    fn range(self) -> Range<u64> {
        self.address..self.address.saturating_add(self.count.saturating_mul(self.element.bytes() as u64))
    }
}

pub fn lines<B: Backend>(replay: &mut Replay<'_, B>, selection: Selection) -> anyhow::Result<Vec<String>> {
    ensure!(selection.count <= MOST_PRINTED, "at most {MOST_PRINTED} values are printed; `save` takes more");
    let (element, mut bytes) = (selection.element, Vec::new());
    replay.read(selection.range(), |piece| bytes.extend_from_slice(piece))?;
    let values: Vec<_> = match element {
        Element::F64 => element.values(&bytes).map(|it| format!("{it:?}")).collect(),
        _ if element.is_float() => element.values(&bytes).map(|it| format!("{:?}", it as f32)).collect(),
        _ => element.integers(&bytes).map(|it| it.to_string()).collect(),
    };
    let line = |(row, values): (usize, &[String])| format!("[{}] {}", row * IN_A_LINE, values.join(" "));
    Ok(values.chunks(IN_A_LINE).enumerate().map(line).collect())
}

/// Writes version 1.0 of NumPy's format. NumPy has no bf16, so that is widened to f32.
pub fn save<B: Backend>(replay: &mut Replay<'_, B>, selection: Selection, path: &Path) -> anyhow::Result<()> {
    let Selection { element, count, .. } = selection;
    let stored = if element == Element::Bf16 { Element::F32 } else { element };
    let kind = &stored.to_string()[..1];
    let header =
        format!("{{'descr': '<{kind}{}', 'fortran_order': False, 'shape': ({count},), }}", stored.bytes());
    // With what comes before it and its newline, the header fills 128 bytes.
    let header = format!("{header:117}\n");

    let cannot_write = || format!("cannot write {}", path.display());
    let output = match OutputFile::reserve(&Request::new(path, false)) {
        Err(gpureel_output::Error::Exists) => Err(anyhow!("it exists; name another file")),
        reserved => reserved.map_err(Into::into),
    };
    let output = output.with_context(cannot_write)?;
    let mut out = BufWriter::new(output.file());
    let mut written =
        out.write_all(&[b"\x93NUMPY\x01\x00", &118u16.to_le_bytes()[..], header.as_bytes()].concat());
    replay.read(selection.range(), |piece| {
        if written.is_ok() {
            written = match element {
                Element::Bf16 => piece.chunks(2).try_for_each(|it| out.write_all(&[0, 0, it[0], it[1]])),
                _ => out.write_all(piece),
            };
        }
    })?;
    written.and_then(|()| out.flush()).with_context(cannot_write)?;
    drop(out);
    output.commit().with_context(cannot_write)
}
