//! Writes instructions: as many of them as instrumentation needs.

use crate::encoding::{Encoding, LITERAL};
use crate::table::Group;
use crate::{Architecture, ScalarOp, State, VectorOp, scalar, vector};

/// An operand. A run of registers goes by its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// A scalar register.
    S(u8),
    /// A vector register.
    V(u8),
    /// A constant. A vector instruction takes only those from -16 to 64.
    Int(u32),
    /// The first address of the LDS aperture or of the scratch aperture.
    Aperture(State),
}

impl Value {
    fn code(self) -> u32 {
        match self {
            Value::S(number) => number.into(),
            Value::V(number) => 256 + u32::from(number),
            Value::Int(value @ ..=64) => 128 + value,
            Value::Int(value @ 0xffff_fff0..) => 192 + value.wrapping_neg(),
            Value::Int(_) => LITERAL,
            Value::Aperture(State::SharedBase) => 235,
            Value::Aperture(_) => 237,
        }
    }
}

/// The outcomes for which an integer comparison holds, as its opcode's low bits.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "they name themselves")]
pub enum Comparison {
    Less = 1,
    Unequal = 5,
    AtLeast = 6,
}

/// What a global instruction does with its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Stores one dword.
    Dword,
    /// Stores two dwords.
    Pair,
    /// Adds 64 bits, atomically for the whole system.
    Add,
    /// Adds 64 bits atomically, and puts the old value in the data's place.
    FetchAdd,
}

/// Machine code that is being written. It pads for the hazards between its own instructions.
pub struct Assembler {
    architecture: Architecture,
    words: Vec<u32>,
    /// What the last instruction wrote, if it was vector arithmetic: scalar registers, and vector registers.
    wrote: (bool, bool),
}

fn number<Op: Copy + PartialEq, Shape>(table: &[Group<Op, Shape>], op: Op) -> (Encoding, u32) {
    let found = |group: &Group<Op, Shape>| {
        Some((group.encoding, group.opcodes.iter().find(|&&(_, known)| known == op)?.0))
    };
    table.iter().find_map(found).expect("an opcode comes from its table")
}

impl Assembler {
    /// No code yet.
    pub fn new(architecture: Architecture) -> Self {
        Self { architecture, words: Vec::new(), wrote: (false, false) }
    }

    /// The offset of the next instruction. It may be jumped to, or from.
    pub fn here(&mut self) -> usize {
        self.settle();
        4 * self.words.len()
    }

    /// The code, whose dwords can still be changed.
    pub fn words(&mut self) -> &mut Vec<u32> {
        self.settle();
        &mut self.words
    }

    /// A scalar register that vector arithmetic has written cannot be used for up to five cycles.
    fn settle(&mut self) {
        if std::mem::take(&mut self.wrote).0 {
            self.control(ScalarOp::s_nop, 4);
        }
    }

    /// An instruction of the SOPP encoding.
    pub fn control(&mut self, op: ScalarOp, immediate: u16) {
        let word = 0x17f << 23 | number(scalar::TABLE, op).1 << 16 | u32::from(immediate);
        self.words().push(word);
    }

    /// Waits for every access to memory.
    pub fn wait(&mut self) {
        self.control(ScalarOp::s_waitcnt, 0);
    }

    /// A branch whose target is given later, by [`Assembler::aim`] with the offset that this returns.
    pub fn branch(&mut self, op: ScalarOp) -> usize {
        self.control(op, 0);
        self.here() - 4
    }

    /// Gives a branch its target, which is within 128 KiB.
    pub fn aim(&mut self, branch: usize, target: usize) {
        let dwords =
            i16::try_from((target as i64 - branch as i64) / 4 - 1).expect("a branch is within reach");
        self.words[branch / 4] |= u32::from(dwords as u16);
    }

    /// Has a branch go to the next instruction.
    pub fn land(&mut self, branch: usize) {
        let target = self.here();
        self.aim(branch, target);
    }

    /// Scalar arithmetic. One that has no destination ignores `to`.
    pub fn scalar(&mut self, op: ScalarOp, to: u8, sources: &[Value]) {
        let (encoding, number) = number(scalar::TABLE, op);
        let to = u32::from(to) << 16;
        let head = match encoding {
            Encoding::Sop1 => 0x17d << 23 | to | number << 8,
            Encoding::Sopc => 0x17e << 23 | number << 16,
            _ => 2 << 30 | number << 23 | to,
        };
        self.words()
            .push(sources.iter().zip([0, 8]).fold(head, |word, (source, at)| word | source.code() << at));
        if let Some(&Value::Int(literal)) = sources.iter().find(|source| source.code() == LITERAL) {
            self.words.push(literal);
        }
    }

    fn long(&mut self, op: VectorOp, outcomes: u32, (to, carry): (u8, Option<u8>), sources: &[Value]) {
        let (encoding, number) = number(vector::TABLE, op);
        let is_read = op == VectorOp::v_readlane_b32;
        match self.wrote {
            // Reading lanes takes no scalar register, and gfx942 needs a cycle after the lane was written.
            (_, true) if is_read => self.control(ScalarOp::s_nop, 0),
            _ if is_read => {}
            _ => self.settle(),
        }
        let first = match encoding {
            Encoding::Vop2 => 0x100,
            Encoding::Vop1 => 0x140,
            _ => 0,
        };
        assert!(sources.iter().all(|source| source.code() != LITERAL), "VOP3 has no literal");
        self.words.extend([
            0x34 << 26
                | (first + number + outcomes) << 16
                | u32::from(carry.unwrap_or(0)) << 8
                | u32::from(to),
            sources.iter().zip([0, 9, 18]).fold(0, |word, (source, at)| word | source.code() << at),
        ]);
        let gives_scalar = is_read || encoding == Encoding::Vopc;
        self.wrote = (gives_scalar || carry.is_some(), !gives_scalar);
    }

    /// Vector arithmetic, in the long form.
    pub fn vector(&mut self, op: VectorOp, to: u8, sources: &[Value]) {
        self.long(op, 0, (to, None), sources);
    }

    /// Vector arithmetic in the long form, with a pair of scalar registers for its carry.
    pub fn with_carry(&mut self, op: VectorOp, to: u8, carry: u8, sources: &[Value]) {
        self.long(op, 0, (to, Some(carry)), sources);
    }

    /// A comparison of integers, into a pair of scalar registers.
    pub fn compare(&mut self, op: VectorOp, holds: Comparison, to: u8, sources: [Value; 2]) {
        self.long(op, holds as u32, (to, None), &sources);
    }

    /// Loads one, two or four dwords from a constant offset, and waits for them.
    pub fn load(&mut self, dwords: u32, to: u8, base: u8, offset: u32) {
        let first = 0x30 << 26 | dwords.ilog2() << 18 | 1 << 17 | u32::from(to) << 6 | u32::from(base / 2);
        self.words().extend([first, offset]);
        self.wait();
    }

    /// Writes each active lane's `data` at `base + lanes + offset`, and waits for that.
    pub fn global(&mut self, write: Write, data: u8, (base, lanes, offset): (u8, u8, u32)) {
        let number = match write {
            Write::Dword => 28,
            Write::Pair => 29,
            Write::Add | Write::FetchAdd => 98,
        };
        let returns = write == Write::FetchAdd;
        let is_system = self.architecture >= Architecture::Gfx942;
        let policy = u32::from(returns) << 16 | u32::from(is_system) << 25;
        let registers = [lanes, data, base, if returns { data } else { 0 }];
        self.words()
            .extend([0x37 << 26 | number << 18 | 2 << 14 | policy | offset, u32::from_le_bytes(registers)]);
        self.wait();
    }
}
