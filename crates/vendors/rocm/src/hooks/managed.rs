//! `__managed__` variables.
//!
//! HIP allocates managed memory for each, with no call of the program's, and puts its address in a pointer that the code
//! object has under the variable's name. A capture has that memory as it has any other, and the write to that pointer.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use gpureel_capture::{Outcome, Raw, lock};
use gpureel_format::Payload;
use gpureel_format::event::{Call, Memory};
use gpureel_format::op::Write;

use super::Tracer;
use crate::api::output;

#[derive(Default)]
pub struct Managed {
    pointers: Mutex<Vec<Pointer>>,
    /// Spares the launches of other programs the lock.
    any_unread: AtomicBool,
    /// The memory of each variable that has any.
    memory: Mutex<Vec<Range<u64>>>,
}

struct Pointer {
    executable: Raw,
    address: u64,
    /// The size of the variable.
    bytes: u64,
    /// 0 until HIP is seen to have set it.
    value: u64,
    /// The module that HIP has loaded at the program's word, or 0.
    module: Raw,
}

impl Managed {
    /// An executable has been frozen, which has a pointer here to a variable of this size.
    pub fn add(&self, executable: Raw, address: u64, bytes: u64) {
        let mut pointers = lock(&self.pointers);
        pointers.push(Pointer { executable, address, bytes, value: 0, module: 0 });
        self.any_unread.store(true, Ordering::Release);
    }
}

impl Tracer {
    /// Follows the call with which a program's start-up code has told HIP of a variable. Newer releases allocate later.
    ///
    /// # Safety
    /// The call has just returned.
    pub(super) unsafe fn variable_registered(&self, pointer: *const u64, bytes: u64, event: &mut Call) {
        // SAFETY: it is the program's own pointer to the variable.
        if let Some(&address @ 1..) = unsafe { pointer.as_ref() } {
            (event.address, event.bytes, event.memory) = (address, bytes, Memory::Managed);
            self.follow_variable(address..address + bytes);
        }
    }

    /// Gives whether it is new.
    fn follow_variable(&self, range: Range<u64>) -> bool {
        let is_new = self.capture.runtime.start_of(range.start).is_none() && !range.is_empty();
        if is_new {
            self.capture.runtime.add_memory(range.clone(), Memory::Managed, None);
            self.capture.host.add_buffer_for_all_kernels(range.clone());
            let mut all = lock(&self.managed.memory);
            all.retain(|followed| followed.start != range.start);
            all.push(range);
        }
        is_new
    }

    fn let_go(&self, range: &Range<u64>) {
        self.capture.runtime.forget_memory(range.start);
        self.capture.host.forget_buffers_within(range);
    }

    /// A reset may free the variables' memory, which must not be read after that.
    pub(super) fn variables_before_reset(&self) {
        let all = lock(&self.managed.memory).clone();
        for range in all.iter() {
            self.let_go(range);
        }
    }

    /// Follows again those that it has left. ROCm 5's HIP forgets them without freeing them.
    pub(super) fn variables_after_reset(&self) {
        let all = std::mem::take(&mut *lock(&self.managed.memory));
        let runtime = &self.capture.runtime;
        let is_hips = |at| {
            // SAFETY: the outputs are locals, and any address may be asked about.
            runtime.ask(|hip| output(|out| unsafe { hip.hipMemGetAddressRange(out, &mut 0, at) })).is_ok()
        };
        let exists = |range: &Range<u64>| {
            is_hips(range.start) || runtime.hsa().and_then(|hsa| hsa.owner_of(range.start)).is_some()
        };
        for range in all.into_iter().filter(exists) {
            _ = self.follow_variable(range);
        }
    }

    /// Records the pointers that HIP has set: an executable's, as one of its kernels is dispatched, or all, as a `module`
    /// has been loaded. It makes no call to HIP.
    #[inline]
    pub(super) fn read_pointers(&self, executable: Option<Raw>, module: Raw) -> Outcome {
        if !self.managed.any_unread.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut pointers = lock(&self.managed.pointers);
        for pointer in pointers
            .iter_mut()
            .filter(|pointer| pointer.value == 0 && executable.is_none_or(|only| only == pointer.executable))
        {
            let mut word = [0; 8];
            // SAFETY: the executable has not ended, since that would have taken the pointer off the list.
            unsafe { self.capture.runtime.read_memory(pointer.address, &mut word) }?;
            pointer.value = u64::from_le_bytes(word);
            if pointer.value != 0 {
                pointer.module = if self.follow_variable(pointer.value..pointer.value + pointer.bytes) {
                    module
                } else {
                    0
                };
                let order = self.session.next_order();
                let data = Payload::Inline(&word);
                self.session.op(Write { order, address: pointer.address, data, ..Write::default() });
            }
        }
        self.managed.any_unread.store(pointers.iter().any(|pointer| pointer.value == 0), Ordering::Release);
        Ok(())
    }

    /// Forgets the variables of a module that is about to be unloaded, or of an executable that is about to end.
    pub(super) fn variables_ending(&self, module_or_executable: Raw) {
        let is_gone = |pointer: &mut Pointer| {
            module_or_executable != 0 && [pointer.module, pointer.executable].contains(&module_or_executable)
        };
        let gone = Vec::from_iter(lock(&self.managed.pointers).extract_if(.., is_gone));
        let is_theirs = |range: &mut Range<u64>| gone.iter().any(|pointer| pointer.value == range.start);
        let memory = Vec::from_iter(lock(&self.managed.memory).extract_if(.., is_theirs));
        for range in memory.iter() {
            self.let_go(range);
        }
    }
}
