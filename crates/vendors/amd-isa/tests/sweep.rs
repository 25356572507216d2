//! Random encodings of every opcode, against LLVM's disassembler.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hasher};
use std::io::Write as _;
use std::path::Path;
use std::process::{Command, Stdio};

use gpureel_amd_isa::{Architecture, Instruction, MatrixOp, ScalarOp, Undecodable, VectorOp, decode};
use gpureel_test_needs::needs;
use gpureel_test_support::llvm_19;

/// A field's lowest bit and its width.
type Field = (u32, u32);

/// An encoding: its fixed bits, its opcode, and its other fields.
struct Layout(u64, Field, &'static [Field]);

const SDWA: u64 = 249;
const DPP: u64 = 250;

/// Most runs of registers have to start at an even one.
const MATRIX_FIELDS: &[Field] =
    &[(1, 7), (8, 3), (11, 4), (15, 1), (33, 7), (42, 7), (51, 8), (59, 2), (61, 3)];

#[rustfmt::skip]
const LAYOUTS: &[Layout] = &[
    Layout(0x8000_0000, (23, 6), &[(0, 8), (8, 8), (16, 7), (32, 32)]),
    Layout(0x8000_00ff, (23, 6), &[(8, 8), (16, 7), (32, 32)]),
    Layout(0xb000_0000, (23, 5), &[(0, 4), (6, 10), (16, 7), (32, 32)]),
    Layout(0xbe80_0000, (8, 6), &[(0, 8), (16, 7), (32, 32)]),
    Layout(0xbf00_0000, (16, 5), &[(0, 8), (8, 4), (12, 4), (32, 32)]),
    Layout(0xbf80_0000, (16, 5), &[(0, 4), (4, 8), (12, 4)]),
    Layout(0xc000_0000, (18, 8), &[(0, 6), (6, 7), (14, 1), (16, 2), (32, 7), (39, 14), (57, 7)]),
    Layout(0, (25, 6), &[(0, 9), (9, 8), (17, 8), (32, 16), (48, 16)]),
    Layout(0xff, (25, 6), &[(9, 8), (17, 8), (32, 16), (48, 16)]),
    Layout(SDWA, (25, 6), &[(9, 16), (32, 13), (45, 3), (48, 3), (51, 3), (55, 4), (59, 3), (63, 1)]),
    Layout(DPP, (25, 6), &[(9, 16), (32, 8), (40, 9), (51, 1), (52, 4), (56, 8)]),
    Layout(0x7e00_0000, (9, 7), &[(0, 9), (17, 8), (32, 32)]),
    Layout(0x7e00_00ff, (9, 7), &[(17, 8), (32, 16), (48, 16)]),
    Layout(0x7e00_0000 | SDWA, (9, 7), &[(17, 8), (32, 13), (45, 3), (48, 3), (51, 3), (55, 1)]),
    Layout(0x7e00_0000 | DPP, (9, 7), &[(17, 8), (32, 8), (40, 9), (51, 1), (52, 2), (56, 8)]),
    Layout(0x0001_4000_7e00_0200 | DPP, (40, 5), &[(17, 8), (32, 8), (51, 1), (56, 8)]),
    Layout(0x7c00_0000, (17, 8), &[(0, 9), (9, 8), (32, 32)]),
    Layout(0x7c00_0000 | SDWA, (17, 8), &[(9, 8), (32, 8), (40, 8), (48, 3), (51, 3), (55, 4), (59, 3), (63, 1)]),
    Layout(0xd000_0000, (16, 10), &[(0, 8), (8, 3), (11, 4), (15, 1), (32, 9), (41, 9), (50, 9), (59, 2), (61, 3)]),
    Layout(0xd380_4000 | 3 << 59, (16, 7), &[(0, 8), (8, 3), (11, 4), (15, 1), (32, 9), (41, 9), (50, 9), (59, 5)]),
    Layout(0xd380_4000 | 3 << 59, (16, 7), &[(0, 8), (32, 9)]),
    Layout(0xd3bc_0000 | 0x0402_0100 << 32, (16, 2), MATRIX_FIELDS),
    Layout(0xd3c0_0000 | 0x0402_0100 << 32, (16, 6), MATRIX_FIELDS),
    Layout(0xd800_0000, (17, 8), &[(0, 8), (8, 8), (25, 1), (32, 8), (40, 8), (48, 8), (56, 8)]),
    Layout(0xd931_0000, (17, 3), &[(0, 16), (25, 1), (32, 8)]),
    Layout(0xdc00_0000, (18, 7), &[(0, 12), (16, 2), (25, 1), (32, 8), (40, 8), (55, 1), (56, 8)]),
    Layout(0xdc00_4000 | 0x7f << 48, (18, 7), &[(0, 14), (16, 2), (25, 1), (32, 8), (40, 8), (48, 7), (55, 1), (56, 8)]),
    Layout(0xdc00_8000 | 0x7f << 48, (18, 7), &[(0, 13), (16, 2), (25, 1), (32, 8), (40, 8), (48, 7), (55, 1), (56, 8)]),
    Layout(0xe000_0000, (18, 7), &[(0, 12), (12, 2), (14, 2), (17, 1), (32, 8), (40, 8), (48, 5), (55, 1), (56, 8)]),
    Layout(0xf000_0000, (18, 7), &[(8, 4), (12, 4), (16, 1), (25, 1), (32, 8), (40, 8), (48, 5), (53, 5), (63, 1)]),
];

/// Parts of the mnemonics that LLVM knows and that the tables leave out, as `docs/instruction-set.md` says.
#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "cvt_f32_fp8", "cvt_f32_bf8", "pk_f32_fp8", "pk_f32_bf8", "fp8_f32", "bf8_f32",
    "qsad", "pkaccum", "interp", "screen_partition", "format_d16", "load_lds", "_src2_",
    "addtid", "wrxchg2", "condxchg", "ds_wrap", "ds_append", "ds_consume", "ds_nop", "s_scratch", "atc_probe",
    "dcache_discard", "_fork", "_join", "cdbg", "rfe_restore", "endpgm_", "v_nop", "v_clrexcp", "gws_sema",
];

/// Those that HIP's texture functions use. The rest are for graphics.
const IMAGE_INSTRUCTIONS: [&str; 9] =
    ["load", "load_mip", "store", "store_mip", "sample", "sample_d", "sample_l", "sample_lz", "gather4_lz"];

/// The same random numbers on every run.
fn seeded() -> impl FnMut() -> u64 {
    let mut hasher = DefaultHasher::new();
    move || {
        hasher.write_u8(0);
        hasher.finish()
    }
}

/// Encodings of every opcode of every layout. Each field is left alone half of the time, since most opcodes
/// want some to be zero. An opcode that is in no table gets only a few.
fn encodings(architecture: Architecture, tries: usize) -> BTreeSet<Vec<u8>> {
    let mut random = seeded();
    let mut all = BTreeSet::new();
    for &Layout(fixed, (lowest, width), fields) in LAYOUTS {
        for opcode in 0..1 << width {
            let mut known = false;
            for attempt in 0..tries {
                let mut bits = fixed | opcode << lowest;
                for &(lowest, width) in fields {
                    let [choice, value] = [random(), random()];
                    bits ^= (choice & 1) * (value >> (64 - width) << lowest);
                }
                let length = match decode(architecture, &bits.to_le_bytes()) {
                    Ok((_, length)) => {
                        known = true;
                        length
                    }
                    Err(_) if !known && attempt > 12 => break,
                    Err(Undecodable::Unknown { family, .. }) if may_crash_llvm(family, bits) => continue,
                    Err(Undecodable::Unknown { bytes, .. }) => bytes,
                    Err(Undecodable::Truncated) => panic!("{bits:#x} is longer than eight bytes"),
                };
                all.insert(bits.to_le_bytes()[..length].to_vec());
            }
        }
    }
    all
}

/// It crashes on a constant in place of an accumulation register, and on a part that a register does not have.
fn may_crash_llvm(family: &str, bits: u64) -> bool {
    const ACCVGPR_MOV: u64 = 0x7e00_a400;
    const ACCVGPR_READ: u64 = 0xd3d8_0000;
    family == "matrix"
        || bits & 0xffff_0000 == ACCVGPR_READ
        || bits & 0xfe01_fe00 == ACCVGPR_MOV
        || bits & 0x8000_01ff == SDWA
}

/// LLVM's text for those of the encodings that it could have made itself. It also reads others, with bits set
/// that mean nothing or with operands that cannot be, and nobody depends on what it says of them.
fn disassemble(
    tool: &Path,
    architecture: Architecture,
    all: &BTreeSet<Vec<u8>>,
) -> BTreeMap<Vec<u8>, String> {
    let mut input = String::new();
    for bytes in all {
        writeln!(input, "{bytes:?}").unwrap();
    }
    let mut child = Command::new(tool)
        .args(["--disassemble", "--show-encoding", "--triple=amdgcn", &format!("--mcpu={architecture}")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    // It reads all of its input before it writes anything.
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code().is_some(), "llvm-mc ended with {}", output.status);
    let parse = |line: &str| {
        let (text, bytes) = line.strip_suffix(']')?.split_once("; encoding: [")?;
        let bytes = bytes
            .split(',')
            .map(|byte| u8::from_str_radix(byte.get(2..)?, 16).ok())
            .collect::<Option<_>>()?;
        (all.contains(&bytes) && !text.contains("/*")).then(|| (bytes, text.trim().to_owned()))
    };
    String::from_utf8(output.stdout).unwrap().lines().filter_map(parse).collect()
}

fn sweep(tries: usize) {
    let tool = llvm_19().join("bin/llvm-mc");
    let mut scalar = HashSet::new();
    let mut vector = HashSet::new();
    // By mnemonic, to keep a failure short.
    let mut wrong = BTreeMap::new();
    for architecture in Architecture::ALL {
        let theirs = disassemble(&tool, architecture, &encodings(architecture, tries));
        eprintln!("{architecture}: {} encodings", theirs.len());
        let mut matrix = HashSet::new();
        for (bytes, text) in &theirs {
            let mnemonic = text.split(' ').next().unwrap();
            let ours = decode(architecture, bytes).map(|(instruction, _)| instruction);
            match ours {
                Ok(instruction) if instruction.to_string() == *text => match instruction {
                    Instruction::Scalar(decoded) => drop(scalar.insert(decoded.opcode)),
                    Instruction::Vector(decoded) => drop(vector.insert(decoded.opcode)),
                    Instruction::Matrix(decoded) => drop(matrix.insert(decoded.opcode)),
                    Instruction::Access(_) | Instruction::Image(_) => {}
                },
                Err(_) if LEFT_OUT.iter().any(|part| mnemonic.contains(part)) => {}
                Err(_) if mnemonic.starts_with("image_") && !IMAGE_INSTRUCTIONS.contains(&&mnemonic[6..]) => {
                }
                // LLVM names one register for data that would run past the last.
                Err(_) if mnemonic.starts_with("image_") && bytes[5] > 252 => {}
                // LLVM writes some inline constants back as literals, which VOP3 does not have.
                Err(_) if bytes[3] >> 2 == 0b110100 && text.contains("0x") => {}
                _ if is_beside_the_point(text) => {}
                _ => {
                    let ours = ours.map_or_else(|error| error.to_string(), |decoded| decoded.to_string());
                    wrong.insert(mnemonic.to_owned(), format!("{architecture} `{text}` is `{ours}`"));
                }
            }
        }
        if let Some(opcode) = MatrixOp::all(architecture).find(|opcode| !matrix.contains(opcode)) {
            wrong.insert(format!("{opcode:?}"), format!("{architecture} {opcode:?} was never compared"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.into_values().collect::<Vec<_>>().join("\n"));
    assert_eq!(ScalarOp::ALL.iter().find(|opcode| !scalar.contains(opcode)), None, "never compared");
    assert_eq!(VectorOp::ALL.iter().find(|opcode| !vector.contains(opcode)), None, "never compared");
}

/// Operands that only graphics shaders and trap handlers have, and a destination that is no register.
fn is_beside_the_point(text: &str) -> bool {
    let destination = text.split(' ').nth(1).unwrap_or_default();
    ["lds_direct", "pops_exiting", " lds", " tfe", "sendmsg("].iter().any(|part| text.contains(part))
        || text.starts_with("v_") && destination.starts_with("src_")
        || destination == "null,"
}

#[needs(llvm_19)]
#[test]
fn every_opcode_reads_as_llvm_reads_it() {
    sweep(100);
}

#[needs(llvm_19)]
#[test]
#[ignore = "long"]
fn many_more_encodings_read_as_llvm_reads_them() {
    sweep(1000);
}

#[test]
fn any_bytes_decode_or_say_why_not() {
    let mut random = seeded();
    for architecture in Architecture::ALL {
        for _ in 0..200_000 {
            let bytes = random().to_le_bytes();
            let whole = decode(architecture, &bytes);
            let (text, length) = match whole {
                Ok((instruction, length)) => (instruction.to_string(), length),
                Err(error @ Undecodable::Unknown { bytes, .. }) => (error.to_string(), bytes),
                Err(Undecodable::Truncated) => panic!("{bytes:x?} is longer than eight bytes"),
            };
            assert!(!text.is_empty());
            assert_eq!(decode(architecture, &bytes[..length]), whole);
            assert_eq!(decode(architecture, &bytes[..length - 1]), Err(Undecodable::Truncated));
        }
    }
}
