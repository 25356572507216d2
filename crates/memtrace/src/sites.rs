//! What a kernel's code says of one of its instructions.

use std::collections::BTreeMap;

use addr2line::Context;
use addr2line::gimli::{self, EndianSlice, LittleEndian};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex};

use crate::amd::CodeObject;

/// The opcodes of `UTMALDG`, `UTMASTG` and `UTMAREDG`.
const TENSOR_COPIES: [u16; 3] = [0x1b4, 0x1b5, 0x1b6];

type Slice<'a> = EndianSlice<'a, LittleEndian>;
/// A file and a line.
pub type Source = (String, u32);

/// One kernel's code.
#[derive(Default)]
pub struct Sites<'a> {
    code: Option<CodeObject<'a>>,
    dwarf: Option<Context<Slice<'a>>>,
    /// A cubin's lines, by the offsets at which they begin.
    lines: BTreeMap<u64, Option<Source>>,
    /// How many of a cubin's instructions copy through a tensor map, for which there is no patch.
    pub tensor_copies: u64,
}

/// A line in the vendor's headers says less than the line that it was inlined into.
fn is_vendors(file: &str) -> bool {
    file.contains("/include/")
}

impl<'a> Sites<'a> {
    pub fn new(image: &'a [u8], kernel: &str) -> Self {
        let Ok(file) = ElfFile64::<Endianness>::parse(image) else { return Sites::default() };
        let Ok(code) = CodeObject::parse(image) else {
            let Some(text) = file.section_by_name(&format!(".text.{kernel}")) else {
                return Sites::default();
            };
            let instructions = text.data().unwrap_or_default().as_chunks::<16>().0.iter();
            let tensor_copies = instructions
                .filter(|instruction| {
                    TENSOR_COPIES.contains(&(u16::from_le_bytes([instruction[0], instruction[1]]) & 0x1ff))
                })
                .count() as u64;
            return Sites {
                lines: cubin_lines(&file, text.index()).unwrap_or_default(),
                tensor_copies,
                ..Sites::default()
            };
        };
        let section = |id: gimli::SectionId| {
            let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
            Ok::<_, gimli::Error>(Slice::new(data.unwrap_or_default(), LittleEndian))
        };
        Sites {
            code: Some(code),
            dwarf: gimli::Dwarf::load(section).and_then(Context::from_dwarf).ok(),
            ..Sites::default()
        }
    }

    pub fn instruction(&self, pc: u64) -> Option<String> {
        Some(self.code.as_ref()?.decode(pc).ok()?.0.to_string())
    }

    pub fn source(&self, pc: u64) -> Option<Source> {
        let Some(dwarf) = &self.dwarf else { return self.lines.range(..=pc).next_back()?.1.clone() };
        let mut frames = dwarf.find_frames(pc).skip_all_loads().ok()?;
        let places = std::iter::from_fn(|| frames.next().ok()?).filter_map(|frame| frame.location);
        let sources =
            Vec::from_iter(places.filter_map(|location| Some((location.file?.to_owned(), location.line?))));
        sources.iter().find(|(file, _)| !is_vendors(file)).or(sources.last()).cloned()
    }
}

/// Each function of a cubin has a section that starts at 0, so its lines are told apart by their relocations.
fn cubin_lines(file: &ElfFile64<'_>, own: SectionIndex) -> Option<BTreeMap<u64, Option<Source>>> {
    const ELSEWHERE: u64 = 1 << 48;
    let section = file.section_by_name(".debug_line")?;
    let mut bytes = section.data().ok()?.to_vec();
    for (offset, relocation) in section.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let symbol = file.symbol_by_index(symbol).ok()?;
        let word = bytes.get_mut(offset as usize..)?.first_chunk_mut()?;
        let start = if symbol.section_index() == Some(own) { symbol.address() } else { ELSEWHERE };
        *word = u64::from_le_bytes(*word)
            .wrapping_add(start)
            .wrapping_add_signed(relocation.addend())
            .to_le_bytes();
    }

    let programs = gimli::DebugLine::new(&bytes, LittleEndian);
    let mut lines = BTreeMap::new();
    let mut offset = 0;
    let text = |value| {
        if let gimli::AttributeValue::<Slice<'_>>::String(text) = value {
            text.to_string_lossy()
        } else {
            "".into()
        }
    };
    while let Ok(program) = programs.program(gimli::DebugLineOffset(offset), 8, None, None) {
        offset +=
            program.header().unit_length() + usize::from(program.header().format().initial_length_size());
        let mut rows = program.rows();
        while let Ok(Some((header, row))) = rows.next_row() {
            let source =
                row.file(header).zip(row.line()).filter(|_| !row.end_sequence()).map(|(file, line)| {
                    let folder = file.directory(header).map(text).unwrap_or_default();
                    (
                        std::path::Path::new(&*folder).join(&*text(file.path_name())).display().to_string(),
                        line.get() as u32,
                    )
                });
            // An inlined line follows its caller's, at the same address.
            let known: &mut Option<Source> = lines.entry(row.address()).or_default();
            if known.is_none() || source.as_ref().is_some_and(|(file, _)| !is_vendors(file)) {
                *known = source;
            }
        }
    }
    Some(lines)
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::Command;

    use super::Sites;

    #[gpureel_test_needs::needs(nvidia_packages)]
    #[test]
    fn each_kernel_of_a_cubin_has_its_own_lines_and_tensor_copies() {
        let root = gpureel_test_support::nvidia_packages();
        let folder = tempfile::tempdir().unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels.cu");
        for architecture in ["-arch=sm_90a", "-arch=sm_100a"] {
            let mut nvcc = Command::new(Path::new(&root).join("../toolkit/nvidia/cu13/bin/nvcc"));
            assert!(
                nvcc.args(["-cubin", "-lineinfo", architecture, source])
                    .current_dir(&folder)
                    .status()
                    .unwrap()
                    .success()
            );
            let cubin = std::fs::read(folder.path().join("kernels.cubin")).unwrap();
            for (kernel, lines, statement, copies) in
                [("first", 2..=4, 3, 0), ("second", 6..=8, 7, 0), ("tensors", 10..=18, 13, 4)]
            {
                let sites = Sites::new(&cubin, kernel);
                let found = Vec::from_iter((0..64).filter_map(|index| sites.source(16 * index)));
                assert!(found.contains(&(source.into(), statement)), "{kernel}: {found:?}");
                assert!(
                    found.iter().all(|(file, line)| *file != source || lines.contains(line)),
                    "{kernel}: {found:?}"
                );
                assert_eq!(sites.tensor_copies, copies, "{kernel}");
            }
        }
    }
}
