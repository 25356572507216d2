//! One pass over a run of instructions.

use gpureel_format::Variation;

use crate::Architecture;
use crate::instruction::Instruction;

/// How many instructions before a compare-and-swap are searched for the addition whose sum it stores.
/// A wrong guess only changes which variation is named.
const ADDITION_REACH: usize = 8;

/// What some code does by itself.
#[derive(Default)]
pub(crate) struct Scan {
    pub variation: Option<Variation>,
    pub has_indirect_call: bool,
}

impl Scan {
    pub fn of(architecture: Architecture, code: &[u8]) -> Self {
        let mut scan = Self::default();
        let instructions = code.as_chunks().0;
        for (index, bytes) in instructions.iter().enumerate() {
            let instruction = Instruction(bytes);
            scan.has_indirect_call |= instruction.is_indirect_call();
            let Some(mut variation) = instruction.variation(architecture) else { continue };
            let before = &instructions[index.saturating_sub(ADDITION_REACH)..index];
            if instruction.is_compare_and_swap()
                && before.iter().map(Instruction).any(Instruction::adds_floats)
            {
                variation = Variation::FloatAtomics;
            }
            scan.variation = Some(scan.variation.map_or(variation, |earlier| earlier.min(variation)));
        }
        scan
    }
}

/// How bare instructions can vary, without the functions that they call.
pub fn code_variation(architecture: Architecture, code: &[u8]) -> Option<Variation> {
    Scan::of(architecture, code).variation
}
