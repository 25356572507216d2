//! Kernels: their names, modules, parameters and attributes.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use gpureel_format::op::Parameter;
use gpureel_format::{Handle, Text};

use super::{Context, Handles, Obstacle, Outcome, Tracer};
use crate::driver::{Result, c_bytes, cu};
use crate::sys::driver::*;

/// The attributes that a program can set, each with a value that needs no operation.
const ATTRIBUTES: [(CUfunction_attribute, i32); 8] = [
    (CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE, 0),
    (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, -1),
    (CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1),
    (CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 0),
    (CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 0),
    (CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, 0),
    (CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, 0),
    (CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 0),
];

#[derive(Default)]
pub struct Functions {
    /// By context, and by the `CUfunction` or `CUkernel` that launches pass.
    known: Handles<(Handle, usize), Function>,
    /// The last value that the program set, by handle and attribute.
    last_set: Handles<(usize, CUfunction_attribute), i32>,
    /// Counts changes of any attribute. One kernel has several handles, so the driver is asked what
    /// changed, at the kernel's next launch.
    changes: AtomicU64,
}

/// A kernel that has been launched.
#[derive(Clone, Copy)]
pub struct Function {
    pub name: Text,
    /// What a capture needs besides. It is never freed, so that a launch need not count references.
    pub code: Option<&'static Code>,
}

/// What a capture knows of a kernel in one context.
pub struct Code {
    pub function: gpureel_capture::Function,
    context: &'static Context,
    /// Its `CUfunction`.
    raw: usize,
    /// The last recorded value of each of the [`ATTRIBUTES`].
    attributes: [AtomicI32; ATTRIBUTES.len()],
    /// [`Functions::changes`] when they were last asked for.
    attributes_as_of: AtomicU64,
}

impl Functions {
    /// Forgets the kernels of a module, or all of them if it is not known. Their handles may be reused.
    pub fn forget(&self, module: Option<Handle>) {
        let stays = |code: &Code| module.is_some_and(|module| module != code.function.module);
        self.known.retain(|function| function.code.is_some_and(stays));
        self.last_set.retain(|_| false);
        super::recent::forget();
    }

    /// What a capture knows of a kernel that has been launched in a context.
    #[inline]
    pub fn code_of(&self, context: &Context, raw: CUfunction) -> Option<&'static Code> {
        self.known.get((context.handle, raw as usize))?.code
    }

    /// Libraries set the same value again before each launch, which is no change.
    pub fn attribute_set(&self, function: CUfunction, attribute: CUfunction_attribute, value: i32) {
        let last_set = &self.last_set;
        let key = (function as usize, attribute);
        if last_set.get(key) != Some(value) {
            last_set.insert(key, value);
            self.changes.fetch_add(1, Ordering::Release);
        }
    }
}

impl Tracer {
    /// The kernel that a launch passed as `raw`.
    ///
    /// # Safety
    /// A launch of `raw` in `context` has just succeeded, and `symbol` is null or its name.
    pub(super) unsafe fn function(
        &self,
        context: &'static Context,
        raw: CUfunction,
        symbol: *const std::ffi::c_char,
    ) -> Function {
        let known = &self.functions.known;
        let key = (context.handle, raw as usize);
        known.get(key).unwrap_or_else(|| {
            // SAFETY: the launch has succeeded, so the kernel is live and `symbol` is null or a C string.
            let (name, code) = unsafe {
                let name = self.session.intern(c_bytes(symbol));
                (name, self.session.wants_ops().then(|| self.describe_code(context, raw)).transpose())
            };
            let code = code.inspect_err(|Obstacle(reason)| self.session.obstacle(reason)).ok().flatten();
            known.get_or_insert(key, Function { name, code: code.map(|code| &*Box::leak(Box::new(code))) })
        })
    }

    /// Most launches pass a `CUkernel`, which belongs to no context, where the API says `CUfunction`.
    ///
    /// # Safety
    /// `raw` is a live function or kernel.
    pub(super) unsafe fn as_function(&self, raw: CUfunction) -> Result<CUfunction> {
        // SAFETY: the driver tells a function from a kernel, and refuses the one that a call is not for.
        unsafe {
            match cu!(self.driver, cuFuncGetName(_, raw)) {
                Ok(_) => Ok(raw),
                Err(_) => cu!(self.driver, cuKernelGetFunction(_, raw.cast())),
            }
        }
    }

    /// # Safety
    /// The program is passing `raw` to the driver as a function or a kernel.
    #[cold]
    pub(super) unsafe fn parameters_of(&self, raw: CUfunction) -> Result<Vec<Parameter>> {
        // SAFETY: the driver tells a function from a kernel, and refuses the one that a call is not for.
        unsafe {
            let is_function = cu!(self.driver, cuFuncGetName(_, raw)).is_ok();
            // Asking for one too many is the only way to count them.
            let parameters = (0..).map_while(|index| {
                let (mut offset, mut bytes) = (0, 0);
                let asked = match is_function {
                    true => cu!(self.driver, cuFuncGetParamInfo(raw, index, &raw mut offset, &raw mut bytes)),
                    false => cu!(
                        self.driver,
                        cuKernelGetParamInfo(raw.cast(), index, &raw mut offset, &raw mut bytes)
                    ),
                };
                match asked {
                    Err(error) if error.code == CUDA_ERROR_INVALID_VALUE => None,
                    asked => Some(asked.map(|()| Parameter { offset: offset as u32, bytes: bytes as u32 })),
                }
            });
            parameters.collect()
        }
    }

    /// # Safety
    /// `raw` is a live function or kernel.
    #[cold]
    unsafe fn describe_code(&self, context: &'static Context, raw: CUfunction) -> Outcome<Code> {
        // SAFETY: the handle is live, and so is the module that the driver gives for it. A name lasts as long as its module.
        let (function, name, module, parameters) = unsafe {
            let function = self.capture.runtime.within(context, || self.as_function(raw))?;
            let name = c_bytes(cu!(self.driver, cuFuncGetName(_, function))?);
            let module = self.module(context, cu!(self.driver, cuFuncGetModule(_, function))?, name)?;
            (function, name, module, self.parameters_of(function)?)
        };
        // SAFETY: the kernel is live, and so is its module.
        unsafe { self.describe_variables(module) }?;
        let code = Code {
            function: self.capture.modules.add_function(module, name, parameters),
            context,
            raw: function as usize,
            attributes: ATTRIBUTES.map(|(_, usual)| AtomicI32::new(usual)),
            attributes_as_of: AtomicU64::new(u64::MAX),
        };
        self.record_changed_attributes(&code);
        Ok(code)
    }

    /// Refuses a launch that gets data from other ranks. The obstacle's subject is the kernel.
    ///
    /// # Safety
    /// The kernel is live.
    #[inline]
    pub(super) unsafe fn refuse_collective(&self, code: &Code, arguments: &[u8]) -> Outcome {
        if !code.function.is_collective {
            return Ok(());
        }
        // SAFETY: a live kernel's context is live.
        unsafe { self.capture.launches.refuse_other_ranks(code.context, arguments) }
    }

    /// Records each attribute that has changed since the kernel's last launch.
    #[inline]
    pub(super) fn record_changed_attributes(&self, code: &Code) {
        let changes = self.functions.changes.load(Ordering::Acquire);
        if code.attributes_as_of.load(Ordering::Acquire) == changes {
            return;
        }
        for ((attribute, _), recorded) in ATTRIBUTES.into_iter().zip(&code.attributes) {
            // SAFETY: the kernel is being launched, so it is live. An older driver lacks some attributes.
            let value = unsafe { cu!(self.driver, cuFuncGetAttribute(_, attribute, code.raw as CUfunction)) };
            if let Some(value) = value.ok().filter(|&value| value != recorded.load(Ordering::Acquire)) {
                self.capture.modules.set_attribute(&code.function, attribute, value.into());
                recorded.store(value, Ordering::Release);
            }
        }
        code.attributes_as_of.store(changes, Ordering::Release);
    }
}
