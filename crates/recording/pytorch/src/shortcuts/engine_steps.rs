//! Follows the autograd engine's steps without callbacks.
//!
//! The engine puts an operator around each backward node, and spells out its name every time, which costs more than many a node does.
//! We stand in for that operator's constructor and destructor, and make the name from the node's.

use std::arch::naked_asm;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;

use gpureel_session::linkage::{self, as_function};

use super::is_operators_library;
use crate::hook;
use crate::layout::{RecordFunction, Scope};
use crate::library::{CONSTRUCTOR, DESTRUCTOR, PyTorch};
use crate::operators::START;

const ENGINES_LOOP: &CStr = c"_ZN5torch8autograd6Engine11thread_mainERKSt10shared_ptrINS0_9GraphTaskEE";

struct Known {
    construct: unsafe extern "C-unwind" fn(RecordFunction, Scope),
    destroy: unsafe extern "C" fn(RecordFunction),
    engines_loop: Range<usize>,
}

static KNOWN: OnceLock<Option<Known>> = OnceLock::new();

pub fn install(pytorch: &PyTorch) {
    let find = || {
        let (construct, destroy) = (pytorch.symbol(CONSTRUCTOR)?, pytorch.symbol(DESTRUCTOR)?);
        let engines_loop = linkage::code_of(pytorch.symbol(ENGINES_LOOP)?)?;
        // SAFETY: each takes its object, and then the parameters that its mangled name spells.
        Some(unsafe {
            Known { construct: as_function(construct), destroy: as_function(destroy), engines_loop }
        })
    };
    if KNOWN.get().is_some() || KNOWN.get_or_init(find).is_none() {
        return;
    }
    // The destructor goes first, so that no step begins whose end would not be seen.
    for (symbol, stand_in) in [(DESTRUCTOR, destroy as *const ()), (CONSTRUCTOR, construct as *const ())] {
        linkage::redirect(is_operators_library, |entry| {
            (entry.symbol == symbol).then_some(stand_in as usize)
        });
    }
}

/// Passes on its return address as a third argument.
#[unsafe(naked)]
unsafe extern "C" fn construct() {
    naked_asm!("mov rdx, [rsp]", "jmp {from}", from = sym construct_from)
}

/// An exception of PyTorch's passes through this, which has nothing to drop.
unsafe extern "C-unwind" fn construct_from(function: RecordFunction, scope: Scope, caller: usize) {
    let Some(Some(known)) = KNOWN.get() else { return };
    // SAFETY: it is the function that the caller meant, with the caller's arguments. The object is then whole, and this thread's.
    let callbacks = unsafe {
        (known.construct)(function, scope);
        &mut *function.callbacks()
    };
    if known.engines_loop.contains(&caller) && callbacks.is_only(START) {
        callbacks.clear();
        hook(|follower| _ = follower.with_thread(|thread| follower.start_engine_step(thread, function)));
    }
}

unsafe extern "C" fn destroy(function: RecordFunction) {
    let Some(Some(known)) = KNOWN.get() else { return };
    // SAFETY: the object is live until the call below.
    if unsafe { &*function.callbacks() }.is_empty() {
        hook(|follower| _ = follower.with_thread(|thread| follower.end_operator(thread, function)));
    }
    // SAFETY: it is the function that the caller meant, with the caller's argument.
    unsafe { (known.destroy)(function) };
}
