//! What each thread keeps.

use std::cell::RefCell;

use crate::Follower;
use crate::allocator::Request;
use crate::operators::{Names, OpenOperator};
use crate::origin::Frames;
use crate::shapes::Shapes;

#[derive(Default)]
pub struct Thread {
    /// The address of the follower that the rest belongs to. A fork child's thread inherits its parent's.
    follower: usize,
    /// The outermost first.
    pub open: Vec<OpenOperator>,
    pub names: Names,
    pub shapes: Shapes,
    pub frames: Frames,
    /// What the allocator is about to be asked for.
    pub request: Option<Request>,
    /// The address of each block that has been taken for scratch memory, with how many operators were open then.
    pub scratch: Vec<(u64, usize)>,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

impl Follower {
    /// Gives `None` if the thread is ending, and has let its state go, or if that is in use.
    #[inline]
    pub(crate) fn with_thread<T>(&self, body: impl FnOnce(&mut Thread) -> T) -> Option<T> {
        let follower = std::ptr::from_ref(self) as usize;
        let with_state = |thread: &RefCell<Thread>| {
            let mut thread = thread.try_borrow_mut().ok()?;
            if thread.follower != follower {
                *thread = Thread { follower, ..Thread::default() };
            }
            Some(body(&mut thread))
        };
        THREAD.try_with(with_state).ok()?
    }
}
