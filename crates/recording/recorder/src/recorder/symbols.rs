//! The names and source lines of the addresses in one executable or library.

use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use cpp_demangle::DemangleOptions;
use memmap2::Mmap;
use object::{Object, ObjectSymbol, SymbolKind};

/// Where distributions install debugging information.
const DEBUG_ROOT: &str = "/usr/lib/debug";
/// Templates make names of any length, whose beginnings say enough.
const MAX_NAME_CHARACTERS: usize = 400;

/// What is known of a place in some code. The rest is empty.
#[derive(Default)]
pub struct Place {
    pub function: String,
    pub file: String,
    pub line: u32,
}

#[derive(Default)]
pub struct Symbols {
    /// The module, and its file of debugging information if it has one.
    files: Vec<Mmap>,
    /// Each function's addresses, and the file and the bytes that hold its name, in the order of their starts.
    functions: Vec<(Range<u64>, usize, Range<usize>)>,
    lines: Option<Loader>,
}

fn map(path: &Path) -> Option<Mmap> {
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    // SAFETY: a program has the file mapped as code, or was built with it, so it is replaced and not rewritten.
    unsafe { Mmap::map(&file) }.ok()
}

/// The file to which a module's debugging information was moved, found by its build's id or by its link.
fn separate_file(module: &object::File<'_>, path: &Path) -> Option<PathBuf> {
    let build = module.build_id().ok().flatten();
    let folder = path.parent()?;
    let by_id = build.and_then(<[u8]>::split_first).map(|(first, rest)| {
        let rest = String::from_iter(rest.iter().map(|byte| format!("{byte:02x}")));
        PathBuf::from(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug"))
    });
    let link = module.gnu_debuglink().ok().flatten().map(|(name, _)| std::ffi::OsStr::from_bytes(name));
    let linked = link.into_iter().flat_map(|name| [folder.join(name), folder.join(".debug").join(name)]);
    // One that was left by another build would give wrong lines.
    by_id.into_iter().chain(linked).find(|candidate| {
        map(candidate)
            .is_some_and(|mapped| object::File::parse(&*mapped).is_ok_and(|elf| elf.build_id() == Ok(build)))
    })
}

fn demangle(symbol: &str) -> String {
    // A library's symbol can end in its version.
    let symbol = symbol.split('@').next().unwrap_or_default();
    let options = DemangleOptions::new().no_params().no_return_type();
    let as_cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok();
    let name = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => format!("{rust:#}"),
        Err(_) => symbol.starts_with("_Z").then(as_cpp).flatten().unwrap_or_else(|| symbol.into()),
    };
    name.chars().take(MAX_NAME_CHARACTERS).collect()
}

impl Symbols {
    /// Reads what it can. A module that is gone, or is no ELF file, has no names.
    pub fn of(path: &Path) -> Symbols {
        let mut symbols = Symbols::default();
        if let Some(separate) = symbols.add(path) {
            symbols.add(&separate);
        }
        symbols.functions.sort_by_key(|function| function.0.start);
        symbols
    }

    /// Gives the separate file that has the lines, if this one has none.
    fn add(&mut self, path: &Path) -> Option<PathBuf> {
        let bytes = map(path)?;
        let place = self.files.len();
        let file = object::File::parse(&*bytes).ok()?;
        let functions = file.symbols().chain(file.dynamic_symbols());
        self.functions.extend(functions.filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(
            |symbol| {
                let name = symbol.name_bytes().ok()?;
                let end = symbol.address().checked_add(symbol.size())?;
                let name_at = (name.as_ptr() as usize).checked_sub(bytes.as_ptr() as usize)?;
                (symbol.size() > 0).then(|| (symbol.address()..end, place, name_at..name_at + name.len()))
            },
        ));
        self.lines = file.has_debug_symbols().then(|| Loader::new(path).ok()).flatten();
        let separate = if self.lines.is_none() { separate_file(&file, path) } else { None };
        self.files.push(bytes);
        separate
    }

    /// In a stripped library the nearest symbol is usually another function's, so an address has to lie
    /// within one.
    fn function_at(&self, address: u64) -> Option<String> {
        let after = self.functions.partition_point(|function| function.0.start <= address);
        let (_, file, name) =
            self.functions[..after].last().filter(|(addresses, _, _)| addresses.contains(&address))?;
        Some(demangle(&String::from_utf8_lossy(self.files[*file].get(name.clone())?)))
    }

    /// The function at an address, then those that were inlined into it there. There is always one.
    pub fn at(&self, address: u64) -> Vec<Place> {
        let mut places = Vec::new();
        if let Some(mut frames) = self.lines.as_ref().and_then(|lines| lines.find_frames(address).ok()) {
            while let Ok(Some(frame)) = frames.next() {
                let function = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                let (file, line) =
                    frame.location.map(|location| (location.file, location.line)).unwrap_or_default();
                places.push(Place {
                    function: function.map(|name| demangle(&name)).unwrap_or_default(),
                    file: file.unwrap_or_default().into(),
                    line: line.unwrap_or_default(),
                });
            }
        }
        places.reverse();
        places.resize_with(places.len().max(1), Place::default);
        // Debugging information can lack a function's namespace, which its symbol has.
        if let Some(function) = self.function_at(address) {
            places[0].function = function;
        }
        places
    }
}
