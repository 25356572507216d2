//! Lets a program or library that was built for a new glibc load with an older one.
//!
//! A process has one C library. The tests load ROCm into gpureel, Python and other programs of this machine's, so ROCm
//! cannot bring its own.

use std::collections::HashSet;

use anyhow::{Context, Result};
use object::LittleEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Sym};

/// The minor version of glibc in Debian 12, the oldest system that has `hipcc`.
const OLDEST_MINOR: u32 = 36;
/// Since glibc 2.38, `strtol` and its kin go by these names. They differ from the plain ones in taking `0b` numbers.
const C23_PREFIX: &[u8] = b"__isoc23_";

fn is_too_new(version: &[u8]) -> bool {
    let minor = version.strip_prefix(b"GLIBC_2.").and_then(|minor| str::from_utf8(minor).ok()?.parse().ok());
    minor.is_some_and(|minor: u32| minor > OLDEST_MINOR)
}

/// Changes an ELF file so that it asks for no newer version of glibc.
///
/// Each newer symbol is asked for with no version, and weakly. One that the machine's glibc lacks altogether is then
/// null: `strlcpy`, for one, which only Kerberos uses here.
pub fn retarget(file: &mut [u8]) -> Result<()> {
    for (offset, bytes) in edits(file)? {
        file[offset..][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok(())
}

fn edits(file: &[u8]) -> Result<Vec<(usize, Vec<u8>)>> {
    fn edit<T: object::Pod>(file: &[u8], field: &T, value: T) -> (usize, Vec<u8>) {
        (std::ptr::from_ref(field).addr() - file.as_ptr().addr(), object::bytes_of(&value).to_vec())
    }
    let endian = LittleEndian;
    let sections = FileHeader64::<LittleEndian>::parse(file)?.sections(endian, file)?;
    let Some((mut libraries, names)) = sections.gnu_verneed(endian, file)? else { return Ok(Vec::new()) };
    let names = sections.strings(endian, file, names)?;

    let mut edits = Vec::new();
    let mut dropped = HashSet::new();
    while let Some((_, mut versions)) = libraries.next()? {
        let (mut too_new, mut older) = (Vec::new(), None);
        while let Some(version) = versions.next()? {
            match is_too_new(version.name(endian, names)?) {
                true => too_new.push(version),
                false => older = Some(version),
            }
        }
        // The loader checks every version in this list, used or not. So a newer one becomes a repeat of an older one.
        for version in too_new {
            dropped.insert(version.vna_other.get(endian));
            let mut replacement = *version;
            match older {
                Some(older) => {
                    (replacement.vna_name, replacement.vna_hash) = (older.vna_name, older.vna_hash)
                }
                None => replacement.vna_flags.set(endian, elf::VER_FLG_WEAK),
            }
            edits.push(edit(file, version, replacement));
        }
    }

    let symbols = sections.symbols(endian, file, elf::SHT_DYNSYM)?;
    let (versions, _) = sections.gnu_versym(endian, file)?.context("its symbols have no versions")?;
    for (symbol, version) in symbols.iter().zip(versions) {
        if !dropped.contains(&version.0.get(endian)) {
            continue;
        }
        let mut replacement = *symbol;
        if symbol.name(endian, symbols.strings())?.starts_with(C23_PREFIX) {
            replacement.st_name.set(endian, symbol.st_name(endian) + C23_PREFIX.len() as u32);
        }
        replacement.set_st_info(elf::STB_WEAK, symbol.st_type());
        edits.push(edit(file, symbol, replacement));
        edits.push(edit(file, version, elf::Versym(object::U16::new(endian, elf::VER_NDX_GLOBAL))));
    }
    Ok(edits)
}
