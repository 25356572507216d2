//! A launch's arguments, as both vendors' calls take them.

use std::ffi::c_void;

use gpureel_format::op::Parameter;

use crate::{Obstacle, Outcome};

/// The keys of an `extra` list. The vendors differ only in the one that ends it.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;
const ENDS: [usize; 2] = [0, 3];

/// A pointer to each argument, or else a list that names a buffer of them all.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the names are those of the vendors' APIs")]
pub struct PassedArguments {
    pub parameters: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

impl PassedArguments {
    /// Lays the arguments out as the kernel reads them, over zeros. An obstacle's subject is the kernel.
    ///
    /// # Safety
    /// They are those of a kernel with these parameters, which `into` has room for.
    #[inline]
    pub unsafe fn read(self, parameters: &[Parameter], into: &mut [u8]) -> Outcome {
        // SAFETY: the call has one pointer for each parameter, to a value of that parameter's size, or else an `extra` list.
        unsafe {
            if self.parameters.is_null() {
                let packed = self.packed()?;
                let len = packed.len().min(into.len());
                into[..len].copy_from_slice(&packed[..len]);
            }
            for (parameter, &value) in parameters.iter().zip(slice(self.parameters, parameters.len())) {
                let value = slice(value.cast::<u8>(), parameter.bytes as usize);
                into[parameter.range()][..value.len()].copy_from_slice(value);
            }
        }
        Ok(())
    }

    /// Lays the arguments out as the kernel reads them, in a new vector.
    ///
    /// # Safety
    /// They are those of a kernel with these parameters.
    pub unsafe fn to_vec(self, parameters: &[Parameter]) -> Outcome<Vec<u8>> {
        let mut arguments =
            vec![0; parameters.iter().map(|parameter| parameter.range().end).max().unwrap_or(0)];
        // SAFETY: the vector reaches to the end of the last parameter.
        unsafe { self.read(parameters, &mut arguments) }.map(|()| arguments)
    }

    /// The buffer of all the arguments that the `extra` list names.
    ///
    /// # Safety
    /// `extra` is null, or pairs of a key and a value, up to a key that ends it.
    unsafe fn packed<'a>(self) -> Outcome<&'a [u8]> {
        let (mut extra, mut buffer, mut len) = (self.extra, std::ptr::null(), 0);
        // SAFETY: no pair is read past the key that ends the list. The size's value points at a `size_t`.
        unsafe {
            while !extra.is_null() && !ENDS.contains(&(*extra as usize)) {
                match *extra as usize {
                    BUFFER_POINTER => buffer = (*extra.add(1)).cast_const().cast(),
                    BUFFER_SIZE => len = (*extra.add(1)).cast::<usize>().as_ref().copied().unwrap_or(0),
                    _ => return Err(Obstacle(format!("has the unknown extra option {:?}", *extra))),
                }
                extra = extra.add(2);
            }
            Ok(slice(buffer, len))
        }
    }
}

/// An array that a program has passed.
///
/// # Safety
/// `start` is null, or points at `len` values that last for `'a`.
#[inline]
pub unsafe fn slice<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: `start` is not null here, so it points at `len` values.
    if start.is_null() || len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}
