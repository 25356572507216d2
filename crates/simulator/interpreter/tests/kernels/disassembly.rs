//! The decoder's text for compiled code, against `llvm-objdump`'s.

use std::fs;
use std::path::Path;

use gpureel_amd_isa::decode;
use gpureel_test_needs::needs;
use gpureel_test_support::{EXAMPLES, Stack, disassemble, root};

use crate::builds::{ARITHMETIC, BEHAVIOUR, Build};

for_builds!(the_tests_kernels_read_as_llvm_reads_them);

fn assert_agreement(architecture: &str, code_object: &Path) {
    let listing = disassemble(architecture, code_object);
    assert!(listing.len() > 10);
    // One encoding is there to be unknown, and LLVM lists it as data.
    for (bytes, text) in listing.iter().filter(|(_, text)| !text.starts_with(".long")) {
        let ours = decode(architecture.parse().unwrap(), bytes)
            .map(|(instruction, length)| (instruction.to_string(), length));
        assert_eq!(ours, Ok((text.clone(), bytes.len())), "in {}", code_object.display());
    }
}

fn the_tests_kernels_read_as_llvm_reads_them(build: &Build) {
    for source in [ARITHMETIC, BEHAVIOUR] {
        assert_agreement(build.architecture.name(), &build.compile(source, &[]));
    }
}

#[needs(rocm)]
#[test]
fn the_examples_read_as_llvm_reads_them() {
    for name in EXAMPLES {
        let source = fs::read_to_string(root().join(format!("examples/{name}.cu"))).unwrap();
        for (stack, architecture) in Stack::pairs() {
            assert_agreement(architecture, &stack.code_object(&source, architecture, &[]));
        }
    }
}
