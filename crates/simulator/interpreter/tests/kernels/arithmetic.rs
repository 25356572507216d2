//! Arithmetic, against the same C++ run on the host.

use std::io::BufRead;
use std::process::Command;
use std::sync::LazyLock;

use gpureel_test_support::Stack;

use crate::builds::{ARITHMETIC, Build, STRICT};

for_builds!(results_are_the_hosts);

/// A kernel of `arithmetic.hip`, and what the host makes of the same expression.
struct Case {
    kernel: String,
    /// Whether each workgroup has one sample, so that the compiler uses scalar instructions.
    uniform: bool,
    /// The width of each floating-point number in a result, or 0 for an integer.
    float_bits: u32,
    ulps: u64,
    /// Three operands and the result.
    samples: Vec<[u64; 4]>,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let stack = Stack::all().last().unwrap();
    let flags = [&["--cuda-host-only", "-O0", "-mf16c"], &STRICT[..]].concat();
    let output = Command::new(stack.compile(ARITHMETIC, stack.architectures[0], &flags)).output().unwrap();
    assert!(output.status.success(), "{}", output.status);
    let mut rest = &output.stdout[..];
    let mut cases = Vec::new();
    while let Some(line) = (&mut rest).lines().next() {
        let line = line.unwrap();
        let [kernel, uniform, float_bits, ulps, count] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let bytes = rest.split_off(..32 * count.parse::<usize>().unwrap()).unwrap();
        let values: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        cases.push(Case {
            kernel: kernel.into(),
            uniform: uniform == "1",
            float_bits: float_bits.parse().unwrap(),
            ulps: ulps.parse().unwrap(),
            samples: values.as_chunks().0.into(),
        });
    }
    cases
});

impl Case {
    /// One NaN is as good as another. Where no error is allowed, even a zero's sign must be right.
    fn accepts(&self, result: u64, expected: u64) -> bool {
        let bits = self.float_bits;
        let infinity = match bits {
            0 => return result == expected,
            16 => 0x7c00,
            32 => f32::INFINITY.to_bits().into(),
            _ => f64::INFINITY.to_bits(),
        };
        (0..64).step_by(bits as usize).all(|at| {
            let [(sign, magnitude), (expected_sign, expected_magnitude)] = [result, expected]
                .map(|value| (value >> at >> (bits - 1) & 1, value >> at & u64::MAX >> (65 - bits)));
            match (magnitude > infinity, expected_magnitude > infinity) {
                (false, false) if sign == expected_sign => {
                    magnitude.abs_diff(expected_magnitude) <= self.ulps
                }
                (false, false) => magnitude + expected_magnitude < self.ulps,
                (nan, expected_nan) => nan == expected_nan,
            }
        })
    }
}

fn results_are_the_hosts(build: &Build) {
    let device = build.load(ARITHMETIC);
    let mut wrong = Vec::new();
    assert!(CASES.len() > 300);
    for case in &*CASES {
        let count = case.samples.len() as u32;
        let input = device.upload(
            case.samples.as_flattened().iter().flat_map(|&value| [value as u32, (value >> 32) as u32]),
        );
        let shape = if case.uniform { [count, 1] } else { [count / 64, 64] };
        let results = device.results(&case.kernel, shape, 2 * count as usize, &[input]);
        let results = results.chunks(2).map(|pair| u64::from(pair[1]) << 32 | u64::from(pair[0]));
        let mut misses =
            results.zip(&case.samples).filter(|(result, sample)| !case.accepts(*result, sample[3]));
        if let Some((result, [a, b, c, expected])) = misses.next() {
            let kernel = &case.kernel;
            let more = misses.count();
            wrong.push(format!(
                "{kernel}({a:#x}, {b:#x}, {c:#x}) = {result:#x}, not {expected:#x}, and {more} more"
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
