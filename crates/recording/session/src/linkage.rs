//! Finds symbols in the libraries that a program has loaded already, and redirects their calls.
//!
//! A library calls an exported function through an entry of its global offset table, and those entries are rewritten here.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use libc::{Elf64_Phdr, Elf64_Sym, PROT_READ, PROT_WRITE, dl_phdr_info};

use crate::outlet::lock;

const PAGE_BYTES: usize = 4096;
/// The tags in a dynamic section of its strings and its symbols, and of each table of relocations and its size.
const STRINGS: usize = 5;
const SYMBOLS: usize = 6;
const RELOCATIONS: [(usize, usize); 2] = [(23, 2), (7, 8)];
/// `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
const ENTRY_KINDS: [u32; 2] = [6, 7];

/// One entry of a library's global offset table.
pub struct Entry<'a> {
    /// What the library calls through it.
    pub symbol: &'a CStr,
    /// Where that symbol's code lies, if the library defines it itself.
    pub own_definition: Option<Range<usize>>,
    /// Where it leads, if that is into another library. An entry that the loader has yet to bind does not.
    pub target: Option<usize>,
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

fn file_name(path: &CStr) -> &[u8] {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// Whether a library whose file name starts so is in the loader's list.
pub fn is_loaded(start: &str) -> bool {
    let mut is_found = false;
    each_library(|_, path| is_found |= file_name(path).starts_with(start.as_bytes()));
    is_found
}

/// Shows `visit` the file name and each imported symbol of the libraries that are new. `searched_loads` remembers how many
/// the process had loaded at the last search.
///
/// It only reads, so unlike [`redirect`] it never has a library's initialisers run early. `visit` must not call the loader.
pub fn each_new_import(searched_loads: &AtomicU64, visit: impl Fn(&[u8], &CStr)) {
    let mut listed = 0u64;
    let mut loads = 0;
    each_library(|library, _| {
        listed += 1;
        loads = library.dlpi_adds;
    });
    let new = loads.saturating_sub(searched_loads.fetch_max(loads, Ordering::Relaxed));
    if new == 0 {
        return;
    }
    // The list is in the order of loading.
    let mut old = listed.saturating_sub(new);
    each_library(|library, path| {
        if old > 0 {
            old -= 1;
            return;
        }
        let show = |entry: &Entry<'_>| {
            if entry.own_definition.is_none() {
                visit(file_name(path), entry.symbol);
            }
            None
        };
        // SAFETY: a library in the list is mapped, and nothing is replaced.
        unsafe { rewrite_entries(library, show) };
    });
}

/// A library that the loader has finished relocating, and that stays loaded until this is dropped.
pub struct Loaded {
    path: CString,
    handle: *mut c_void,
}

impl Loaded {
    /// Waits for any `dlopen` that another thread is in. The program itself has an empty path.
    pub fn hold(path: CString) -> Option<Loaded> {
        // SAFETY: the path is a C string. With this flag nothing new is loaded, so no initialiser runs.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if handle.is_null() {
            // SAFETY: it takes no argument. This leaves no error for the program to find.
            unsafe { libc::dlerror() };
            return None;
        }
        Some(Loaded { path, handle })
    }

    /// The address of a symbol that it defines, or that a library which it needs does.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        look_up(self.handle, name)
    }
}

/// The address of a symbol of the program's, or of a library that was loaded for all to use.
pub fn global_symbol(name: &CStr) -> Option<usize> {
    look_up(libc::RTLD_DEFAULT, name)
}

fn look_up(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is the loader's, and the name is a C string.
    let address = unsafe { libc::dlsym(handle, name.as_ptr()) };
    if address.is_null() {
        // SAFETY: it takes no argument. This leaves no error for the program to find.
        unsafe { libc::dlerror() };
        return None;
    }
    Some(address as usize)
}

/// Where the code lies of the exported function that starts at an address.
pub fn code_of(start: usize) -> Option<Range<usize>> {
    const WANTS_SYMBOL: c_int = 1;
    let mut place = std::mem::MaybeUninit::uninit();
    let mut symbol = std::ptr::null_mut::<c_void>();
    // SAFETY: the outputs are locals. With this flag, the second is null or an entry of the library's table of symbols.
    let bytes = unsafe {
        libc::dladdr1(start as *const c_void, place.as_mut_ptr(), &raw mut symbol, WANTS_SYMBOL);
        symbol.cast::<Elf64_Sym>().as_ref()?.st_size
    };
    Some(start..start + bytes as usize)
}

/// Takes an address for a function.
///
/// # Safety
/// `F` is the type of a pointer to the function that lies there.
pub unsafe fn as_function<F: Copy>(address: usize) -> F {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: the two have one size, and the caller vouches for the type.
    unsafe { std::mem::transmute_copy(&address) }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the handle is from `dlopen`, and is closed once.
        unsafe { libc::dlclose(self.handle) };
    }
}

/// Goes through each loaded library whose file name `is_wanted`, and points each entry at what `replacement` gives for it.
///
/// `replacement` runs under the loader's lock on its list, so it must not call the loader.
pub fn redirect(is_wanted: impl Fn(&[u8]) -> bool, replacement: impl Fn(&Entry<'_>) -> Option<usize>) {
    /// Two threads must not change one page's protection at once.
    static REDIRECTING: Mutex<()> = Mutex::new(());
    let mut paths = Vec::new();
    each_library(|_, path| {
        if is_wanted(file_name(path)) {
            paths.push(path.to_owned());
        }
    });
    let loaded = Vec::from_iter(paths.into_iter().filter_map(Loaded::hold));
    each_library(|library, path| {
        if loaded.iter().any(|held| *held.path == *path) {
            let _redirecting = lock(&REDIRECTING);
            // SAFETY: `dlopen` has returned this library, so the loader has relocated it and no longer writes its tables.
            unsafe { rewrite_entries(library, &replacement) };
        }
    });
}

/// # Safety
/// The loader has described this library, and has relocated it if `replacement` gives anything.
unsafe fn rewrite_entries(
    library: &dl_phdr_info,
    replacement: impl Fn(&Entry<'_>) -> Option<usize>,
) -> Option<()> {
    let base = library.dlpi_addr as usize;
    // SAFETY: the loader gives `dlpi_phnum` headers at `dlpi_phdr`.
    let segments = unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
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
    let is_within_library = |address| {
        segments.iter().any(|header| header.p_type == libc::PT_LOAD && range(header).contains(&address))
    };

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
            let entry = base + offset;
            // SAFETY: the entry is an aligned word of the library's, which the loader too writes in one piece.
            let slot = unsafe { AtomicUsize::from_ptr(entry as *mut usize) };
            let current = slot.load(Ordering::Relaxed);
            let target = Some(current).filter(|&current| !is_within_library(current));
            let start = base + symbol.st_value as usize;
            let own_definition = (symbol.st_shndx != 0).then(|| start..start + symbol.st_size as usize);
            let ours = replacement(&Entry { symbol: name, own_definition, target });
            // A weak symbol that nothing defines stays null.
            let Some(ours) = ours.filter(|_| current != 0) else { continue };
            // SAFETY: the page holds the loader's tables, which only it had write-protected. Other threads may
            // be calling through the entry, and either address works.
            unsafe {
                let protect = |access| {
                    !sealed.contains(&entry)
                        || libc::mprotect(page(entry) as *mut c_void, PAGE_BYTES, access) == 0
                };
                if protect(PROT_READ | PROT_WRITE) {
                    slot.store(ours, Ordering::Release);
                    protect(PROT_READ);
                }
            }
        }
    }
    Some(())
}
