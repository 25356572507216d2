//! Reads a code object, and writes one that has a single kernel.

use std::ops::Range;

use gpureel_amd_isa::{Architecture, Instruction, KernelDescriptor, Undecodable, decode};
use object::read::elf::ElfFile64;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};

/// The descriptor of an instrumented kernel.
pub const SYMBOL: &str = "gpureel_instrumented.kd";
/// From that descriptor to the code, which has to be aligned to this.
pub(super) const ENTRY_OFFSET: usize = 256;
const PAGE_BYTES: usize = 4096;

/// An AMD code object. Addresses count from where it is loaded.
pub struct CodeObject<'a> {
    file: ElfFile64<'a>,
    /// What it is for.
    pub architecture: Architecture,
    text: (u64, &'a [u8]),
}

impl<'a> CodeObject<'a> {
    /// The error says why it cannot be instrumented.
    pub fn parse(image: &'a [u8]) -> Result<Self, String> {
        let file = ElfFile64::<Endianness>::parse(image).map_err(|_| "its code object is damaged")?;
        let header = file.elf_header();
        let architecture =
            match (header.e_machine.get(file.endian()), header.e_flags.get(file.endian()) as u8) {
                (elf::EM_AMDGPU, 0x30) => Architecture::Gfx908,
                (elf::EM_AMDGPU, 0x3f) => Architecture::Gfx90a,
                (elf::EM_AMDGPU, 0x4c) => Architecture::Gfx942,
                _ => return Err("only code for gfx908, gfx90a and gfx942 can be instrumented".into()),
            };
        let text =
            file.section_by_name(".text").and_then(|section| Some((section.address(), section.data().ok()?)));
        let text =
            text.filter(|&(address, bytes)| address.saturating_add(bytes.len() as u64) < u32::MAX.into());
        Ok(CodeObject {
            architecture,
            text: text.ok_or("its code object has no code in its first 4 GiB")?,
            file,
        })
    }

    /// How far its memory reaches.
    pub fn extent(&self) -> u64 {
        self.file
            .sections()
            .map(|section| {
                section.address().saturating_add(section.size() * u64::from(section.address() != 0))
            })
            .max()
            .unwrap_or(0)
    }

    /// The address and bytes of a kernel's descriptor.
    pub fn descriptor(&self, symbol: &str) -> Option<(u64, &'a [u8; KernelDescriptor::BYTES])> {
        let symbol = self.file.dynamic_symbols().find(|candidate| candidate.name() == Ok(symbol))?;
        let section = self.file.section_by_index(symbol.section_index()?).ok()?;
        let bytes = section.data_range(symbol.address(), KernelDescriptor::BYTES as u64).ok()??;
        Some((symbol.address(), bytes.first_chunk()?))
    }

    /// The functions that are not kernels.
    pub(super) fn functions(&self) -> Vec<u64> {
        let kernels =
            self.file.dynamic_symbols().filter_map(|symbol| symbol.name().ok()?.strip_suffix(".kd"));
        let kernels = std::collections::HashSet::<_>::from_iter(kernels);
        (self.file.symbols().chain(self.file.dynamic_symbols()))
            .filter(|symbol| {
                symbol.kind() == SymbolKind::Text && !symbol.name().is_ok_and(|name| kernels.contains(name))
            })
            .map(|symbol| symbol.address())
            .collect()
    }

    /// The code at these addresses, as far as there is any.
    pub(super) fn bytes(&self, range: Range<u64>) -> &'a [u8] {
        let rest = self.text.1.get(range.start.wrapping_sub(self.text.0) as usize..).unwrap_or_default();
        &rest[..rest.len().min(range.end.wrapping_sub(range.start) as usize)]
    }

    /// The instruction at an address, and its size.
    pub fn decode(&self, at: u64) -> Result<(Instruction, usize), Undecodable> {
        decode(self.architecture, self.bytes(at..at.wrapping_add(8)))
    }

    /// A code object for the same GPU, of one kernel.
    pub(super) fn with_kernel(&self, descriptor: &[u8], code: &[u32]) -> Result<Vec<u8>, String> {
        let mut contents = descriptor.to_vec();
        contents.resize(ENTRY_OFFSET, 0);
        contents.extend(code.iter().flat_map(|word| word.to_le_bytes()));

        let mut image = Vec::new();
        let mut writer = Writer::new(Endianness::Little, true, &mut image);
        writer.reserve_file_header();
        writer.reserve_program_headers(1);
        let name = writer.add_section_name(b".text");
        let section = writer.reserve_section_index();
        let at = writer.reserve(contents.len(), PAGE_BYTES) as u64;
        // Loaders of different ages look in one table of symbols or the other.
        let names = [writer.add_string(SYMBOL.as_bytes()), writer.add_dynamic_string(SYMBOL.as_bytes())];
        writer.reserve_symbol_index(Some(section));
        writer.reserve_dynamic_symbol_index();
        writer.reserve_symtab_section_index();
        writer.reserve_symtab();
        writer.reserve_strtab_section_index();
        writer.reserve_strtab();
        writer.reserve_dynsym_section_index();
        writer.reserve_dynsym();
        writer.reserve_dynstr_section_index();
        writer.reserve_dynstr();
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab();
        writer.reserve_section_headers();

        let own = self.file.elf_header();
        let bytes = contents.len() as u64;
        let header = FileHeader {
            os_abi: own.e_ident.os_abi,
            abi_version: own.e_ident.abi_version,
            e_type: elf::ET_DYN,
            e_machine: elf::EM_AMDGPU,
            e_entry: 0,
            e_flags: own.e_flags.get(self.file.endian()),
        };
        writer.write_file_header(&header).map_err(|error| error.to_string())?;
        writer.write_align_program_headers();
        writer.write_program_header(&ProgramHeader {
            p_type: elf::PT_LOAD,
            p_flags: elf::PF_R | elf::PF_X,
            p_offset: 0,
            p_vaddr: 0,
            p_paddr: 0,
            p_filesz: at + bytes,
            p_memsz: at + bytes,
            p_align: PAGE_BYTES as u64,
        });
        writer.write_align(PAGE_BYTES);
        writer.write(&contents);
        let [symbol, dynamic] = names.map(|name| Sym {
            name: Some(name),
            section: Some(section),
            st_info: elf::STB_GLOBAL << 4 | elf::STT_OBJECT,
            st_other: elf::STV_PROTECTED,
            st_shndx: 0,
            st_value: at,
            st_size: descriptor.len() as u64,
        });
        writer.write_null_symbol();
        writer.write_symbol(&symbol);
        writer.write_strtab();
        writer.write_null_dynamic_symbol();
        writer.write_dynamic_symbol(&dynamic);
        writer.write_dynstr();
        writer.write_shstrtab();
        writer.write_null_section_header();
        writer.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into(),
            sh_addr: at,
            sh_offset: at,
            sh_size: bytes,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: PAGE_BYTES as u64,
            sh_entsize: 0,
        });
        writer.write_symtab_section_header(1);
        writer.write_strtab_section_header();
        writer.write_dynsym_section_header(0, 1);
        writer.write_dynstr_section_header(0);
        writer.write_shstrtab_section_header();
        Ok(image)
    }
}
