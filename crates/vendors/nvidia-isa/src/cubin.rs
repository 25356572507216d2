//! The kernels of a cubin, and the functions that each can reach.
//!
//! A kernel has a section to itself. The functions that it calls lie in that same section, unless the code is
//! relocatable or built for debugging: then each has its own.

use gpureel_format::Variation;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian, SymbolIndex};

use crate::Architecture;
use crate::code::Scan;

type Header = FileHeader64<LittleEndian>;

const EM_CUDA: u16 = 190;

/// The bit of `st_other` that marks a kernel.
const ENTRY: u8 = 0x10;

/// Why nothing can be said of a cubin's kernels.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unscannable {
    /// It is PTX, a fat binary or something else.
    #[error("the image is not a cubin")]
    NotCubin,
    /// The version of its ELF ABI, which says where the architecture is written.
    #[error("the cubin has version {0} of the ELF ABI, which is not known")]
    UnknownAbi(u8),
    /// The number of its architecture.
    #[error("the instructions of sm_{0} are not known")]
    UnknownArchitecture(u8),
    /// What is wrong with it.
    #[error("the cubin is damaged: {0}")]
    Damaged(String),
}

impl From<object::Error> for Unscannable {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// The mangled name of each kernel whose results can vary, and why. They come in the order of the symbols.
pub fn varying_kernels(cubin: &[u8]) -> Result<Vec<(&[u8], Variation)>, Unscannable> {
    let cubin = Cubin::parse(cubin)?;
    let kernels = cubin.kernels()?;
    let variations = cubin.variations(&kernels)?;
    Ok(kernels.iter().filter_map(|kernel| Some((kernel.name, variations[kernel.section]?))).collect())
}

struct Kernel<'a> {
    name: &'a [u8],
    section: usize,
}

/// The nodes of its call graph are its sections, by their indices, and after them two more.
struct Cubin<'a> {
    bytes: &'a [u8],
    architecture: Architecture,
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
}

impl<'a> Cubin<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Unscannable> {
        let header = Header::parse(bytes).map_err(|_| Unscannable::NotCubin)?;
        if header.e_machine(LittleEndian) != EM_CUDA {
            return Err(Unscannable::NotCubin);
        }
        let flags = header.e_flags(LittleEndian).to_le_bytes();
        let number = match header.e_ident.abi_version {
            7 => flags[0],
            8 => flags[1],
            version => return Err(Unscannable::UnknownAbi(version)),
        };
        let architecture =
            Architecture::from_number(number).ok_or(Unscannable::UnknownArchitecture(number))?;
        let sections = header.sections(LittleEndian, bytes)?;
        let symbols = sections.symbols(LittleEndian, bytes, elf::SHT_SYMTAB)?;
        if symbols.is_empty() {
            return Err(Unscannable::Damaged("it has no symbols".into()));
        }
        Ok(Self { bytes, architecture, sections, symbols })
    }

    /// The node that stands for the driver's functions that can vary.
    fn driver_node(&self) -> usize {
        self.sections.len()
    }

    /// The node that stands for whatever a pointer to a function can lead to.
    fn pointer_node(&self) -> usize {
        self.sections.len() + 1
    }

    fn kernels(&self) -> Result<Vec<Kernel<'a>>, Unscannable> {
        let mut kernels = Vec::new();
        for (index, symbol) in self.symbols.enumerate() {
            let is_kernel = symbol.st_type() == elf::STT_FUNC && symbol.st_other() & ENTRY != 0;
            if !is_kernel || symbol.is_undefined(LittleEndian) {
                continue;
            }
            let name = self.symbols.symbol_name(LittleEndian, symbol)?;
            let Some(section) = self.code_section(index, symbol)? else {
                return Err(Unscannable::Damaged(format!("`{}` has no code", name.escape_ascii())));
            };
            kernels.push(Kernel { name, section });
        }
        Ok(kernels)
    }

    /// The section in which a symbol lies, if that holds code.
    fn code_section(
        &self,
        index: SymbolIndex,
        symbol: &Sym64<LittleEndian>,
    ) -> object::Result<Option<usize>> {
        let Some(section) = self.symbols.symbol_section(LittleEndian, symbol, index)? else {
            return Ok(None);
        };
        Ok(is_code(self.sections.section(section)?).then_some(section.0))
    }

    /// The node of the code that a symbol names.
    fn node(&self, symbol: u32) -> object::Result<Option<usize>> {
        if symbol == 0 {
            return Ok(None);
        }
        let index = SymbolIndex(symbol as usize);
        let symbol = self.symbols.symbol(index)?;
        if symbol.st_type() == elf::STT_FUNC && symbol.is_undefined(LittleEndian) {
            let name = self.symbols.symbol_name(LittleEndian, symbol)?;
            return Ok((!is_steady_driver_function(name)).then_some(self.driver_node()));
        }
        self.code_section(index, symbol)
    }

    /// The variation of each node, with all that it can reach.
    fn variations(&self, kernels: &[Kernel<'_>]) -> object::Result<Vec<Option<Variation>>> {
        let mut variations = vec![None; self.pointer_node() + 1];
        variations[self.driver_node()] = Some(Variation::OrderedAtomics);
        let mut is_kernel = vec![false; self.sections.len()];
        for kernel in kernels {
            is_kernel[kernel.section] = true;
        }
        let mut calls = self.relocated_calls()?;
        calls.extend(self.listed_calls()?);
        for (index, section) in self.sections.iter().enumerate().filter(|(_, section)| is_code(section)) {
            let scan = Scan::of(self.architecture, section.data(LittleEndian, self.bytes)?);
            variations[index] = scan.variation;
            if scan.has_indirect_call {
                calls.push((index, self.pointer_node()));
            }
            if !is_kernel[index] {
                calls.push((self.pointer_node(), index));
            }
        }
        Variation::spread_to_callers(&mut variations, &calls);
        Ok(variations)
    }

    /// Code that is given the address of other code is taken to call it.
    fn relocated_calls(&self) -> object::Result<Vec<(usize, usize)>> {
        let mut calls = Vec::new();
        for section in self.sections.iter() {
            let mut symbols = Vec::new();
            if let Some((relocations, _)) = section.rel(LittleEndian, self.bytes)? {
                symbols.extend(relocations.iter().map(|relocation| relocation.r_sym(LittleEndian)));
            } else if let Some((relocations, _)) = section.rela(LittleEndian, self.bytes)? {
                symbols.extend(relocations.iter().map(|relocation| relocation.r_sym(LittleEndian, false)));
            }
            let caller = section.info_link(LittleEndian);
            if symbols.is_empty() || !is_code(self.sections.section(caller)?) {
                continue;
            }
            for symbol in symbols {
                calls.extend(self.node(symbol)?.map(|callee| (caller.0, callee)));
            }
        }
        Ok(calls)
    }

    /// The compiler's own list. Only it shows which kernels call the driver, whose addresses lie in a shared bank.
    fn listed_calls(&self) -> object::Result<Vec<(usize, usize)>> {
        /// The section is lists of pairs of symbols, each after a pair of zero and the list's kind.
        const DIRECT_CALLS: u32 = u32::MAX;
        let mut calls = Vec::new();
        let Some((_, section)) = self.sections.section_by_name(LittleEndian, b".nv.callgraph") else {
            return Ok(calls);
        };
        let words = section.data(LittleEndian, self.bytes)?.as_chunks::<4>().0;
        let mut kind = DIRECT_CALLS;
        for pair in words.as_chunks::<2>().0 {
            match pair.map(u32::from_le_bytes) {
                [0, next_kind] => kind = next_kind,
                [caller, callee] if kind == DIRECT_CALLS => {
                    calls.extend(self.node(caller)?.zip(self.node(callee)?))
                }
                _ => {}
            }
        }
        Ok(calls)
    }
}

fn is_code(section: &elf::SectionHeader64<LittleEndian>) -> bool {
    section.sh_type(LittleEndian) == elf::SHT_PROGBITS
        && section.sh_flags(LittleEndian) & u64::from(elf::SHF_EXECINSTR) != 0
}

/// The code of the driver's functions cannot be seen, so all but these count as [`Variation::OrderedAtomics`].
/// What `malloc` returns does depend on which thread comes first.
fn is_steady_driver_function(name: &[u8]) -> bool {
    // On `sm_120`, a bulk copy into a cluster's shared memory is a call.
    matches!(name, b"vprintf" | b"__assertfail" | b"free")
        || name.starts_with(b"__cuda_syscall_cp_async_bulk_")
}
