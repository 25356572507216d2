//! What is read from a cubin.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;
use object::read::elf::{ElfFile64, Sym};
use object::{LittleEndian, Object, ObjectSymbol};

/// The names that a cubin defines, as hashes.
#[derive(Default)]
pub struct Symbols {
    pub names: HashSet<u64>,
    pub kernels: usize,
}

pub fn hash(name: &[u8]) -> u64 {
    FixedState::default().hash_one(name)
}

impl Symbols {
    pub fn of(cubin: &[u8]) -> Symbols {
        /// The bit of `st_other` that tells a kernel from a device function.
        const ENTRY: u8 = 0x10;

        let mut symbols = Symbols::default();
        let Ok(file) = ElfFile64::<LittleEndian>::parse(cubin) else { return symbols };
        for symbol in file.symbols().filter(|symbol| !symbol.is_undefined()) {
            symbols.names.extend(symbol.name_bytes().map(hash));
            let raw = symbol.elf_symbol();
            symbols.kernels +=
                usize::from(raw.st_type() == object::elf::STT_FUNC && raw.st_other() & ENTRY != 0);
        }
        symbols
    }
}
