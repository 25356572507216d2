//! The layouts of an instruction's bits, and how long each is.

/// An instruction's one or two dwords, or a register's one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bits(pub u64);

impl Bits {
    pub fn field(self, lowest: u32, width: u32) -> u32 {
        (self.0 >> lowest & ((1 << width) - 1)) as u32
    }

    pub fn signed_field(self, lowest: u32, width: u32) -> i32 {
        (self.field(lowest, width) << (32 - width)) as i32 >> (32 - width)
    }

    pub fn flag(self, bit: u32) -> bool {
        self.0 >> bit & 1 != 0
    }

    /// The second dword, where an instruction that has a literal keeps it.
    pub fn literal(self) -> u32 {
        self.field(32, 32)
    }
}

/// The source codes which say that a second dword follows.
pub(crate) const SDWA: u32 = 249;
pub(crate) const DPP: u32 = 250;
pub(crate) const LITERAL: u32 = 255;

/// The layouts, by their names in AMD's manuals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Ds,
    Flat,
    Mubuf,
    Mtbuf,
    Mimg,
    Reserved,
}

impl Encoding {
    /// The leading bits of the first dword are a prefix code.
    pub fn of(first: u32) -> Self {
        match first >> 23 {
            0x000..=0x0f7 => Self::Vop2,
            0x0f8..=0x0fb => Self::Vopc,
            0x0fc..=0x0ff => Self::Vop1,
            0x100..=0x15f => Self::Sop2,
            0x160..=0x17c => Self::Sopk,
            0x17d => Self::Sop1,
            0x17e => Self::Sopc,
            0x17f => Self::Sopp,
            0x180..=0x187 => Self::Smem,
            0x1a0..=0x1a6 => Self::Vop3,
            0x1a7 => Self::Vop3p,
            0x1b0..=0x1b7 => Self::Ds,
            0x1b8..=0x1bf => Self::Flat,
            0x1c0..=0x1c7 => Self::Mubuf,
            0x1d0..=0x1d7 => Self::Mtbuf,
            0x1e0..=0x1e7 => Self::Mimg,
            _ => Self::Reserved,
        }
    }

    /// The instruction's number within its encoding.
    pub fn opcode(self, bits: Bits) -> u32 {
        match self {
            Self::Sop1 => bits.field(8, 8),
            Self::Sop2 => bits.field(23, 7),
            Self::Sopk => bits.field(23, 5),
            Self::Sopc | Self::Sopp | Self::Vop3p => bits.field(16, 7),
            Self::Smem => bits.field(18, 8),
            Self::Vop1 => bits.field(9, 8),
            Self::Vop2 => bits.field(25, 6),
            Self::Vopc | Self::Ds => bits.field(17, 8),
            Self::Vop3 => bits.field(16, 10),
            Self::Flat | Self::Mubuf | Self::Mimg => bits.field(18, 7),
            Self::Mtbuf => bits.field(15, 4),
            Self::Reserved => 0,
        }
    }

    /// The instruction's length, which its first dword settles whether or not its opcode is known.
    pub fn bytes(self, first: u32) -> usize {
        let bits = Bits(first.into());
        let extended = matches!(bits.field(0, 9), SDWA | DPP | LITERAL);
        let long = match self {
            Self::Sopp | Self::Reserved => false,
            // `s_setreg_imm32_b32`.
            Self::Sopk => self.opcode(bits) == 20,
            Self::Sop1 => bits.field(0, 8) == LITERAL,
            Self::Sop2 | Self::Sopc => bits.field(0, 8) == LITERAL || bits.field(8, 8) == LITERAL,
            Self::Vop1 | Self::Vopc => extended,
            // The multiply-adds with a constant.
            Self::Vop2 => extended || matches!(self.opcode(bits), 23 | 24 | 36 | 37),
            _ => true,
        };
        if long { 8 } else { 4 }
    }
}
