//! The executables and libraries that stacks have passed through, with their tables for unwinding.
//!
//! The tables are copied, since the program may unload a library while another thread reads them.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use framehop::x86_64::UnwinderX86_64;
use framehop::{ExplicitModuleSectionInfo, Unwinder};
use gpureel_format::Text;

use super::walker::NativeFrame;
use crate::Session;

/// Libraries whose frames say nothing of the program: those between a call and our hook, and the interpreter,
/// for which Python's own frames stand.
const HIDDEN: [&str; 4] = ["libcupti.so", "libcuda.so", "libpython3", "python3"];

#[derive(Clone)]
pub struct Module {
    pub addresses: Range<u64>,
    /// What was added to the addresses in its file.
    pub bias: u64,
    pub path: Text,
    pub is_hidden: bool,
    /// What the loader calls it.
    name: Arc<[u8]>,
}

#[derive(Clone, Default)]
pub struct Known {
    pub unwinder: UnwinderX86_64<Arc<[u8]>>,
    modules: Vec<Module>,
}

impl Known {
    pub fn module_at(&self, address: u64) -> Option<&Module> {
        self.modules.iter().find(|module| module.addresses.contains(&address))
    }
}

#[derive(Default)]
pub struct Modules(ArcSwap<Known>);

/// A module, as it is copied out from under the loader's lock.
struct Found {
    module: Module,
    sections: ExplicitModuleSectionInfo<Arc<[u8]>>,
}

struct Search<'s> {
    frames: &'s [NativeFrame],
    known: &'s Known,
    found: Vec<Found>,
}

impl Modules {
    #[inline]
    pub fn current(&self) -> Guard<Arc<Known>> {
        self.0.load()
    }

    /// Learns the modules that these frames are in, and gives whether any was new. Calls must not overlap.
    pub fn learn(&self, session: &Session, frames: &[NativeFrame]) -> bool {
        let current = self.0.load_full();
        let mut search = Search { frames, known: &current, found: Vec::new() };
        // SAFETY: `visit` takes its last argument for a `Search`, which outlasts the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        if search.found.is_empty() {
            return false;
        }

        let mut known = Known::clone(&current);
        for Found { mut module, sections } in search.found {
            let Range { start, end } = module.addresses;
            let overlaps = |old: &mut Module| old.addresses.start < end && start < old.addresses.end;
            for unloaded in known.modules.extract_if(.., overlaps) {
                known.unwinder.remove_module(unloaded.addresses.start);
            }
            let path = path_of(&module.name);
            let file = path.file_name().unwrap_or_default().as_bytes();
            let is_ours = !module.name.is_empty() && module.addresses.contains(&(visit as *const () as u64));
            module.is_hidden = is_ours || HIDDEN.iter().any(|hidden| file.starts_with(hidden.as_bytes()));
            module.path = session.intern(path.as_os_str().as_bytes());
            known.unwinder.add_module(framehop::Module::new(String::new(), start..end, start, sections));
            known.modules.push(module);
        }
        self.0.store(Arc::new(known));
        true
    }
}

/// The recorder has another directory, and the loader has no name for the program itself.
fn path_of(name: &[u8]) -> PathBuf {
    let path = if name.is_empty() { Path::new("/proc/self/exe") } else { Path::new(OsStr::from_bytes(name)) };
    path.canonicalize().unwrap_or_else(|_| OsStr::from_bytes(name).into())
}

unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: `learn` passed the search, and the loader keeps the object loaded until this returns.
    let (search, bias, name, headers) = unsafe {
        let object = &*object;
        if object.dlpi_name.is_null() || object.dlpi_phdr.is_null() {
            return 0;
        }
        let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        (&mut *search.cast::<Search<'_>>(), object.dlpi_addr, CStr::from_ptr(object.dlpi_name), headers)
    };
    let place = |header: &libc::Elf64_Phdr| {
        let start = bias.wrapping_add(header.p_vaddr);
        start..start.saturating_add(header.p_memsz)
    };
    let loaded = || headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
    let (Some(first), Some(last)) = (loaded().next(), loaded().next_back()) else { return 0 };
    let addresses = place(first).start..place(last).end;
    let name = name.to_bytes();
    let is_known =
        || search.known.modules.iter().any(|module| module.addresses == addresses && *module.name == *name);
    if !search.frames.iter().any(|frame| addresses.contains(&frame.address)) || is_known() {
        return 0;
    }

    let rest_of_segment = |address: u64| {
        let segment = loaded()
            .filter(|segment| segment.p_flags & libc::PF_R != 0)
            .map(place)
            .find(|range| range.contains(&address))?;
        // SAFETY: it is part of a readable segment of an object that stays loaded.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, (segment.end - address) as usize) })
    };
    let tables = || {
        let index_at = place(headers.iter().find(|header| header.p_type == libc::PT_GNU_EH_FRAME)?);
        let index = rest_of_segment(index_at.start)?.get(..(index_at.end - index_at.start) as usize)?;
        let (frames_at, last_entry) = entries(index, index_at.start)?;
        let frames = rest_of_segment(frames_at)?;
        let last_entry = usize::try_from(last_entry.checked_sub(frames_at)?).ok()?;
        let last_bytes = u32::from_ne_bytes(*frames.get(last_entry..)?.first_chunk()?) as usize;
        let frames = frames.get(..last_entry + 4 + last_bytes)?;
        // Addresses in memory serve as those of the file, since the tables hold only distances.
        Some(ExplicitModuleSectionInfo {
            eh_frame_svma: Some(frames_at..frames_at + frames.len() as u64),
            eh_frame: Some(frames.into()),
            eh_frame_hdr_svma: Some(index_at),
            eh_frame_hdr: Some(index.into()),
            ..Default::default()
        })
    };
    let sections = ExplicitModuleSectionInfo { base_svma: addresses.start, ..tables().unwrap_or_default() };
    let module = Module { addresses, bias, path: Text::NONE, is_hidden: false, name: name.into() };
    search.found.push(Found { module, sections });
    0
}

/// Where `.eh_frame` and its last entry begin, from `.eh_frame_hdr`. No program header gives its length.
fn entries(index: &[u8], index_at: u64) -> Option<(u64, u64)> {
    /// Version 1, with the encodings that every linker uses: four bytes each, as signed distances.
    const LAYOUT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let (words, _) = index.strip_prefix(&LAYOUT)?.as_chunks::<4>();
    let at = |base: u64, word: &[u8; 4]| base.wrapping_add_signed(i32::from_ne_bytes(*word).into());
    let [frames, count, table @ ..] = words else { return None };
    let table = table.as_chunks::<2>().0.iter().take(u32::from_ne_bytes(*count) as usize);
    Some((at(index_at + 4, frames), table.map(|[_, entry]| at(index_at, entry)).max()?))
}
