//! The containers in which a HIP program carries its code objects.

use std::collections::BTreeSet;

use object::{Object, ObjectSection, ReadRef};

/// The architectures that a program's fat binaries name. A compressed one hides its names, and a generic
/// target covers several, so with either nothing is known.
pub fn targets<'d>(program: impl ReadRef<'d>) -> Option<BTreeSet<String>> {
    const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
    const TRIPLE: &str = "amdgcn-amd-amdhsa--";
    /// Each bundle starts on a page, with its table of targets.
    const PAGE_BYTES: usize = 4096;

    let elf = object::File::parse(program).ok()?;
    let mut targets = BTreeSet::new();
    for page in elf.section_by_name(".hip_fatbin")?.data().ok()?.chunks(PAGE_BYTES) {
        if page.starts_with(b"CCOB") {
            return None;
        }
        if page.starts_with(BUNDLE) {
            let table = String::from_utf8_lossy(page);
            let names = table
                .split(TRIPLE)
                .skip(1)
                .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric()).next());
            targets.extend(names.map(String::from));
        }
    }
    targets.iter().all(|target| target.len() >= "gfx900".len()).then_some(targets)
}
