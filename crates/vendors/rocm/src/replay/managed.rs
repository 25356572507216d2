//! Keeps HIP from seeing to a module's `__managed__` variables, whose memory and pointers the capture itself provides.

use object::LittleEndian;
use object::elf::{FileHeader64, SHT_STRTAB};
use object::read::elf::{FileHeader, SectionHeader};

use crate::MANAGED_SUFFIX;

/// Renames the symbols by which HIP would know them. Anything but a code object is left as it is.
pub fn hide_variables(code: &mut [u8]) {
    let sections = FileHeader64::<LittleEndian>::parse(&*code)
        .and_then(|header| header.section_headers(LittleEndian, &*code));
    let tables =
        sections.unwrap_or_default().iter().filter(|section| section.sh_type(LittleEndian) == SHT_STRTAB);
    for (start, len) in Vec::from_iter(tables.filter_map(|table| table.file_range(LittleEndian))) {
        let table = code.get_mut(start as usize..start.saturating_add(len) as usize).unwrap_or_default();
        for name in
            table.split_mut(|&byte| byte == 0).filter(|name| name.ends_with(MANAGED_SUFFIX.as_bytes()))
        {
            name[name.len() - 1] = b'_';
        }
    }
}
