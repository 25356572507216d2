//! Marks for the blocks of a program's own pool.

use std::ffi::{c_char, c_void};

use crate::boundary::{gpureel_status, guard, required, string, usage};

/// Says that a block of the program's own pool now holds a tensor, in row-major order. Reports then speak of that, and not of
/// the pool. The block ends at gpureel_unmark_tensor, at a mark that overlaps it, or when its pool is freed.
///
/// `dtype` is such as "f32", "bf16", "f8e4m3" or "i64". `shape` has `rank` extents. `name` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpureel_mark_tensor(
    address: *const c_void,
    dtype: *const c_char,
    shape: *const u64,
    rank: usize,
    name: *const c_char,
) -> gpureel_status {
    // SAFETY: the header requires NULL or terminated strings, and NULL or an array of this length. None is used after this
    // call returns.
    let (dtype, name, shape) = unsafe {
        let extents = (!shape.is_null()).then(|| std::slice::from_raw_parts(shape, rank));
        (string(dtype), string(name), if rank == 0 { Some(&[][..]) } else { extents })
    };
    guard(|| {
        let dtype = required(dtype, "dtype")?.to_string_lossy();
        let element = dtype.parse().map_err(|why| usage(format!("{dtype:?} is no type; {why}")))?;
        let name = name.unwrap_or_default().to_string_lossy();
        Ok(gpureel::mark_tensor(address as u64, element, required(shape, "shape")?, &name)?)
    })
}

/// Says that the block which was marked at an address has gone back to its pool.
#[unsafe(no_mangle)]
pub extern "C" fn gpureel_unmark_tensor(address: *const c_void) -> gpureel_status {
    guard(|| {
        gpureel::unmark_tensor(address as u64);
        Ok(())
    })
}
