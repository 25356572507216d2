//! Modules' variables. One is recorded when the program asks where it lies, or else before the first launch from its module.

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashSet;
use gpureel_capture::{Raw, Runtime};
use gpureel_format::Handle;
use gpureel_format::op::Variable;

use super::cubin::Defined;
use super::{Context, Outcome, Tracer, lock};
use crate::driver::cu;
use crate::sys::driver::{CUlibrary, CUmodule};

const FUNCTION_ADDRESSES: &str = "relocatable code took the addresses of device functions, which lie elsewhere in a replay, \
                                  so any that reached the host or that a window saved is wrong";

/// What has been recorded of one module's.
#[derive(Default)]
pub struct Variables {
    /// Their addresses.
    recorded: HashSet<u64>,
    /// The `__managed__` ones that the host can reach.
    shared: HashSet<Range<u64>>,
    /// The addresses of functions that the loader has put in them.
    functions: Vec<u64>,
    are_described: bool,
}

/// The `__managed__` variables that the program has found while it had no context, as the runtime does as it starts.
#[derive(Default)]
pub struct Unplaced {
    /// Each one's library and name.
    all: Mutex<Vec<(usize, CString)>>,
    any: AtomicBool,
}

impl Unplaced {
    pub fn add(&self, library: CUlibrary, name: &CStr) {
        let mut all = lock(&self.all);
        all.push((library as usize, name.into()));
        self.any.store(true, Ordering::Release);
    }

    pub fn forget(&self, library: CUlibrary) {
        lock(&self.all).retain(|it| it.0 != library as usize);
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.any.load(Ordering::Acquire)
    }
}

/// A module that has been tied to its `CUmodule`.
#[derive(Clone, Copy)]
struct Tied {
    handle: Handle,
    raw: CUmodule,
    context: &'static Context,
}

impl Tracer {
    fn tied(&self, handle: Handle) -> Outcome<Tied> {
        let found = self
            .modules
            .with(handle, |it| Some(Tied { handle, raw: it.raw? as CUmodule, context: it.context }));
        Ok(found.flatten().ok_or("its module has been unloaded")?)
    }

    /// Loads the modules of the unplaced ones into the current context, if there is one, and records them.
    ///
    /// # Safety
    /// `context` is the current one, or 0.
    pub(super) unsafe fn place_variables(&self, context: Raw) -> Outcome {
        if context == 0 || !self.unplaced.any() {
            return Ok(());
        }
        // Other threads' work waits for this lock, which no callback of the driver's own takes.
        let mut all = lock(&self.unplaced.all);
        // SAFETY: as the caller promises. The libraries have not been unloaded, and define these names.
        let placed = all.drain(..).try_for_each(|(library, name)| unsafe {
            let context = self.tracker.context(context)?;
            let raw = self
                .tracker
                .runtime
                .within(context, || cu!(self.driver, cuLibraryGetModule(_, library as CUlibrary)))?;
            let module = self.module(context, raw, name.to_bytes())?;
            self.describe_variables(module)?;
            self.variable_asked_for(module, &name)
        });
        self.unplaced.any.store(false, Ordering::Release);
        placed
    }

    /// Records those that the module's kernels could change, unless that has been done.
    ///
    /// # Safety
    /// The module is live.
    pub(super) unsafe fn describe_variables(&self, module: Handle) -> Outcome {
        let left = self.modules.with(module, |it| {
            let is_new = !std::mem::replace(&mut it.variables.are_described, true);
            is_new.then(|| (it.symbols.variables.clone(), it.symbols.has_function_addresses))
        });
        let Some((variables, has_function_addresses)) = left.flatten() else { return Ok(()) };
        if has_function_addresses {
            self.session.doubt(FUNCTION_ADDRESSES);
        }
        let module = self.tied(module)?;
        for Defined { name, function_words, .. } in &variables {
            // SAFETY: as the caller promises. The driver need not know every symbol.
            if let Ok(range) = unsafe { self.locate(module, name) } {
                // SAFETY: the driver has just said where it lies.
                unsafe { self.record_variable(module, name, range, function_words) }?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// The module is live, and defines this variable.
    pub(super) unsafe fn variable_asked_for(&self, module: Handle, name: &CStr) -> Outcome {
        let defined =
            self.modules.with(module, |it| it.symbols.variables.iter().find(|it| *it.name == *name).cloned());
        let (is_managed, function_words) =
            defined.flatten().map(|it| (it.is_managed, it.function_words)).unwrap_or_default();
        let module = self.tied(module)?;
        // SAFETY: as the caller promises. A managed variable is forgotten before its module is unloaded.
        unsafe {
            let range = self.locate(module, name)?;
            self.record_variable(module, name, range.clone(), &function_words)?;
            let is_new = || self.modules.with(module.handle, |it| it.variables.shared.insert(range.clone()));
            if is_managed && is_new() == Some(true) {
                self.tracker.share_variable(module.context, range)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// The module is live.
    unsafe fn locate(&self, module: Tied, name: &CStr) -> Outcome<Range<u64>> {
        let mut bytes = 0;
        // SAFETY: as the caller promises; the other pointers are to the outputs and a C string.
        let ask = || unsafe {
            cu!(self.driver, cuModuleGetGlobal_v2(_, &raw mut bytes, module.raw, name.as_ptr()))
        };
        let address = self.tracker.runtime.within(module.context, ask)?;
        Ok(address..address + bytes as u64)
    }

    /// The runtime asks for a variable's address again before each copy to it, and it is recorded once.
    ///
    /// # Safety
    /// The variable lies in `range`.
    unsafe fn record_variable(
        &self,
        module: Tied,
        name: &CStr,
        range: Range<u64>,
        function_words: &[usize],
    ) -> Outcome {
        let (address, bytes, session) = (range.start, range.end - range.start, self.session);
        let is_new = self.modules.with(module.handle, |it| {
            let is_new = it.variables.recorded.insert(address);
            if is_new {
                let (order, name) = (session.next_order(), session.intern(name.to_bytes()));
                session.op(Variable { order, module: module.handle, name, address, bytes });
            }
            is_new
        });
        if is_new != Some(true) || function_words.is_empty() {
            return Ok(());
        }
        let mut contents = vec![0; bytes as usize];
        // SAFETY: as the caller promises.
        unsafe { self.tracker.runtime.read(module.context, address, &mut contents) }?;
        let words = function_words.iter().filter_map(|&at| contents.get(at..)?.first_chunk().copied());
        let functions = Vec::from_iter(words.map(u64::from_le_bytes).filter(|&it| it > u32::MAX.into()));
        self.tracker.functions_lie_at(&functions);
        self.modules.with(module.handle, |it| it.variables.functions.extend(functions));
        Ok(())
    }

    /// It makes no call to the driver.
    pub(super) fn forget_variables(&self, Variables { shared, functions, .. }: Variables) {
        shared.iter().for_each(|range| self.tracker.unpin_within(range));
        if !functions.is_empty() {
            self.tracker.functions_have_left(&functions);
        }
    }
}
