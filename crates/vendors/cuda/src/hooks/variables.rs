//! Modules' variables. One is recorded when the program asks where it lies, or else before the first launch from its module.

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use gpureel_capture::{Raw, Runtime};
use gpureel_format::Handle;

use super::cubin::Defined;
use super::{Context, Outcome, Tracer, lock};
use crate::driver::cu;
use crate::sys::driver::{CUlibrary, CUmodule};

const FUNCTION_ADDRESSES: &str = "relocatable code took the addresses of device functions, which lie elsewhere in a replay, \
                                  so any that reached the host or that a window saved is wrong";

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
        lock(&self.all).retain(|&(owner, _)| owner != library as usize);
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
        let tied = self
            .cubins
            .with(handle, |cubin| Some(Tied { handle, raw: cubin.raw? as CUmodule, context: cubin.context }));
        Ok(tied.flatten().ok_or("its module has been unloaded")?)
    }

    /// Loads the modules of the unplaced variables into the current context, if there is one, and records them.
    ///
    /// # Safety
    /// `context` is the current one, or 0.
    pub(super) unsafe fn place_variables(&self, context: Raw) -> Outcome {
        if context == 0 || !self.unplaced.any() {
            return Ok(());
        }
        // Other threads' work waits for this lock, which no callback of the driver's own takes.
        let mut all = lock(&self.unplaced.all);
        // SAFETY: the context is current. The libraries have not been unloaded, and define these names.
        let placed = all.drain(..).try_for_each(|(library, name)| unsafe {
            let context = self.capture.contexts.find(context)?;
            let raw = self
                .capture
                .runtime
                .within(context, || cu!(self.driver, cuLibraryGetModule(_, library as CUlibrary)))?;
            let module = self.module(context, raw, name.to_bytes())?;
            self.describe_variables(module)?;
            self.variable_asked_for(module, &name)
        });
        self.unplaced.any.store(false, Ordering::Release);
        placed
    }

    /// Records the variables that a module's kernels could change, unless that has been done.
    ///
    /// # Safety
    /// The module is live.
    pub(super) unsafe fn describe_variables(&self, module: Handle) -> Outcome {
        let unrecorded = self.cubins.with(module, |cubin| {
            let was_recorded = std::mem::replace(&mut cubin.has_variables_recorded, true);
            (!was_recorded).then(|| (cubin.symbols.variables.clone(), cubin.symbols.has_function_addresses))
        });
        let Some((variables, has_function_addresses)) = unrecorded.flatten() else { return Ok(()) };
        if has_function_addresses {
            self.session.doubt(FUNCTION_ADDRESSES);
        }
        let module = self.tied(module)?;
        for Defined { name, function_words, .. } in &variables {
            // SAFETY: the module is live. The driver need not know every symbol.
            if let Ok(range) = unsafe { self.locate(module, name) } {
                // SAFETY: the driver has just said where it lies.
                unsafe { self.record_variable(module, name, range, function_words) }?;
            }
        }
        Ok(())
    }

    /// Records a variable whose address the program has asked for. The host can now reach a `__managed__` one.
    ///
    /// # Safety
    /// The module is live, and defines this variable.
    pub(super) unsafe fn variable_asked_for(&self, module: Handle, name: &CStr) -> Outcome {
        let defined = self.cubins.with(module, |cubin| {
            let variable = cubin.symbols.variables.iter().find(|variable| *variable.name == *name)?;
            Some((variable.is_managed, variable.function_words.clone()))
        });
        let (is_managed, function_words) = defined.flatten().unwrap_or_default();
        let module = self.tied(module)?;
        // SAFETY: the module is live, and the variable lies where the driver says until the module is unloaded.
        unsafe {
            let range = self.locate(module, name)?;
            self.record_variable(module, name, range.clone(), &function_words)?;
            if is_managed {
                self.capture.modules.share_variable(module.handle, range)?;
            }
        }
        Ok(())
    }

    /// Asks the driver where a variable lies.
    ///
    /// # Safety
    /// The module is live.
    unsafe fn locate(&self, module: Tied, name: &CStr) -> Outcome<Range<u64>> {
        let mut bytes = 0;
        // SAFETY: the module is live, and the other pointers are to the outputs and a C string.
        let ask = || unsafe {
            cu!(self.driver, cuModuleGetGlobal_v2(_, &raw mut bytes, module.raw, name.as_ptr()))
        };
        let address = self.capture.runtime.within(module.context, ask)?;
        Ok(address..address + bytes as u64)
    }

    /// Records a variable, and notes the addresses of functions that the loader has put at the offsets `function_words`.
    /// The CUDA runtime asks for a variable's address again before each copy to it, and it is recorded once.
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
        let is_new = self.capture.modules.add_variable(module.handle, name.to_bytes(), range.clone());
        if !is_new || function_words.is_empty() {
            return Ok(());
        }
        let mut contents = vec![0; (range.end - range.start) as usize];
        // SAFETY: the range is a variable of a live module, none of whose kernels has run yet.
        unsafe { self.capture.runtime.read(module.context, range.start, &mut contents) }?;
        let words =
            function_words.iter().filter_map(|&offset| contents.get(offset..)?.first_chunk().copied());
        // A smaller word is an offset within the module's code, which is the same in a replay.
        let addresses = Vec::from_iter(words.map(u64::from_le_bytes).filter(|&word| word > u32::MAX.into()));
        self.capture.modules.note_function_addresses(module.handle, &addresses);
        Ok(())
    }
}
