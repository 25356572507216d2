//! The `nn.Module` that is running, by its path in its model.
//!
//! It is the `self` of the innermost frame that calls a module. Nothing is added to any module, so `torch.compile` sees what
//! it would have. A model's paths are read once, when one of its modules is first seen.

mod interpreter;

use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;
use gpureel_format::Text;
use gpureel_session::{Python, PythonFrame, Session, lock};

use self::interpreter::{Interpreter, Locked, Object, WeakReference};
use crate::origin::ModuleSearch;

/// Wrappers keep their module under these names, which are left out of paths.
const WRAPPED: [&str; 3] = ["_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"];
/// A module that lies deeper in its model is named by its class.
const DEEPEST: usize = 64;

#[derive(Default)]
pub struct Modules {
    interpreter: OnceLock<Interpreter>,
    /// This is locked after the interpreter.
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// A module's address may be used again once it has gone, which its reference shows.
    paths: HashMap<Object, (WeakReference, Text)>,
    /// How many were left when those that had gone were last taken out.
    swept_at: usize,
    has_model: bool,
}

impl Modules {
    /// The path of the innermost module among some frames.
    ///
    /// # Safety
    /// This thread has run no Python since it found the frames.
    #[inline]
    pub unsafe fn innermost(
        &self,
        session: &Session,
        python: &Python,
        frames: &[PythonFrame],
        search: ModuleSearch,
    ) -> Option<Text> {
        // Without the interpreter's lock, another thread could change a model while it is read.
        if python.is_free_threaded() {
            static SAID: std::sync::Once = std::sync::Once::new();
            SAID.call_once(|| {
                gpureel_session::say("this Python is free-threaded, so operators have lines and no modules")
            });
            return None;
        }
        let may_take_lock = search == ModuleSearch::MayTakeLock && !frames.is_empty();
        // No thread waits for another's search, since that needs the interpreter's lock.
        let interpreter = self.interpreter.get().or_else(|| {
            let found = may_take_lock.then(Interpreter::find).flatten()?;
            Some(self.interpreter.get_or_init(|| found))
        })?;
        // SAFETY: the caller vouches for the frames, and they keep their modules alive.
        let running = || frames.iter().filter_map(|frame| unsafe { interpreter.module_of(python, frame) });

        let innermost = running().next()?;
        let known = lock(&self.table).path_of(innermost);
        if known.is_some() || !may_take_lock {
            return known;
        }
        let locked = interpreter.lock()?;
        let mut table = lock(&self.table);
        table.add_running(session, &locked, &Vec::from_iter(running().rev()));
        table.path_of(innermost)
    }
}

impl Table {
    #[inline]
    fn path_of(&self, module: Object) -> Option<Text> {
        self.paths.get(&module).filter(|(reference, _)| reference.is_to(module)).map(|&(_, path)| path)
    }

    /// Names modules that have called each other, the outermost first, and all of their submodules.
    #[cold]
    fn add_running(&mut self, session: &Session, locked: &Locked<'_>, running: &[Object]) {
        if self.paths.len() > 2 * self.swept_at {
            for (module, (reference, path)) in std::mem::take(&mut self.paths) {
                if reference.is_to(module) {
                    self.paths.insert(module, (reference, path));
                } else {
                    locked.release(reference);
                }
            }
            self.swept_at = self.paths.len();
        }
        for &module in running {
            if self.path_of(module).is_none() {
                // The first model has the paths that `named_modules` gives. Each later one's begin with its class.
                let class = class_within_wrappers(locked, module);
                let prefix = if self.has_model { format!("{class}.") } else { String::new() };
                self.has_model |= !locked.children(module).is_empty();
                self.add_tree(session, locked, module, &class, &prefix, DEEPEST);
            }
        }
    }

    /// Names a module, and those of its submodules that have no name. Their paths begin with `prefix`.
    fn add_tree(
        &mut self,
        session: &Session,
        locked: &Locked<'_>,
        module: Object,
        path: &str,
        prefix: &str,
        depth: usize,
    ) {
        if depth == 0 || self.path_of(module).is_some() {
            return;
        }
        let Some(reference) = locked.weak_reference(module) else { return };
        if let Some((stale, _)) = self.paths.insert(module, (reference, session.intern(path.as_bytes()))) {
            locked.release(stale);
        }
        for (name, child) in locked.children(module) {
            if WRAPPED.contains(&&*name) {
                self.add_tree(session, locked, child, path, prefix, depth - 1);
            } else {
                let path = format!("{prefix}{name}");
                self.add_tree(session, locked, child, &path, &format!("{path}."), depth - 1);
            }
        }
    }
}

fn class_within_wrappers(locked: &Locked<'_>, module: Object) -> String {
    let wrapped = |&wrapper: &Object| {
        locked
            .children(wrapper)
            .into_iter()
            .find(|(name, _)| WRAPPED.contains(&&**name))
            .map(|(_, child)| child)
    };
    let innermost = std::iter::successors(Some(module), wrapped).take(DEEPEST).last().unwrap_or(module);
    locked.class_name(innermost)
}
