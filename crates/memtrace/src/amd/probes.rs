//! The instructions that count and log.
//!
//! They lie between [`Probes::enter`] and [`Probes::leave`], and may change `exec`, `scc` and `s0` to `s11`. A wave
//! counts in registers, and adds to its launch's totals when it ends.

use gpureel_amd_isa::ScalarOp::*;
use gpureel_amd_isa::Value::{self, Aperture, Int, S, V};
use gpureel_amd_isa::VectorOp::*;
use gpureel_amd_isa::sgpr::EXEC;
use gpureel_amd_isa::{Access, Architecture, Assembler, Comparison, Operand, Place, Space, State, Write};

use crate::log::{ENTRIES_AT, Kind, SLOT_BYTES, TOTALS_AT, head, total};

pub const VECTOR_REGISTERS: u32 = 8;
const BORROWED: u8 = 12;
const PACKET_BYTES: u32 = 64;

/// The lanes of the register that keeps a wave's state. The first ten are an entry's head.
pub mod lane {
    pub const PACKET: u32 = 10;
    pub const ARGUMENTS: u32 = 12;
    /// Whether the wave has found the log full.
    pub const FULL: u32 = 14;
    pub const SCC: u32 = 15;
    pub const EXEC: u32 = 16;
    pub const BORROWED: u32 = 18;
}

// The borrowed registers that have a job. `s0`, `s1`, `s10` and `s11` are temporary.
const MASK: u8 = 2;
const LANES: u8 = 4;
const POINTER: u8 = 6;
const COUNT: u8 = 8;
const BYTES: u8 = 9;

pub struct Probes {
    pub code: Assembler,
    log: u64,
    capacity: u32,
    argument_bytes: u32,
    /// Vector registers. The first three are pairs, and a lane of the first holds each total.
    totals: u8,
    address: u8,
    pair: u8,
    offset: u8,
    state: u8,
}

impl Probes {
    pub fn new(
        architecture: Architecture,
        first: u8,
        argument_bytes: u32,
        (log, capacity): (u64, u64),
    ) -> Self {
        let [totals, address, pair, offset, state] = [0, 2, 4, 6, 7].map(|index| first + index);
        let code = Assembler::new(architecture);
        let capacity = capacity as u32;
        Probes { code, log, capacity, argument_bytes, totals, address, pair, offset, state }
    }

    /// A vector register that holds nothing between probes.
    pub fn temporary(&self) -> u8 {
        self.offset
    }

    pub fn keep(&mut self, lane: u32, value: Value) {
        self.code.vector(v_writelane_b32, self.state, &[value, Int(lane)]);
    }

    fn recall(&mut self, to: u8, lane: u32) {
        self.code.vector(v_readlane_b32, to, &[V(self.state), Int(lane)]);
    }

    pub fn set_pair(&mut self, first: u8, value: u64) {
        self.code.scalar(s_mov_b32, first, &[Int(value as u32)]);
        self.code.scalar(s_mov_b32, first + 1, &[Int((value >> 32) as u32)]);
    }

    pub fn enter(&mut self) {
        // A load may be on its way to a borrowed register, and vector arithmetic may just have written one.
        self.code.wait();
        self.code.control(s_nop, 4);
        for register in 0..BORROWED {
            self.keep(lane::BORROWED + u32::from(register), S(register));
        }
        self.code.scalar(s_cselect_b32, 0, &[Int(1), Int(0)]);
        self.keep(lane::SCC, S(0));
        self.keep(lane::EXEC, S(EXEC));
        self.keep(lane::EXEC + 1, S(EXEC + 1));
    }

    pub fn leave(&mut self) {
        self.recall(0, lane::EXEC);
        self.recall(1, lane::EXEC + 1);
        self.recall(2, lane::SCC);
        self.code.scalar(s_mov_b64, EXEC, &[S(0)]);
        self.code.scalar(s_cmp_lg_u32, 0, &[S(2), Int(0)]);
        for register in 0..BORROWED {
            self.recall(register, lane::BORROWED + u32::from(register));
        }
    }

    /// Reads a dword of one of the program's scalar operands.
    pub fn fetch(&mut self, to: u8, operand: Operand, dword: u8) {
        match operand.place {
            Place::Scalar(first) if first + dword < BORROWED => {
                self.recall(to, lane::BORROWED + u32::from(first + dword))
            }
            Place::Scalar(first) => self.code.scalar(s_mov_b32, to, &[S(first + dword)]),
            Place::Constant(bits) => self.code.scalar(s_mov_b32, to, &[Int((bits >> (32 * dword)) as u32)]),
            _ => self.code.scalar(s_mov_b32, to, &[Int(0)]),
        }
    }

    /// Writes a pair of the program's scalar registers, by way of `s10` and `s11`.
    pub fn put_pair(&mut self, first: u8, value: u64) {
        self.set_pair(if first < BORROWED { 10 } else { first }, value);
        for half in (0..2).filter(|_| first < BORROWED) {
            self.keep(lane::BORROWED + u32::from(first + half), S(10 + half));
        }
    }

    /// Adds to a pair of scalar registers.
    pub fn advance(&mut self, pair: u8, by: [Value; 2]) {
        self.code.scalar(s_add_u32, pair, &[S(pair), by[0]]);
        self.code.scalar(s_addc_u32, pair + 1, &[S(pair + 1), by[1]]);
    }

    pub fn clear_totals(&mut self) {
        self.code.scalar(s_mov_b64, EXEC, &[Int((1 << total::COUNT) - 1)]);
        for half in 0..2 {
            self.code.vector(v_mov_b32, self.totals + half, &[Int(0)]);
        }
    }

    pub fn count(&mut self, total: usize, amount: Value) {
        self.code.scalar(s_mov_b32, 0, &[amount]);
        self.code.scalar(s_mov_b64, EXEC, &[Int(1 << total)]);
        self.code.with_carry(v_add_co_u32, self.totals, MASK, &[S(0), V(self.totals)]);
        self.code.with_carry(v_addc_co_u32, self.totals + 1, MASK, &[Int(0), V(self.totals + 1), S(MASK)]);
    }

    /// Makes the first `count` lanes active, each with the offset of its place in an array.
    fn spread(&mut self, count: u32, element_bytes: u32) {
        self.code.scalar(s_mov_b64, EXEC, &[Int((1 << count) - 1)]);
        self.code.vector(v_mbcnt_lo_u32_b32, self.offset, &[Int(u32::MAX), Int(0)]);
        self.code.vector(v_lshlrev_b32, self.offset, &[Int(element_bytes.ilog2()), V(self.offset)]);
    }

    /// Adds the wave's totals to its launch's.
    pub fn flush(&mut self) {
        self.recall(0, head::SLOT);
        self.code.scalar(s_mul_i32, 0, &[S(0), Int(SLOT_BYTES as u32)]);
        self.set_pair(POINTER, self.log + TOTALS_AT);
        self.advance(POINTER, [S(0), Int(0)]);
        self.spread(total::COUNT as u32, 8);
        self.code.global(Write::Add, self.totals, (POINTER, self.offset, 0));
        self.clear_totals();
    }

    /// Logs the start of a block, with the program's active lanes.
    pub fn step(&mut self, pc: u64, instructions: usize) {
        self.recall(LANES, lane::EXEC);
        self.recall(LANES + 1, lane::EXEC + 1);
        self.code.scalar(s_mov_b32, COUNT, &[Int(0)]);
        self.entry(Kind::Step, instructions as u32, pc);
    }

    /// Counts and logs the lanes of an access that reach global memory.
    pub fn access(&mut self, access: &Access, (kind, bytes): (Kind, u32), pc: u64) {
        let lanes = self.parts_of_address(access);
        let high = self.pair + 1;
        let address = self.address;
        self.advance(0, [Int(access.offset as u32), Int((access.offset >> 31) as u32)]);
        self.code.vector(v_mov_b32, high, &[S(1)]);
        self.code.with_carry(v_add_co_u32, address, MASK, &[S(0), lanes[0]]);
        self.code.with_carry(v_addc_co_u32, address + 1, MASK, &[V(high), lanes[1], S(MASK)]);

        for aperture in
            [State::SharedBase, State::PrivateBase].into_iter().filter(|_| access.space == Space::Flat)
        {
            self.code.scalar(s_mov_b64, 0, &[Aperture(aperture)]);
            self.retain(v_cmp_u32, Comparison::Unequal, [S(1), V(address + 1)]);
        }
        // A kernel reads its shape and its arguments from memory, which is not the program's.
        for (lane, bytes) in [(lane::PACKET, PACKET_BYTES), (lane::ARGUMENTS, self.argument_bytes)] {
            self.recall(0, lane);
            self.recall(1, lane + 1);
            self.code.vector(v_mov_b32, high, &[S(1)]);
            self.code.with_carry(v_sub_co_u32, self.pair, MASK, &[V(address), S(0)]);
            self.code.with_carry(v_subb_co_u32, high, MASK, &[V(address + 1), V(high), S(MASK)]);
            self.set_pair(0, bytes.into());
            self.retain(v_cmp_u64, Comparison::AtLeast, [V(self.pair), S(0)]);
        }

        let none = self.code.branch(s_cbranch_execz);
        self.code.scalar(s_mov_b64, LANES, &[S(EXEC)]);
        self.code.scalar(s_bcnt1_i32_b64, COUNT, &[S(LANES)]);
        self.count(kind as usize - 1, S(COUNT));
        self.code.scalar(s_mul_i32, BYTES, &[S(COUNT), Int(bytes)]);
        self.count(total::BYTES, S(BYTES));
        self.count(kind.bytes_total(), S(BYTES));
        self.entry(kind, bytes, pc);
        self.code.land(none);
    }

    fn retain(&mut self, op: gpureel_amd_isa::VectorOp, holds: Comparison, sources: [Value; 2]) {
        self.code.compare(op, holds, MASK, sources);
        self.code.scalar(s_and_b64, EXEC, &[S(EXEC), S(MASK)]);
    }

    /// Puts the wave's part of an address in `s[0:1]`, and gives the lanes' part. Lanes with none become inactive.
    fn parts_of_address(&mut self, access: &Access) -> [Value; 2] {
        let own = |dword: u8| match access.vector.place {
            Place::Vector(first) if usize::from(dword) < access.vector.ty.dwords() => V(first + dword),
            _ => Int(0),
        };
        self.fetch(0, access.base, 0);
        self.fetch(1, access.base, 1);
        let lanes = match access.space {
            Space::Buffer { indexed, .. } => {
                [self.in_buffer(access, indexed.then(|| own(0)), own(indexed.into())), Int(0)]
            }
            _ => [own(0), own(1)],
        };
        if matches!(access.space, Space::Buffer { .. } | Space::ScalarBuffer) {
            self.code.scalar(s_and_b32, 1, &[S(1), Int(0xffff)]);
        }
        self.fetch(10, access.scalar, 0);
        self.advance(0, [S(10), Int(0)]);
        if matches!(access.space, Space::Scalar | Space::ScalarBuffer) {
            self.code.scalar(s_mov_b64, EXEC, &[Int(1)]);
        }
        lanes
    }

    /// Gives each lane's offset in a buffer, the start of whose resource is in `s[0:1]`.
    fn in_buffer(&mut self, access: &Access, index: Option<Value>, offset: Value) -> Value {
        const SWIZZLED: u32 = 31;
        const STRIDE: u32 = 14 << 16 | 16;
        // Only scratch is swizzled.
        self.code.scalar(s_bitcmp1_b32, 0, &[S(1), Int(SWIZZLED)]);
        self.code.scalar(s_cselect_b64, EXEC, &[Int(0), S(EXEC)]);
        self.code.scalar(s_bfe_u32, 10, &[S(1), Int(STRIDE)]);
        self.fetch(11, access.base, 2);
        if let Some(index) = index {
            self.retain(v_cmp_u32, Comparison::Less, [index, S(11)]);
            self.code.vector(v_mul_lo_u32, self.offset, &[index, S(10)]);
            self.code.vector(v_add_u32, self.offset, &[V(self.offset), offset]);
            return V(self.offset);
        }
        self.code.scalar(s_max_u32, 10, &[S(10), Int(1)]);
        self.code.scalar(s_mul_i32, 11, &[S(11), S(10)]);
        // The scalar offset counts against the size, and may be beyond it.
        self.fetch(10, access.scalar, 0);
        self.code.scalar(s_min_u32, 10, &[S(10), S(11)]);
        self.code.scalar(s_sub_u32, 11, &[S(11), S(10)]);
        self.code.scalar(s_mov_b32, 10, &[Int(access.offset as u32)]);
        self.code.vector(v_add_u32, self.offset, &[S(10), offset]);
        self.retain(v_cmp_u32, Comparison::Less, [V(self.offset), S(11)]);
        offset
    }

    /// Writes an entry for `LANES`, with `COUNT` addresses, if the log has room.
    fn entry(&mut self, kind: Kind, size: u32, pc: u64) {
        self.recall(0, lane::FULL);
        self.code.scalar(s_cmp_lg_u32, 0, &[S(0), Int(0)]);
        let was_full = self.code.branch(s_cbranch_scc1);
        self.code.scalar(s_lshl3_add_u32, BYTES, &[S(COUNT), Int(head::BYTES)]);
        self.spread(1, 8);
        self.code.vector(v_mov_b32, self.pair, &[S(BYTES)]);
        self.code.vector(v_mov_b32, self.pair + 1, &[Int(0)]);
        self.set_pair(POINTER, self.log);
        self.code.global(Write::FetchAdd, self.pair, (POINTER, self.offset, 0));
        for half in 0..2 {
            self.code.vector(v_readlane_b32, 10 + half, &[V(self.pair + half), Int(0)]);
        }
        self.set_pair(POINTER, self.log + ENTRIES_AT);
        self.advance(POINTER, [S(10), S(11)]);
        self.advance(10, [S(BYTES), Int(0)]);
        self.code.scalar(s_cmp_gt_u32, 0, &[S(10), Int(self.capacity)]);
        self.code.scalar(s_cselect_b32, 0, &[Int(1), S(11)]);
        self.keep(lane::FULL, S(0));
        self.code.scalar(s_cmp_lg_u32, 0, &[S(0), Int(0)]);
        let is_full = self.code.branch(s_cbranch_scc1);

        // The head goes first, so that a wave that is killed leaves no addresses without one.
        self.set_pair(0, pc << 32 | u64::from(size << 8 | kind as u32));
        for (lane, register) in
            [(head::KIND, 0), (head::PC, 1), (head::LANES, LANES), (head::LANES + 1, LANES + 1)]
        {
            self.keep(lane, S(register));
        }
        self.spread(head::BYTES / 4, 4);
        self.code.global(Write::Dword, self.state, (POINTER, self.offset, 0));
        if kind != Kind::Step {
            self.code.scalar(s_mov_b64, EXEC, &[S(LANES)]);
            self.code.vector(v_mbcnt_lo_u32_b32, self.offset, &[S(LANES), Int(0)]);
            self.code.vector(v_mbcnt_hi_u32_b32, self.offset, &[S(LANES + 1), V(self.offset)]);
            self.code.vector(v_lshlrev_b32, self.offset, &[Int(3), V(self.offset)]);
            self.code.global(Write::Pair, self.address, (POINTER, self.offset, head::BYTES));
        }
        for branch in [was_full, is_full] {
            self.code.land(branch);
        }
    }
}
