//! The instructions that can make a result vary. Their names are those that `cuobjdump` prints.

use gpureel_format::Variation::{self, BulkReduction, Clock, FloatAtomics, OrderedAtomics};

use crate::Architecture;

/// `RZ`, which reads as zero and discards what is written to it.
const ZERO_REGISTER: u32 = 255;

/// Values of an atomic's operation field.
const ADD: u32 = 0;
const EXCHANGE: u32 = 8;

/// The bytes of one instruction.
#[derive(Clone, Copy)]
pub(crate) struct Instruction<'a>(pub &'a [u8; 16]);

impl Instruction<'_> {
    fn field(self, lowest: u32, width: u32) -> u32 {
        (u128::from_le_bytes(*self.0) >> lowest) as u32 & ((1 << width) - 1)
    }

    /// Nine bits name the operation, and the three above them say what kinds of operands it has.
    fn opcode(self) -> u32 {
        self.field(0, 12)
    }

    /// How it can make a result vary, whatever comes before it.
    pub fn variation(self, architecture: Architecture) -> Option<Variation> {
        let has_float_types = architecture.is_before_hopper();
        match self.opcode() {
            _ if self.is_compare_and_swap() => Some(OrderedAtomics),
            // ATOM and ATOMG. From Hopper on, floating-point types have opcodes of their own.
            0x38a | 0x98a | 0x3a8 | 0x9a8 if has_float_types && self.is_float_add(4) => Some(FloatAtomics),
            // RED and REDG.
            0x98e if has_float_types && self.is_float_add(3) => Some(FloatAtomics),
            // ATOM and ATOMG on floating-point types.
            0x3a2 | 0x9a2 | 0x3a3 | 0x9a3 if self.float_operation() == ADD => Some(FloatAtomics),
            0x3a2 | 0x9a2 | 0x3a3 | 0x9a3 => self.takes_result().then_some(OrderedAtomics),
            // REDG on floating-point types.
            0x9a6 if self.float_operation() == ADD => Some(FloatAtomics),
            // LDGMC, which is `multimem.ld_reduce`. Its fourth operation adds in a higher precision.
            0x9a5 if matches!(self.float_operation(), ADD | 3) => Some(FloatAtomics),
            // SURED.
            0x3a0 | 0xfa0 | 0x59f | 0x79f | 0xf9f if self.is_float_surface_add(3) => Some(FloatAtomics),
            // SUATOM.
            0x394 | 0xf94 | 0x593 | 0x793 | 0xf93 if self.is_float_surface_add(4) => Some(FloatAtomics),
            0x394 | 0xf94 | 0x593 | 0x793 | 0xf93 => self.is_ordered().then_some(OrderedAtomics),
            // ATOM, ATOMG and ATOMS.
            0x38a | 0x98a | 0x3a8 | 0x9a8 | 0x38c | 0x98c => self.is_ordered().then_some(OrderedAtomics),
            // ATOM and ATOMS, as POPC.INC and as ARRIVE. What an arrival returns only serves to wait at its barrier.
            0xf8a | 0xf8c if !self.is_arrival(architecture) => self.takes_result().then_some(OrderedAtomics),
            // UTMAREDG, UBLKRED, REDAS and UREDGR.
            0x3b6 | 0x3bb | 0xdbe | 0x378 if !architecture.is_before_hopper() => Some(BulkReduction),
            // CS2R, CS2UR, S2R and S2UR.
            0x805 | 0x8cb | 0x919 | 0x9c3 => special_register_varies(self.field(72, 8)).then_some(Clock),
            _ => None,
        }
    }

    /// ATOM, ATOMS, ATOMG and SUATOM, as CAS or CAST.
    pub fn is_compare_and_swap(self) -> bool {
        matches!(self.opcode(), 0x38b | 0x38d | 0x58d | 0x3a9 | 0x396 | 0xf96 | 0x595 | 0x795 | 0xf95)
    }

    /// FADD, DADD, HADD2 or HFMA2, with any kinds of operands.
    pub fn adds_floats(self) -> bool {
        match self.field(0, 9) {
            0x021 | 0x029 | 0x030 => true,
            // With a factor of zero, it is the compiler's way to load a constant.
            0x031 => self.field(24, 8) != ZERO_REGISTER,
            _ => false,
        }
    }

    /// CALL.ABS to an address in a register, a constant bank or a uniform register.
    pub fn is_indirect_call(self) -> bool {
        match self.opcode() {
            0x343 | 0xb43 => true,
            0x943 => self.field(91, 1) == 1,
            _ => false,
        }
    }

    /// The compiler names `RZ` as the destination of an atomic whose result is not used.
    fn takes_result(self) -> bool {
        self.field(16, 8) != ZERO_REGISTER
    }

    fn is_ordered(self) -> bool {
        self.field(87, 4) == EXCHANGE || self.takes_result()
    }

    fn is_arrival(self, architecture: Architecture) -> bool {
        self.field(87, 4) == if architecture.is_before_hopper() { 9 } else { 10 }
    }

    /// The operation of an opcode that has only floating-point types.
    fn float_operation(self) -> u32 {
        self.field(88, 2)
    }

    /// Whether it adds F32, F16x2 or F64. A reduction cannot exchange, so its operation has one bit less.
    fn is_float_add(self, operation_bits: u32) -> bool {
        self.field(87, operation_bits) == ADD && matches!(self.field(73, 3), 3 | 4 | 6)
    }

    /// Whether it adds F32 or F16x2.
    fn is_float_surface_add(self, operation_bits: u32) -> bool {
        self.field(87, operation_bits) == ADD && matches!(self.field(73, 3), 3 | 4)
    }
}

fn special_register_varies(number: u32) -> bool {
    match number {
        // CLOCK, the halves of the wider clock, and those of GLOBALTIMER.
        0x01 | 0x50..=0x53 => true,
        // VIRTID, which has `%warpid`, VIRTUALSMID, VIRTUALENGINEID and GpcLocalCgaId.
        0x03 | 0x43 | 0x44 | 0x89 => true,
        // The performance counters.
        0x64..=0x83 => true,
        _ => false,
    }
}
