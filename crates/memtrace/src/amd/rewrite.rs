//! Copies a kernel's blocks, with a probe at the start of each and before each access.

use std::collections::HashMap;

use gpureel_amd_isa::ScalarOp::{self, *};
use gpureel_amd_isa::Value::{Int, S};
use gpureel_amd_isa::{Access, Action, Instruction, Place, Scalar, Space, Undecodable};

use super::Addresses;
use super::classes::{LDS_ENCODING, class_of};
use super::flow::{Flow, Line};
use super::probes::Probes;
use super::start::Start;
use crate::log::{Kind, Options, total};

/// How far a branch is sure to reach.
const REACH: usize = 120 << 10;
/// `s_trap` with this is what `__builtin_trap` does.
const ABORT: u16 = 2;
/// The hardware fetches beyond the last instruction.
const PADDING_DWORDS: usize = 256;

/// Where a block begins in the copy.
#[derive(Clone, Copy)]
struct Labels {
    start: usize,
    /// Within its probe, for a jump that has itself borrowed the registers.
    entered: usize,
}

/// What an offset in the rewritten code points to.
#[derive(Clone, Copy)]
enum OffsetTarget {
    Block(u64),
    Table,
}

struct Rewriter<'a> {
    probes: Probes,
    flow: &'a Flow<'a>,
    addresses: Addresses,
    /// Where each block lay when every jump was a long one, and so was no nearer to another.
    widest: Option<&'a HashMap<u64, Labels>>,
    labels: HashMap<u64, Labels>,
    branches: Vec<(usize, u64)>,
    /// The offset after each `s_getpc_b64` of ours.
    distances: Vec<(usize, OffsetTarget)>,
    /// The address of the block that is being copied.
    current_block: u64,
    next_block: Option<u64>,
}

pub fn rewrite(flow: &Flow<'_>, start: &Start, addresses: Addresses, options: &Options) -> Vec<u32> {
    let copy = |widest| {
        let probes = Probes::new(
            start.architecture,
            start.first_register,
            start.argument_bytes,
            (addresses.log, options.bytes),
        );
        let labels = Default::default();
        let branches = Default::default();
        let distances = Default::default();
        let mut rewriter = Rewriter {
            probes,
            flow,
            addresses,
            widest,
            labels,
            branches,
            distances,
            current_block: 0,
            next_block: None,
        };
        start.write(&mut rewriter.probes);
        rewriter.probes.enter();
        rewriter.probes.count(total::WAVES, Int(1));
        rewriter.go_entered(flow.entry);
        let nexts = flow.blocks.keys().skip(1).copied().map(Some).chain([None]);
        for ((&at, lines), next) in flow.blocks.iter().zip(nexts) {
            rewriter.current_block = at;
            rewriter.next_block = next;
            rewriter.block(lines, options.steps);
        }
        rewriter
    };
    let widest = copy(None).labels;
    copy(Some(&widest)).finish()
}

/// What an instruction does to global memory, and each lane's bytes.
fn traffic(access: &Access) -> Option<(Kind, u32)> {
    match (access.space, access.action) {
        (Space::Lds | Space::LdsPair { .. } | Space::Scratch, _) => None,
        (Space::Scalar | Space::ScalarBuffer, Action::Load { bytes, .. }) => {
            Some((Kind::ScalarLoad, bytes.into()))
        }
        (_, Action::Load { bytes, .. }) => Some((Kind::Load, bytes.into())),
        (_, Action::Store { bytes, .. }) => Some((Kind::Store, bytes.into())),
        (_, Action::Atomic(_, ty)) => Some((Kind::Atomic, 4 * ty.dwords() as u32)),
        _ => None,
    }
}

/// Whether it may reach global memory in a way that no probe understands.
fn is_unseen(line: &Line<'_>) -> bool {
    match line.instruction {
        Ok(Instruction::Access(access)) => {
            matches!(access.action, Action::FormattedLoad(_) | Action::FormattedStore(_))
        }
        Ok(Instruction::Image(_)) => true,
        Err(Undecodable::Unknown { family: "memory" | "image", encoding, .. }) => {
            encoding as u32 >> 26 != LDS_ENCODING
        }
        _ => false,
    }
}

fn opposite(branch: ScalarOp) -> Option<ScalarOp> {
    let pairs = [
        [s_cbranch_scc0, s_cbranch_scc1],
        [s_cbranch_vccz, s_cbranch_vccnz],
        [s_cbranch_execz, s_cbranch_execnz],
    ];
    pairs.into_iter().find_map(|pair| Some(pair[1 - pair.iter().position(|&opcode| opcode == branch)?]))
}

fn destination(instruction: &Scalar) -> u8 {
    if let Place::Scalar(first) = instruction.destination.place { first } else { 0 }
}

impl Rewriter<'_> {
    fn block(&mut self, lines: &[Line<'_>], logs_steps: bool) {
        let start = self.probes.code.here();
        self.probes.enter();
        self.labels.insert(self.current_block, Labels { start, entered: self.probes.code.here() });
        let mut amounts = [0; total::COUNT];
        for line in lines {
            amounts[class_of(&line.instruction).total()] += 1;
            amounts[total::UNSEEN] += u32::from(is_unseen(line));
        }
        for (total, amount) in amounts.into_iter().enumerate().filter(|&(_, amount)| amount > 0) {
            self.probes.count(total, Int(amount));
        }
        if logs_steps {
            self.probes.step(self.current_block, lines.len());
        }
        self.probes.leave();

        for line in lines.iter() {
            self.line(line);
        }
        if let Some(last) = lines.last().filter(|line| line.goes_on() && Some(line.next()) != self.next_block)
        {
            self.go(s_branch, last.next());
        }
    }

    fn line(&mut self, line: &Line<'_>) {
        let original = |at: u64| self.addresses.code.wrapping_add(at);
        match line.instruction {
            Err(Undecodable::Truncated) => {
                self.probes.code.control(s_trap, ABORT);
                return self.probes.code.control(s_endpgm, 0);
            }
            Ok(Instruction::Access(access)) => {
                if let Some(traffic) = traffic(&access) {
                    self.probes.enter();
                    self.probes.access(&access, traffic, line.at);
                    self.probes.leave();
                }
            }
            Ok(Instruction::Scalar(scalar)) => match (scalar.opcode, line.target()) {
                (s_getpc_b64, _) => return self.probes.set_pair(destination(&scalar), original(line.next())),
                (s_call_b64, Some(target)) => {
                    // A load may be on its way to those registers.
                    self.probes.code.wait();
                    self.probes.set_pair(destination(&scalar), original(line.next()));
                    return self.go(s_branch, target);
                }
                (op, Some(target)) => return self.go(op, target),
                (s_setpc_b64 | s_swappc_b64, _) => self.go_indirectly(&scalar, original(line.next())),
                (s_endpgm, _) => {
                    self.probes.code.wait();
                    self.probes.flush();
                }
                _ => {}
            },
            _ => {}
        }
        self.probes
            .code
            .words()
            .extend(line.bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    }

    fn go(&mut self, op: ScalarOp, target: u64) {
        let is_near = |widest: &HashMap<u64, Labels>| {
            let ends = [Some(self.current_block), self.next_block]
                .map(|address| widest.get(&address?).map(|label| label.start));
            ends.into_iter().all(|end| end.is_some_and(|start| start.abs_diff(widest[&target].start) < REACH))
        };
        if self.widest.is_some_and(is_near) {
            return self.branches.push((self.probes.code.branch(op), target));
        }
        let past = opposite(op).map(|op| self.probes.code.branch(op));
        self.probes.enter();
        self.go_entered(target);
        if let Some(branch) = past {
            self.probes.code.land(branch);
        }
    }

    fn go_entered(&mut self, target: u64) {
        self.point(0, OffsetTarget::Block(target));
        self.probes.code.scalar(s_setpc_b64, 0, &[S(0)]);
    }

    /// Puts an address in the copy in a pair of registers.
    fn point(&mut self, pair: u8, goal: OffsetTarget) {
        const LITERAL: u32 = 1 << 16;
        self.probes.code.scalar(s_getpc_b64, pair, &[]);
        self.distances.push((self.probes.code.here(), goal));
        self.probes.advance(pair, [Int(LITERAL); 2]);
    }

    fn table_rows(&self) -> usize {
        self.flow.indirect.len().next_power_of_two()
    }

    /// Bisects the table, whose rows have a block's original address and its distance from the row. What follows
    /// this runs only for a target that is not there, and leaves the instrumented code.
    fn go_indirectly(&mut self, jump: &Scalar, return_address: u64) {
        const ROW: u8 = 4;
        self.probes.enter();
        for half in 0..2 {
            self.probes.fetch(half, jump.sources[0], half);
        }
        let back = self.addresses.code.wrapping_neg();
        self.probes.advance(0, [Int(back as u32), Int((back >> 32) as u32)]);
        self.point(ROW, OffsetTarget::Table);
        for step in (0..self.table_rows().ilog2()).rev().map(|power| 8 << power) {
            self.probes.code.load(1, 2, ROW, step);
            self.probes.code.scalar(s_cmp_le_u32, 0, &[S(2), S(0)]);
            self.probes.code.scalar(s_cselect_b32, 2, &[Int(step), Int(0)]);
            self.probes.advance(ROW, [S(2), Int(0)]);
        }
        self.probes.code.load(2, 2, ROW, 0);
        self.probes.code.scalar(s_xor_b32, 2, &[S(2), S(0)]);
        self.probes.code.scalar(s_or_b32, 2, &[S(2), S(1)]);
        let unknown = self.probes.code.branch(s_cbranch_scc1);
        if jump.opcode == s_swappc_b64 {
            self.probes.put_pair(destination(jump), return_address);
        }
        self.probes.advance(ROW, [S(3), Int(u32::MAX)]);
        self.probes.code.scalar(s_setpc_b64, 0, &[S(ROW)]);

        self.probes.code.land(unknown);
        self.probes.count(total::UNSEEN, Int(1));
        self.probes.flush();
        self.probes.leave();
    }

    fn finish(mut self) -> Vec<u32> {
        let rows = self.table_rows();
        let code = &mut self.probes.code;
        for &(branch, target) in &self.branches {
            code.aim(branch, self.labels[&target].start);
        }
        for _ in 0..PADDING_DWORDS {
            code.control(s_nop, 0);
        }
        let table = code.here();
        for &target in &self.flow.indirect {
            let distance = self.labels[&target].entered.wrapping_sub(code.here());
            code.words().extend([target as u32, distance as u32]);
        }
        code.words().resize(table / 4 + 2 * rows, u32::MAX);
        for &(from, goal) in &self.distances {
            let to =
                if let OffsetTarget::Block(target) = goal { self.labels[&target].entered } else { table };
            let distance = to.wrapping_sub(from);
            let words = &mut code.words()[from / 4..];
            words[1] = distance as u32;
            words[3] = (distance >> 32) as u32;
        }
        std::mem::take(code.words())
    }
}
