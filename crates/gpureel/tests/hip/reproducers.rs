//! `extract` by a kernel's name, of a launch that faults, and as source; and a swap of another name and shape.

use std::fs;

use gpureel_test_needs::needs;

use crate::harness::{Gpu, Run};
use crate::recording::Recording;

/// Writes a reproducer, builds it with the compiler alone, and gives what runs it.
fn reproducer(gpu: Gpu, capture: &Recording, flags: &str) -> impl Fn() -> Run + use<> {
    let folder = capture.folder.path().join("source");
    capture.then(&format!("extract --sim {flags} --source {}", folder.display())).prints("");
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    let source = read("main.cu").replace("#include \"launch.h\"", &read("launch.h"));
    let program = gpu.stack.compile(&source, gpu.architecture, &["--cuda-host-only"]);
    move || gpu.run(&program, &[folder.to_str().unwrap()])
}

#[needs(rocm)]
#[test]
fn a_reproducer_gives_the_recorded_output_and_notices_another() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.record("capture", &gpu.cases(), &["nan"]);
    let run = reproducer(gpu, &capture, "--launch 24");
    run().prints("identical: 16384 bytes of output\n");

    let folder = capture.folder.path().join("source");
    let mut input = fs::read(folder.join("input.bin")).unwrap();
    input[4002] ^= 1;
    fs::write(folder.join("input.bin"), input).unwrap();
    let altered = run();
    assert!(altered.status.code() == Some(1) && altered.stdout.starts_with("differs: "), "{altered}");
    capture.refuses(&format!("extract --sim --launch 24 --source {}", folder.display()), 2, "--force");
}

#[needs(rocm)]
#[test]
fn a_reproducer_follows_pointers_in_memory_and_to_variables() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    for capture in [gpu.record("capture", &gpu.cases(), &["chase"]), gpu.capture("", "variable_pointer", &[])]
    {
        let last = &capture.json("info")["kernels"];
        let run = reproducer(gpu, &capture, &format!("--launch {last}"))();
        assert!(run.status.success() && !run.stdout.starts_with("identical: 0 "), "{run}");
    }
}

#[needs(rocm)]
#[test]
fn a_launch_that_faults_is_extracted_with_its_input() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.capture("", "nan_origins", &["index"]);
    let run = reproducer(gpu, &capture, "--kernel gather")();
    assert!(run.stdout.starts_with("recorded: it faults: a memory access fault"), "{run}");
    assert!(!run.status.success() && run.stderr.contains("Memory access fault"), "{run}");

    let (extract, _) = capture.extract("--kernel gather");
    let report = extract.replay("", "faulted");
    assert!(report["recorded_fault"].is_string(), "{report}");
    extract.finds("fault", Some(4));
}

#[needs(rocm)]
#[test]
fn a_launch_after_the_fault_has_no_input() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.record("capture", &gpu.cases(), &["fault"]);
    let output = capture.folder.path().join("one.reel");
    let run = capture.then(&format!("extract --sim --launch 122 -o {}", output.display()));
    assert!(!run.status.success() && !output.exists(), "{run}");
}

#[needs(rocm)]
#[test]
fn a_swapped_kernel_takes_another_name_grid_and_block() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let (extract, _) = gpu.record("capture", &gpu.cases(), &["nan"]).extract("--launch 24");
    let code = gpu.stack.code_object(
        include_str!("../../../../tests/gpu/kernels/rebuilt.cu"),
        gpu.architecture,
        &[],
    );
    let swap = format!("--swap shift={} --swap-name shift_pairs --repeat 1", code.display());
    extract.replay(&format!("{swap} --swap-grid 32 --swap-block 64"), "identical");
    // These threads reach half of the elements.
    let report = extract.replay(&format!("{swap} --swap-grid 4"), "differs");
    assert_eq!(report["first_difference"]["offset"].as_u64().unwrap() / 4, 2048);
    extract.refuses(&format!("replay --sim {swap} --swap-grid 1,2,3,4"), 2, "up to three numbers");
}
