//! Brings a running program's calls to HIP and ROCTx to us, when we were loaded too late to hide their symbols.
//!
//! Each library calls another's functions through a table of addresses, whose entries are rewritten here.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use gpureel_capture::lock;
use gpureel_format::event::Memory;
use libc::{Elf64_Phdr, Elf64_Sym, PROT_READ, PROT_WRITE, dl_phdr_info};

use super::tables::{HIP, SITES};
use super::transfers::Side;
use super::{roctx, sites, tracer};
use crate::api::HIP_LIBRARY;

const PAGE_BYTES: usize = 4096;
/// The tags in a dynamic section of its strings and its symbols, and of each table of relocations and its size.
const STRINGS: usize = 5;
const SYMBOLS: usize = 6;
const RELOCATIONS: [(usize, usize); 2] = [(23, 2), (7, 8)];
/// `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
const ENTRY_KINDS: [u32; 2] = [6, 7];

static HAS_REBOUND: AtomicBool = AtomicBool::new(false);
/// What stands in for `dlsym`, or 0 if that is left alone.
pub(super) static OUR_DLSYM: AtomicUsize = AtomicUsize::new(0);

/// Where some memory is, if a call that we came too late to see has allocated it on a GPU.
pub(super) fn unseen_place(address: u64) -> Option<Side> {
    let device = tracer().filter(|_| HAS_REBOUND.load(Ordering::Relaxed))?.gpu_that_owns(address)?;
    Some((Memory::Device, Some(device)))
}

/// Shows `visit` each library in the loader's list, which has those that another thread is still loading too.
fn each_library(mut visit: impl FnMut(&dl_phdr_info, &CStr)) {
    type Visit<'a> = &'a mut dyn FnMut(&dl_phdr_info, &CStr);
    unsafe extern "C" fn pass_on(library: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, whose name is a C string. `visit` is the closure below.
        unsafe { (*visit.cast::<Visit<'_>>())(&*library, CStr::from_ptr((*library).dlpi_name)) };
        0
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: the callback has the declared type, and its data outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(pass_on), (&raw mut visit).cast()) };
}

/// A library that the loader has finished relocating, and that stays loaded until this is dropped.
struct Loaded {
    path: CString,
    handle: *mut c_void,
}

impl Loaded {
    /// Waits for any `dlopen` that another thread is in. The program itself has an empty path.
    fn hold(path: CString) -> Option<Loaded> {
        // SAFETY: the path is a C string. With this flag nothing new is loaded, so no initialiser runs.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if handle.is_null() {
            // SAFETY: it takes no argument. This leaves no error for the program to find.
            unsafe { libc::dlerror() };
            return None;
        }
        Some(Loaded { path, handle })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the handle is from `dlopen`, and is closed once.
        unsafe { libc::dlclose(self.handle) };
    }
}

/// Rebinds every library that is loaded now. The call that is under way goes unrecorded.
pub fn rebind_hip() {
    /// Two threads must not change one page's protection at once.
    static REBINDING: Mutex<()> = Mutex::new(());
    HAS_REBOUND.store(true, Ordering::Relaxed);
    let mut paths = Vec::new();
    each_library(|_, path| paths.push(path.to_owned()));
    let loaded = Vec::from_iter(paths.into_iter().filter_map(Loaded::hold));
    each_library(|library, path| {
        if loaded.iter().any(|held| *held.path == *path) {
            let _rebinding = lock(&REBINDING);
            // SAFETY: `dlopen` has returned this library, so the loader has relocated it and no longer writes its tables.
            unsafe { rebind(library) };
        }
    });
}

/// Our function in place of one of HIP's or of ROCTx's.
fn stand_in(name: &CStr) -> Option<usize> {
    if name == c"dlsym" {
        return Some(OUR_DLSYM.load(Ordering::Relaxed)).filter(|&ours| ours != 0);
    }
    let may_be_hips = name.to_bytes().windows(3).any(|letters| letters == b"hip");
    let place = HIP.clone().take_while(|_| may_be_hips).find(|&place| SITES[place].symbol == name);
    place.map(sites::thunk).or_else(|| roctx::stand_in(name))
}

/// # Safety
/// The loader has described, and has relocated, this library.
unsafe fn rebind(library: &dl_phdr_info) -> Option<()> {
    let base = library.dlpi_addr as usize;
    // SAFETY: the loader gives a library's name as a C string, and `dlpi_phnum` headers at `dlpi_phdr`.
    let (path, segments) = unsafe {
        (
            CStr::from_ptr(library.dlpi_name),
            std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()),
        )
    };
    if path.to_bytes().rsplit(|&byte| byte == b'/').next()?.starts_with(HIP_LIBRARY.as_bytes()) {
        return None;
    }
    let segment = |kind| segments.iter().find(|header| header.p_type == kind);
    let range = |header: &Elf64_Phdr| {
        base + header.p_vaddr as usize..base + (header.p_vaddr + header.p_memsz) as usize
    };
    let dynamic = range(segment(libc::PT_DYNAMIC)?);
    // SAFETY: a dynamic section is pairs of words, each a tag and a value.
    let dynamic =
        unsafe { std::slice::from_raw_parts(dynamic.start as *const [usize; 2], dynamic.len() / 16) };
    let value = |tag| {
        dynamic.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    };
    // The loader adds the base to these, unless the section is read-only.
    let address = |tag| value(tag).map(|given| if given < base { given + base } else { given });
    let strings = address(STRINGS)?;
    let symbols = address(SYMBOLS)? as *const Elf64_Sym;
    let page = |address: usize| address & !(PAGE_BYTES - 1);
    let sealed =
        segment(libc::PT_GNU_RELRO).map(range).map_or(0..0, |relro| page(relro.start)..page(relro.end));

    for (table, bytes) in RELOCATIONS.into_iter().filter_map(|(table, size)| address(table).zip(value(size)))
    {
        // SAFETY: a relocation is three words: an offset, a symbol with a kind, and an addend.
        let relocations = unsafe { std::slice::from_raw_parts(table as *const [usize; 3], bytes / 24) };
        for &[offset, what, _] in
            relocations.iter().filter(|relocation| ENTRY_KINDS.contains(&(relocation[1] as u32)))
        {
            // SAFETY: the loader has used this symbol and its name.
            let (symbol, name) = unsafe {
                let symbol = &*symbols.add(what >> 32);
                (symbol, CStr::from_ptr((strings + symbol.st_name as usize) as *const _))
            };
            let Some(ours) = Some(name).filter(|_| symbol.st_shndx == 0).and_then(stand_in) else { continue };
            let entry = base + offset;
            // SAFETY: the page holds the loader's tables, which only it had write-protected. Other threads may
            // be calling through the entry, and either address works.
            unsafe {
                let protect = |access| {
                    !sealed.contains(&entry)
                        || libc::mprotect(page(entry) as *mut c_void, PAGE_BYTES, access) == 0
                };
                let slot = AtomicUsize::from_ptr(entry as *mut usize);
                // A weak symbol that nothing defines stays null.
                if slot.load(Ordering::Relaxed) != 0 && protect(PROT_READ | PROT_WRITE) {
                    slot.store(ours, Ordering::Release);
                    protect(PROT_READ);
                }
            }
        }
    }
    Some(())
}
