//! The frames of CPython 3.10 to 3.14, read from the interpreter's own structures.
//!
//! A thread's frames change only while that thread runs Python, and they keep their code and its names alive.
//! So the thread may read them in the middle of a call, whether or not it holds the interpreter's lock. The
//! functions that are used here only read, and take no lock.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Acquire;

use super::line_table;
use crate::linkage;

/// A frame with this owner or a later one is no Python code, but marks where the interpreter was entered. It lies on the
/// native stack.
const OWNED_BY_NATIVE_STACK: u8 = 3;
/// How much longer each object's head is in a free-threaded build.
const FREE_THREADED_HEAD: usize = 16;
/// From 3.14, a frame's references have flags in these bits.
const TAGS: usize = 3;
const MAX_NAME_CHARACTERS: isize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Version {
    V10,
    V11,
    V12,
    V13,
    V14,
}

/// The process's interpreter.
pub struct Python {
    version: Version,
    /// How much longer each object's head is than usual.
    head: usize,
    /// Where a code object has its file's name, its own fullest name, and its first line.
    fields: [usize; 3],
    is_initialised: unsafe extern "C" fn() -> c_int,
    this_thread: unsafe extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(usize, c_int) -> c_int,
    length: unsafe extern "C" fn(usize) -> isize,
    character: unsafe extern "C" fn(usize, isize) -> u32,
}

/// A function that this thread is running.
#[derive(Clone, Copy)]
pub struct PythonFrame {
    /// Where the interpreter's own frame is.
    address: usize,
    /// Its code, its place in that, and the code's file, name and first line. The last three tell it from
    /// code that was at the same address before.
    pub(super) identity: [usize; 5],
    /// An address in the native frame that runs it.
    pub(super) anchor: u64,
}

/// # Safety
/// A live structure at `base` has a `T` at this offset.
#[inline]
unsafe fn field<T: Copy>(base: usize, offset: usize) -> T {
    // SAFETY: `base + offset` is the address of a `T` in a live structure.
    unsafe { *((base + offset) as *const T) }
}

/// # Safety
/// `F` is the type of a pointer to this function.
unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the caller vouches for the type.
    linkage::global_symbol(name).map(|address| unsafe { linkage::as_function(address) })
}

impl PythonFrame {
    /// Hashes what tells its code and its line from any other.
    #[inline]
    pub fn hash_into(&self, hasher: &mut impl std::hash::Hasher) {
        for word in self.identity {
            hasher.write_usize(word);
        }
    }

    /// What tells it from the thread's other frames, and from itself at another instruction.
    pub fn position(&self) -> [usize; 3] {
        [self.address, self.identity[0], self.identity[1]]
    }
}

impl Python {
    /// The process's interpreter, if it has one. The error is the version of one whose layout is not known.
    pub(super) fn find() -> Result<Option<Python>, String> {
        // SAFETY: the type is that of CPython's headers, and its version is a static string.
        let version = unsafe {
            function::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")
                .map(|it| CStr::from_ptr(it()))
        };
        let Some(version) = version else { return Ok(None) };
        let number = || version.to_string_lossy().split(' ').next().unwrap_or_default().to_owned();
        Python::of_version(version.to_bytes()).map(Some).ok_or_else(number)
    }

    /// Whether it runs without the interpreter's lock. Its objects then begin differently.
    pub fn is_free_threaded(&self) -> bool {
        self.head != 0
    }

    fn of_version(version: &[u8]) -> Option<Python> {
        // SAFETY: the types are those of CPython's headers.
        unsafe {
            let (version, fields) = match version.get(..5)? {
                b"3.10." => (Version::V10, [104, 112, 40]),
                b"3.11." => (Version::V11, [112, 128, 72]),
                b"3.12." => (Version::V12, [112, 128, 68]),
                b"3.13." => (Version::V13, [112, 128, 68]),
                b"3.14." => (Version::V14, [112, 128, 68]),
                _ => return None,
            };
            // Builds that trace references have other layouts up to 3.12, and so do later ones that debug a frame's.
            let of_another_layout =
                if version <= Version::V12 { c"_Py_ForgetReference" } else { c"_Py_stackref_get_object" };
            if function::<usize>(of_another_layout).is_some() {
                return None;
            }
            let head = function::<usize>(c"_Py_DecRefShared").map_or(0, |_| FREE_THREADED_HEAD);
            Some(Python {
                version,
                head,
                fields: fields.map(|offset| offset + head),
                is_initialised: function(c"Py_IsInitialized")?,
                this_thread: function(c"PyGILState_GetThisThreadState")?,
                line_at: function(c"PyCode_Addr2Line")?,
                length: function(c"PyUnicode_GetLength")?,
                character: function(c"PyUnicode_ReadChar")?,
            })
        }
    }

    /// Adds this thread's frames, the innermost first, for as long as there is capacity.
    #[inline]
    pub fn walk(&self, frames: &mut Vec<PythonFrame>) {
        // SAFETY: both may be called at any time. A finalising interpreter frees other threads' states, but
        // first says that it is no longer initialised.
        let thread = unsafe { if (self.is_initialised)() == 0 { 0 } else { (self.this_thread)() } };
        if thread == 0 {
            return;
        }
        // SAFETY: the state is this thread's, and the offsets are those of this version's headers.
        unsafe {
            match self.version {
                Version::V10 | Version::V11 => self.walk_with_activations(thread, frames),
                Version::V12 => self.walk_with_shims(field(field(thread, 56), 0), frames),
                Version::V13 | Version::V14 => self.walk_with_shims(field(thread, 72), frames),
            }
        }
    }

    /// Up to 3.11, each entry into the interpreter has a `CFrame` on the native stack, in a list of its own.
    ///
    /// # Safety
    /// `thread` is this thread's state.
    unsafe fn walk_with_activations(&self, thread: usize, frames: &mut Vec<PythonFrame>) {
        let is_old = self.version == Version::V10;
        // SAFETY: the offsets are those of `PyThreadState`, `CFrame` and the frame in each version.
        unsafe {
            let mut activation: usize = field(thread, if is_old { 48 } else { 56 });
            let mut frame: usize = if is_old { field(thread, 24) } else { field(activation, 8) };
            while frame != 0 && frames.len() < frames.capacity() {
                let code: usize = field(frame, 32);
                let (offset, is_entry) = match is_old {
                    true => ((field::<i32>(frame, 96) * 2) as usize, true),
                    false => {
                        (field::<usize>(frame, 56).wrapping_sub(code + 184), field::<u8>(frame, 68) != 0)
                    }
                };
                frames.push(self.frame(
                    frame,
                    code,
                    offset,
                    if activation == 0 { u64::MAX } else { activation as u64 },
                ));
                if is_entry && activation != 0 {
                    activation = field(activation, if is_old { 8 } else { 16 });
                }
                frame = field(frame, if is_old { 24 } else { 48 });
            }
        }
    }

    /// From 3.12, an entry is marked in the list of frames itself.
    ///
    /// # Safety
    /// `frame` is this thread's innermost, or 0.
    unsafe fn walk_with_shims(&self, mut frame: usize, frames: &mut Vec<PythonFrame>) {
        let owner = match self.version {
            Version::V14 if self.is_free_threaded() => 78,
            Version::V14 => 74,
            _ => 70,
        };
        let mut anchored = 0;
        while frame != 0 && frames.len() < frames.capacity() {
            // SAFETY: the offsets are those of `_PyInterpreterFrame` in each version.
            unsafe {
                if field::<u8>(frame, owner) >= OWNED_BY_NATIVE_STACK {
                    for unanchored in frames[anchored..].iter_mut() {
                        unanchored.anchor = frame as u64;
                    }
                    anchored = frames.len();
                } else {
                    let code = field::<usize>(frame, 0) & !TAGS;
                    let offset = field::<usize>(frame, 56).wrapping_sub(self.instructions(frame, code));
                    frames.push(self.frame(frame, code, offset, u64::MAX));
                }
                frame = field(frame, 8);
            }
        }
    }

    /// Where the instructions begin that a frame runs, from 3.12 on.
    ///
    /// # Safety
    /// `frame` is one of this thread's, and `code` is its code object.
    #[inline]
    unsafe fn instructions(&self, frame: usize, code: usize) -> usize {
        match self.version {
            // Each thread has its own copy. The table of those is freed when it grows, so the entry counts only if the
            // table is still the code's afterwards.
            Version::V14 if self.is_free_threaded() => loop {
                // SAFETY: the offsets are those of `co_tlbc`, `tlbc_index` and `entries`. A table that has just been freed
                // is still mapped.
                unsafe {
                    let current = || AtomicUsize::from_ptr((code + 224) as *mut usize).load(Acquire);
                    let table = current();
                    let entry = table + 8 + 8 * field::<u32>(frame, 72) as usize;
                    let copy = AtomicUsize::from_ptr(entry as *mut usize).load(Acquire);
                    if table == current() {
                        break copy;
                    }
                }
            },
            Version::V14 => code + 208,
            Version::V13 => code + 200 + self.head,
            _ => code + 192,
        }
    }

    /// # Safety
    /// `code` is a live code object.
    #[inline]
    unsafe fn frame(&self, address: usize, code: usize, offset: usize, anchor: u64) -> PythonFrame {
        let [file, name, first_line] = self.fields;
        // SAFETY: the code object is live, and `self.fields` are the offsets of these fields in this Python.
        let identity = unsafe {
            [code, offset, field(code, file), field(code, name), field::<u32>(code, first_line) as usize]
        };
        PythonFrame { address, identity, anchor }
    }

    /// The string object that is the name of a frame's function, without its class.
    ///
    /// # Safety
    /// This thread has run no Python since it found the frame.
    #[inline]
    pub unsafe fn function_name(&self, frame: &PythonFrame) -> usize {
        let [file, ..] = self.fields;
        // SAFETY: the code object is live, and in each version this name follows that of its file.
        unsafe { field(frame.identity[0], file + 8) }
    }

    /// The object in a frame's first parameter, which in a method is `self`.
    ///
    /// # Safety
    /// This thread has run no Python since it found the frame.
    #[inline]
    pub unsafe fn first_argument(&self, frame: &PythonFrame) -> Option<usize> {
        // Where a code object has its count of parameters, and a frame its variables.
        let (count, variables) = match self.version {
            Version::V10 => (16, 352),
            Version::V11 => (56, 72),
            Version::V12 | Version::V13 => (52, 72),
            Version::V14 => (52, 80),
        };
        // SAFETY: the frame and its code are live, and a frame's variables begin with its parameters.
        let argument = unsafe {
            let has_parameter = field::<c_int>(frame.identity[0], count + self.head) > 0;
            has_parameter.then(|| field::<usize>(frame.address, variables) & !TAGS)
        };
        argument.filter(|&object| object != 0)
    }

    /// A frame's function, file and line, unless it is one of the interpreter's that has no line.
    ///
    /// # Safety
    /// This thread has run no Python since it found the frame.
    pub(super) unsafe fn describe(&self, frame: &PythonFrame) -> Option<(String, String, u32)> {
        let [code, offset, file, name, _] = frame.identity;
        // SAFETY: the frame keeps all three objects alive. With a string and an index within it, neither
        // function can raise an exception.
        unsafe {
            let text = |string| {
                let length = (self.length)(string).min(MAX_NAME_CHARACTERS);
                let characters = (0..length).map(|index| char::from_u32((self.character)(string, index)));
                characters.map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
            };
            Some((text(name), text(file), self.line(code, offset)?))
        }
    }

    /// # Safety
    /// `code` is a live code object.
    unsafe fn line(&self, code: usize, offset: usize) -> Option<u32> {
        let [_, name, first_line] = self.fields;
        // SAFETY: the code keeps its table alive, which follows its name and is a `bytes` that never changes.
        unsafe {
            // In a free-threaded build the interpreter's function can take a lock, which this thread may have no right to.
            if !self.is_free_threaded() {
                return u32::try_from((self.line_at)(code, offset as c_int)).ok();
            }
            let table: usize = field(code, name + 8);
            let bytes = std::slice::from_raw_parts(
                (table + self.head + 32) as *const u8,
                field(table, self.head + 16),
            );
            line_table::line_at(bytes, field(code, first_line), offset)
        }
    }
}
