//! Copies and memsets whose bytes lie in rows.

use gpureel_format::op::Fill;
use gpureel_format::{Extent, Rows};

use crate::{Backend, BackendError, End, Side};

type Result = std::result::Result<(), BackendError>;

/// Does all rows in one call if the driver will, and else one by one: drivers limit pitches and their alignment.
fn at_once_or_row_by_row<B>(
    backend: &mut B,
    rows: u64,
    all_rows: impl FnOnce(&mut B) -> Result,
    mut one_row: impl FnMut(&mut B, u64) -> Result,
) -> Result {
    if rows > 1 {
        match all_rows(backend) {
            Err(BackendError::Refused(_)) => {}
            outcome => return outcome,
        }
    }
    (0..rows).try_for_each(|row| one_row(backend, row))
}

/// Copies a block of rows, within device memory or between it and the staging buffer.
pub fn copy<B: Backend>(backend: &mut B, stream: &B::Stream, to: Side, from: Side, block: Rows) -> Result {
    let Rows { row_bytes, rows, .. } = block;
    let staged_row = |start: usize| start..start + row_bytes as usize;
    let all_rows = |backend: &mut B| backend.copy_rows(stream, to, from, row_bytes, rows);
    let one_row = |backend: &mut B, row: u64| match (start_of_row(to, row), start_of_row(from, row)) {
        (End::Device(to), End::Device(from)) => backend.copy(stream, to, from, row_bytes),
        (End::Device(to), End::Staging(from)) => backend.upload(stream, to, staged_row(from)),
        (End::Staging(to), End::Device(from)) => backend.download(stream, staged_row(to), from),
        (End::Staging(_), End::Staging(_)) => Ok(()),
    };
    at_once_or_row_by_row(backend, rows, all_rows, one_row)
}

fn start_of_row((first_row, pitch): Side, row: u64) -> End {
    match first_row {
        End::Device(address) => End::Device(address + row * pitch),
        End::Staging(offset) => End::Staging(offset + (row * pitch) as usize),
    }
}

/// Sets memory that is contiguous or lies in rows.
pub fn memset<B: Backend>(backend: &mut B, stream: &B::Stream, memset: &Fill) -> Result {
    if memset.row_bytes == 0 {
        return backend.fill(stream, memset);
    }
    let rows = Extent::of_fill(memset).bytes / memset.row_bytes;
    let values_per_row = memset.row_bytes / u64::from(memset.width);
    let all_rows = |backend: &mut B| backend.fill_rows(stream, memset, rows);
    let one_row = |backend: &mut B, row| {
        backend.fill(
            stream,
            &Fill { address: memset.address + row * memset.pitch, count: values_per_row, ..*memset },
        )
    };
    at_once_or_row_by_row(backend, rows, all_rows, one_row)
}
