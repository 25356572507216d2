//! An operation that outlasts the bytes that it was read from.

use crate::op::Op;
use crate::{Family, Sink, Source};

/// A copy of an operation.
pub struct HeldOp {
    kind: u16,
    numbers: Vec<u64>,
    strings: Vec<Box<[u8]>>,
}

impl HeldOp {
    /// Copies an operation, with its byte strings.
    pub fn new(op: &Op<'_>) -> HeldOp {
        let mut held = HeldOp { kind: op.kind(), numbers: Vec::new(), strings: Vec::new() };
        op.put(&mut held);
        held
    }

    /// The operation.
    pub fn get(&self) -> Op<'_> {
        Op::take(self.kind, &mut Fields { numbers: self.numbers.iter(), strings: self.strings.iter() })
            .expect("the kind is that of an operation")
    }
}

impl Sink for HeldOp {
    fn number(&mut self, value: u64) {
        self.numbers.push(value);
    }

    fn bytes(&mut self, value: &[u8]) {
        self.strings.push(value.into());
    }
}

struct Fields<'a> {
    numbers: std::slice::Iter<'a, u64>,
    strings: std::slice::Iter<'a, Box<[u8]>>,
}

impl<'a> Source<'a> for Fields<'a> {
    fn number(&mut self) -> u64 {
        self.numbers.next().copied().unwrap_or(0)
    }

    fn bytes(&mut self) -> &'a [u8] {
        self.strings.next().map_or(&[], |bytes| bytes)
    }
}
