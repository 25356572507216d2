//! The instruction set, on the code that the runtimes bring and that the compilers make of whole programs.

use std::fs;

use gpureel_amd_isa::decode;
use gpureel_test_needs::needs;
use gpureel_test_support::{EXAMPLES, disassemble_bare, root};

use crate::harness::{Gpu, Run, gpureel};
use crate::programs::SUMS;

/// The dump has the whole text of a code object, so it has HIP's kernels for images too.
#[needs(rocm)]
#[test]
fn the_runtimes_own_kernels_work_and_read_as_llvm_reads_them() {
    for Gpu { stack, architecture, .. } in Gpu::all() {
        let flags = ["--cuda-host-only", "-lhsa-runtime64"];
        let program = stack.compile(include_str!("programs/blits.hip"), "gfx90a", &flags);
        let folder = tempfile::tempdir().unwrap();
        let mut command = gpureel(&format!("run --sim={architecture}"));
        Run::of(command.arg(program).env("GPUREEL_SIM_DUMP", folder.path()).env("HSA_ENABLE_SDMA", "0"))
            .passes();

        let dumps: Vec<_> = folder.path().read_dir().unwrap().map(|file| file.unwrap().path()).collect();
        assert!(dumps.len() > 3, "ROCr has three kernels, and HIP more: {dumps:?}");
        for (bytes, text) in dumps.iter().flat_map(|dump| disassemble_bare(architecture, dump)) {
            match decode(architecture.parse().unwrap(), &bytes) {
                Ok((instruction, length)) => {
                    assert_eq!((instruction.to_string(), length), (text, bytes.len()))
                }
                Err(error) => panic!("ROCm {} {architecture}: `{text}` is {error}", stack.name),
            }
        }
    }
}

#[needs(rocm)]
#[test]
#[ignore = "long"]
fn whole_programs_run_at_the_other_optimisation_levels() {
    let read = |path: &str| fs::read_to_string(root().join(path)).unwrap();
    for (gpu, level) in Gpu::all().flat_map(|gpu| ["-O0", "-O1", "-O3"].map(|level| (gpu, level))) {
        let build = |source: &str| gpu.stack.compile(source, gpu.architecture, &[level]);
        for name in EXAMPLES {
            let run = gpu.times(2).run(&build(&read(&format!("examples/{name}.cu"))), &[]);
            assert!(
                run.status.success() && run.stdout.starts_with(&format!("{name}: all ")),
                "{level} {run}"
            );
        }
        let cases = gpu.stack.workload("cases", gpu.architecture, &[level]);
        for (case, sums) in SUMS {
            gpu.run(&cases, &[case]).prints(sums);
        }
    }
}
