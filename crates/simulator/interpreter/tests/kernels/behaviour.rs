//! What kernels do beside arithmetic: memory, barriers, atomics, lanes and calls.

use gpureel_interpreter::Dispatch;

use crate::builds::{BEHAVIOUR, Build};

for_builds!(
    every_work_item_runs_once,
    barriers_order_shared_memory,
    shared_memory_takes_every_width,
    flat_pointers_reach_every_segment,
    private_data_is_each_lanes_own,
    buffers_have_bounds,
    a_load_of_half_a_register_clears_the_other_half,
    atomics_combine_every_lane,
    lanes_exchange_values,
    data_parallel_primitives_shift_rows,
    lanes_branch_and_call_apart,
);

fn table(count: u32, value: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..count).map(value).collect()
}

fn every_work_item_runs_once(build: &Build) {
    let device = build.load(BEHAVIOUR);
    // No axis is a multiple of the workgroup's.
    let out = device.zeros(23 * 9 * 7);
    device.run(&device.dispatch("positions", [23, 9, 7], [10, 4, 3], &[out, 10, 4, 3, 23, 9])).unwrap();
    assert_eq!(
        device.download(out),
        table(23 * 9 * 7, |i| 1 + i % 23 + ((i / 23 % 9) << 8) + ((i / 23 / 9) << 16))
    );
    assert_eq!(device.results("variables", [2, 3], 6, &[]), [42, 43, 45, 47, 42, 43]);
}

fn barriers_order_shared_memory(build: &Build) {
    let device = build.load(BEHAVIOUR);
    for size in [100, 1024] {
        let expected = table(3 * size, |i| (i - i % size..=i).sum());
        assert_eq!(device.results("scan", [3, size], expected.len(), &[]), expected);
    }
    assert_eq!(device.results("early_exit", [1, 256], 128, &[]), table(128, |i| 127 - i));
    if build.level != "-O0" {
        assert_eq!(device.results("votes", [2, 200], 400, &[]), [67; 400]);
    }
}

fn shared_memory_takes_every_width(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let out = device.zeros(5 * 64);
    let dispatch = device.dispatch("shared_widths", [64, 1, 1], [64, 1, 1], &[out]);
    device
        .run(&Dispatch { group_segment_bytes: dispatch.group_segment_bytes + 128 * 16, ..dispatch })
        .unwrap();
    let expected = |i: u32| (0x0202_0202 * (63 - i / 5) + 1) & [0xff, 0xffff, !0, !0, !0][i as usize % 5];
    assert_eq!(device.download(out), table(5 * 64, expected));
}

fn flat_pointers_reach_every_segment(build: &Build) {
    #[repr(C, packed)]
    struct Odd(i8, i16, u32, u64, [u32; 4], [u8; 2]);

    let records = |bumps: usize| -> Vec<u32> {
        let bytes = (0..64u8).flat_map(|i| {
            let mut odd = Odd(
                i as i8 - 32,
                -300 * i16::from(i),
                u32::MAX - 9,
                u32::MAX.into(),
                [1, 2, 3, !0],
                [0, 4 * i],
            );
            for _ in 0..bumps {
                odd.0 -= 1;
                odd.1 -= i16::from(odd.0);
                odd.2 = odd.2.wrapping_add_signed(odd.1.into());
                odd.3 += u64::from(odd.2);
                odd.4 = { odd.4 }.map(|value| value.wrapping_add(odd.5[1].into()));
            }
            // SAFETY: it is packed, so all its bytes are its fields'.
            unsafe { std::mem::transmute::<Odd, [u8; 33]>(odd) }
        });
        bytes.collect::<Vec<_>>().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
    };
    let device = build.load(BEHAVIOUR);
    let out = device.upload(records(0));
    device.launch("unaligned", [1, 64], &[out]);
    assert_eq!(device.download(out), records(3));
}

fn private_data_is_each_lanes_own(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let expected = table(384, |i| i * 7 % 200 * i + (i * 11 % 200 + i) % 256);
    assert_eq!(device.results("private_array", [2, 192], 384, &[200]), expected);

    let expected = table(64, |i| 18 * i + i % 32 * i + if i % 32 == 17 { 1000 } else { 0 });
    assert_eq!(device.results("indexed_registers", [1, 64], 64, &[17]), expected);

    let out = device.upload(0..428);
    device.launch("spills", [1, 64], &[out]);
    let hash = |i| (64 + i..364 + i).rfold(0u32, |hash, value| hash.wrapping_mul(31).wrapping_add(value));
    assert_eq!(device.download(out)[..64], table(64, hash));
}

fn buffers_have_bounds(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let buffer = device.upload([1, 10, 100, 1000, 10_000, 100_000]);
    assert_eq!(device.results("bounded_buffer", [1, 6], 6, &[buffer, 16]), [110, 1100, 1000, 0, 0, 0]);
    assert_eq!(device.download(buffer), [0, 4, 8, 12, 10_000, 100_000]);
    assert_eq!(device.results("shifted_buffer", [1, 4], 4, &[buffer, 16]), [8, 12, 0, 0]);
    assert_eq!(device.results("shifted_buffer", [1, 1], 1, &[buffer, 4]), [0]);
}

fn a_load_of_half_a_register_clears_the_other_half(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let word = device.upload([0x1234_5680]);
    assert_eq!(device.results("half_loads", [1, 1], 2, &[word]), [0x5680, 0xff80_0000]);
}

fn atomics_combine_every_lane(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let count = 203;
    let sum = (0..203).sum::<u32>();
    let wide = [u64::from(sum) << 30, 202 << 32, 101.5f64.to_bits()]
        .map(|value| [value as u32, (value >> 32) as u32]);
    let parity = (0..count).fold(0, |parity, i| parity ^ (i * i));
    let narrow = [
        406f32.to_bits(),
        sum.wrapping_neg(),
        5,
        202,
        !0x7f,
        255,
        parity,
        3,
        7,
        1,
        3 * count - 1,
        -199i32 as u32,
    ];
    for (kernel, shape) in [("global_atomics", [7, 29]), ("shared_atomics", [1, count])] {
        let out = device.upload([0, 0, 0, 0, 0, 0, 0, 0, !0, 0, !0, 0, 0, 0, 0, 0, 0, 0]);
        device.launch(kernel, shape, &[out]);
        assert_eq!(device.download(out), [wide.as_flattened(), &narrow].concat(), "{kernel}");
    }
}

fn lanes_exchange_values(build: &Build) {
    let results = build.load(BEHAVIOUR).results("shuffles", [1, 64], 12 * 64, &[]);
    for (own, lane) in results.chunks(12).zip(0u32..) {
        let up = lane.checked_sub(3).unwrap_or(lane);
        let down = if lane % 16 < 14 { lane + 2 } else { lane };
        let sources = [5, up, down, lane ^ 33, (lane + 63) % 64, lane ^ 4, lane ^ 3, 40];
        let among_some = if lane % 3 == 2 { [102, 11, 1] } else { [0; 3] };
        assert_eq!(own, [&sources.map(|source| 100 + source)[..], &[lane], &among_some].concat());
    }
}

fn data_parallel_primitives_shift_rows(build: &Build) {
    let results = build.load(BEHAVIOUR).results("data_parallel", [1, 64], 8 * 64, &[]);
    for (own, lane) in results.chunks(8).zip(0u32..) {
        let row = lane / 16;
        let column = lane % 16;
        let expected = [
            100 + (lane ^ 3),
            if column < 14 { 102 + lane } else { 0 },
            if row % 2 == 0 { 100 + 16 * row + (column + 13) % 16 } else { 7 },
            if lane > 0 { 99 + lane } else { 7 },
            if (4..12).contains(&column) { 101 + lane } else { 7 },
            100 + 16 * row + 15 - column,
            100 + lane / 8 * 8 + 7 - lane % 8,
            (100..=100 + lane).sum(),
        ];
        assert_eq!(own, expected, "lane {lane}");
    }
}

fn lanes_branch_and_call_apart(build: &Build) {
    let device = build.load(BEHAVIOUR);
    let next = |&n: &u32| (n != 1).then_some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    let steps = |i| std::iter::successors(Some(i + 1), next).count() as u32 - 1;
    assert_eq!(device.results("collatz", [2, 100], 200, &[]), table(200, steps));

    let fibonacci = |n| (0..n).fold((0, 1), |(a, b), _| (b, a + b)).0;
    let called = |i: u32| [fibonacci(i % 13), 2 * (i % 13), (i % 13).pow(2)][i as usize % 3];
    assert_eq!(device.results("calls", [1, 128], 128, &[]), table(128, called));
}
