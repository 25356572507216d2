//! What every backend needs in order to call its driver.

use std::ffi::{CString, c_void};
use std::ops::Range;

use gpureel_format::op::Parameter;

use crate::BackendError;
use crate::live::MOST_ARGUMENT_BYTES;

/// A launch's arguments, and a pointer to each. A driver reads as many pointers and bytes as its kernel has,
/// whatever a file says, so both have room for the most that it could.
pub struct Arguments {
    bytes: Vec<u8>,
    pointers: Vec<*mut c_void>,
}

impl Default for Arguments {
    fn default() -> Self {
        let mut bytes = vec![0; 2 * MOST_ARGUMENT_BYTES];
        Arguments { pointers: vec![bytes.as_mut_ptr().cast(); MOST_ARGUMENT_BYTES], bytes }
    }
}

impl Arguments {
    /// Copies a launch's arguments, and gives an array with a pointer to each. It is valid until the next call.
    pub fn point_at(&mut self, arguments: &[u8], parameters: &[Parameter]) -> *mut *mut c_void {
        self.bytes[..arguments.len()].copy_from_slice(arguments);
        for (pointer, parameter) in self.pointers.iter_mut().zip(parameters) {
            let offset = parameter.range().start.min(MOST_ARGUMENT_BYTES);
            *pointer = self.bytes.as_mut_ptr().wrapping_add(offset).cast();
        }
        self.pointers.as_mut_ptr()
    }
}

/// A name from a file, as a driver takes it.
pub fn c_name(name: &[u8]) -> Result<CString, BackendError> {
    CString::new(name).map_err(|_| BackendError::Refused("a name in the file has a zero byte".to_owned()))
}

/// Widens ranges, which are in rising order, to multiples of `alignment`, and merges those that then overlap. With
/// `merge_adjacent` it also merges those that only meet.
pub fn aligned(used: &[Range<u64>], alignment: u64, merge_adjacent: bool) -> Vec<Range<u64>> {
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for range in used {
        let start = range.start / alignment * alignment;
        let end = range.end.next_multiple_of(alignment);
        match ranges.last_mut() {
            Some(last) if last.end > start || (merge_adjacent && last.end == start) => last.end = end,
            _ => ranges.push(start..end),
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aligned_ranges_join_where_they_overlap_or_are_asked_to() {
        let used = [33..34, 35..36, 65..66, 129..160];
        assert_eq!(aligned(&used, 32, true), [32..96, 128..160]);
        assert_eq!(aligned(&used, 32, false), [32..64, 64..96, 128..160]);
    }
}
