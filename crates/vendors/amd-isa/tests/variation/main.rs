//! Which kernels vary, against LLVM's disassembler and against what each kernel was written to do.

mod listing;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use gpureel_amd_isa::{Architecture, Unscannable, code_variation, decode, varying_kernels};
use gpureel_format::Variation::{self, *};
use gpureel_test_needs::needs;
use gpureel_test_support::{Stack, disassemble_bare};

const FORMS: &str = include_str!("forms.hip");
const CALLS: &str = include_str!("calls.hip");

fn found(file: &Path) -> BTreeMap<String, Variation> {
    let bytes = fs::read(file).unwrap();
    let kernels = varying_kernels(&bytes).unwrap().into_iter();
    kernels.map(|(name, variation)| (String::from_utf8(name.to_vec()).unwrap(), variation)).collect()
}

/// Whether a kernel is found to do what the start of its name says.
fn is_as_named(name: &str, variation: Option<Variation>) -> bool {
    match name.split('_').next().unwrap() {
        "steady" => variation.is_none(),
        "float" => variation == Some(FloatAtomics),
        "clock" => variation == Some(Clock),
        "ordered" => variation == Some(OrderedAtomics),
        "any" => true,
        _ => panic!("the name `{name}` says nothing"),
    }
}

#[needs(rocm)]
#[test]
fn each_form_varies_as_its_listing_and_its_name_say() {
    let mut wrong = Vec::new();
    for (stack, architecture) in Stack::pairs() {
        // The flag has floats added by one instruction, where there is one, in place of a loop.
        for flags in [&[][..], &["-munsafe-fp-atomics"]] {
            let file = stack.code_object(FORMS, architecture, flags);
            let found = found(&file);
            let listed = listing::functions(stack, architecture, &file);
            assert!(listed.len() > 60);
            for (name, listed) in listed {
                let ours = found.get(&name).copied();
                if ours != listed || !is_as_named(&name, ours) {
                    wrong.push(format!(
                        "{} {architecture} {flags:?} {name}: {ours:?}, and by the listing {listed:?}",
                        stack.name
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn kernels_that_call() -> Vec<&'static str> {
    let definitions = CALLS.split("__global__ void ").skip(1);
    let kernels = Vec::from_iter(definitions.map(|definition| definition.split('(').next().unwrap()));
    assert!(!kernels.is_empty());
    kernels
}

#[needs(rocm)]
#[test]
fn a_kernel_varies_as_the_functions_that_it_calls_do() {
    for (stack, architecture) in Stack::pairs() {
        let found = found(&stack.code_object(CALLS, architecture, &[]));
        for name in kernels_that_call() {
            let ours = found.get(name).copied();
            assert!(is_as_named(name, ours), "{} {architecture} {name}: {ours:?}", stack.name);
        }
    }
}

/// Functions without names cannot be told apart, and unoptimised code keeps addresses where they are not followed.
#[needs(rocm)]
#[test]
fn no_variation_is_lost_in_stripped_or_unoptimised_code() {
    for stack in Stack::all() {
        for flags in [&["-Xoffload-linker", "--strip-all"][..], &["-O0"]] {
            let found = found(&stack.code_object(CALLS, "gfx90a", flags));
            for name in kernels_that_call().into_iter().filter(|name| !name.starts_with("steady")) {
                assert!(found.contains_key(name), "{} {flags:?} {name}", stack.name);
            }
            assert!(!found.contains_key("steady_leaf"), "{} {flags:?}", stack.name);
        }
    }
}

/// Every opcode of the memory units, with and without the bits that return a value or lead to the LDS or the GDS.
fn memory_instructions() -> Vec<u64> {
    // The fixed bits, the opcode's lowest bit and width, and two more bits.
    let layouts: [(u64, u32, u32, [u32; 2]); 6] = [
        (0xc002_0000, 18, 8, [16, 16]),
        (0xd800_0000, 17, 8, [16, 16]),
        (0xdc00_0000, 18, 7, [16, 13]),
        (0xdc00_8000 | 0x7f << 48, 18, 7, [16, 13]),
        (0xe000_0000, 18, 7, [14, 16]),
        (0xf000_1100, 18, 7, [13, 9]),
    ];
    let mut all = Vec::new();
    for (fixed, lowest, width, [first, second]) in layouts {
        for opcode in 0..1 << width {
            all.extend([0, 1 << first, 1 << second].map(|bit| fixed | opcode << lowest | bit));
        }
    }
    all
}

#[needs(rocm_7_2)]
#[test]
fn every_memory_opcode_varies_as_its_text_says_even_if_it_is_not_decoded() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("code");
    fs::write(&file, Vec::from_iter(memory_instructions().into_iter().flat_map(u64::to_le_bytes))).unwrap();
    for architecture in Architecture::ALL {
        let mut undecoded_atomics = 0;
        for (bytes, text) in disassemble_bare(architecture.name(), &file) {
            // LLVM could not read it, or it is the second half of such a one.
            if bytes.len() < 8 {
                continue;
            }
            let ours = code_variation(architecture, &bytes);
            let listed = listing::variation(&text);
            if decode(architecture, &bytes).is_ok() {
                assert_eq!(ours, listed, "{architecture} `{text}`");
            } else if listed.is_some() {
                undecoded_atomics += 1;
                assert!(ours.is_some(), "{architecture} `{text}`");
            } else if text.contains("_load_") {
                assert_eq!(ours, None, "{architecture} `{text}`");
            }
        }
        assert!(undecoded_atomics > 0);
    }
}

#[needs(rocm_7_2)]
#[test]
fn an_unknown_architecture_is_an_error_that_names_it() {
    let stack = Stack::all().last().unwrap();
    let source = "__attribute__((global)) void kernel() {}";
    for architecture in ["gfx906", "gfx1030", "gfx1100", "gfx1201"] {
        let bytes = fs::read(stack.code_object(source, architecture, &["-nogpuinc", "-nogpulib"])).unwrap();
        let error = varying_kernels(&bytes).unwrap_err();
        assert_eq!(error.to_string(), format!("the instructions of {architecture} are not known"));
    }
}

#[test]
fn what_is_no_code_object_is_an_error() {
    let program = fs::read(std::env::current_exe().unwrap()).unwrap();
    for image in [&b""[..], b"__CLANG_OFFLOAD_BUNDLE__", &program] {
        assert_eq!(varying_kernels(image), Err(Unscannable::NotCodeObject));
    }
}

#[needs(rocm)]
#[test]
fn a_damaged_code_object_causes_no_panic() {
    let whole = fs::read(Stack::all()[0].code_object(CALLS, "gfx90a", &[])).unwrap();
    for length in 0..whole.len() {
        assert!(varying_kernels(&whole[..length]).is_err());
    }
    let mut random = fastrand::Rng::with_seed(0);
    let mut errors = 0;
    for _ in 0..10_000 {
        let mut damaged = whole.clone();
        for _ in 0..32 {
            damaged[random.usize(..whole.len())] = random.u8(..);
        }
        errors += usize::from(varying_kernels(&damaged).is_err());
    }
    assert!(errors > 0);
}
