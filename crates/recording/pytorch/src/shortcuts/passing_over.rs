//! Keeps PyTorch from calling back for the operators that never call the GPU, which are about half of all.
//!
//! Each operator's function begins by asking which callbacks there are. We stand in for that question, and tell the operator by the
//! address that it returns to.

use std::arch::naked_asm;
use std::cell::RefCell;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;

use gpureel_session::linkage::{self, as_function};

use super::is_operators_library;
use crate::layout::{OptionalCallbacks, Scope};
use crate::library::PyTorch;
use crate::operators::{self, Kind};
use crate::{Follower, follower};

const QUESTION: &CStr = c"_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE";
const IS_GRAD_ENABLED: &CStr = c"_ZN3c108GradMode10is_enabledEv";

/// When an operator can be passed over.
#[derive(Clone, Copy)]
enum Rule {
    /// It leaves all of its work to other operators.
    Always,
    /// It only asks for a tensor, whose maker is then the operator around it.
    WithinAnother,
    /// It only makes a view. If it makes a node of the autograd graph too, a backward pass needs to know of it.
    WithoutNode,
}

/// Operators by their names in `at::_ops`, which end in their overloads'.
const RULES: [(Rule, &str); 3] = [
    (Rule::Always, "to_dtype to_dtype_layout to_device item reshape contiguous"),
    (Rule::WithinAnother, "empty_memory_format empty_strided empty_like"),
    (
        Rule::WithoutNode,
        "as_strided view _unsafe_view _reshape_alias alias detach t transpose_int permute expand select_int slice_Tensor \
         squeeze_dim unsqueeze",
    ),
];

struct Known {
    ask: unsafe extern "C-unwind" fn(*mut OptionalCallbacks, Scope),
    is_grad_enabled: unsafe extern "C" fn() -> bool,
    /// The code of each operator's function, by address.
    functions: Vec<(Range<usize>, Rule)>,
}

static KNOWN: OnceLock<Option<Known>> = OnceLock::new();

pub fn install(pytorch: &PyTorch) {
    if KNOWN.get_or_init(|| Known::find(pytorch)).is_some() {
        linkage::redirect(is_operators_library, |entry| {
            (entry.symbol == QUESTION).then_some(stand_in as *const () as usize)
        });
    }
}

/// The rule for a symbol such as `_ZN2at4_ops4view4callE…`, which is `at::_ops::view::call`.
fn rule_of(symbol: &CStr) -> Option<Rule> {
    let rest = std::str::from_utf8(symbol.to_bytes().strip_prefix(b"_ZN2at4_ops")?).ok()?;
    let (name, _parameters) = rest.trim_start_matches(|it: char| it.is_ascii_digit()).split_once("4callE")?;
    RULES.iter().find(|(_, names)| names.split(' ').any(|known| known == name)).map(|&(rule, _)| rule)
}

impl Known {
    fn find(pytorch: &PyTorch) -> Option<Known> {
        let functions = RefCell::new(Vec::new());
        linkage::redirect(is_operators_library, |entry| {
            functions.borrow_mut().extend(entry.own_definition.clone().zip(rule_of(entry.symbol)));
            None
        });
        let mut functions = functions.into_inner();
        functions.sort_by_key(|(code, _)| code.start);
        let (ask, is_grad_enabled) = (pytorch.symbol(QUESTION)?, pytorch.symbol(IS_GRAD_ENABLED)?);
        // SAFETY: each mangled name spells the parameters. The first returns an object, which goes where a first argument points.
        Some(unsafe {
            Known { ask: as_function(ask), is_grad_enabled: as_function(is_grad_enabled), functions }
        })
    }

    #[inline]
    fn rule_at(&self, address: usize) -> Option<Rule> {
        let after = self.functions.partition_point(|(code, _)| code.start <= address);
        self.functions[..after].last().filter(|(code, _)| code.contains(&address)).map(|&(_, rule)| rule)
    }

    #[inline]
    fn can_pass_over(&self, follower: &Follower, rule: Rule) -> bool {
        let outer = || follower.with_thread(|thread| thread.open.last().map(|open| open.kind)).flatten();
        match rule {
            Rule::Always => true,
            Rule::WithinAnother => outer().is_some(),
            // SAFETY: it only reads a thread-local flag.
            Rule::WithoutNode => !unsafe { (self.is_grad_enabled)() } || outer() == Some(Kind::View),
        }
    }
}

/// Passes on its return address as a third argument.
#[unsafe(naked)]
unsafe extern "C" fn stand_in() {
    naked_asm!("mov rdx, [rsp]", "jmp {answer}", answer = sym answer)
}

/// An exception of PyTorch's passes through this, which has nothing to drop.
unsafe extern "C-unwind" fn answer(
    callbacks: *mut OptionalCallbacks,
    scope: Scope,
    caller: usize,
) -> *mut OptionalCallbacks {
    let Some(Some(known)) = KNOWN.get() else { return callbacks };
    // SAFETY: it is the function that the caller meant, with the caller's arguments. It writes the answer.
    let answer = unsafe {
        (known.ask)(callbacks, scope);
        &mut *callbacks
    };
    if answer.has_value
        && let Some((follower, rule)) = follower().zip(known.rule_at(caller))
        // SAFETY: it has a value.
        && let value = unsafe { answer.value.assume_init_mut() }
        && value.is_only(operators::START)
    {
        value.needs_inputs = false;
        // A value whose callback is within itself has nothing to free.
        answer.has_value = !known.can_pass_over(follower, rule);
    }
    callbacks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_operators_own_call_has_a_rule() {
        assert!(matches!(rule_of(c"_ZN2at4_ops1t4callERKNS_6TensorE"), Some(Rule::WithoutNode)));
        assert!(matches!(rule_of(c"_ZN2at4_ops12_unsafe_view4callERKNS_6TensorE"), Some(Rule::WithoutNode)));
        assert!(rule_of(c"_ZN2at4_ops1t10redispatchEN3c1014DispatchKeySetERKNS_6TensorE").is_none());
        assert!(rule_of(c"_ZN2at4_ops6t_copy4callERKNS_6TensorE").is_none());
    }
}
