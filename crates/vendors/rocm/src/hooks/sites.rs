//! The functions that we stand in for, and how a program comes to call ours.
//!
//! A program that links to HIP finds our symbols first. One that asks `dlsym` or `hipGetProcAddress` is given a
//! thunk of ours, and HSA's table is filled with them.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use gpureel_format::Text;
use gpureel_format::event::Role;

use super::requests::{self, Treatment};
use super::signature::{Place, Signature};
use super::tables::{HIP, SITES};
use super::{Tracer, hook, newer_calls, tracer};
use crate::api::HIP_LIBRARY;
use crate::library::{Dlsym, Library, look_up, real_dlsym};

/// One function of HIP or HSA.
pub struct Site {
    pub symbol: &'static CStr,
    pub name: &'static str,
    pub signature: &'static str,
    pub returns_status: bool,
    /// The function that ours stands in for, or 0 until it is known.
    pub real: AtomicUsize,
}

/// What is worked out at a function's first call.
pub struct Details {
    pub site: &'static Site,
    /// Its name as it is written in source code, and the id of that.
    pub source_name: &'static str,
    pub name: Text,
    pub signature: (Signature, Text),
    pub treatment: Treatment,
    pub per_thread: bool,
    pub stream: Option<Place>,
    /// The structure that holds the stream of an extended launch.
    pub configuration: Option<Place>,
    pub stop_event: Option<Place>,
}

impl Site {
    pub const fn new(
        symbol: &'static CStr,
        name: &'static str,
        signature: &'static str,
        returns_status: bool,
    ) -> Site {
        Site { symbol, name, signature, returns_status, real: AtomicUsize::new(0) }
    }

    /// The function that ours stands in for: another tool's, if one is preloaded after us, or else HIP's.
    #[inline]
    pub fn real(&self) -> Option<usize> {
        match self.real.load(Ordering::Acquire) {
            0 => symbol_after_ours(self.symbol)
                .or_else(|| Library::loaded(HIP_LIBRARY)?.symbol(self.symbol))
                .inspect(|&found| self.real.store(found, Ordering::Release)),
            known => Some(known),
        }
    }
}

impl Tracer {
    /// The details of the site at a place in the table.
    #[inline]
    pub(super) fn details(&self, place: usize, site: &'static Site) -> &Details {
        self.details[place].get_or_init(|| {
            let signature = Signature::parse(site.signature);
            let treatment = match place < SITES.len() {
                true => requests::treatment(site.name).unwrap_or(Treatment::TIMED),
                false => newer_calls::treatment(site.name),
            };
            Details {
                site,
                source_name: requests::source_name(site.name),
                name: self.session.intern(requests::source_name(site.name).as_bytes()),
                treatment,
                per_thread: site.name.ends_with("_spt"),
                stream: signature.find(&["stream", "hStream"]),
                configuration: signature.find(&["config"]).filter(|_| treatment.role == Role::Launch),
                stop_event: signature.find(&["stopEvent"]),
                signature: (signature, self.session.intern(site.signature.as_bytes())),
            }
        })
    }
}

/// The definition of a symbol that ours hides.
pub fn symbol_after_ours(name: &CStr) -> Option<usize> {
    look_up(libc::RTLD_NEXT, name)
}

/// How many sites there can be: those of the table, and then those of newer calls.
pub const PLACES: usize = super::tables::HSA_AMD.end + newer_calls::MOST;

#[inline]
pub fn at(place: usize) -> Option<&'static Site> {
    SITES.get(place).or_else(|| newer_calls::site(place))
}

const THUNK_BYTES: usize = 16;

/// A thunk for each site, which passes the site's place to [`enter`](super::enter).
#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    std::arch::naked_asm!(
        ".set .Lgpureel_place, 0",
        ".rept {count}",
        // Each is spelt out to be of one length: mov eax, place; movd xmm2, eax; jmp enter; two of padding.
        ".byte 0xb8",
        ".long .Lgpureel_place",
        "movd xmm2, eax",
        ".byte 0xe9",
        ".long {enter} - . - 4",
        ".byte 0xcc, 0xcc",
        ".set .Lgpureel_place, .Lgpureel_place + 1",
        ".endr",
        count = const PLACES,
        enter = sym super::enter,
    )
}

pub fn thunk(place: usize) -> usize {
    thunks as *const () as usize + place * THUNK_BYTES
}

/// Gives our thunk for a function of HIP's whose address the program has asked for. Newer releases give
/// another function than the name says, by version and stream, so the address is what counts.
pub fn in_place_of(name: &[u8], found: usize) -> usize {
    let alike = |site: &Site| site.symbol.to_bytes().starts_with(name);
    let in_hip = |site: &Site| Library::loaded(HIP_LIBRARY).and_then(|hip| hip.symbol(site.symbol));
    let place = HIP.clone().find(|&place| {
        let site = &SITES[place];
        alike(site) && (site.real() == Some(found) || in_hip(site) == Some(found))
    });
    place.map(thunk).or_else(|| newer_calls::thunk(symbol_at(found)?)).unwrap_or(found)
}

/// Chooses what a call to `dlsym` is to jump to. Only a jump lets the C library see who is asking, which
/// `RTLD_NEXT` and `RTLD_DEFAULT` depend on.
///
/// # Safety
/// `name` is null or a C string.
pub unsafe extern "C" fn choose_dlsym(handle: *mut c_void, name: *const c_char) -> Dlsym {
    // A program that has loaded a library comes here next.
    if tracer().is_some() {
        hook(|_| newer_calls::rebind_newer_calls());
    }
    // Until then no function is called before the name is known to be HIP's: a sanitizer may still be starting.
    // SAFETY: reading stops at the first byte that differs, which the last of a string does.
    let starts =
        |start: &[u8]| start.iter().enumerate().all(|(at, &byte)| unsafe { *name.add(at) } as u8 == byte);
    if handle != libc::RTLD_NEXT && !name.is_null() && (starts(b"hip") || starts(b"_Z2")) {
        // SAFETY: `name` is not null here, so it is a C string.
        let name = unsafe { CStr::from_ptr(name) };
        if SITES[HIP].iter().any(|site| site.symbol == name) || newer_calls::thunk(name).is_some() {
            return dlsym_of_hip;
        }
    }
    if handle != libc::RTLD_NEXT && !name.is_null() && starts(b"roctx") {
        return dlsym_of_roctx;
    }
    real_dlsym()
}

unsafe extern "C" fn dlsym_of_hip(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the program's arguments, and the name is one of ours.
    let (found, symbol) = unsafe { (real_dlsym()(handle, name), CStr::from_ptr(name)) };
    if found.is_null() {
        return found;
    }
    if let Some(thunk) = newer_calls::thunk(symbol) {
        return thunk as *mut c_void;
    }
    // A program that asks whether there is such a function is not to find ours when HIP has none.
    match SITES[HIP].iter().find(|site| site.symbol == symbol).and_then(Site::real) {
        Some(_) => in_place_of(symbol.to_bytes(), found as usize) as *mut c_void,
        // SAFETY: the same name. This look fails, and leaves the error that the program expects.
        None if is_ours(found) => unsafe { std::hint::black_box(real_dlsym()(libc::RTLD_NEXT, name)) },
        None => found,
    }
}

unsafe extern "C" fn dlsym_of_roctx(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the program's arguments.
    let (found, symbol) = unsafe { (real_dlsym()(handle, name), CStr::from_ptr(name)) };
    super::roctx::stand_in(symbol).filter(|_| !found.is_null()).map_or(found, |ours| ours as *mut c_void)
}

/// What the loader knows of an address, or zeros.
fn describe(address: usize) -> libc::Dl_info {
    let mut place = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the output is a local, for which zeros are valid.
    unsafe {
        libc::dladdr(address as *const c_void, place.as_mut_ptr());
        place.assume_init()
    }
}

/// The name of the function of HIP's that starts at an address.
fn symbol_at(address: usize) -> Option<&'static CStr> {
    let place = describe(address);
    let is_named = place.dli_saddr as usize == address && !place.dli_sname.is_null();
    // SAFETY: the name lies in HIP's library, which is never unloaded.
    is_named.then(|| unsafe { CStr::from_ptr(place.dli_sname) })
}

pub fn are_in_one_library(first: usize, second: usize) -> bool {
    describe(first).dli_fbase == describe(second).dli_fbase
}

fn is_ours(address: *const c_void) -> bool {
    are_in_one_library(address as usize, thunk(0))
}

pub fn is_thunk(address: usize) -> bool {
    (thunk(0)..thunk(SITES.len())).contains(&address)
}
