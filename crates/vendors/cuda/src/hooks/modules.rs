//! Code.
//!
//! CUPTI hands over each cubin as it is loaded, but not the `CUmodule` that it becomes, and names repeat
//! across modules. The two are tied when a call that concerns one module loads exactly one cubin. Failing
//! that, as when a new context loads many, they are matched by the names that they define.

use std::ffi::CStr;
use std::sync::Mutex;

use foldhash::HashMap;
use gpureel_capture::Caller;
use gpureel_format::Handle;

use super::cubin::{Symbols, hash};
use super::{Context, Obstacle, Outcome, Tracer, lock, thread};
use crate::calls::request::CodeRequest;
use crate::driver::{Result, c_bytes, cu};
use crate::sys::cupti::CUpti_ModuleResourceData;
use crate::sys::driver::*;

/// A context's address, and CUPTI's id of a module in it.
type Key = (usize, u32);

/// The cubins that are loaded.
#[derive(Default)]
pub struct Cubins(Mutex<HashMap<Key, Cubin>>);

pub struct Cubin {
    /// What operations call its module.
    handle: Handle,
    pub context: &'static Context,
    pub symbols: Symbols,
    /// Its `CUmodule`, once that is known.
    pub raw: Option<usize>,
    /// Whether all the variables that its kernels could change have been recorded.
    pub has_variables_recorded: bool,
}

impl Cubins {
    /// Forgets the cubins of the contexts that have ended.
    pub fn forget_ended(&self) {
        lock(&self.0).retain(|_, cubin| !cubin.context.has_ended());
    }

    /// Gives `change` the cubin of a module, if that is still loaded. `change` may not call the driver.
    pub fn with<T>(&self, module: Handle, change: impl FnOnce(&mut Cubin) -> T) -> Option<T> {
        lock(&self.0).values_mut().find(|cubin| cubin.handle == module).map(change)
    }

    /// Gives the module of the cubin that `raw` became: the one that is tied to it, or else the only untied one of the
    /// context that `fits`, which is then tied. The error is the number that fit.
    fn tie(
        &self,
        context: &Context,
        raw: CUmodule,
        fits: impl Fn(&Symbols) -> bool,
    ) -> std::result::Result<Handle, usize> {
        let mut cubins = lock(&self.0);
        if let Some(tied) = cubins.values().find(|cubin| cubin.raw == Some(raw as usize)) {
            return Ok(tied.handle);
        }
        let untied =
            cubins.values_mut().filter(|cubin| cubin.raw.is_none() && cubin.context.handle == context.handle);
        match &mut untied.filter(|cubin| fits(&cubin.symbols)).collect::<Vec<_>>()[..] {
            [only] => {
                only.raw = Some(raw as usize);
                Ok(only.handle)
            }
            others => Err(others.len()),
        }
    }
}

/// The cubins that one call has loaded.
#[derive(Clone, Copy)]
pub enum Loads {
    None,
    One(Key),
    Several,
}

impl Tracer {
    /// # Safety
    /// These are the data of CUPTI's callback.
    pub(super) unsafe fn module_loaded(
        &self,
        context: CUcontext,
        data: &CUpti_ModuleResourceData,
    ) -> Outcome {
        if !self.session.wants_ops() {
            return Ok(());
        }
        if data.pCubin.is_null() {
            return Err("the driver did not show its code".into());
        }
        // SAFETY: CUPTI passes a live context, and the cubin's bytes, which last for the callback.
        let (context, image) = unsafe {
            (
                self.capture.contexts.find(context as usize)?,
                std::slice::from_raw_parts(data.pCubin.cast(), data.cubinSize),
            )
        };
        let handle = self.capture.modules.load(context, image);
        let key = (context.raw, data.moduleId);
        let cubin =
            Cubin { handle, context, symbols: Symbols::of(image), raw: None, has_variables_recorded: false };
        lock(&self.cubins.0).insert(key, cubin);
        thread::with(|thread| {
            thread
                .loads
                .update(|loads| if matches!(loads, Loads::None) { Loads::One(key) } else { Loads::Several })
        });
        Ok(())
    }

    pub(super) fn module_unloading(&self, context: CUcontext, data: &CUpti_ModuleResourceData) {
        let module =
            lock(&self.cubins.0).remove(&(context as usize, data.moduleId)).map(|cubin| cubin.handle);
        self.functions.forget(module);
        if let Some(module) = module {
            self.capture.modules.unload(module);
        }
    }

    /// If the call in progress loaded exactly one cubin, ties it to the module that the call concerns.
    fn tie_recent_load(&self, concerned: impl FnOnce() -> Result<CUmodule>) {
        if let Loads::One(key) = thread::with(|thread| thread.loads.replace(Loads::None))
            && let Ok(raw) = concerned()
        {
            let mut cubins = lock(&self.cubins.0);
            if cubins.values().all(|cubin| cubin.raw != Some(raw as usize))
                && let Some(cubin) = cubins.get_mut(&key)
            {
                cubin.raw = Some(raw as usize);
            }
        }
    }

    /// The recorded module that `raw` is, given that it defines `name`.
    ///
    /// # Safety
    /// `raw` is a live module of `context`.
    pub(super) unsafe fn module(&self, context: &Context, raw: CUmodule, name: &[u8]) -> Outcome<Handle> {
        self.tie_recent_load(|| Ok(raw));
        let found = match self.cubins.tie(context, raw, |symbols| symbols.names.contains(&hash(name))) {
            Err(2..) => {
                // SAFETY: the module is live.
                let kernels = unsafe { self.kernels_of(raw) }?;
                self.cubins.tie(context, raw, |symbols| {
                    symbols.kernels == kernels.len()
                        && kernels.iter().chain([&hash(name)]).all(|name| symbols.names.contains(name))
                })
            }
            found => found,
        };
        found.map_err(|count| {
            let name = String::from_utf8_lossy(name);
            Obstacle(match count {
                0 => format!("the code that defines {name} was not seen to load"),
                _ => format!(
                    "{count} modules that cannot be told apart define {name}; try CUDA_MODULE_LOADING=LAZY"
                ),
            })
        })
    }

    /// The context that a `CUfunction` belongs to, which need not be the current one. A `CUkernel` has none.
    ///
    /// # Safety
    /// `raw` is a live function or kernel.
    pub(super) unsafe fn context_of_function(&self, raw: CUfunction) -> Outcome<Option<&'static Context>> {
        // SAFETY: the handle is live, and the driver refuses a kernel. A name lasts as long as its module.
        let (name, module) = unsafe {
            let Ok(name) = cu!(self.driver, cuFuncGetName(_, raw)) else { return Ok(None) };
            let module: CUmodule = cu!(self.driver, cuFuncGetModule(_, raw))?;
            (c_bytes(name), module as usize)
        };
        let cubins = lock(&self.cubins.0);
        if let Some(tied) = cubins.values().find(|known| known.raw == Some(module)) {
            return Ok(Some(tied.context));
        }
        let may_be_its = |known: &&Cubin| known.raw.is_none() && known.symbols.names.contains(&hash(name));
        let mut contexts = cubins.values().filter(may_be_its).map(|known| known.context);
        let first = contexts.next();
        if first.is_some_and(|first| contexts.any(|other| other.handle != first.handle)) {
            let name = String::from_utf8_lossy(name);
            return Err(Obstacle(format!(
                "several contexts have loaded {name}, and its node's cannot be told; try CUDA_MODULE_LOADING=LAZY"
            )));
        }
        Ok(first)
    }

    /// The hashes of the names of a module's kernels.
    ///
    /// # Safety
    /// `raw` is a live module.
    unsafe fn kernels_of(&self, raw: CUmodule) -> Result<Vec<u64>> {
        // SAFETY: the module is live, and the array has the length that is passed.
        unsafe {
            let count = cu!(self.driver, cuModuleGetFunctionCount(_, raw))?;
            let mut functions = vec![std::ptr::null_mut(); count as usize];
            if count > 0 {
                cu!(self.driver, cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, raw))?;
            }
            functions
                .into_iter()
                .map(|function| Ok(hash(c_bytes(cu!(self.driver, cuFuncGetName(_, function))?))))
                .collect()
        }
    }

    /// # Safety
    /// The call has just succeeded.
    pub(super) unsafe fn complete_code(&self, caller: Caller, request: CodeRequest) -> Outcome {
        if !self.session.wants_ops() {
            return Ok(());
        }
        // SAFETY: the call has accepted its handles and names, and written its outputs.
        unsafe {
            let module_of = |function| cu!(self.driver, cuFuncGetModule(_, self.as_function(function)?));
            match request {
                CodeRequest::GetModule(module) => self.tie_recent_load(|| Ok(*module)),
                CodeRequest::GetLibrary(library) => {
                    self.tie_recent_load(|| cu!(self.driver, cuLibraryGetModule(_, *library)))
                }
                CodeRequest::GetFunction(function) => self.tie_recent_load(|| module_of(*function)),
                CodeRequest::SetAttribute { function, attribute, value } => {
                    self.tie_recent_load(|| module_of(function));
                    self.functions.attribute_set(function, attribute, value);
                }
                CodeRequest::GetManaged { library, name } => {
                    self.unplaced.add(library, CStr::from_ptr(name));
                    self.place_variables(caller.context)?;
                }
                CodeRequest::Unload(library) => self.unplaced.forget(library),
                CodeRequest::GetVariable { module, library, name } => {
                    let raw = if module.is_null() {
                        cu!(self.driver, cuLibraryGetModule(_, library))?
                    } else {
                        module
                    };
                    let module =
                        self.module(self.capture.contexts.find(caller.context)?, raw, c_bytes(name))?;
                    self.variable_asked_for(module, CStr::from_ptr(name))?;
                }
            }
        }
        Ok(())
    }
}
