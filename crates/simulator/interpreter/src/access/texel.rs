//! An element of an image or of a formatted buffer, and the four registers that it becomes.

use gpureel_amd_isa::Operand;

use super::Global;
use super::segment::Segment;
use crate::float::{F16, Float};
use crate::lanes::{LANES, Row, active};
use crate::stop::Exception;
use crate::wave::Wave;

/// Red, green, blue and alpha, as integers or as the bits of floats.
pub type Texel = [u32; 4];

/// What a channel's bits mean.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unsigned,
    Signed,
    /// From 0 to 1.
    Fraction,
    /// From -1 to 1.
    SignedFraction,
    /// A fraction that, in all channels but the fourth, is on sRGB's curve.
    Srgb,
    Float,
}

/// Channels that are all of one width, which are the only kind that HIP makes.
#[derive(Clone, Copy)]
pub struct Format {
    channels: u32,
    bits: u32,
    number: Number,
    /// For each register: 0 or 1 for that constant, or 4 more than a channel.
    selectors: [u32; 4],
}

impl Format {
    /// From a descriptor's two codes, and the word that begins with its selectors.
    pub fn new(layout: u32, number: u32, selectors: u32) -> Result<Self, Exception> {
        let (channels, bits) = match layout {
            1 => (1, 8),
            2 => (1, 16),
            3 => (2, 8),
            4 => (1, 32),
            5 => (2, 16),
            10 => (4, 8),
            11 => (2, 32),
            12 => (4, 16),
            14 => (4, 32),
            _ => return Err(Exception::Unimplemented),
        };
        let number = match number {
            0 => Number::Fraction,
            1 => Number::SignedFraction,
            4 => Number::Unsigned,
            5 => Number::Signed,
            7 if bits > 8 => Number::Float,
            9 => Number::Srgb,
            _ => return Err(Exception::Unimplemented),
        };
        Ok(Self { channels, bits, number, selectors: [0, 3, 6, 9].map(|at| selectors >> at & 7) })
    }

    pub fn bytes(&self) -> u64 {
        (self.channels * self.bits / 8).into()
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.number, Number::Unsigned | Number::Signed)
    }

    /// With no address, which is to say out of bounds, every channel is zero.
    pub fn load(&self, global: &mut Global<'_>, address: Option<u64>) -> Result<Texel, Exception> {
        let one = if self.is_integer() { 1 } else { 1f32.to_bits() };
        let mut choices = [0, one, 0, 0, 0, 0, 0, 0];
        for (channel, at) in address.into_iter().flat_map(|address| self.places(address)) {
            let stored = match self.bits {
                8 => global.load::<1>(0, at),
                16 => global.load::<2>(0, at),
                _ => global.load::<4>(0, at),
            };
            choices[4 + channel as usize] = self.widened(channel, stored? as u32);
        }
        Ok(self.selectors.map(|selector| choices[selector as usize]))
    }

    pub fn store(
        &self,
        global: &mut Global<'_>,
        address: Option<u64>,
        texel: Texel,
    ) -> Result<(), Exception> {
        address.into_iter().flat_map(|address| self.places(address)).try_for_each(|(channel, at)| {
            let value = self
                .selectors
                .iter()
                .position(|&selector| selector == 4 + channel)
                .map_or(0, |index| texel[index]);
            let stored = self.narrowed(channel, value).into();
            match self.bits {
                8 => global.store::<1>(0, at, stored),
                16 => global.store::<2>(0, at, stored),
                _ => global.store::<4>(0, at, stored),
            }
        })
    }

    fn places(&self, address: u64) -> impl Iterator<Item = (u32, u64)> {
        (0..self.channels)
            .map(move |channel| (channel, address.wrapping_add((channel * self.bits / 8).into())))
    }

    /// A channel's greatest value, without and with a sign.
    fn limits(&self) -> (u32, i32) {
        let most = u32::MAX >> (32 - self.bits);
        (most, (most / 2) as i32)
    }

    fn widened(&self, channel: u32, stored: u32) -> u32 {
        let (most, most_signed) = self.limits();
        let signed = (stored << (32 - self.bits)) as i32 >> (32 - self.bits);
        let fraction = f64::from(stored) / f64::from(most);
        let value = match self.number {
            Number::Signed => return signed as u32,
            Number::Float if self.bits == 16 => F16::with_bits(stored.into()).wide(),
            Number::Unsigned | Number::Float => return stored,
            Number::SignedFraction => (f64::from(signed) / f64::from(most_signed)).max(-1.0),
            Number::Srgb if channel < 3 && fraction <= 0.04045 => fraction / 12.92,
            Number::Srgb if channel < 3 => ((fraction + 0.055) / 1.055).powf(2.4),
            Number::Fraction | Number::Srgb => fraction,
        };
        (value as f32).to_bits()
    }

    fn narrowed(&self, channel: u32, value: u32) -> u32 {
        let (most, most_signed) = self.limits();
        let float = f64::from(f32::from_bits(value));
        let fraction = match self.number {
            Number::Unsigned => return value.min(most),
            Number::Signed => return (value as i32).clamp(-most_signed - 1, most_signed) as u32,
            Number::Float if self.bits == 16 => return F16::nearest(float).bits() as u32,
            Number::Float => return value,
            Number::SignedFraction => {
                return (float.clamp(-1.0, 1.0) * f64::from(most_signed)).round_ties_even() as i32 as u32;
            }
            Number::Srgb if channel < 3 && float <= 0.003_130_8 => float * 12.92,
            Number::Srgb if channel < 3 => 1.055 * float.powf(1.0 / 2.4) - 0.055,
            Number::Fraction | Number::Srgb => float,
        };
        (fraction.clamp(0.0, 1.0) * f64::from(most)).round_ties_even() as u32
    }
}

/// How an instruction's registers hold a run of numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Whole,
    /// Two to a register, as are the next.
    HalfFloats,
    HalfIntegers,
}

impl Packing {
    pub fn new(is_half: bool, is_integer: bool) -> Self {
        match (is_half, is_integer) {
            (false, _) => Self::Whole,
            (true, false) => Self::HalfFloats,
            (true, true) => Self::HalfIntegers,
        }
    }

    /// How many registers so many numbers take.
    pub fn dwords(self, count: usize) -> usize {
        if self == Self::Whole { count } else { count.div_ceil(2) }
    }

    /// One of a lane's numbers, in 32 bits, from a run that begins so many registers into an operand.
    pub fn get(self, wave: &Wave, (operand, first): (Operand, usize), index: usize, lane: usize) -> u32 {
        let half = || wave.row(operand, first + index / 2)[lane] >> (16 * (index % 2)) & 0xffff;
        match self {
            Self::Whole => wave.row(operand, first + index)[lane],
            Self::HalfFloats => (F16::with_bits(half().into()).wide() as f32).to_bits(),
            Self::HalfIntegers => half(),
        }
    }

    fn put(self, rows: &mut [Row], index: usize, lane: usize, value: u32) {
        let half = match self {
            Self::Whole => return rows[index][lane] = value,
            Self::HalfFloats => F16::nearest(f32::from_bits(value).into()).bits() as u32,
            Self::HalfIntegers => value & 0xffff,
        };
        rows[index / 2][lane] |= half << (16 * (index % 2));
    }
}

/// The registers of an instruction's data.
#[derive(Clone, Copy)]
pub struct Registers {
    pub operand: Operand,
    /// A bit for each part of a texel that they hold.
    pub parts: u8,
    pub packing: Packing,
}

impl Registers {
    pub fn get(self, wave: &Wave, lane: usize) -> Texel {
        let mut texel = Texel::default();
        for (index, part) in active(self.parts.into()).enumerate() {
            texel[part] = self.packing.get(wave, (self.operand, 0), index, lane);
        }
        texel
    }

    /// Gives each active lane a texel. None is written until all are known, since the address may lie here too.
    pub fn set(
        self,
        wave: &mut Wave,
        mut texel_of: impl FnMut(&Wave, usize) -> Result<Texel, Exception>,
    ) -> Result<(), Exception> {
        let mut rows = [[0; LANES]; 4];
        for lane in active(wave.exec()) {
            let texel = texel_of(wave, lane)?;
            for (index, part) in active(self.parts.into()).enumerate() {
                self.packing.put(&mut rows, index, lane, texel[part]);
            }
        }
        for (dword, row) in rows.iter().enumerate().take(self.operand.ty.dwords()) {
            wave.set_row(self.operand, dword, row, wave.exec());
        }
        Ok(())
    }
}
