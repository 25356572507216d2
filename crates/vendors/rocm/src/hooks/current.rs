//! The call to HIP that each thread is in. HSA's callbacks get no argument that could tell them.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use gpureel_format::event::Role;

use super::graphs::Origins;
use super::queues::Dispatched;
use super::transfers::Transfer;

/// The call to HIP that a thread is in, to which whatever it submits belongs. Another thread may be
/// the one to see its packets.
#[derive(Default)]
pub struct Current {
    pub id: u64,
    pub stream: u64,
    pub role: Role,
    /// What a copy or fill has yet to submit.
    pub transfer: Mutex<Transfer>,
    pub dispatched: Mutex<Dispatched>,
    /// How many places it has reserved in queues, whose packets we have yet to see.
    pub unshown: AtomicU64,
    /// The origins of the kernels in the graph that the call launches.
    pub origins: Option<Origins>,
    /// How many executables had been frozen when it began.
    pub code_loads: u64,
    /// Whether [`super::Tracer::record_host_writes`] has counted it as using device memory.
    pub pauses_watching: bool,
}

thread_local! {
    static CURRENT: Cell<*const Current> = const { Cell::new(std::ptr::null()) };
}

/// Gives `body` the call that this thread is in, if it is in one.
pub fn with_current<T>(body: impl FnOnce(Option<&Current>) -> T) -> T {
    // SAFETY: the pointer is set only by `as_part_of`, which borrows its target.
    body(unsafe { CURRENT.get().as_ref() })
}

/// Does something as it is dropped, and so also when a cancelled thread unwinds.
pub struct Finally<F: Fn()>(pub F);

impl<F: Fn()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `body` with this as the call that the thread is in.
#[inline]
pub fn as_part_of<T>(current: Option<&Current>, body: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(current.map_or(std::ptr::null(), std::ptr::from_ref));
    let _restore = Finally(|| CURRENT.set(outer));
    body()
}
