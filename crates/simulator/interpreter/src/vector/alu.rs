//! Applies a function of one lane's values to a whole wave.

use gpureel_amd_isa::{Dpp, Form, Part, Place, Relation, Source, Vector};

use super::element::{Element, Real, modify_signs};
use crate::lanes::{LANES, Lanes, Row, contains, each, fill, mask_of};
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
        let a = self.source(0);
        let b = self.source(1);
        self.finish(&mut each(|lane| f(a[lane], b[lane])));
    }

    #[inline(never)]
    pub fn ternary<A: Element, B: Element, C: Element, R: Element>(&mut self, f: impl Fn(A, B, C) -> R) {
        let a = self.source(0);
        let b = self.source(1);
        let c = self.source(2);
        self.finish(&mut each(|lane| f(a[lane], b[lane], c[lane])));
    }

    /// Compares the two sources by a `key`.
    #[inline(never)]
    pub fn compare<T: Element, K: PartialOrd>(&mut self, key: impl Fn(T) -> K) {
        let a = self.source(0);
        let b = self.source(1);
        let Relation { less, equal, greater, unordered } = self.instruction.relation;
        // A relation that holds for NaN is the opposite of one that does not.
        let less = less != unordered;
        let equal = equal != unordered;
        let greater = greater != unordered;
        let ordered = mask_of(|lane| {
            let a = key(a[lane]);
            let b = key(b[lane]);
            less & (a < b) | equal & (a == b) | greater & (a > b)
        });
        self.output.mask = if unordered { !ordered } else { ordered };
    }

    /// Gives these results, after the instruction's modifiers.
    #[inline(always)]
    pub fn finish<R: Element>(&mut self, results: &mut Lanes<R>) {
        R::modify_results(results, self.instruction, self.wave.mode);
        let [low, high] = &mut self.output.rows;
        for (lane, result) in results.iter().enumerate() {
            low[lane] = result.to_register() as u32;
            if R::WIDE {
                high[lane] = (result.to_register() >> 32) as u32;
            }
        }
    }

    /// A source, after its modifiers.
    #[inline(always)]
    pub fn source<T: Element>(&self, index: usize) -> Lanes<T> {
        self.read(index, &self.instruction.sources[index])
    }

    /// What `source` would give in the place of source `index`.
    #[inline(always)]
    pub fn read<T: Element>(&self, index: usize, source: &Source) -> Lanes<T> {
        let mut values = self.unmodified(index, source);
        T::modify_inputs(&mut values, source, self.wave.mode);
        values
    }

    /// A source that is only looked at or moved, and so keeps its denormals in every mode.
    #[inline(always)]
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
        let mut values = [T::default(); LANES];
        self.fetch(source, &mut values);
        if let (0, Form::Dpp(dpp)) = (index, self.instruction.form) {
            shuffle(&mut values, dpp, self.wave.exec());
        }
        values
    }

    #[inline(never)]
    fn fetch<T: Element>(&self, source: &Source, values: &mut Lanes<T>) {
        let Source { operand, part, sign_extend, .. } = *source;
        let is_wide = operand.ty.dwords() == 2;
        let dword = usize::from(is_wide && part == Part::High);
        let (lowest, width) = if is_wide { Part::Whole } else { part }.bits();
        let above = 32 - width - lowest;
        let spare = 32 - width;
        let signed = |bits: u32| T::from_register(((bits << above) as i32 >> spare) as u64);
        let unsigned = |bits: u32| T::from_register((bits << above >> spare).into());

        if !matches!(operand.place, Place::Vector(_) | Place::Accumulator(_)) {
            let bits = self.wave.scalar(operand) >> (32 * dword);
            return values.fill(match sign_extend {
                _ if T::WIDE => T::from_register(bits),
                true => signed(bits as u32),
                false => unsigned(bits as u32),
            });
        }
        let row = self.wave.row(operand, dword);
        let wide = self.wave.wide_row(operand, 0);
        match sign_extend {
            _ if T::WIDE => fill(values, |lane| T::from_register(wide(lane))),
            true => fill(values, |lane| signed(row[lane])),
            false => fill(values, |lane| unsigned(row[lane])),
        }
    }
}

#[inline(never)]
fn shuffle<T: Element>(values: &mut Lanes<T>, dpp: Dpp, exec: u64) {
    let own = *values;
    fill(values, |lane| {
        dpp.shuffle
            .source(lane)
            .filter(|&source_lane| contains(exec, source_lane))
            .map_or(T::default(), |source_lane| own[source_lane])
    });
}
