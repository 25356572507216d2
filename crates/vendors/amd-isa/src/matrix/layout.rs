//! Which lane and register hold each element of a matrix.

use super::{Matrix, NumberFormat};

const LANES: usize = 64;

/// Where an element is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The lane that holds it.
    pub lane: usize,
    /// Its place among that lane's elements, which are packed from the low bits of the operand's first register.
    pub index: usize,
}

impl Matrix {
    /// Where a block finds an element of A, after any broadcast. `column` counts only the columns that are stored.
    pub fn a_slot(&self, block: usize, row: usize, column: usize) -> Slot {
        // A broadcast that is wider than the instruction has no meaning, and is cut down to fit.
        let shared_bits = ((1 << self.broadcast_size) - 1) & (usize::from(self.opcode.blocks) - 1);
        let is_broadcast = self.opcode.formats[0] != NumberFormat::F64;
        let supplier = if is_broadcast {
            block & !shared_bits | usize::from(self.broadcast_block) & shared_bits
        } else {
            block
        };
        self.factor_slot(self.opcode.stored_depth(), supplier, row, column)
    }

    /// Where a block finds an element of B, after the lanes have been rearranged.
    pub fn b_slot(&self, block: usize, row: usize, column: usize) -> Slot {
        let Slot { lane, index } = self.factor_slot(self.opcode.depth.into(), block, column, row);
        let lane = match usize::from(self.lane_pattern) {
            _ if self.opcode.formats[0] == NumberFormat::F64 => lane,
            0 => lane,
            1 => lane % 32,
            2 => lane % 32 + 32,
            3 => (lane + 16) % LANES,
            quarter => lane % 16 + 16 * (quarter - 4),
        };
        Slot { lane, index }
    }

    /// A lane holds a run of consecutive `k`. Lanes go through the rows of A or the columns of B, then the blocks, and
    /// then the runs.
    fn factor_slot(&self, depth: usize, block: usize, position: usize, k: usize) -> Slot {
        let run = self.opcode.elements_per_lane(depth);
        let size = usize::from(self.opcode.size);
        let blocks = usize::from(self.opcode.blocks);
        Slot { lane: (k / run * blocks + block) * size + position, index: k % run }
    }

    /// Where an element of C or of D is. A lane holds runs of four rows of one column, or single rows in double precision.
    pub fn result_slot(&self, block: usize, row: usize, column: usize) -> Slot {
        let size = usize::from(self.opcode.size);
        let blocks = usize::from(self.opcode.blocks);
        let run = if self.opcode.formats[0] == NumberFormat::F64 { 1 } else { 4 };
        // The smallest blocks lie side by side. The others follow each other through the registers.
        let run_number = if size == 4 { row / run * blocks + block } else { (block * size + row) / run };
        let runs_across = LANES / size;
        Slot {
            lane: run_number % runs_across * size + column,
            index: run_number / runs_across * run + row % run,
        }
    }

    /// For a sparse A, the true column of a stored element. `indices` is its lane's value of [`Matrix::indices`].
    pub fn sparse_column(&self, stored_column: usize, indices: u32) -> usize {
        let run = self.opcode.elements_per_lane(self.opcode.stored_depth());
        // The register has room for several instructions' indices, of two bits each.
        let sets = 32 / (2 * run);
        let set = if self.broadcast_size & 3 == 0 { usize::from(self.broadcast_block) % sets } else { 0 };
        let within_four = indices >> (2 * (set * run + stored_column % run)) & 3;
        stored_column / 2 * 4 + within_four as usize
    }
}
