//! Code.
//!
//! CUPTI hands over each cubin as it is loaded, but not the `CUmodule` that it becomes, and names repeat
//! across modules. The two are tied when a call that concerns one module loads exactly one cubin. Failing
//! that, as when a new context loads many, they are matched by the names that they define.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::Mutex;

use foldhash::HashMap;
use gpureel_format::op::{LoadModule, UnloadModule};
use gpureel_format::{Handle, Payload};

use super::cubin::{Symbols, hash};
use super::dispatch::Invocation;
use super::variables::Variables;
use super::{Context, Obstacle, Outcome, Tracer, lock};
use crate::calls::request::CodeRequest;
use crate::driver::{Result, c_bytes, cu};
use crate::sys::cupti::CUpti_ModuleResourceData;
use crate::sys::driver::*;

/// A context's address, and CUPTI's id of a module in it.
type Key = (usize, u32);

#[derive(Default)]
pub struct Modules(Mutex<HashMap<Key, Module>>);

pub struct Module {
    handle: Handle,
    pub context: &'static Context,
    pub symbols: Symbols,
    /// Its `CUmodule`, once that is known.
    pub raw: Option<usize>,
    pub variables: Variables,
}

impl Modules {
    /// Removes the modules of the contexts that have ended, and gives their variables.
    pub fn forget_ended(&self) -> Vec<Variables> {
        lock(&self.0).extract_if(|_, module| module.context.has_ended()).map(|it| it.1.variables).collect()
    }

    /// `change` may not call the driver.
    pub fn with<T>(&self, handle: Handle, change: impl FnOnce(&mut Module) -> T) -> Option<T> {
        lock(&self.0).values_mut().find(|module| module.handle == handle).map(change)
    }

    /// Finds the cubin that `raw` became, or else says how many `fit`.
    fn tie(
        &self,
        context: &Context,
        raw: CUmodule,
        fit: impl Fn(&Symbols) -> bool,
    ) -> std::result::Result<Handle, usize> {
        let mut modules = lock(&self.0);
        if let Some(module) = modules.values().find(|module| module.raw == Some(raw as usize)) {
            return Ok(module.handle);
        }
        let free = modules.values_mut().filter(|it| it.raw.is_none() && it.context.handle == context.handle);
        match &mut free.filter(|module| fit(&module.symbols)).collect::<Vec<_>>()[..] {
            [only] => {
                only.raw = Some(raw as usize);
                Ok(only.handle)
            }
            others => Err(others.len()),
        }
    }
}

#[derive(Clone, Copy)]
enum Loads {
    None,
    One(Key),
    Several,
}

thread_local! {
    /// What the call in progress has loaded.
    static RECENT: Cell<Loads> = const { Cell::new(Loads::None) };
}

impl Tracer {
    #[inline]
    pub(super) fn forget_recent_loads(&self) {
        RECENT.set(Loads::None);
    }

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
        // SAFETY: as the caller promises.
        let (context, cubin) = unsafe {
            (
                self.tracker.context(context as usize)?,
                std::slice::from_raw_parts(data.pCubin.cast(), data.cubinSize),
            )
        };
        let (key, handle) = ((context.raw, data.moduleId), self.session.next_handle());
        self.session.op(LoadModule {
            order: self.session.next_order(),
            context: context.handle,
            module: handle,
            image: Payload::Inline(cubin),
        });
        let module = Module {
            handle,
            context,
            symbols: Symbols::of(cubin),
            raw: None,
            variables: Variables::default(),
        };
        lock(&self.modules.0).insert(key, module);
        RECENT.set(if matches!(RECENT.get(), Loads::None) { Loads::One(key) } else { Loads::Several });
        Ok(())
    }

    pub(super) fn module_unloading(&self, context: CUcontext, data: &CUpti_ModuleResourceData) {
        let module = lock(&self.modules.0).remove(&(context as usize, data.moduleId));
        self.functions.forget(module.as_ref().map(|it| it.handle));
        if let Some(Module { handle: module, variables, .. }) = module {
            self.forget_variables(variables);
            self.session.op(UnloadModule { order: self.session.next_order(), module });
        }
    }

    /// If the call in progress loaded exactly one cubin, ties it to the module that the call concerns.
    fn tie_recent_load(&self, concerned: impl FnOnce() -> Result<CUmodule>) {
        if let Loads::One(key) = RECENT.replace(Loads::None)
            && let Ok(raw) = concerned()
        {
            let mut modules = lock(&self.modules.0);
            if modules.values().all(|module| module.raw != Some(raw as usize))
                && let Some(module) = modules.get_mut(&key)
            {
                module.raw = Some(raw as usize);
            }
        }
    }

    /// The recorded module that `raw` is, given that it defines `name`.
    ///
    /// # Safety
    /// `raw` is a live module of `context`.
    pub(super) unsafe fn module(&self, context: &Context, raw: CUmodule, name: &[u8]) -> Outcome<Handle> {
        self.tie_recent_load(|| Ok(raw));
        let found = match self.modules.tie(context, raw, |symbols| symbols.names.contains(&hash(name))) {
            Err(2..) => {
                // SAFETY: as the caller promises.
                let kernels = unsafe { self.kernels_of(raw) }?;
                self.modules.tie(context, raw, |symbols| {
                    symbols.kernels == kernels.len()
                        && kernels.iter().chain([&hash(name)]).all(|it| symbols.names.contains(it))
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
        let modules = lock(&self.modules.0);
        if let Some(tied) = modules.values().find(|known| known.raw == Some(module)) {
            return Ok(Some(tied.context));
        }
        let may_be_its = |known: &&Module| known.raw.is_none() && known.symbols.names.contains(&hash(name));
        let mut contexts = modules.values().filter(may_be_its).map(|known| known.context);
        let first = contexts.next();
        if first.is_some_and(|first| contexts.any(|other| other.handle != first.handle)) {
            let name = String::from_utf8_lossy(name);
            return Err(Obstacle(format!(
                "several contexts have loaded {name}, and its node's cannot be told; try CUDA_MODULE_LOADING=LAZY"
            )));
        }
        Ok(first)
    }

    /// # Safety
    /// `raw` is a live module.
    unsafe fn kernels_of(&self, raw: CUmodule) -> Result<Vec<u64>> {
        // SAFETY: as the caller promises; the array has the length that is passed.
        unsafe {
            let count = cu!(self.driver, cuModuleGetFunctionCount(_, raw))?;
            let mut functions = vec![std::ptr::null_mut(); count as usize];
            if count > 0 {
                cu!(self.driver, cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, raw))?;
            }
            functions
                .into_iter()
                .map(|it| Ok(hash(c_bytes(cu!(self.driver, cuFuncGetName(_, it))?))))
                .collect()
        }
    }

    /// # Safety
    /// The call has just succeeded.
    pub(super) unsafe fn after_code(&self, call: &Invocation<'_>, request: CodeRequest) -> Outcome {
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
                    self.place_variables(call.caller.context)?;
                }
                CodeRequest::Unload(library) => self.unplaced.forget(library),
                CodeRequest::GetVariable { module, library, name } => {
                    let raw = if module.is_null() {
                        cu!(self.driver, cuLibraryGetModule(_, library))?
                    } else {
                        module
                    };
                    let module =
                        self.module(self.tracker.context(call.caller.context)?, raw, c_bytes(name))?;
                    self.variable_asked_for(module, CStr::from_ptr(name))?;
                }
            }
        }
        Ok(())
    }
}
