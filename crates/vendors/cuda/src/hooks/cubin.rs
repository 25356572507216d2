//! What is read from a cubin.

use std::ffi::CString;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;
use object::elf::{SHF_WRITE, STT_FUNC, STT_OBJECT};
use object::read::elf::{ElfFile64, ElfSymbol64, SectionHeader, Sym};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex};

type Cubin<'a> = ElfFile64<'a, LittleEndian>;

/// The bits of `st_other` that mark a `__managed__` variable, and a kernel.
const MANAGED: u8 = 0x04;
const ENTRY: u8 = 0x10;

/// What a cubin defines.
#[derive(Default)]
pub struct Symbols {
    /// As hashes.
    pub names: HashSet<u64>,
    pub kernels: usize,
    /// The variables that a capture follows even if the program never asks where they lie.
    pub variables: Vec<Defined>,
    /// Whether pointers to its functions are addresses, as in relocatable code. Otherwise they are small numbers.
    pub has_function_addresses: bool,
}

/// A variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Defined {
    pub name: CString,
    pub is_managed: bool,
    /// The offsets at which the loader puts the address of a function.
    pub function_words: Vec<usize>,
}

pub fn hash(name: &[u8]) -> u64 {
    FixedState::default().hash_one(name)
}

impl Symbols {
    pub fn of(cubin: &[u8]) -> Symbols {
        let mut symbols = Symbols::default();
        let Ok(file) = Cubin::parse(cubin) else { return symbols };
        let filled = Filled::of(&file);
        for symbol in file.symbols().filter(|symbol| !symbol.is_undefined()) {
            symbols.names.extend(symbol.name_bytes().map(hash));
            let raw = symbol.elf_symbol();
            symbols.kernels += usize::from(raw.st_type() == STT_FUNC && raw.st_other() & ENTRY != 0);
            symbols.variables.extend(followed(&file, &symbol, &filled));
        }
        symbols.has_function_addresses = takes_function_addresses(&file);
        symbols
    }
}

/// What the loader writes into variables.
#[derive(Default)]
struct Filled {
    /// The section and offset of each function's address.
    functions: Vec<(SectionIndex, u64)>,
    /// The other symbols that variables point at.
    targets: HashSet<usize>,
}

impl Filled {
    fn of(file: &Cubin<'_>) -> Filled {
        let mut filled = Filled::default();
        let is_data = |name: &str| name == ".nv.global.init" || name == ".nv.constant3";
        for section in file.sections().filter(|section| section.name().is_ok_and(is_data)) {
            for (offset, relocation) in section.relocations() {
                let RelocationTarget::Symbol(index) = relocation.target() else { continue };
                if file.symbol_by_index(index).is_ok_and(|symbol| symbol.elf_symbol().st_type() == STT_FUNC) {
                    filled.functions.push((section.index(), offset));
                } else {
                    filled.targets.insert(index.0);
                }
            }
        }
        filled
    }
}

/// A variable matters if a kernel could change it, or if it takes part in what the loader fills in.
fn followed(
    file: &Cubin<'_>,
    symbol: &ElfSymbol64<'_, '_, LittleEndian>,
    filled: &Filled,
) -> Option<Defined> {
    let raw = symbol.elf_symbol();
    let section = symbol.section_index()?;
    let place = symbol.address()..symbol.address().checked_add(symbol.size())?;
    if raw.st_type() != STT_OBJECT || place.is_empty() {
        return None;
    }
    let within =
        filled.functions.iter().filter(|function| function.0 == section && place.contains(&function.1));
    let function_words = Vec::from_iter(within.map(|function| (function.1 - place.start) as usize));
    let name = symbol.name().ok()?;
    let section = file.section_by_index(section).ok()?;
    let is_writable = section.elf_section_header().sh_flags(LittleEndian) & u64::from(SHF_WRITE) != 0
        && section.name().ok()?.starts_with(".nv.global");
    let matters = is_writable && !never_changes(name, symbol.size())
        || !function_words.is_empty()
        || filled.targets.contains(&symbol.index().0);
    let is_managed = raw.st_other() & MANAGED != 0;
    matters.then_some(Defined { name: CString::new(name).ok()?, is_managed, function_words })
}

/// A module can have hundreds of these: the compiler's literals, and the empty objects of NVIDIA's headers.
fn never_changes(name: &str, bytes: u64) -> bool {
    ["$str", "__unnamed_"].iter().any(|start| name.starts_with(start))
        || bytes == 1 && ["4cuda3std", "6thrust", "4cute"].iter().any(|space| name.contains(space))
}

/// The call graph is lists of pairs, each list after a pair that marks it.
fn takes_function_addresses(file: &Cubin<'_>) -> bool {
    const ADDRESS_TAKEN: [u8; 8] = (0xffff_fffe_u64 << 32).to_le_bytes();
    let graph =
        file.section_by_name(".nv.callgraph").and_then(|section| section.data().ok()).unwrap_or_default();
    let pairs: &[[u8; 8]] = graph.as_chunks().0;
    pairs.windows(2).any(|adjacent| adjacent[0] == ADDRESS_TAKEN && adjacent[1][..4] != [0; 4])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both are built from `testdata/cubins/variables.cu`, as its first lines say.
    fn symbols(name: &str) -> Symbols {
        Symbols::of(&std::fs::read(gpureel_test_support::root().join("testdata/cubins").join(name)).unwrap())
    }

    fn variables(symbols: &Symbols) -> Vec<(&str, bool, &[usize])> {
        let mut all = Vec::from_iter(symbols.variables.iter().map(|variable| {
            (variable.name.to_str().unwrap(), variable.is_managed, &variable.function_words[..])
        }));
        all.sort_unstable();
        all
    }

    #[test]
    fn variables_that_kernels_can_change_are_followed_with_the_literals_that_they_point_at() {
        let whole = symbols("whole.cubin");
        let expected =
            [("$str", false), ("chosen", false), ("greeting", false), ("shared", true), ("total", false)];
        assert_eq!(variables(&whole), expected.map(|(name, is_managed)| (name, is_managed, &[][..])));
        assert_eq!((whole.kernels, whole.has_function_addresses), (1, false));
    }

    #[test]
    fn relocatable_code_has_the_addresses_of_functions() {
        let linked = symbols("linked.cubin");
        assert!(linked.has_function_addresses);
        let with_words =
            Vec::from_iter(variables(&linked).into_iter().filter(|variable| !variable.2.is_empty()));
        assert_eq!(with_words, [("chosen", false, &[8][..])]);
    }
}
