//! Kernels that cannot run to their end.

use std::hash::{DefaultHasher, Hasher};

use gpureel_amd_isa::{Instruction, decode};
use gpureel_interpreter::{Architecture, Dispatch, SCRATCH_APERTURE, Stop};

use crate::builds::{BEHAVIOUR, Build};
use crate::device::Device;
use crate::setup::{END, assembled};

for_builds!(a_wild_address_is_a_fault, a_stop_says_why_and_only_when_reached);

fn fault(outcome: Result<u64, Stop>) -> (u64, bool) {
    match outcome {
        Err(Stop::MemoryFault { address, write, .. }) => (address, write),
        other => panic!("{other:?}"),
    }
}

fn a_wild_address_is_a_fault(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let long = device.zeros(64);
    let short = device.zeros(10);
    let fixed = device.allocate([0; 64], false);
    let copy = |to, from| fault(device.try_launch("copy", [1, 64], &[to, from]));
    assert_eq!(copy(long, 0), (0, false));
    assert_eq!(copy(long, short), (short + 40, false));
    assert_eq!(copy(short, long), (short + 40, true));
    assert_eq!(copy(short + 2, long), (short + 40, true));
    assert_eq!(copy(fixed, long), (fixed, true));
    assert_eq!(copy(u64::MAX - 1, long), (u64::MAX - 1, true));
    assert_eq!(fault(device.try_launch("count", [1, 1], &[long + 1])), (long + 1, true));

    let jump = device.try_launch("jump", [1, 1], &[long, 0x1230]);
    assert_eq!(jump, Err(Stop::MemoryFault { address: 0x1230, write: false, pc: 0x1230 }));
    let overflow = fault(device.try_launch("overflow", [1, 1], &[long])).0 - SCRATCH_APERTURE.start;
    assert!((128 << 10..129 << 10).contains(&overflow), "{overflow}");
}

fn a_stop_says_why_and_only_when_reached(build: &Build) {
    let device = build.load(BEHAVIOUR);
    assert_eq!(device.results("stop", [1, 1], 1, &[0]), [2]);
    let reasons = [
        "trap 2 at pc 0x1",
        "unknown instruction `v_cubeid_f32 v0, v1, v2, v3` at pc 0x1",
        "unknown instruction `matrix D3C30000 D3C30000` at pc 0x1",
    ];
    for (reason, how) in reasons.into_iter().zip(1..) {
        let stop = device.try_launch("stop", [1, 1], &[device.zeros(1), how]).unwrap_err().to_string();
        assert!(stop.starts_with(reason), "{stop}");
    }
}

#[test]
fn a_dispatch_beyond_the_hardware_is_refused() {
    let device = Device::new(Architecture::Gfx90a);
    let valid = assembled(&device, &[END]);
    assert_eq!(device.run(&valid), Ok(0));
    assert_eq!(device.run(&Dispatch { grid: [0, u32::MAX, u32::MAX], ..valid }), Ok(0));
    for invalid in [
        Dispatch { workgroup: [64, 0, 1], ..valid },
        Dispatch { workgroup: [1025, 1, 1], ..valid },
        Dispatch { workgroup: [u16::MAX; 3], ..valid },
        Dispatch { group_segment_bytes: 65537, ..valid },
        Dispatch { private_segment_bytes: u32::MAX, ..valid },
    ] {
        assert!(matches!(device.run(&invalid), Err(Stop::InvalidDispatch(_))), "{invalid:?}");
    }
}

/// What is decoded and, with some operands or with all, is not executed. `docs/instruction-set.md` lists it.
#[rustfmt::skip]
const ONLY_NAMED: &[&str] = &[
    "v_cube", "buffer_", "image_", "s_store", "s_atomic", "s_rfe", "s_setvskip", "s_setkill",
    "s_sethalt", "s_sendmsg", "s_setreg", "s_movrels",
];

/// Random instructions under a random descriptor, leaving out only the jumps, which might never end.
fn run_random_code(programs: usize) {
    let mut hasher = DefaultHasher::new();
    let mut random = || {
        hasher.write_u8(0);
        hasher.finish()
    };
    let mut ended = 0;
    for architecture in Architecture::ALL.into_iter().cycle().take(programs) {
        let mut code = Vec::new();
        while code.len() < 24 {
            let bits = random();
            let Ok((instruction, bytes)) = decode(architecture, &bits.to_le_bytes()) else { continue };
            let jumps = matches!(instruction, Instruction::Scalar(scalar) if scalar.branch().is_some())
                || instruction.to_string().contains("pc_b64");
            // The short encodings take up most of the code space, and would crowd out the others.
            if !jumps && (bytes == 8 || random() % 16 == 0) {
                code.extend([bits as u32, (bits >> 32) as u32].into_iter().take(bytes / 4));
            }
        }
        let device = Device::new(architecture);
        let mut dispatch = assembled(&device, &[&code[..], &[END; 65]].concat());
        dispatch.kernarg = device.zeros(1024);
        dispatch.group_segment_bytes = 512;
        device.words(dispatch.kernel_object, |words| {
            for word in words[12..14].iter() {
                word.store(random() as u32, std::sync::atomic::Ordering::Relaxed);
            }
        });
        match device.run(&dispatch) {
            Ok(_) => ended += 1,
            Err(Stop::UnknownInstruction { text, .. }) => {
                assert!(ONLY_NAMED.iter().any(|name| text.contains(name)), "{text}")
            }
            Err(_) => {}
        }
    }
    assert!(ended > programs / 10 && ended < programs, "{ended} ran to their end");
}

#[test]
fn any_code_ends_or_stops() {
    run_random_code(3000);
}

#[test]
#[ignore = "long"]
fn much_more_code_ends_or_stops() {
    run_random_code(200_000);
}
