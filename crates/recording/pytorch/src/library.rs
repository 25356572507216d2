//! Finds PyTorch in the process, and checks that it is one whose layouts are known.

use std::ffi::{CStr, c_char};
use std::ops::RangeInclusive;

use gpureel_session::linkage::{Loaded, as_function};

use crate::layout::{Callback, RecordFunction, Scope, TensorLayout};

/// The releases of PyTorch 2 whose headers the layouts have been compared with.
const KNOWN_MINORS: RangeInclusive<u64> = 9..=16;

/// Those of an `at::RecordFunction`.
pub const CONSTRUCTOR: &CStr = c"_ZN2at14RecordFunctionC1ENS_11RecordScopeE";
pub const DESTRUCTOR: &CStr = c"_ZN2at14RecordFunctionD1Ev";

/// Why PyTorch is not followed.
pub enum NotFollowed {
    NotLoaded,
    Unknown(String),
}

/// The process's PyTorch, which stays loaded.
pub struct PyTorch {
    pub version: String,
    pub tensors: TensorLayout,
    pub add_callback: unsafe extern "C" fn(Callback) -> u64,
    pub remove_callback: unsafe extern "C" fn(u64),
    pub name_of: unsafe extern "C" fn(RecordFunction) -> *const c_char,
    pub is_async: unsafe extern "C" fn(RecordFunction) -> bool,
    /// The sequence number that this thread's next node of the autograd graph will take.
    pub next_sequence: unsafe extern "C" fn() -> u64,
    library: Loaded,
}

/// The library that has PyTorch's operators, on any device.
pub const OPERATORS_LIBRARY: &CStr = c"libtorch_cpu.so";

pub fn hold() -> Option<Loaded> {
    Loaded::hold(OPERATORS_LIBRARY.into())
}

impl PyTorch {
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        self.library.symbol(name)
    }

    pub fn find() -> Result<&'static PyTorch, NotFollowed> {
        let library = hold().ok_or(NotFollowed::NotLoaded)?;
        let (version, minor) = known_version(&library)?;
        let is_unlike = |what: &str| NotFollowed::Unknown(format!("this build of PyTorch {version} {what}"));
        let address = |symbol: &CStr| {
            library.symbol(symbol).ok_or_else(|| is_unlike(&format!("lacks {}", symbol.to_string_lossy())))
        };

        let tensors = TensorLayout::of(minor, address(c"_ZN3c1019UndefinedTensorImpl10_singletonE")?);
        // SAFETY: each symbol's mangled name spells its parameters, and the result is as in this release's headers.
        unsafe {
            let functions_fit = RecordFunction::layout_fits(
                as_function(address(CONSTRUCTOR)?),
                as_function(address(DESTRUCTOR)?),
                as_function(address(c"_ZN2at14RecordFunction15currentThreadIdEv")?),
                Scope::USER,
            );
            if !functions_fit || !tensors.fits() {
                return Err(is_unlike("lays out its objects in a way that gpureel does not know"));
            }
            Ok(Box::leak(Box::new(PyTorch {
                add_callback: as_function(address(
                    c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
                )?),
                remove_callback: as_function(address(c"_ZN2at14removeCallbackEm")?),
                name_of: as_function(address(c"_ZNK2at14RecordFunction4nameEv")?),
                is_async: as_function(address(c"_ZNK2at14RecordFunction7isAsyncEv")?),
                next_sequence: as_function(address(c"_ZN2at15sequence_number4peekEv")?),
                version,
                tensors,
                library,
            })))
        }
    }
}

/// The version as text, and its minor number.
fn known_version(library: &Loaded) -> Result<(String, u64), NotFollowed> {
    // SAFETY: it is part of PyTorch's stable interface. Its top three bytes are the version, from release 2.9 on.
    let ask = |address| unsafe { as_function::<unsafe extern "C" fn() -> u64>(address)() };
    let [major, minor, patch, ..] = library.symbol(c"aoti_torch_abi_version").map_or(0, ask).to_be_bytes();
    let version = format!("{major}.{minor}.{patch}");
    if major == 2 && KNOWN_MINORS.contains(&minor.into()) {
        return Ok((version, minor.into()));
    }
    let found = if major < 2 { "an older one".into() } else { version };
    let (first, last) = KNOWN_MINORS.into_inner();
    Err(NotFollowed::Unknown(format!("gpureel knows releases 2.{first} to 2.{last}, and this is {found}")))
}
