//! The call stack of each call, native frames and Python's together.
//!
//! A thread walks its stack into buffers of its own, hashes what it finds, and looks the hash up in a table of
//! its own. Only a stack that is new to the thread takes a lock, to be named and sent to the recorder.

mod line_table;
mod modules;
mod python;
mod tree;
mod walker;

use std::cell::Cell;
use std::ptr;
use std::sync::{Mutex, OnceLock};

use gpureel_format::StackId;
use gpureel_format::event::Role;

use self::modules::Modules;
pub use self::python::{Python, PythonFrame};
pub use self::tree::NamedFrame;
use self::tree::Tree;
use self::walker::Walker;
use crate::Session;
use crate::outlet::lock;

/// A thread forgets the stacks that it knows when it has this many.
const MAX_KNOWN: usize = 1 << 18;
/// Each walk of a new stack can find one more library, beyond which it could not see before.
const MAX_WALKS: usize = 64;

thread_local! {
    /// This thread's walker, while it is not in use, and the session that it belongs to. It has no
    /// destructor, so it lasts through a thread's teardown and through `exit`.
    static WALKER: Cell<(*const Session, *mut Walker)> = const { Cell::new((ptr::null(), ptr::null_mut())) };
}

/// What a process's threads share.
#[derive(Default)]
pub struct Stacks {
    modules: Modules,
    python: OnceLock<Option<Python>>,
    tree: Mutex<Tree>,
    /// The walkers of threads that have ended.
    spare: Mutex<Vec<Walker>>,
}

impl Session {
    /// The process's Python, if it has one whose frames can be read.
    #[inline]
    pub fn python(&self) -> Option<&Python> {
        // Finding it takes the loader's lock, whose holder may be about to come here, so no thread waits for another's
        // search.
        let python = self.stacks.python.get().unwrap_or_else(|| {
            let found = Python::find();
            self.stacks.python.get_or_init(|| {
                found.unwrap_or_else(|version| {
                    crate::say(&format!(
                        "the frames of this Python {version} cannot be read, so there are no Python lines or modules; \
                         use an ordinary build of CPython 3.10 to 3.14"
                    ));
                    None
                })
            })
        });
        python.as_ref()
    }

    /// The stack that has these frames, the innermost first, on top of `caller`. It takes a lock.
    ///
    /// # Safety
    /// This thread has run no Python since it found the frames.
    pub unsafe fn python_stack(&self, caller: StackId, python: &Python, frames: &[PythonFrame]) -> StackId {
        lock(&self.stacks.tree).intern_python(self, caller, python, frames)
    }

    /// The stack that has these frames, the outermost first, on top of `caller`. It takes a lock.
    pub fn named_stack(&self, caller: StackId, frames: &[NamedFrame]) -> StackId {
        lock(&self.stacks.tree).intern_named(self, caller, frames)
    }
}

/// Whether a call with this role gets a stack.
#[inline]
pub fn is_wanted(role: Role) -> bool {
    !matches!(role, Role::Other | Role::Poll | Role::RecordEvent | Role::Load)
}

/// Takes this thread's walker. A fork child's one thread inherits its parent's, which is left alone.
fn take(session: &Session) -> Option<Box<Walker>> {
    let (owner, walker) = WALKER.replace((ptr::null(), ptr::null_mut()));
    // SAFETY: `capture` stored it from a box, and it has just been taken out of the only place that held it.
    ptr::eq(owner, session).then(|| unsafe { Box::from_raw(walker) })
}

/// The stack of the calling thread.
#[inline(never)]
pub fn capture(session: &Session) -> StackId {
    let stacks = &session.stacks;
    let mut walker = take(session).unwrap_or_else(|| {
        let mut walker = Box::new(lock(&stacks.spare).pop().unwrap_or_else(Walker::new));
        walker.adopt_thread();
        walker
    });
    let python = session.python();

    let mut walks = 0;
    let id = loop {
        let hash = walker.walk(&stacks.modules.current(), python);
        if let Some(&id) = walker.known.get(&hash) {
            break id;
        }
        let mut tree = lock(&stacks.tree);
        walks += 1;
        if walks < MAX_WALKS && stacks.modules.learn(session, &walker.native) {
            continue;
        }
        let id = tree.intern(session, &walker, &stacks.modules.current(), python);
        if walker.known.len() == MAX_KNOWN {
            walker.known.clear();
        }
        walker.known.insert(hash, id);
        break id;
    };
    WALKER.set((session, Box::into_raw(walker)));
    id
}

/// Keeps an ending thread's walker, with all that it has learnt, for the next thread.
pub fn release(session: &Session) {
    if let Some(walker) = take(session) {
        lock(&session.stacks.spare).push(*walker);
    }
}
