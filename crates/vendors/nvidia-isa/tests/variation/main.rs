//! Which kernels vary, against NVIDIA's disassembler and against what each kernel was written to do.

mod listing;
mod sweep;
mod tools;

use std::collections::BTreeMap;

use gpureel_format::Variation::{self, *};
use gpureel_nvidia_isa::{Unscannable, varying_kernels};
use gpureel_test_needs::needs;

use crate::tools::Cubin;

fn found(cubin: &Cubin) -> BTreeMap<String, Variation> {
    let bytes = cubin.bytes();
    let kernels = varying_kernels(&bytes).unwrap().into_iter();
    kernels.map(|(name, variation)| (String::from_utf8(name.to_vec()).unwrap(), variation)).collect()
}

/// Whether a kernel is found to do what the start of its name says.
fn is_as_named(name: &str, variation: Option<Variation>) -> bool {
    match name.split('_').next().unwrap() {
        "steady" => variation.is_none(),
        "float" => variation == Some(FloatAtomics),
        "bulk" => variation == Some(BulkReduction),
        "clock" => variation == Some(Clock),
        "ordered" => variation == Some(OrderedAtomics),
        "any" => true,
        _ => panic!("the name `{name}` says nothing"),
    }
}

#[needs(nvidia_compiler)]
#[test]
fn each_form_varies_as_its_listing_and_its_name_say() {
    let mut wrong = Vec::new();
    for architecture in [75, 80, 90, 100, 120] {
        let cubin = Cubin::compile("forms.cu", architecture, &[]);
        let found = found(&cubin);
        let listing = cubin.listing();
        let listed = listing::functions(&listing);
        assert!(listed.len() > 100);
        for (name, listed) in listed {
            let ours = found.get(name).copied();
            // Turing has no arithmetic on `bfloat16`, so a long way of rounding comes before the swap.
            let is_emulated = architecture == 75 && name.contains("bf16");
            let is_as_meant = if is_emulated { ours.is_some() } else { is_as_named(name, ours) };
            if ours != listed || !is_as_meant {
                wrong.push(format!("sm_{architecture} {name}: {ours:?}, and by the listing {listed:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[needs(nvidia_compiler)]
#[test]
fn a_kernel_varies_as_the_functions_that_it_calls_do() {
    let definitions = include_str!("calls.cu").split("__global__ void ").skip(1);
    let kernels = Vec::from_iter(definitions.map(|definition| definition.split('(').next().unwrap()));
    assert!(!kernels.is_empty());
    for architecture in [80, 90, 120] {
        let builds = [
            ("whole", Cubin::compile("calls.cu", architecture, &[])),
            ("debug", Cubin::compile("calls.cu", architecture, &["-G"])),
            ("linked", Cubin::compile("calls.cu", architecture, &["-rdc=true"]).link(architecture)),
        ];
        for (build, cubin) in builds {
            let found = found(&cubin);
            for &name in &kernels {
                let ours = found.get(name).copied();
                // A pointer is taken to lead to any function that has a section of its own.
                let reaches_all = build != "whole" && name.ends_with("pointer");
                let is_as_meant =
                    if reaches_all { ours == Some(FloatAtomics) } else { is_as_named(name, ours) };
                assert!(is_as_meant, "sm_{architecture} {build} {name}: {ours:?}");
            }
        }
    }
}

/// Offsets in the ELF header.
const ABI_VERSION: usize = 8;
const FLAGS: usize = 48;

#[needs(nvidia_compiler)]
#[test]
fn an_unknown_architecture_or_abi_is_an_error_that_names_it() {
    let mut cubin = Cubin::compile("calls.cu", 90, &[]).bytes();
    for number in [70, 130] {
        cubin[FLAGS + 1] = number;
        let error = varying_kernels(&cubin).unwrap_err();
        assert_eq!(error.to_string(), format!("the instructions of sm_{number} are not known"));
    }
    cubin[ABI_VERSION] = 9;
    assert_eq!(varying_kernels(&cubin), Err(Unscannable::UnknownAbi(9)));
}

#[needs(nvidia_compiler)]
#[test]
fn the_abi_of_cuda_12_has_the_architecture_in_the_first_byte_of_the_flags() {
    let newer = Cubin::compile("calls.cu", 80, &[]).bytes();
    let mut older = newer.clone();
    older[ABI_VERSION] = 7;
    older.swap(FLAGS, FLAGS + 1);
    assert_eq!(varying_kernels(&older).unwrap(), varying_kernels(&newer).unwrap());
}

#[test]
fn what_is_no_cubin_is_an_error() {
    let program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    for image in [&b""[..], b".version 8.0\n.target sm_90\n", &program] {
        assert_eq!(varying_kernels(image), Err(Unscannable::NotCubin));
    }
}

#[needs(nvidia_compiler)]
#[test]
fn a_damaged_cubin_causes_no_panic() {
    let cubin = Cubin::compile("calls.cu", 90, &["-rdc=true"]).link(90).bytes();
    let whole = varying_kernels(&cubin).unwrap();
    for length in 0..cubin.len() {
        // The last bytes are program headers, which are not read.
        assert!(varying_kernels(&cubin[..length]).ok().is_none_or(|kernels| kernels == whole));
    }
    let mut random = fastrand::Rng::with_seed(0);
    let mut errors = 0;
    for _ in 0..20_000 {
        let mut damaged = cubin.clone();
        for _ in 0..8 {
            damaged[random.usize(..cubin.len())] = random.u8(..);
        }
        errors += usize::from(varying_kernels(&damaged).is_err());
    }
    assert!(errors > 0);
}
