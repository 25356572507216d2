//! Every matrix instruction, against the same products on the host.
//!
//! The interpreter asks where each element is. This goes the other way, from a lane's registers to the element that each
//! holds, with a formula for each shape. The compiler chooses the opcodes and the registers.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use fastrand::Rng;
use gpureel_amd_isa::NumberFormat::{self, *};
use gpureel_amd_isa::{Instruction, MatrixOp, decode};
use gpureel_interpreter::Architecture;
use gpureel_test_support::disassemble;

use crate::builds::Build;
use crate::device::Device;
use crate::setup::{END, assembled};

for_builds!(products_are_the_hosts);

const LANE_BYTES: usize = 128;

/// One use of an instruction.
#[derive(Clone, Copy, Debug)]
struct Case {
    opcode: MatrixOp,
    cbsz: usize,
    abid: usize,
    blgp: usize,
    /// Whether C is the constant 2.
    adds_constant: bool,
}

/// Each instruction plain, and then with modifiers. Every value of `blgp` comes up.
fn cases(architecture: Architecture) -> Vec<Case> {
    let mut cases = Vec::new();
    for (number, opcode) in MatrixOp::all(architecture).enumerate() {
        let plain = Case { opcode, cbsz: 0, abid: 0, blgp: 0, adds_constant: false };
        cases.push(plain);
        if opcode.is_sparse {
            cases.push(Case {
                cbsz: number % 3 / 2,
                abid: if opcode.formats[0].bits() == 8 { 1 } else { 3 },
                ..plain
            });
        } else if opcode.formats[0] == F64 {
            let negations = if architecture == Architecture::Gfx942 { &[1, 6][..] } else { &[] };
            cases.extend(negations.iter().map(|&blgp| Case { blgp, ..plain }));
            cases.push(Case { adds_constant: true, ..plain });
        } else {
            let cbsz = (1 + number % 4).min(opcode.blocks.ilog2() as usize);
            let abid = (number | 1) % (1 << cbsz);
            cases.push(Case { cbsz, abid, blgp: 1 + number % 7, adds_constant: number % 3 == 0, ..plain });
        }
    }
    cases
}

impl Case {
    fn size(&self) -> usize {
        self.opcode.size.into()
    }

    fn blocks(&self) -> usize {
        self.opcode.blocks.into()
    }

    /// How many elements a lane has of A, of B and of C.
    fn counts(&self) -> [usize; 3] {
        let depth = usize::from(self.opcode.depth);
        let stored = if self.opcode.is_sparse { depth / 2 } else { depth };
        [stored, depth, self.size()].map(|extent| extent * self.size() * self.blocks() / 64)
    }

    fn kernel(&self, name: &str) -> String {
        let Case { opcode, cbsz, abid, blgp, .. } = *self;
        let format = opcode.formats[0];
        let vector = |element: &str, count| match count {
            1 => element.to_owned(),
            _ => format!("vector<{element}, {count}>"),
        };
        let factor = |count: usize| match format {
            F64 => vector("double", count),
            F32 | XF32 => vector("float", count),
            F16 => vector("_Float16", count),
            BF16 => vector("short", count),
            _ if count == 8 && !opcode.is_sparse => "long".into(),
            _ => vector("int", count / 4),
        };
        let (result, element) = match format {
            F64 => ("f64", "double"),
            I8 => ("i32", "int"),
            _ => ("f32", "float"),
        };
        let [a_count, b_count, c_count] = self.counts();
        let [a_format, b_format] = opcode.formats.map(|format| format!("{format:?}").to_lowercase());
        let suffix = match format {
            FP8 | BF8 => format!("_{a_format}_{b_format}"),
            _ if opcode.is_sparse || format == XF32 || format == I8 && a_count == 8 => format!("_{a_format}"),
            BF16 if a_count == 4 => "bf16_1k".into(),
            _ => a_format,
        };
        let shape = format!("{result}_{0}x{0}x{1}{suffix}", opcode.size, opcode.depth);
        let addend = if self.adds_constant { format!("{name}_c(2)") } else { "c".into() };
        let call = if opcode.is_sparse {
            format!("smfmac_{shape}(a, b, c, indices, {cbsz}, {abid})")
        } else {
            format!("mfma_{shape}(a, b, {addend}, {cbsz}, {abid}, {blgp})")
        };
        let [a, b, c] = [factor(a_count), factor(b_count), vector(element, c_count)];
        format!(
            "using {name}_a = {a}; using {name}_b = {b}; using {name}_c = {c};\n\
             KERNEL({name}, {name}_a, {name}_b, {name}_c, __builtin_amdgcn_{call})"
        )
    }

    /// The block, row and column of a lane's element of C or D.
    fn result_position(&self, lane: usize, index: usize) -> [usize; 3] {
        match (self.opcode.formats[0], self.size()) {
            (F64, 4) => [lane / 4 % 4, lane / 16, lane % 4],
            (F64, _) => [0, 4 * index + lane / 16, lane % 16],
            (_, 4) => [lane / 4, index, lane % 4],
            (_, 16) => [index / 4, 4 * (lane / 16) + index % 4, lane % 16],
            _ => [index / 16, 8 * (index % 16 / 4) + 4 * (lane / 32) + index % 4, lane % 32],
        }
    }

    /// The block, the row of A or column of B, and the `k` of a lane's element of a factor.
    fn factor_position(&self, lane: usize, index: usize, count: usize) -> [usize; 3] {
        let group = lane / self.size();
        [group % self.blocks(), lane % self.size(), group / self.blocks() * count + index]
    }

    /// The lane whose registers stand in for this lane's B.
    fn supplier_of_b(&self, lane: usize) -> usize {
        const QUARTERS: [[usize; 4]; 8] =
            [[0, 1, 2, 3], [0, 1, 0, 1], [2, 3, 2, 3], [1, 2, 3, 0], [0; 4], [1; 4], [2; 4], [3; 4]];
        let pattern = if self.opcode.formats[0] == F64 { 0 } else { self.blgp };
        16 * QUARTERS[pattern][lane / 16] + lane % 16
    }
}

/// An element's bits, and the number that they stand for.
#[derive(Clone, Copy)]
struct Number {
    bits: u64,
    value: f64,
}

/// Sums of the narrow formats' products stay exact in double precision, so the order of the additions cannot matter.
fn random_factor(format: NumberFormat, random: &mut Rng) -> Number {
    let (exponent_bits, fraction_bits, bias) = match format {
        I8 => {
            let value = random.i8(..);
            return Number { bits: (value as u8).into(), value: value.into() };
        }
        F64 => (11, 52, 1023),
        F32 | XF32 => (8, 23, 127),
        F16 => (5, 10, 15),
        BF16 => (8, 7, 127),
        FP8 => (4, 3, 8),
        BF8 => (5, 2, 16),
    };
    // FP8 is small enough to use all of, denormals included.
    let exponent = if format == FP8 { random.i32(0..16) } else { bias + random.i32(-3..4) };
    let fraction = random.u64(..1 << fraction_bits);
    let is_negative = random.bool() && (exponent, fraction) != (0, 0);
    let counted = if format == XF32 { fraction >> 13 << 13 } else { fraction };
    let significand = f64::from(exponent > 0) + counted as f64 / 2f64.powi(fraction_bits);
    let magnitude = significand * 2f64.powi(exponent.max(1) - bias);
    Number {
        bits: (u64::from(is_negative) << exponent_bits | exponent as u64) << fraction_bits | fraction,
        value: if is_negative { -magnitude } else { magnitude },
    }
}

fn random_addend(case: &Case, random: &mut Rng) -> Number {
    match case.opcode.formats[0] {
        _ if case.adds_constant => Number { bits: 0, value: 2.0 },
        F64 => random_factor(F64, random),
        I8 => {
            // Some sums wrap around.
            let value = if random.bool() { random.i32(..) } else { i32::MAX - random.i32(0..1000) };
            Number { bits: (value as u32).into(), value: value.into() }
        }
        _ => random_factor(F32, random),
    }
}

/// The elements of each lane.
type Registers = Vec<Vec<Number>>;

fn registers(count: usize, mut element: impl FnMut() -> Number) -> Registers {
    (0..64).map(|_| (0..count).map(|_| element()).collect()).collect()
}

fn upload(device: &Device, registers: &Registers, element_bytes: usize) -> u64 {
    let mut bytes = Vec::new();
    for lane in registers {
        bytes
            .extend(lane.iter().flat_map(|number| number.bits.to_le_bytes().into_iter().take(element_bytes)));
        bytes.resize(bytes.len().next_multiple_of(LANE_BYTES), 0);
    }
    device.upload(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes))
}

/// Pairs of different places among four, in rising order.
fn random_indices(random: &mut Rng) -> Number {
    let pairs = [0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b1110];
    Number { bits: (0..8).fold(0, |bits, _| bits << 4 | pairs[random.usize(..pairs.len())]), value: 0.0 }
}

fn check(device: &Device, kernel: &str, case: &Case, random: &mut Rng) {
    let [a_format, b_format] = case.opcode.formats;
    let [a_count, b_count, c_count] = case.counts();
    let a_registers = registers(a_count, || random_factor(a_format, random));
    let b_registers = registers(b_count, || random_factor(b_format, random));
    let c_registers = registers(c_count, || random_addend(case, random));
    let indices = registers(1, || random_indices(random));
    let result_dwords = if a_format == F64 { 2 } else { 1 };
    let inputs = [
        upload(device, &a_registers, a_format.bits() / 8),
        upload(device, &b_registers, b_format.bits() / 8),
        upload(device, &c_registers, 4 * result_dwords),
        upload(device, &indices, 4),
    ];
    let results = device.results(kernel, [1, 64], 64 * LANE_BYTES / 4, &inputs);

    let mut a = HashMap::new();
    let mut b = HashMap::new();
    for lane in 0..64 {
        for (index, number) in a_registers[lane].iter().enumerate() {
            let [block, row, mut k] = case.factor_position(lane, index, a_count);
            if case.opcode.is_sparse {
                let set = if case.cbsz == 0 { case.abid } else { 0 };
                k = k / 2 * 4 + (indices[lane][0].bits >> (2 * (set * a_count + index)) & 3) as usize;
            }
            a.insert([block, row, k], number.value);
        }
        for (index, number) in b_registers[case.supplier_of_b(lane)].iter().enumerate() {
            b.insert(case.factor_position(lane, index, b_count), number.value);
        }
    }

    let sign = |bit: usize| if case.blgp >> bit & 1 == 0 { 1.0 } else { -1.0 };
    for (lane, addends) in c_registers.iter().enumerate() {
        for (index, addend) in addends.iter().enumerate() {
            let [block, row, column] = case.result_position(lane, index);
            let a_block =
                if case.opcode.is_sparse { 0 } else { (block >> case.cbsz << case.cbsz) + case.abid };
            let pairs = (0..case.opcode.depth.into())
                .map(|k| (a.get(&[a_block, row, k]).copied().unwrap_or(0.0), b[&[block, column, k]]));
            let c = addend.value;
            let expected = match a_format {
                F64 => {
                    pairs.fold(sign(2) * c, |sum, (a, b)| (sign(0) * a).mul_add(sign(1) * b, sum)).to_bits()
                }
                F32 => pairs.fold(c as f32, |sum, (a, b)| (a as f32).mul_add(b as f32, sum)).to_bits().into(),
                I8 => ((pairs.map(|(a, b)| a * b).sum::<f64>() + c) as i64 as u32).into(),
                _ => ((pairs.map(|(a, b)| a * b).sum::<f64>() + c) as f32).to_bits().into(),
            };
            let words = &results[lane * LANE_BYTES / 4 + index * result_dwords..][..result_dwords];
            let result = words.iter().rfold(0, |bits, &word| bits << 32 | u64::from(word));
            assert_eq!(result, expected, "block {block}, row {row}, column {column} of {case:?}");
        }
    }
}

fn products_are_the_hosts(build: &Build) {
    let cases = cases(build.architecture);
    let mut source = include_str!("programs/matrix.hip").to_owned();
    for (number, case) in cases.iter().enumerate() {
        writeln!(source, "{}", case.kernel(&format!("case_{number}"))).unwrap();
    }
    let code_object = build.compile(&source, &[]);

    let mut opcodes = HashSet::new();
    for (bytes, text) in disassemble(build.architecture.name(), &code_object) {
        let (instruction, _) = decode(build.architecture, &bytes).unwrap();
        assert_eq!(instruction.to_string(), text);
        if let Instruction::Matrix(matrix) = instruction {
            opcodes.insert(matrix.opcode);
        }
    }
    assert_eq!(opcodes, MatrixOp::all(build.architecture).collect());

    let device = Device::with_code(build.architecture, &code_object);
    let mut random = Rng::with_seed(1);
    for (number, case) in cases.iter().enumerate() {
        check(&device, &format!("case_{number}"), case, &mut random);
    }
}

/// Runs `v_mfma_f32_16x16x16f16 a[0:3], v[2:3], v[4:5], 0` with one lane active, and gives lane 63's first result. Each
/// register of A has the bits `a`, and each of B has two ones.
fn sum_of_sixteen(architecture: Architecture, a: u32) -> f32 {
    const ONES: u32 = 0x3c00_3c00;
    let device = Device::new(architecture);
    let out = device.zeros(1);
    let set = |register: u32, value: u32| [0x7e00_02ff | register << 17, value];
    let accumulators = if architecture == Architecture::Gfx908 { 0 } else { 1 << 15 };
    let code = [
        &[set(2, a), set(3, a), set(4, ONES), set(5, ONES), set(6, out as u32), set(7, (out >> 32) as u32)]
            .concat()[..],
        // s_mov_b64 exec, 1
        &[0xbefe_0181],
        &[0xd3cd_0000 | accumulators, 0x0202_0902],
        // s_lshl_b64 exec, 1, 63
        &[0x8efe_bf81],
        // v_accvgpr_read_b32 v0, a0
        &[0xd3d8_4000, 0x1800_0100],
        // global_store_dword v[6:7], v0, off
        &[0xdc70_8000, 0x007f_0006, END],
    ];
    device.run(&assembled(&device, &code.concat())).unwrap();
    f32::from_bits(device.download(out)[0])
}

#[test]
fn inactive_lanes_take_part() {
    for architecture in Architecture::ALL {
        assert_eq!(sum_of_sixteen(architecture, 0x4000_4000), 32.0, "{architecture}");
    }
}

#[test]
fn only_gfx90a_flushes_denormal_halves() {
    let sums = Architecture::ALL.map(|architecture| sum_of_sixteen(architecture, 0x0001_0001));
    let kept = 16.0 * 2f32.powi(-24);
    assert_eq!(sums, [kept, 0.0, kept]);
}
