//! Every instruction of rocBLAS's matrix products, against `llvm-objdump`. Most of them were not made by a compiler.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpureel_amd_isa::{Architecture, Instruction, Undecodable, decode};
use gpureel_test_needs::needs;
use gpureel_test_support::{ROCM_7_2, disassemble_bare, rocm_libraries};
use object::{Object, ObjectSection};

/// Parts of the text of instructions that the tables leave out, as `docs/instruction-set.md` says.
const LEFT_OUT: [&str; 7] =
    [" lds", "cvt_f32_fp8", "cvt_f32_bf8", "pk_f32_fp8", "pk_f32_bf8", "fp8_f32", "bf8_f32"];

fn code_objects(architecture: Architecture) -> Vec<PathBuf> {
    let folder = rocm_libraries().join("usr/lib/x86_64-linux-gnu/rocblas/5/library");
    let entries = folder.read_dir().expect("`cargo xtask test-libraries` fetches rocBLAS");
    let is_wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.contains(architecture.name()) && (name.ends_with(".co") || name.ends_with(".hsaco"))
    };
    entries.map(|entry| entry.unwrap().path()).filter(is_wanted).collect()
}

/// The ELF file that a code object is, or that it holds in a compressed bundle.
fn elf_file(architecture: Architecture, path: &Path, folder: &Path) -> Vec<u8> {
    let contents = fs::read(path).unwrap();
    if contents.starts_with(b"\x7fELF") {
        return contents;
    }
    let unbundled = folder.join("unbundled");
    let mut bundler = Command::new(ROCM_7_2.prefix().join("bin/clang-offload-bundler"));
    bundler.args(["--unbundle", "--type=o", &format!("--targets=hipv4-amdgcn-amd-amdhsa--{architecture}")]);
    bundler.arg("--input").arg(path).arg("--output").arg(&unbundled);
    assert!(bundler.status().unwrap().success(), "{bundler:?}");
    fs::read(unbundled).unwrap()
}

/// The different instructions of all the kernels, each once. There are far too many for LLVM to list them all.
fn different_instructions(architecture: Architecture, folder: &Path) -> Vec<u8> {
    let mut seen = HashSet::new();
    let mut different = Vec::new();
    for path in code_objects(architecture) {
        let file = elf_file(architecture, &path, folder);
        let elf = object::File::parse(&*file).unwrap();
        let mut code = elf.section_by_name(".text").map_or(&[][..], |text| text.data().unwrap());
        while !code.is_empty() {
            let length = match decode(architecture, code) {
                Ok((_, bytes)) | Err(Undecodable::Unknown { bytes, .. }) => bytes,
                Err(Undecodable::Truncated) => panic!("{} ends within an instruction", path.display()),
            };
            let (instruction, rest) = code.split_at(length);
            let mut bits = [0; 8];
            bits[..length].copy_from_slice(instruction);
            if seen.insert(u64::from_le_bytes(bits)) {
                different.extend(instruction);
            }
            code = rest;
        }
    }
    different
}

#[needs(rocm_7_2)]
#[test]
#[ignore = "needs a large download: cargo xtask test-libraries"]
fn rocm_libraries_products_read_as_llvm_reads_them() {
    let folder = tempfile::tempdir().unwrap();
    // By mnemonic, to keep a failure short.
    let mut wrong = BTreeMap::new();
    for architecture in Architecture::ALL {
        let code = different_instructions(architecture, folder.path());
        let file = folder.path().join("code.bin");
        fs::write(&file, &code).unwrap();
        let listing = disassemble_bare(architecture.name(), &file);
        assert_eq!(listing.iter().map(|(bytes, _)| bytes.len()).sum::<usize>(), code.len());

        let mut matrix_mnemonics = BTreeSet::new();
        let mut matrix_instructions = 0;
        for (bytes, text) in &listing {
            let mnemonic = text.split(' ').next().unwrap();
            match decode(architecture, bytes) {
                Ok((instruction, length)) if instruction.to_string() == *text && length == bytes.len() => {
                    if matches!(instruction, Instruction::Matrix(_)) {
                        matrix_mnemonics.insert(mnemonic);
                        matrix_instructions += 1;
                    }
                }
                Err(_) if !mnemonic.contains("mfma") && LEFT_OUT.iter().any(|part| text.contains(part)) => {}
                ours => {
                    let ours =
                        ours.map_or_else(|error| error.to_string(), |(decoded, _)| decoded.to_string());
                    wrong.insert(mnemonic.to_owned(), format!("{architecture} `{text}` is `{ours}`"));
                }
            }
        }
        eprintln!(
            "{architecture}: {} instructions, of which {matrix_instructions} have {} matrix opcodes",
            listing.len(),
            matrix_mnemonics.len()
        );
        assert!(matrix_mnemonics.len() >= 5, "{architecture} has only {matrix_mnemonics:?}");
    }
    assert!(wrong.is_empty(), "{}", wrong.into_values().collect::<Vec<_>>().join("\n"));
}
