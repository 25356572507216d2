//! Code: modules, with their kernels and variables. A vendor's hooks find each in their own way, and report it here.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use gpureel_format::op::{self, FunctionAttribute, LoadModule, Parameter, UnloadModule, Variable};
use gpureel_format::{Handle, Payload, SpecialKernel};
use gpureel_session::Session;

use crate::results::StoredResults;
use crate::{Context, HostMemory, Outcome, Runtime, lock};

/// A kernel, as launches refer to it.
pub struct Function {
    /// What operations call it.
    pub handle: Handle,
    /// Its module.
    pub module: Handle,
    /// Where each parameter lies in a launch's arguments.
    pub parameters: Vec<Parameter>,
    /// The length of a launch's arguments.
    pub argument_bytes: usize,
    /// Whether it is one of NCCL's or RCCL's, which exchange data with other ranks.
    pub is_collective: bool,
}

/// What has been recorded of one module.
struct Module {
    context: &'static Context,
    /// Where its machine code lies, if the vendor tells.
    machine_code: Option<Range<u64>>,
    /// The addresses of functions that the loader has put in its variables.
    function_addresses: Vec<u64>,
    variable_addresses: HashSet<u64>,
    /// The `__managed__` variables that the host can reach.
    managed_variables: HashSet<Range<u64>>,
}

/// The modules that are loaded. Nothing here calls the runtime with the lock held, so it may be used in any callback.
pub struct Modules<R> {
    session: &'static Session,
    host: Arc<HostMemory<R>>,
    results: Arc<StoredResults<R>>,
    loaded: Mutex<HashMap<Handle, Module>>,
}

impl<R: Runtime> Modules<R> {
    pub(crate) fn new(
        session: &'static Session,
        host: &Arc<HostMemory<R>>,
        results: &Arc<StoredResults<R>>,
    ) -> Self {
        Modules { session, host: host.clone(), results: results.clone(), loaded: Mutex::default() }
    }

    /// Records a module that has been loaded, and gives its handle. `image` is its code for the context's GPU.
    pub fn load(&self, context: &'static Context, image: &[u8]) -> Handle {
        let handle = self.session.next_handle();
        self.results.add_module(handle, image);
        let (order, image) = (self.session.next_order(), Payload::Inline(image));
        self.session.op(LoadModule { order, context: context.handle, module: handle, image });
        let module = Module {
            context,
            machine_code: None,
            function_addresses: Vec::new(),
            variable_addresses: HashSet::default(),
            managed_variables: HashSet::default(),
        };
        lock(&self.loaded).insert(handle, module);
        handle
    }

    /// Records a module that is about to be unloaded.
    pub fn unload(&self, handle: Handle) {
        let Some(module) = lock(&self.loaded).remove(&handle) else { return };
        self.forget_addresses(module);
        self.results.remove_module(handle);
        self.session.op(UnloadModule { order: self.session.next_order(), module: handle });
    }

    /// Forgets the modules of the contexts that have ended.
    pub(crate) fn forget_ended(&self) {
        let ended = Vec::from_iter(lock(&self.loaded).extract_if(|_, module| module.context.has_ended()));
        for (handle, module) in ended {
            self.results.remove_module(handle);
            self.forget_addresses(module);
        }
    }

    fn forget_addresses(&self, module: Module) {
        for range in &module.managed_variables {
            self.host.forget_buffers_within(range);
        }
        if module.machine_code.is_some() || !module.function_addresses.is_empty() {
            self.host.remove_code(module.machine_code, &module.function_addresses);
        }
    }

    /// Records one of a module's kernels, by its mangled name.
    pub fn add_function(&self, module: Handle, name: &[u8], parameters: Vec<Parameter>) -> Function {
        let handle = self.session.next_handle();
        self.session.op(op::Function {
            order: self.session.next_order(),
            function: handle,
            module,
            name: self.session.intern(name),
            parameters: &Parameter::encode(&parameters),
        });
        self.results.add_kernel(handle, module, name);
        let argument_bytes = parameters.iter().map(|parameter| parameter.range().end).max().unwrap_or(0);
        Function {
            handle,
            module,
            parameters,
            argument_bytes,
            is_collective: SpecialKernel::Collective.matches(name),
        }
    }

    /// Records a new value of one of the vendor's attributes of a kernel.
    pub fn set_attribute(&self, function: &Function, attribute: u32, value: i64) {
        self.session.op(FunctionAttribute {
            order: self.session.next_order(),
            function: function.handle,
            attribute,
            value,
        });
    }

    /// Records where one of a module's variables lies, unless that has been done. Gives whether it is new.
    pub fn add_variable(&self, module: Handle, name: &[u8], range: Range<u64>) -> bool {
        let mut loaded = lock(&self.loaded);
        let is_new =
            loaded.get_mut(&module).is_some_and(|module| module.variable_addresses.insert(range.start));
        // The lock is still held, so no other thread can use the variable before it has its order.
        if is_new {
            self.results.add_variable(module, range.start);
            let (order, name) = (self.session.next_order(), self.session.intern(name));
            self.session.op(Variable {
                order,
                module,
                name,
                address: range.start,
                bytes: range.end - range.start,
            });
        }
        is_new
    }

    /// Follows a recorded variable as memory that the host writes too, unless that is being done.
    ///
    /// # Safety
    /// It is a `__managed__` variable, and the host can read it until the module is unloaded or its context ends.
    pub unsafe fn share_variable(&self, module: Handle, range: Range<u64>) -> Outcome {
        let mut loaded = lock(&self.loaded);
        let Some(module) = loaded.get_mut(&module) else { return Ok(()) };
        if !module.managed_variables.insert(range.clone()) {
            return Ok(());
        }
        let context = module.context;
        drop(loaded);
        // SAFETY: `forget_addresses` stops the reading when the module or its context ends.
        unsafe { self.host.add_variable(context, range) }
    }

    /// Notes where a module's machine code lies. A replay puts it elsewhere, so no address in it may pass through the host.
    pub fn note_machine_code(&self, module: Handle, range: Range<u64>) {
        self.host.add_code(Some(range.clone()), &[]);
        if let Some(module) = lock(&self.loaded).get_mut(&module) {
            module.machine_code = Some(range);
        }
    }

    /// Notes the addresses of single functions of a module, for a vendor that does not tell where all of its code lies.
    pub fn note_function_addresses(&self, module: Handle, addresses: &[u64]) {
        self.host.add_code(None, addresses);
        if let Some(module) = lock(&self.loaded).get_mut(&module) {
            module.function_addresses.extend(addresses);
        }
    }
}
