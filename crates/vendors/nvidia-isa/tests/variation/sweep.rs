//! Encodings of every opcode, against `nvdisasm`. They reach the forms that no source makes the compiler use.

use std::collections::{BTreeMap, BTreeSet};

use gpureel_nvidia_isa::{Architecture, code_variation};
use gpureel_test_needs::needs;

use crate::listing::Line;
use crate::tools::disassemble_legal;

/// It always runs, and it waits for nothing.
const PLAIN: u128 = 0x7000 | 0x000f_c000 << 96;

/// A random instruction with this opcode. Most opcodes want most of their modifiers to be zero.
fn random_instruction(random: &mut fastrand::Rng, opcode: u128) -> [u8; 16] {
    let mut bits = PLAIN | opcode;
    // The destination is `RZ` or `R0`.
    bits |= u128::from(random.bool()) * (0xff << 16);
    for (lowest, width) in [(72, 1), (73, 4), (77, 4), (81, 3), (87, 4), (91, 1)] {
        bits |= u128::from(random.bool()) * (random.u128(..1 << width) << lowest);
    }
    bits.to_le_bytes()
}

fn encodings() -> Vec<[u8; 16]> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut all = BTreeSet::new();
    for opcode in 0..1 << 12 {
        all.extend([0, 1 << 91].map(|uniform| (PLAIN | uniform | opcode).to_le_bytes()));
        // The instructions that touch memory are numbered together.
        let tries = if (0x178..0x1c0).contains(&(opcode & 0x1ff)) { 60 } else { 0 };
        all.extend((0..tries).map(|_| random_instruction(&mut random, opcode)));
    }
    // Every special register, in each of the instructions that read one.
    for opcode in [0x805, 0x8cb, 0x919, 0x9c3] {
        all.extend((0..256).map(|register| (PLAIN | register << 72 | opcode).to_le_bytes()));
    }
    all.into_iter().collect()
}

fn sweep(targets: &[(u8, &str)]) {
    let encodings = encodings();
    // By opcode, to keep a failure short.
    let mut wrong = BTreeMap::new();
    for &(number, target) in targets {
        let architecture = Architecture::from_number(number).unwrap();
        let mut instructions = encodings.clone();
        let listing = disassemble_legal(target, &mut instructions);
        let mut varying = 0;
        for line in listing.lines().filter_map(Line::parse) {
            // These have a field with a value that means nothing.
            if line.text.contains("INVALID") || line.text.contains("???") || line.names_no_register() {
                continue;
            }
            let bytes = instructions[line.offset / 16];
            let bits = u128::from_le_bytes(bytes);
            let ours = code_variation(architecture, &bytes);
            varying += usize::from(line.variation().is_some());
            if ours != line.variation() {
                wrong.insert(
                    (number, bits & 0xfff),
                    format!("{target} {bits:032x} `{}` gives {ours:?}", line.text),
                );
            }
        }
        assert!(varying > 200, "only {varying} instructions of {target} vary");
    }
    assert!(wrong.is_empty(), "{}", Vec::from_iter(wrong.into_values()).join("\n"));
}

#[needs(nvidia_compiler)]
#[test]
fn every_opcode_varies_as_its_text_says() {
    sweep(&[(75, "SM75"), (89, "SM89"), (90, "SM90a"), (100, "SM100a"), (120, "SM120a")]);
}

#[needs(nvidia_compiler)]
#[test]
#[ignore = "long"]
fn every_opcode_of_the_other_architectures_varies_as_its_text_says() {
    sweep(&[
        (80, "SM80"),
        (86, "SM86"),
        (87, "SM87"),
        (88, "SM88"),
        (103, "SM103a"),
        (110, "SM110a"),
        (121, "SM121a"),
    ]);
}
