//! Follows PyTorch's operators, modules and tensors, from inside a program that was not changed.
//!
//! Internal to gpureel. All that the injected library knows of PyTorch is here. It is built without PyTorch's headers, and
//! uses private symbols and layouts, so it checks the version and each layout first. If one is not known, it touches nothing.
//!
//! Operators come from the callbacks that PyTorch's own profiler uses. Tensors come from redirecting the calls in which
//! PyTorch asks for a block and reports it. Modules are found in Python's frames, so no hook is added to any.

mod allocator;
mod forward;
mod layout;
mod library;
mod modules;
mod operators;
mod origin;
mod redirects;
mod shapes;
mod shortcuts;
mod thread;

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use gpureel_format::fact::Library;
use gpureel_ring::Details;
use gpureel_session::{OpenRange, Session, lock};

use self::forward::ForwardOperators;
use self::library::{NotFollowed, PyTorch};
use self::modules::Modules;

/// All that is kept in one process. A fork child that is recorded has its own.
struct Follower {
    session: &'static Session,
    pytorch: &'static PyTorch,
    forward_operators: ForwardOperators,
    modules: Modules,
    /// The open ranges of `record_function`, by the address of PyTorch's object. They need not nest.
    ranges: Mutex<HashMap<usize, OpenRange>>,
}

/// Null, or a leaked follower.
static FOLLOWER: AtomicPtr<Follower> = AtomicPtr::new(std::ptr::null_mut());

fn follower() -> Option<&'static Follower> {
    // SAFETY: a follower is never freed.
    unsafe { FOLLOWER.load(Ordering::Acquire).as_ref() }
}

/// Runs one of PyTorch's callbacks, if this process is being recorded.
#[inline]
fn hook(body: impl FnOnce(&'static Follower)) {
    gpureel_session::hook(|session| follower().filter(|it| std::ptr::eq(it.session, session)).map(body));
}

/// Whether this process has loaded PyTorch.
pub fn is_loaded() -> bool {
    library::hold().is_some()
}

/// Follows PyTorch as far as the session now wants, if it is loaded. Call this whenever either may have changed.
pub fn follow() {
    gpureel_session::shield(|session| {
        let details = session.details();
        let is_wanted = details.operators || details.tensors;
        let known = follower().filter(|follower| std::ptr::eq(follower.session, session));
        if let Some(follower) = known.or_else(|| is_wanted.then(|| begin(session)).flatten()) {
            follower.adjust(details);
        }
    });
}

fn begin(session: &'static Session) -> Option<&'static Follower> {
    static HAS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    if HAS_EXPLAINED.load(Ordering::Relaxed) {
        return None;
    }
    let pytorch = match PyTorch::find() {
        Ok(pytorch) => pytorch,
        Err(NotFollowed::NotLoaded) => return None,
        Err(NotFollowed::Unknown(why)) => {
            if !HAS_EXPLAINED.swap(true, Ordering::Relaxed) {
                gpureel_session::say(&format!("PyTorch's operators and tensors are not recorded: {why}"));
            }
            return None;
        }
    };
    let [name, version] = ["PyTorch", &pytorch.version].map(|text| session.intern(text.as_bytes()));
    session.fact(Library { name, version, ..Library::default() });
    let follower = Box::leak(Box::new(Follower {
        session,
        pytorch,
        forward_operators: ForwardOperators::default(),
        modules: Modules::default(),
        ranges: Mutex::default(),
    }));
    FOLLOWER.store(follower, Ordering::Release);
    Some(follower)
}

impl Follower {
    fn adjust(&self, details: Details) {
        // A tensor takes its maker from the operators, and its shape too if one of them resizes it.
        let wanted = (details.operators || details.tensors).then_some(details.shapes || details.tensors);
        operators::register(self.pytorch, wanted);
        if wanted.is_none() {
            lock(&self.ranges).clear();
        }
        if wanted.is_some() {
            shortcuts::engine_steps::install(self.pytorch);
        }
        if wanted.is_some() && !details.cpu {
            shortcuts::passing_over::install(self.pytorch);
        }
        if details.tensors {
            redirects::install(details.cpu);
        }
    }
}
