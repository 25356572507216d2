//! Marks for the blocks of a program's own pool.

use gpureel_ring::control::{MarkedTensor, Request};

use super::recording::hooks;
use crate::api::{Element, Error, ErrorKind, Result};

/// Says that a block of the program's own pool now holds a tensor, in row-major order. Reports then speak of that, and not of
/// the pool. The block ends at [`unmark_tensor`], at a mark that overlaps it, or when its pool is freed.
///
/// It is recorded wherever a [`range`](crate::range) would be, if tensors are. It fails only if its size overflows.
///
/// ```
/// # let address = 0x7f00_0000_0000;
/// gpureel::mark_tensor(address, gpureel::Element::Bf16, &[4, 1024], "keys")?;
/// gpureel::unmark_tensor(address);
/// # Ok::<(), gpureel::Error>(())
/// ```
pub fn mark_tensor(address: u64, element: Element, shape: &[u64], name: &str) -> Result<()> {
    let bytes = shape.iter().try_fold(element.bytes() as u64, |bytes, &extent| bytes.checked_mul(extent));
    let Some(bytes) = bytes.filter(|&bytes| address.checked_add(bytes).is_some()) else {
        return Err(Error::new(
            ErrorKind::Usage,
            format!("{element}{shape:?} at {address:#x} fits in no memory"),
        ));
    };
    let marked =
        MarkedTensor { address, bytes, element: Some(element), shape: shape.into(), name: name.into() };
    send(Request::MarkTensor, &marked);
    Ok(())
}

/// Says that the block which was marked at an address has gone back to its pool.
pub fn unmark_tensor(address: u64) {
    send(Request::UnmarkTensor, &MarkedTensor { address, ..MarkedTensor::default() });
}

fn send(request: Request, marked: &MarkedTensor) {
    if let Some(hooks) = hooks() {
        // A mark outside any recording is refused, and does nothing.
        let _ = hooks.ask(request, &marked.to_text());
    }
}
