//! Copies and fills whose bytes lie in rows.

use gpureel_format::op::Fill;
use gpureel_format::{Extent, Rows};

use crate::{Backend, BackendError, End, Side};

type Result = std::result::Result<(), BackendError>;

/// Does some rows at once if the driver will, and else one by one: drivers limit pitches and their alignment.
fn by_rows<B>(
    backend: &mut B,
    rows: u64,
    all: impl FnOnce(&mut B) -> Result,
    mut one: impl FnMut(&mut B, u64) -> Result,
) -> Result {
    match (rows > 1).then(|| all(backend)) {
        None | Some(Err(BackendError::Refused(_))) => (0..rows).try_for_each(|row| one(backend, row)),
        Some(outcome) => outcome,
    }
}

pub fn copy<B: Backend>(backend: &mut B, stream: &B::Stream, to: Side, from: Side, block: Rows) -> Result {
    let Rows { row_bytes, rows, .. } = block;
    let one = |backend: &mut B, row: u64| {
        let staged = |start: usize, pitch: u64| {
            let start = start + (row * pitch) as usize;
            start..start + row_bytes as usize
        };
        match (to.0, from.0) {
            (End::Device(a), End::Device(b)) => {
                backend.copy(stream, a + row * to.1, b + row * from.1, row_bytes)
            }
            (End::Device(a), End::Staging(b)) => backend.upload(stream, a + row * to.1, staged(b, from.1)),
            (End::Staging(a), End::Device(b)) => backend.download(stream, staged(a, to.1), b + row * from.1),
            (End::Staging(_), End::Staging(_)) => Ok(()),
        }
    };
    by_rows(backend, rows, |backend| backend.copy_rows(stream, to, from, row_bytes, rows), one)
}

pub fn fill<B: Backend>(backend: &mut B, stream: &B::Stream, fill: &Fill) -> Result {
    let Some(rows) = Extent::of_fill(fill).bytes.checked_div(fill.row_bytes) else {
        return backend.fill(stream, fill);
    };
    let count = fill.row_bytes / u64::from(fill.width);
    let one = |backend: &mut B, row| {
        backend.fill(stream, &Fill { address: fill.address + row * fill.pitch, count, ..*fill })
    };
    by_rows(backend, rows, |backend| backend.fill_rows(stream, fill, rows), one)
}
