//! The code that a kernel can reach, in blocks.

use std::collections::{BTreeMap, BTreeSet};

use gpureel_amd_isa::ScalarOp::*;
use gpureel_amd_isa::{Instruction, Place, Scalar, Undecodable};

use super::CodeObject;

const MOST_INSTRUCTIONS: usize = 1 << 19;

/// An instruction of the original.
pub struct Line<'a> {
    pub at: u64,
    pub bytes: &'a [u8],
    pub instruction: Result<Instruction, Undecodable>,
}

impl Line<'_> {
    pub fn next(&self) -> u64 {
        self.at.wrapping_add(self.bytes.len() as u64)
    }

    pub fn scalar(&self) -> Option<Scalar> {
        if let Ok(Instruction::Scalar(scalar)) = self.instruction { Some(scalar) } else { None }
    }

    /// Where a branch or a relative call goes.
    pub fn target(&self) -> Option<u64> {
        Some(self.next().wrapping_add_signed(self.scalar()?.branch()?))
    }

    /// Whether the next instruction may run after it, at once or when a call returns.
    pub fn goes_on(&self) -> bool {
        !self.bytes.is_empty()
            && !self.scalar().is_some_and(|scalar| matches!(scalar.opcode, s_endpgm | s_branch | s_setpc_b64))
    }

    fn ends_block(&self) -> bool {
        !self.goes_on()
            || self.target().is_some()
            || self.scalar().is_some_and(|scalar| scalar.opcode == s_swappc_b64)
    }
}

pub struct Flow<'a> {
    pub entry: u64,
    /// By their first addresses. A line with no bytes lies outside the code.
    pub blocks: BTreeMap<u64, Vec<Line<'a>>>,
    /// The blocks that an indirect jump may go to.
    pub indirect: BTreeSet<u64>,
}

fn line<'a>(code: &CodeObject<'a>, at: u64) -> Line<'a> {
    let decoded = code.decode(at);
    let (Ok((_, bytes)) | Err(Undecodable::Unknown { bytes, .. })) = decoded else {
        return Line { at, bytes: &[], instruction: Err(Undecodable::Truncated) };
    };
    Line {
        at,
        bytes: code.bytes(at..at + bytes as u64),
        instruction: decoded.map(|(instruction, _)| instruction),
    }
}

/// The code that `s_getpc_b64` and an addition after it point at, as in a call or a long branch.
fn pointed_at(code: &CodeObject<'_>, after: u64) -> Option<u64> {
    let add = line(code, after).scalar().filter(|scalar| matches!(scalar.opcode, s_add_u32 | s_sub_u32))?;
    let Place::Constant(distance) = add.sources[1].place else { return None };
    let distance = i64::from(distance as i32);
    Some(after.wrapping_add_signed(if add.opcode == s_add_u32 { distance } else { -distance }))
}

impl<'a> Flow<'a> {
    pub fn from(code: &CodeObject<'a>, entry: u64) -> Result<Self, String> {
        let mut starts = BTreeSet::from([entry]);
        let mut indirect = BTreeSet::new();
        let mut seen = BTreeSet::new();
        let mut waiting = vec![entry];
        let mut has_calls = false;
        while let Some(at) = waiting.pop() {
            if !seen.insert(at) {
                continue;
            } else if seen.len() > MOST_INSTRUCTIONS {
                return Err(format!("it can reach more than {MOST_INSTRUCTIONS} instructions"));
            }
            let line = line(code, at);
            let mut taken = match line.scalar().map(|scalar| scalar.opcode) {
                Some(s_getpc_b64) => Vec::from_iter(pointed_at(code, line.next())),
                // A pointer can come from anywhere.
                Some(s_swappc_b64) if !std::mem::replace(&mut has_calls, true) => {
                    [code.functions(), vec![line.next()]].concat()
                }
                Some(s_swappc_b64 | s_call_b64) => vec![line.next()],
                _ => Vec::new(),
            };
            taken.retain(|&target| target % 4 == 0 && !code.bytes(target..target.wrapping_add(4)).is_empty());
            indirect.extend(&taken);
            let next = line.goes_on().then(|| line.next());
            taken.extend(line.target().into_iter().chain(next.filter(|_| line.ends_block())));
            starts.extend(&taken);
            waiting.extend(taken.into_iter().chain(next));
        }

        let block = |start| {
            let following = |last: &Line<'_>| {
                (!last.ends_block() && !starts.contains(&last.next())).then(|| line(code, last.next()))
            };
            (start, std::iter::successors(Some(line(code, start)), following).collect())
        };
        Ok(Flow { entry, blocks: starts.iter().copied().map(block).collect(), indirect })
    }
}
