//! Registers and constants.

use std::fmt;

use crate::encoding::LITERAL;

/// The numbers of the scalar registers that have names. A pair goes by its low half.
pub mod sgpr {
    /// The base of a wave's scratch.
    pub const FLAT_SCRATCH: u8 = 102;
    /// The lanes that wait for a page.
    pub const XNACK_MASK: u8 = 104;
    /// The vector condition code.
    pub const VCC: u8 = 106;
    /// The first of the trap handler's registers.
    pub const TTMP: u8 = 108;
    /// An index or a message, for the instructions that take one.
    pub const M0: u8 = 124;
    /// The active lanes.
    pub const EXEC: u8 = 126;
}

/// What an instruction takes an operand for. That settles its width and the value of a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "most name themselves")]
pub enum Type {
    /// There is no such operand.
    Void,
    I16,
    U16,
    F16,
    I32,
    U32,
    F32,
    I64,
    U64,
    F64,
    /// Two 16-bit integers.
    U16x2,
    F16x2,
    F32x2,
    /// Two `bfloat16`s.
    BF16x2,
    /// A bit for each lane, in a pair of scalar registers.
    Mask,
    /// A dword in a scalar register, where a vector instruction would have a vector register.
    Sgpr,
    /// A dword in an accumulation register.
    Agpr,
    /// This many dwords of data.
    Dwords(u8),
}

impl Type {
    /// How many registers it takes.
    pub const fn dwords(self) -> usize {
        match self {
            Self::Void => 0,
            Self::I64 | Self::U64 | Self::F64 | Self::F32x2 | Self::Mask => 2,
            Self::Dwords(count) => count as usize,
            _ => 1,
        }
    }

    /// Whether it is two numbers.
    pub const fn is_pair(self) -> bool {
        matches!(self, Self::U16x2 | Self::F16x2 | Self::F32x2 | Self::BF16x2)
    }

    /// Whether it is one floating-point number or two.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64 | Self::F16x2 | Self::F32x2 | Self::BF16x2)
    }
}

/// Something about a wave that can be read as if it were a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The first address of the LDS aperture.
    SharedBase,
    /// Its last.
    SharedLimit,
    /// The first address of the scratch aperture.
    PrivateBase,
    /// Its last.
    PrivateLimit,
    /// Whether `vcc` is zero.
    Vccz,
    /// Whether `exec` is zero.
    Execz,
    /// The scalar condition code.
    Scc,
}

/// Where an operand is. A run of registers goes by its first, and ends within its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Nowhere: the instruction does without it.
    Off,
    /// Scalar registers, of which there are 128 with the [named](sgpr) ones.
    Scalar(u8),
    /// Vector registers.
    Vector(u8),
    /// Accumulation registers.
    Accumulator(u8),
    /// An inline or literal constant, as the bits that the instruction sees.
    Constant(u64),
    /// The wave's state.
    State(State),
}

/// An instruction's input or output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    /// Where it is.
    pub place: Place,
    /// What it is.
    pub ty: Type,
}

/// The inline floating-point constants from code 240 on: as text, and in half and double precision.
const FLOATS: [(&str, u16, f64); 9] = [
    ("0.5", 0x3800, 0.5),
    ("-0.5", 0xb800, -0.5),
    ("1.0", 0x3c00, 1.0),
    ("-1.0", 0xbc00, -1.0),
    ("2.0", 0x4000, 2.0),
    ("-2.0", 0xc000, -2.0),
    ("4.0", 0x4400, 4.0),
    ("-4.0", 0xc400, -4.0),
    // 1/2π, which the hardware rounds down.
    ("0.15915494", 0x3118, f64::from_bits(0x3fc4_5f30_6dc9_c882)),
];

fn inline_float(index: usize, ty: Type) -> u64 {
    let (_, half, double) = FLOATS[index];
    match ty {
        Type::F16 | Type::F16x2 => half.into(),
        Type::I64 | Type::U64 | Type::F64 | Type::Mask => double.to_bits(),
        _ => (double as f32).to_bits().into(),
    }
}

impl Operand {
    /// No operand.
    pub const OFF: Self = Self { place: Place::Off, ty: Type::Void };
    pub(crate) const VCC: Self = Self { place: Place::Scalar(sgpr::VCC), ty: Type::Mask };

    /// Of a run of vector or accumulation registers that holds several values of a type, the one at `index`.
    pub fn part(self, index: usize, ty: Type) -> Self {
        let skipped = (index * ty.dwords()) as u8;
        let place = match self.place {
            Place::Vector(first) => Place::Vector(first + skipped),
            Place::Accumulator(first) => Place::Accumulator(first + skipped),
            other => other,
        };
        Self { place, ty }
    }

    fn registers(file: fn(u8) -> Place, size: usize, first: u32, ty: Type) -> Option<Self> {
        match ty {
            Type::Void => Some(Self::OFF),
            _ => (first as usize + ty.dwords() <= size).then(|| Self { place: file(first as u8), ty }),
        }
    }

    /// Scalar registers. The hardware ignores the bits that would misalign them.
    pub(crate) fn scalar(first: u32, ty: Type) -> Option<Self> {
        let alignment = ty.dwords().next_power_of_two().min(4) as u32;
        Self::registers(Place::Scalar, 128, first & !(alignment - 1), ty)
    }

    /// The registers that a field for vector registers names.
    pub(crate) fn vector(first: u32, ty: Type) -> Option<Self> {
        match ty {
            Type::Mask | Type::Sgpr => Self::scalar(first, ty),
            Type::Agpr => Self::accumulator(first, ty),
            _ => Self::registers(Place::Vector, 256, first, ty),
        }
    }

    pub(crate) fn accumulator(first: u32, ty: Type) -> Option<Self> {
        Self::registers(Place::Accumulator, 256, first, ty)
    }

    /// What a source field names, in an encoding that may have a `literal`.
    pub(crate) fn source(code: u32, ty: Type, literal: Option<u32>) -> Option<Self> {
        let place = match code {
            _ if ty == Type::Void => Place::Off,
            ..256 if ty == Type::Agpr => return None,
            0..=127 => return Self::scalar(code, ty),
            128..=192 => Place::Constant((code - 128).into()),
            193..=208 => Place::Constant((192 - i64::from(code)) as u64),
            235 => Place::State(State::SharedBase),
            236 => Place::State(State::SharedLimit),
            237 => Place::State(State::PrivateBase),
            238 => Place::State(State::PrivateLimit),
            240..=248 => Place::Constant(inline_float(code as usize - 240, ty)),
            251 => Place::State(State::Vccz),
            252 => Place::State(State::Execz),
            253 => Place::State(State::Scc),
            LITERAL => return literal.map(|value| Self::literal(value, ty)),
            256.. if !matches!(ty, Type::Mask | Type::Sgpr) => return Self::vector(code - 256, ty),
            _ => return None,
        };
        Some(Self { place, ty })
    }

    pub(crate) fn literal(value: u32, ty: Type) -> Self {
        let bits = match ty {
            Type::F64 => u64::from(value) << 32,
            Type::I64 => i64::from(value as i32) as u64,
            _ => value.into(),
        };
        Self { place: Place::Constant(bits), ty }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.ty.dwords();
        match self.place {
            Place::Off => f.write_str("off"),
            Place::Scalar(first) => write_scalars(f, first, count),
            Place::Vector(first) => write_run(f, "v", first, count),
            Place::Accumulator(first) => write_run(f, "a", first, count),
            Place::Constant(bits) => write_constant(f, bits, self.ty),
            Place::State(state) => f.write_str(match state {
                State::SharedBase => "src_shared_base",
                State::SharedLimit => "src_shared_limit",
                State::PrivateBase => "src_private_base",
                State::PrivateLimit => "src_private_limit",
                State::Vccz => "src_vccz",
                State::Execz => "src_execz",
                State::Scc => "src_scc",
            }),
        }
    }
}

fn write_run(f: &mut fmt::Formatter<'_>, file: &str, first: u8, count: usize) -> fmt::Result {
    match count {
        0 | 1 => write!(f, "{file}{first}"),
        _ => write!(f, "{file}[{first}:{}]", usize::from(first) + count - 1),
    }
}

fn write_scalars(f: &mut fmt::Formatter<'_>, first: u8, count: usize) -> fmt::Result {
    let pair = match first & !1 {
        sgpr::FLAT_SCRATCH => "flat_scratch",
        sgpr::XNACK_MASK => "xnack_mask",
        sgpr::VCC => "vcc",
        sgpr::EXEC => "exec",
        sgpr::M0 => return f.write_str(if first == sgpr::M0 && count == 1 { "m0" } else { "null" }),
        sgpr::TTMP.. => return write_run(f, "ttmp", first - sgpr::TTMP, count),
        _ => return write_run(f, "s", first, count),
    };
    write!(f, "{pair}{}", if count > 1 { "" } else { ["_lo", "_hi"][usize::from(first & 1)] })
}

/// A constant is written by its value, so a literal that could have been inline reads as if it were.
fn write_constant(f: &mut fmt::Formatter<'_>, bits: u64, ty: Type) -> fmt::Result {
    let float = (0..FLOATS.len()).find(|&index| inline_float(index, ty) == bits);
    let (signed, shown) = match ty {
        Type::I16 | Type::U16 => (i64::from(bits as i32), bits & 0xffff),
        Type::F16 => (i64::from(bits as i16), bits & 0xffff),
        Type::F64 => (bits as i64, bits >> 32),
        _ if ty.dwords() == 2 => (bits as i64, bits & 0xffff_ffff),
        _ => (i64::from(bits as i32), bits & 0xffff_ffff),
    };
    match float {
        Some(index) if matches!(ty, Type::I16 | Type::U16) => write!(f, "{:#x}", FLOATS[index].1),
        Some(8) if bits > u32::MAX.into() => f.write_str("0.15915494309189532"),
        Some(index) => f.write_str(FLOATS[index].0),
        None if (-16..=64).contains(&signed) => write!(f, "{signed}"),
        None => write!(f, "{shown:#x}"),
    }
}
