//! Instructions for the texture unit: the MIMG encoding, which gfx942 lacks.

use std::fmt;

use crate::encoding::{Bits, Encoding};
use crate::text::Line;
use crate::{Architecture, Operand, Type};

/// A load, a store or a sample of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// What it does.
    pub action: ImageAction,
    /// One register for each channel that is read or written, or the four of a gather.
    pub data: Operand,
    /// The first of each lane's coordinates. The image's shape tells how many there are.
    pub address: Operand,
    /// The eight scalar registers that describe the image.
    pub resource: Operand,
    /// The four that say how it is sampled.
    pub sampler: Operand,
    /// A bit for each channel.
    pub channels: u8,
    /// Whether coordinates count elements, whatever the sampler says.
    pub is_unnormalized: bool,
    /// Whether each register of the address holds two numbers of 16 bits.
    pub has_half_address: bool,
    /// Whether each register of the data holds two numbers of 16 bits.
    pub has_half_data: bool,
    /// The mnemonic, less its prefix.
    name: &'static str,
    /// `glc`, `slc` and `da`.
    flags: [bool; 3],
}

/// What an [`Image`] instruction does. A level of detail, where it has one, follows the coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageAction {
    /// Reads one element.
    Load,
    /// Writes one.
    Store,
    /// Filters those around a point.
    Sample {
        /// Whether two derivatives for each dimension come before the coordinates.
        has_derivatives: bool,
    },
    /// Reads one channel of each of the four around a point.
    Gather,
}

impl Image {
    pub(crate) fn decode(architecture: Architecture, bits: Bits) -> Option<Self> {
        use ImageAction::*;
        let is_gfx908 = architecture == Architecture::Gfx908;
        let sample = Sample { has_derivatives: false };
        let (name, action) = match Encoding::Mimg.opcode(bits) {
            _ if architecture >= Architecture::Gfx942 => return None,
            0 => ("load", Load),
            1 => ("load_mip", Load),
            8 => ("store", Store),
            9 => ("store_mip", Store),
            32 => ("sample", sample),
            34 if is_gfx908 => ("sample_d", Sample { has_derivatives: true }),
            36 if is_gfx908 => ("sample_l", sample),
            39 if is_gfx908 => ("sample_lz", sample),
            71 if is_gfx908 => ("gather4_lz", Gather),
            _ => return None,
        };
        // An access that gives its status is not decoded.
        let is_acc = bits.flag(16);
        if bits.flag(17) || is_acc && is_gfx908 {
            return None;
        }
        let channels = bits.field(8, 4) as u8;
        let count = if action == Gather { 4 } else { channels.count_ones().max(1) as u8 };
        let data = Type::Dwords(if bits.flag(63) { count.div_ceil(2) } else { count });
        // LLVM names the fewest registers that the coordinates could take.
        let address = Type::Dwords(if action == (Sample { has_derivatives: true }) { 2 } else { 1 });
        let sampler = if matches!(action, Load | Store) { Type::Void } else { Type::Dwords(4) };
        Some(Self {
            action,
            data: if is_acc { Operand::accumulator } else { Operand::vector }(bits.field(40, 8), data)?,
            address: Operand::vector(bits.field(32, 8), address)?,
            resource: Operand::scalar(4 * bits.field(48, 5), Type::Dwords(8))?,
            sampler: Operand::scalar(4 * bits.field(53, 5), sampler)?,
            channels,
            is_unnormalized: bits.flag(12),
            has_half_address: bits.flag(15),
            has_half_data: bits.flag(63),
            name,
            flags: [13, 25, 14].map(|bit| bits.flag(bit)),
        })
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = Line::new(f, format_args!("image_{}", self.name))?;
        line.operands([self.data, self.address, self.resource, self.sampler])?;
        line.modifier_if(self.channels != 0, format_args!("dmask:{:#x}", self.channels))?;
        let [glc, slc, da] = self.flags;
        let flags = [self.is_unnormalized, glc, slc, self.has_half_address, da, self.has_half_data];
        let names = ["unorm", "glc", "slc", "a16", "da", "d16"];
        flags.into_iter().zip(names).try_for_each(|(set, name)| line.modifier_if(set, name))
    }
}
