//! Data-parallel primitives: a first source that comes from another lane.

use std::fmt;

use crate::encoding::Bits;
use crate::text::list;

/// Which lane each lane reads, and which lanes take part. A wave is four rows of four banks of four lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dpp {
    /// The pattern.
    pub shuffle: Shuffle,
    /// A bit for each row that is written.
    pub rows: u8,
    /// A bit for each bank that is written.
    pub banks: u8,
    /// Whether a lane with no active lane to read sees zero. If not, it is not written.
    pub zero_fill: bool,
}

/// A pattern of lanes. Left is towards lane 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "`source` says what each means")]
pub enum Shuffle {
    Quad(u8),
    RowLeft(u8),
    RowRight(u8),
    RowRotateRight(u8),
    WaveLeft,
    WaveRotateLeft,
    WaveRight,
    WaveRotateRight,
    RowMirror,
    HalfRowMirror,
    Broadcast15,
    Broadcast31,
    RowBroadcast(u8),
}

impl Shuffle {
    /// The lane that `lane` reads, if there is one.
    pub fn source(self, lane: usize) -> Option<usize> {
        let row = lane & !15;
        let column = lane & 15;
        match self {
            Self::Quad(choices) => Some(lane & !3 | usize::from(choices) >> (2 * (lane & 3)) & 3),
            Self::RowLeft(by) => Some(lane + usize::from(by)).filter(|&source_lane| source_lane < row + 16),
            Self::RowRight(by) => column.checked_sub(by.into()).map(|source_lane| row + source_lane),
            Self::RowRotateRight(by) => Some(row + (column.wrapping_sub(by.into()) & 15)),
            Self::WaveLeft => Some(lane + 1).filter(|&source_lane| source_lane < 64),
            Self::WaveRotateLeft => Some((lane + 1) % 64),
            Self::WaveRight => lane.checked_sub(1),
            Self::WaveRotateRight => Some((lane + 63) % 64),
            Self::RowMirror => Some(lane ^ 15),
            Self::HalfRowMirror => Some(lane ^ 7),
            Self::Broadcast15 => row.checked_sub(1),
            Self::Broadcast31 => (lane >= 32).then_some(31),
            Self::RowBroadcast(column) => Some(row + usize::from(column & 15)),
        }
    }
}

impl Dpp {
    pub(super) fn decode(bits: Bits) -> Option<Self> {
        let count = bits.field(40, 4) as u8;
        let shuffle = match bits.field(40, 9) {
            choices @ ..=0xff => Shuffle::Quad(choices as u8),
            0x101..=0x10f => Shuffle::RowLeft(count),
            0x111..=0x11f => Shuffle::RowRight(count),
            0x121..=0x12f => Shuffle::RowRotateRight(count),
            0x130 => Shuffle::WaveLeft,
            0x134 => Shuffle::WaveRotateLeft,
            0x138 => Shuffle::WaveRight,
            0x13c => Shuffle::WaveRotateRight,
            0x140 => Shuffle::RowMirror,
            0x141 => Shuffle::HalfRowMirror,
            0x142 => Shuffle::Broadcast15,
            0x143 => Shuffle::Broadcast31,
            0x150..=0x15f => Shuffle::RowBroadcast(count),
            _ => return None,
        };
        let rows = bits.field(60, 4) as u8;
        let banks = bits.field(56, 4) as u8;
        Some(Self { shuffle, rows, banks, zero_fill: bits.flag(51) })
    }
}

impl fmt::Display for Dpp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shuffle {
            Shuffle::Quad(choices) => {
                write!(f, "quad_perm:[{}]", list([0, 2, 4, 6].map(|at| choices >> at & 3)))
            }
            Shuffle::RowLeft(by) => write!(f, "row_shl:{by}"),
            Shuffle::RowRight(by) => write!(f, "row_shr:{by}"),
            Shuffle::RowRotateRight(by) => write!(f, "row_ror:{by}"),
            Shuffle::WaveLeft => f.write_str("wave_shl:1"),
            Shuffle::WaveRotateLeft => f.write_str("wave_rol:1"),
            Shuffle::WaveRight => f.write_str("wave_shr:1"),
            Shuffle::WaveRotateRight => f.write_str("wave_ror:1"),
            Shuffle::RowMirror => f.write_str("row_mirror"),
            Shuffle::HalfRowMirror => f.write_str("row_half_mirror"),
            Shuffle::Broadcast15 => f.write_str("row_bcast:15"),
            Shuffle::Broadcast31 => f.write_str("row_bcast:31"),
            Shuffle::RowBroadcast(column) => write!(f, "row_newbcast:{column}"),
        }?;
        let fill = if self.zero_fill { " bound_ctrl:1" } else { "" };
        write!(f, " row_mask:{:#x} bank_mask:{:#x}{fill}", self.rows, self.banks)
    }
}
