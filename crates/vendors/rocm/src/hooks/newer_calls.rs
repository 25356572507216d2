//! The functions of a HIP that is newer than our table.
//!
//! We export no symbol for such a function. So the libraries that import one are pointed at a spare thunk, as is a program
//! that looks one up. The call is then an event under its own name, and a capture knows that it has missed something.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use gpureel_capture::Class;
use gpureel_format::event::Role;
use gpureel_session::linkage;

use super::families::FAMILIES;
use super::requests::{Treatment, source_name};
use super::sites::{self, Site};
use super::tables::{HIP, SITES};
use crate::api::HIP_LIBRARY;
use crate::library::Library;

/// How many such functions one process can use. HIP gains a few dozen in a year.
pub const MOST: usize = 512;

/// Their places follow those of [`SITES`].
static NEWER: [OnceLock<Site>; MOST] = [const { OnceLock::new() }; MOST];
/// How many libraries the process had loaded when their imports were last searched.
static SEARCHED_LOADS: AtomicU64 = AtomicU64::new(0);

/// The site at a place beyond the table.
pub fn site(place: usize) -> Option<&'static Site> {
    NEWER.get(place.checked_sub(SITES.len())?)?.get()
}

/// Whether a name is like those of HIP's calls for programs. Its compiler and its interface for profilers have others.
pub fn is_name_of_call(name: &str) -> bool {
    let is_for_profilers = name.ends_with("Callback") && !name.contains("Stream") || name == "hipGetCmdName";
    !is_for_profilers && name.strip_prefix("hip").is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

fn is_unknown(symbol: &CStr) -> bool {
    symbol.to_bytes().starts_with(b"hip")
        && symbol.to_str().is_ok_and(is_name_of_call)
        && SITES[HIP].iter().all(|site| site.symbol != symbol)
}

/// A question needs no replay. Anything else may have changed what the GPU does.
pub fn treatment(name: &str) -> Treatment {
    let name = source_name(name).trim_start_matches("hip");
    let (class, role) = match FAMILIES.find(name) {
        Some((Class::Timed, Role::Other)) if name.contains("Get") => (Class::Timed, Role::Other),
        Some((class @ (Class::Unsupported | Class::External), role)) => (class, role),
        _ => (Class::Unsupported, Role::Other),
    };
    Treatment { class, role, decode: None }
}

/// Our thunk for a symbol, if HIP defines it and the table lacks it.
pub fn thunk(symbol: &CStr) -> Option<usize> {
    if !is_unknown(symbol) {
        return None;
    }
    Library::loaded(HIP_LIBRARY)?.symbol(symbol)?;
    let new_site = || {
        let symbol: &CStr = Box::leak(Box::from(symbol));
        Site::new(symbol, symbol.to_str().unwrap_or_default(), "", true)
    };
    let index = NEWER.iter().position(|slot| slot.get_or_init(new_site).symbol == symbol)?;
    Some(sites::thunk(SITES.len() + index))
}

/// Brings us such calls from each library that has been loaded since the last time.
pub fn rebind_newer_calls() {
    if !linkage::is_loaded(HIP_LIBRARY) {
        return;
    }
    let is_hip = |file_name: &[u8]| file_name.starts_with(HIP_LIBRARY.as_bytes());
    let imports = RefCell::new(BTreeSet::<(Vec<u8>, CString)>::new());
    linkage::each_new_import(&SEARCHED_LOADS, |file_name, symbol| {
        if is_unknown(symbol) && !is_hip(file_name) {
            imports.borrow_mut().insert((file_name.into(), symbol.into()));
        }
    });
    for (importer, symbol) in imports.into_inner() {
        let Some(thunk) = thunk(&symbol) else { continue };
        linkage::redirect(
            |file_name| file_name == importer,
            |entry| (*entry.symbol == *symbol).then_some(thunk),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_question_is_taken_as_harmless() {
        let classes =
            ["hipStreamGetFuture", "hipDeviceSetFuture", "hipGraphFutureSetParams", "hipIpcGetFuture"]
                .map(|name| treatment(name).class);
        assert_eq!(classes, [Class::Timed, Class::Unsupported, Class::Unsupported, Class::External]);
    }
}
