//! What the operators around a call say of it.

use gpureel_format::event::{Range, RangeKind};
use gpureel_format::{StackId, Text};

/// The innermost operator among some ranges, which come from the outermost. If it does not say where it was called, as a
/// compiled kernel's does not, it is given what the operators around it say.
#[inline]
pub fn innermost_operator<'a>(ranges: impl Iterator<Item = &'a Range>) -> Option<Range> {
    let operators = ranges.filter(|range| range.kind == RangeKind::Operator).copied();
    operators.reduce(|outer, inner| match (inner.stack, inner.module, inner.forward) {
        (StackId::NONE, Text::NONE, Text::NONE) => {
            Range { stack: outer.stack, module: outer.module, forward: outer.forward, ..inner }
        }
        _ => inner,
    })
}

/// The stack that leads from a call to the program's own code. In a backward pass, that is the forward operator's.
#[inline]
pub fn stack_within(operator: Option<&Range>, of_call: StackId) -> StackId {
    let says_more = |operator: &&Range| of_call == StackId::NONE || operator.forward != Text::NONE;
    let of_operator = operator.filter(says_more).map(|operator| operator.stack);
    of_operator.filter(|&stack| stack != StackId::NONE).unwrap_or(of_call)
}
