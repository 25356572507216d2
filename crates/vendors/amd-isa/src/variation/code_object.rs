//! The kernels of a code object, and the functions that each can reach.

use std::collections::{BTreeMap, HashMap};

use gpureel_format::Variation;
use object::LittleEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};

use super::calls::Calls;
use super::code::code_variation;
use crate::Architecture;

type Header = FileHeader64<LittleEndian>;

/// Why nothing can be said of a code object's kernels.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unscannable {
    /// It is a bundle, an object file that is not linked, or something else.
    #[error("the image is not a linked AMD code object")]
    NotCodeObject,
    /// It has no kernel descriptors.
    #[error("the code object is of version 2, which is not known")]
    Version2,
    /// The number of its architecture, in the low byte of `e_flags`.
    #[error("the instructions of {} are not known", machine_name(*.0))]
    UnknownArchitecture(u8),
    /// What is wrong with it.
    #[error("the code object is damaged: {0}")]
    Damaged(String),
}

impl From<object::Error> for Unscannable {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// The name of an architecture that ROCm runs on and the decoder does not know.
fn machine_name(number: u8) -> String {
    let name = match number {
        0x2c => "gfx900",
        0x2f => "gfx906",
        0x36 => "gfx1030",
        0x41 => "gfx1100",
        0x46 => "gfx1101",
        0x47 => "gfx1102",
        0x48 => "gfx1200",
        0x4a => "gfx1151",
        0x4e => "gfx1201",
        0x4f => "gfx950",
        _ => return format!("the AMD architecture numbered {number:#04x}"),
    };
    name.into()
}

/// The mangled name of each kernel whose results can vary, and why. They come in the order of the symbols.
///
/// A name does not have the `.kd` of the kernel's descriptor.
pub fn varying_kernels(code_object: &[u8]) -> Result<Vec<(&[u8], Variation)>, Unscannable> {
    let header = Header::parse(code_object).map_err(|_| Unscannable::NotCodeObject)?;
    let architecture = architecture(header)?;
    let sections = header.sections(LittleEndian, code_object)?;
    let symbols = Symbols::read(code_object, &sections)?;
    let pieces = Pieces::cut(code_object, &sections, &symbols)?;

    let mut kernels = Vec::new();
    let mut is_kernel = vec![false; pieces.0.len()];
    for &name in &symbols.kernels {
        let Some(entry) = symbols.function_starts.get(name).and_then(|&start| pieces.at(start)) else {
            return Err(Unscannable::Damaged(format!("`{}` has no code", name.escape_ascii())));
        };
        is_kernel[entry] = true;
        kernels.push((name, entry));
    }
    let variations = variations(architecture, &pieces, &is_kernel);
    Ok(kernels.into_iter().filter_map(|(name, entry)| Some((name, variations[entry]?))).collect())
}

/// The variation of each piece, with all that it can reach.
fn variations(architecture: Architecture, pieces: &Pieces<'_>, is_kernel: &[bool]) -> Vec<Option<Variation>> {
    let mut variations =
        Vec::from_iter(pieces.0.iter().map(|piece| code_variation(architecture, piece.code)));
    // One more node stands for whatever a pointer to a function can lead to.
    let pointer = variations.len();
    variations.push(None);
    let mut calls = Vec::new();
    for (index, piece) in pieces.0.iter().enumerate() {
        let own = Calls::of(architecture, piece.address, piece.code);
        calls.extend(own.addresses.iter().filter_map(|&address| Some((index, pieces.at(address)?))));
        if own.has_indirect {
            calls.push((index, pointer));
        }
        if !is_kernel[index] {
            calls.push((pointer, index));
        }
        if piece.runs_on && index + 1 < pointer {
            calls.push((index, index + 1));
        }
    }
    Variation::spread_to_callers(&mut variations, &calls);
    variations
}

fn architecture(header: &Header) -> Result<Architecture, Unscannable> {
    if header.e_machine(LittleEndian) != elf::EM_AMDGPU || header.e_type(LittleEndian) != elf::ET_DYN {
        return Err(Unscannable::NotCodeObject);
    }
    if header.e_ident.abi_version == 0 {
        return Err(Unscannable::Version2);
    }
    let number = header.e_flags(LittleEndian) as u8;
    Architecture::from_elf_machine(number).ok_or(Unscannable::UnknownArchitecture(number))
}

#[derive(Default)]
struct Symbols<'a> {
    kernels: Vec<&'a [u8]>,
    function_starts: HashMap<&'a [u8], u64>,
    /// Where each function ends, by where it starts. One without a size ends at once.
    function_ends: BTreeMap<u64, u64>,
}

impl<'a> Symbols<'a> {
    fn read(bytes: &'a [u8], sections: &SectionTable<'a, Header>) -> Result<Self, Unscannable> {
        let mut table = sections.symbols(LittleEndian, bytes, elf::SHT_SYMTAB)?;
        // Stripping leaves the kernels.
        if table.is_empty() {
            table = sections.symbols(LittleEndian, bytes, elf::SHT_DYNSYM)?;
        }
        if table.is_empty() {
            return Err(Unscannable::Damaged("it has no symbols".into()));
        }
        let mut symbols = Self::default();
        for symbol in table.iter().filter(|symbol| !symbol.is_undefined(LittleEndian)) {
            let name = table.symbol_name(LittleEndian, symbol)?;
            if symbol.st_type() == elf::STT_FUNC {
                let start = symbol.st_value(LittleEndian);
                let end = start.saturating_add(symbol.st_size(LittleEndian));
                symbols.function_starts.insert(name, start);
                let furthest = symbols.function_ends.entry(start).or_default();
                *furthest = end.max(*furthest);
            } else if symbol.st_type() == elf::STT_OBJECT {
                symbols.kernels.extend(name.strip_suffix(b".kd"));
            }
        }
        Ok(symbols)
    }
}

/// A function, or what lies between two: padding, and the functions that stripping has left without a name.
struct Piece<'a> {
    address: u64,
    code: &'a [u8],
    /// Whether its function goes on in the next piece. One that is written in assembly can have others within it.
    runs_on: bool,
}

/// All the code, in the order of its addresses.
struct Pieces<'a>(Vec<Piece<'a>>);

impl<'a> Pieces<'a> {
    fn cut(
        bytes: &'a [u8],
        sections: &SectionTable<'a, Header>,
        symbols: &Symbols<'_>,
    ) -> object::Result<Self> {
        let mut cuts = Vec::from_iter(symbols.function_ends.iter().flat_map(|(&start, &end)| [start, end]));
        cuts.sort_unstable();
        cuts.dedup();
        let mut pieces = Vec::new();
        for section in sections.iter() {
            if section.sh_flags(LittleEndian) & u64::from(elf::SHF_EXECINSTR) == 0 {
                continue;
            }
            let mut address = section.sh_addr(LittleEndian);
            let mut rest = section.data(LittleEndian, bytes)?;
            for &cut in &cuts[cuts.partition_point(|&cut| cut <= address)..] {
                let Some((code, after)) = rest.split_at_checked((cut - address) as usize) else { break };
                pieces.push(Piece { address, code, runs_on: false });
                address = cut;
                rest = after;
            }
            if !rest.is_empty() {
                pieces.push(Piece { address, code: rest, runs_on: false });
            }
        }
        pieces.sort_by_key(|piece| piece.address);
        let mut furthest_end = 0;
        for piece in &mut pieces {
            furthest_end =
                symbols.function_ends.get(&piece.address).map_or(furthest_end, |&end| end.max(furthest_end));
            piece.runs_on = furthest_end.saturating_sub(piece.address) > piece.code.len() as u64;
        }
        Ok(Self(pieces))
    }

    /// The index of the piece in which an address lies.
    fn at(&self, address: u64) -> Option<usize> {
        let index = self.0.partition_point(|piece| piece.address <= address).checked_sub(1)?;
        let piece = &self.0[index];
        (address - piece.address < piece.code.len() as u64).then_some(index)
    }
}
