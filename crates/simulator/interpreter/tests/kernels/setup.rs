//! What a kernel's descriptor asks for, and what a processor keeps between dispatches.

use std::sync::atomic::Ordering::Relaxed;

use gpureel_interpreter::{Architecture, Dispatch, Processor, Stop};
use gpureel_test_needs::needs;

use crate::builds::{self, BEHAVIOUR, Build};
use crate::device::Device;

for_builds!(nothing_is_left_from_an_earlier_dispatch);

/// `s_endpgm`.
pub const END: u32 = 0xbf81_0000;

/// `s_trap`, less its operand.
const TRAP: u32 = 0xbf92_0000;

/// `v_mov_b32 v1, 0`.
const MOVE: u32 = 0x7e02_0280;

const SMALL: &str = r#"
extern "C" __attribute__((global)) void scale(float *out, float *in, long shift, long divisor) {
  out[0] = in[0] * float(1 << shift) / float(divisor);
}"#;

/// A wave of machine code, after a descriptor that asks for nothing. Mapped memory ends where the code does.
pub fn assembled(device: &Device, code: &[u32]) -> Dispatch {
    let mut descriptor = [0; 16];
    descriptor[4] = 64;
    let kernel_object = device.upload([&descriptor, code].concat());
    Dispatch { kernel_object, grid: [64, 1, 1], workgroup: [64, 1, 1], ..Dispatch::default() }
}

#[test]
fn lane_instructions_count_the_active_lanes_of_vector_instructions() {
    let device = Device::new(Architecture::Gfx908);
    assert_eq!(
        device.run(&Dispatch { grid: [100, 1, 1], ..assembled(&device, &[MOVE, MOVE, END]) }),
        Ok(200)
    );
}

#[test]
fn new_code_at_an_old_address_is_decoded_afresh() {
    let device = Device::new(Architecture::Gfx942);
    let dispatch = assembled(&device, &[MOVE, END]);
    let mut processor = Processor::new(device.architecture);
    let mut run_with = |first: u32| {
        device.words(dispatch.kernel_object, |words| words[16].store(first, Relaxed));
        processor.run(&dispatch, &device, &device.cancel)
    };
    let pc = dispatch.kernel_object + 64;
    assert_eq!(run_with(MOVE), Ok(64));
    assert_eq!(run_with(TRAP | 7), Err(Stop::Trap { id: 7, pc }));
    assert_eq!(run_with(!0), Err(Stop::UnknownInstruction { text: "reserved FFFFFFFF".into(), pc }));
    assert_eq!(run_with(MOVE), Ok(64));
}

fn nothing_is_left_from_an_earlier_dispatch(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let mut processor = Processor::new(device.architecture);
    let mut leftovers = |fill: u64| {
        let out = device.zeros(128);
        let dispatch = device.dispatch("leftovers", [64, 1, 1], [64, 1, 1], &[out, fill]);
        processor.run(&dispatch, &device, &device.cancel).unwrap();
        device.download(out)
    };
    assert_eq!(leftovers(9), [9; 128]);
    assert_eq!(leftovers(0), [0; 128]);
}

fn scale(build: &Build, flags: &[&str], value: f32, [shift, divisor]: [u64; 2]) -> f32 {
    let device = Device::with_code(build.architecture, &build.compile(SMALL, flags));
    f32::from_bits(device.results("scale", [1, 1], 1, &[device.upload([value.to_bits()]), shift, divisor])[0])
}

/// In the last case the division turns denormals on for a moment.
#[needs(rocm)]
#[test]
fn denormals_are_flushed_where_the_descriptor_says() {
    for build in builds::some().filter(|build| build.level != "-O0") {
        let flush = ["-fgpu-flush-denormals-to-zero"];
        let denormal = f32::MIN_POSITIVE / 2.0;
        assert_eq!(scale(&build, &[], denormal, [4, 1]), 16.0 * denormal);
        assert_eq!(scale(&build, &flush, denormal, [4, 1]), 0.0);
        assert_eq!(scale(&build, &flush, 1e-30, [0, 3]), 1e-30 / 3.0);
    }
}

#[needs(rocm)]
#[test]
fn arguments_are_preloaded() {
    for build in
        builds::some().filter(|build| build.architecture == Architecture::Gfx942 && build.level != "-O0")
    {
        assert_eq!(scale(&build, &["-mllvm", "-amdgpu-kernarg-preload-count=4"], 3.0, [2, 8]), 1.5);
    }
}
