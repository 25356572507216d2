//! Applies a function of one lane's values to a whole wave.

use gpureel_amdgpu::{Form, Part, Relation, Source, Vector};

use super::element::{Element, Real, modify_signs};
use crate::lanes::{LANES, Lanes, Row, contains, each, join, mask_of};
use crate::wave::Wave;

/// What an instruction has computed for every lane, before any is written.
pub struct Output {
    pub rows: [Row; 2],
    /// The outcome of a comparison, or the carries.
    pub mask: u64,
}

impl Output {
    pub fn new() -> Self {
        Self { rows: [[0; LANES]; 2], mask: 0 }
    }
}

/// An instruction at work. The types of a function's parameters say how its sources are read.
///
/// The methods that take a function are not inlined, so that each opcode is one small loop with a stack
/// frame of its own.
pub struct Alu<'a> {
    pub instruction: &'a Vector,
    pub wave: &'a Wave,
    pub output: &'a mut Output,
}

impl Alu<'_> {
    #[inline(never)]
    pub fn unary<A: Element, R: Element>(&mut self, f: impl Fn(A) -> R) {
        let a = self.source(0);
        self.finish(&mut each(|lane| f(a[lane])));
    }

    #[inline(never)]
    pub fn binary<A: Element, B: Element, R: Element>(&mut self, f: impl Fn(A, B) -> R) {
        let (a, b) = (self.source(0), self.source(1));
        self.finish(&mut each(|lane| f(a[lane], b[lane])));
    }

    #[inline(never)]
    pub fn ternary<A: Element, B: Element, C: Element, R: Element>(&mut self, f: impl Fn(A, B, C) -> R) {
        let (a, b, c) = (self.source(0), self.source(1), self.source(2));
        self.finish(&mut each(|lane| f(a[lane], b[lane], c[lane])));
    }

    /// Compares the two sources by a `key`.
    #[inline(never)]
    pub fn compare<T: Element, K: PartialOrd>(&mut self, key: impl Fn(T) -> K) {
        let (a, b) = (self.source(0), self.source(1));
        let Relation { less, equal, greater, unordered } = self.instruction.relation;
        // A relation that holds for NaN is the opposite of one that does not.
        let [less, equal, greater] = [less, equal, greater].map(|it| it != unordered);
        let ordered = mask_of(|lane| {
            let (a, b) = (key(a[lane]), key(b[lane]));
            less & (a < b) | equal & (a == b) | greater & (a > b)
        });
        self.output.mask = if unordered { !ordered } else { ordered };
    }

    /// Gives these results, after the instruction's modifiers.
    #[inline(never)]
    pub fn finish<R: Element>(&mut self, results: &mut Lanes<R>) {
        R::modify_results(results, self.instruction, self.wave.mode);
        self.output.rows[0] = each(|lane| results[lane].to_register() as u32);
        if R::WIDE {
            self.output.rows[1] = each(|lane| (results[lane].to_register() >> 32) as u32);
        }
    }

    /// A source, after its modifiers.
    #[inline(always)]
    pub fn source<T: Element>(&self, index: usize) -> Lanes<T> {
        self.read(index, &self.instruction.sources[index])
    }

    /// What `source` would give in the place of source `index`.
    #[inline(never)]
    pub fn read<T: Element>(&self, index: usize, source: &Source) -> Lanes<T> {
        let mut values = self.unmodified(index, source);
        T::modify_inputs(&mut values, source, self.wave.mode);
        values
    }

    /// A source that is only looked at or moved, and so keeps its denormals in every mode.
    pub fn unflushed<T: Real>(&self, index: usize) -> Lanes<T> {
        let source = &self.instruction.sources[index];
        let mut values = self.unmodified(index, source);
        modify_signs(&mut values, source);
        values
    }

    /// The last source, where that is a bit for each lane.
    pub fn mask(&self) -> u64 {
        self.wave.scalar(self.instruction.sources[2].operand)
    }

    #[inline(always)]
    fn unmodified<T: Element>(&self, index: usize, source: &Source) -> Lanes<T> {
        if T::WIDE {
            let bits = join(&self.dword(index, source, 0), &self.dword(index, source, 1));
            return each(|lane| T::from_register(bits[lane]));
        }
        let bits = match source.part {
            Part::Whole => self.dword(index, source, 0),
            half if source.operand.ty.dwords() == 2 => self.dword(index, source, (half == Part::High).into()),
            part => extract(&self.dword(index, source, 0), part, source.sign_extend),
        };
        each(|lane| T::from_register(bits[lane].into()))
    }

    #[inline(always)]
    fn dword(&self, index: usize, source: &Source, dword: usize) -> Row {
        match self.instruction.form {
            Form::Dpp(dpp) if index == 0 => {
                let (row, exec) = (self.wave.row(source.operand, dword), self.wave.exec());
                each(|lane| dpp.shuffle.source(lane).filter(|&it| contains(exec, it)).map_or(0, |it| row[it]))
            }
            _ => self.wave.row(source.operand, dword),
        }
    }
}

fn extract(row: &Row, part: Part, signed: bool) -> Row {
    let (lowest, width) = part.bits();
    let (above, spare) = (32 - width - lowest, 32 - width);
    match signed {
        true => each(|lane| ((row[lane] << above) as i32 >> spare) as u32),
        false => each(|lane| row[lane] << above >> spare),
    }
}
