//! Code objects, as HSA loads them.
//!
//! By then HIP has chosen this GPU's code from a fat binary and decompressed it, or hiprtc has compiled it, so
//! no container has to be understood.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use gpureel_capture::{FROM_OTHER_RANKS, Outcome, is_collective, lock};
use gpureel_format::event::Memory;
use gpureel_format::op::{Function, LoadModule, Parameter, UnloadModule, Variable};
use gpureel_format::{DeviceId, Handle, Payload, Text};
use gpureel_session::Handles;

use super::Tracer;
use super::memtrace::{Image, Instrumented};
use super::metadata::{self, Description};
use crate::MANAGED_SUFFIX;
use crate::api::{Hsa, Raw, Status, output};

/// How the names of the runtime's own kernels start.
pub const RUNTIME_KERNEL: &str = gpureel_format::ROCM_RUNTIME_PREFIX;

/// Attributes of a symbol, and values of the first.
const TYPE: u32 = 0;
const NAME_LENGTH: u32 = 1;
const NAME: u32 = 2;
const VARIABLE_SIZE: u32 = 9;
const VARIABLE_ADDRESS: u32 = 21;
const KERNEL_OBJECT: u32 = 22;
const VARIABLE: u32 = 0;
const KERNEL: u32 = 1;

#[derive(Default)]
pub struct Code {
    /// The address and length of each reader's image.
    pub readers: Handles<Raw, (usize, usize)>,
    executables: Mutex<HashMap<Raw, Vec<Module>>>,
    /// Kernels that have been dispatched, by their descriptors' addresses.
    dispatched: Handles<u64, Arc<Kernel>>,
    loads: AtomicU64,
}

impl Code {
    /// How many executables have been frozen.
    pub fn loads(&self) -> u64 {
        self.loads.load(Ordering::Acquire)
    }

    /// The name of each, by its address.
    pub fn variables(&self) -> HashMap<u64, String> {
        lock(&self.executables).values().flatten().flat_map(|it| it.variables.clone()).collect()
    }
}

/// One code object of an executable.
struct Module {
    agent: Raw,
    device: DeviceId,
    /// Set if a capture holds it.
    handle: Option<Handle>,
    /// By their symbols' names, until the executable is frozen.
    described: HashMap<String, Description>,
    kernels: HashMap<u64, Arc<Kernel>>,
    variables: HashMap<u64, String>,
    image: Option<Arc<Image>>,
    /// Where a capture's machine code lies: from one descriptor, and then in memory.
    from_descriptor: Option<(String, Range<i64>)>,
    code: Option<Range<u64>>,
}

pub struct Kernel {
    pub description: Description,
    pub executable: Raw,
    module: Option<Handle>,
    name: OnceLock<Text>,
    function: OnceLock<Handle>,
    /// For `memtrace`: its descriptor's symbol and its code object, and what has been made of them.
    pub code: Option<(String, Arc<Image>)>,
    pub instrumented: OnceLock<Result<Instrumented, String>>,
}

impl Tracer {
    /// # Safety
    /// HSA has just loaded the reader's image.
    pub(super) unsafe fn code_loaded(
        &self,
        executable: Raw,
        agent: Raw,
        device: DeviceId,
        reader: Raw,
    ) -> Outcome {
        // SAFETY: an image outlives its reader.
        let image = self
            .code
            .readers
            .get(reader)
            .map(|(start, len)| unsafe { std::slice::from_raw_parts(start as *const u8, len) });
        let described = image.and_then(metadata::kernels).unwrap_or_default();
        let is_the_runtimes =
            described.keys().any(|name| gpureel_format::SpecialKernel::RocmRuntime.matches(name));

        let mut handle = None;
        if let Some(image) = image.filter(|_| self.session.wants_ops() && !is_the_runtimes) {
            // SAFETY: a GPU's context is always live.
            let (context, module) =
                (unsafe { self.tracker.context(device.0 as Raw + 1) }?.handle, self.session.next_handle());
            self.session.op(LoadModule {
                order: self.session.next_order(),
                context,
                module,
                image: Payload::Inline(image),
            });
            handle = Some(module);
        }
        let from_descriptor = handle.and(image).and_then(metadata::code_from_descriptor);
        let (kernels, variables) = Default::default();
        let image = image.filter(|_| self.memtrace.is_some()).map(|it| Image::new(it, agent));
        let module = Module {
            agent,
            device,
            handle,
            described,
            kernels,
            variables,
            image,
            from_descriptor,
            code: None,
        };
        lock(&self.code.executables).entry(executable).or_default().push(module);
        Ok(())
    }

    /// Learns where an executable's kernels and variables lie.
    ///
    /// # Safety
    /// HSA has just frozen it.
    pub(super) unsafe fn code_frozen(&self, hsa: &Hsa, executable: Raw) {
        let Some(mut modules) = lock(&self.code.executables).remove(&executable) else { return };
        let mut pointers = Vec::new();
        for module in &mut modules {
            // SAFETY: as the caller promises.
            let symbols = unsafe { symbols(hsa, executable, module.agent) };
            let managed: HashMap<_, _> = symbols
                .iter()
                .filter_map(|it| Some((it.1.strip_suffix(MANAGED_SUFFIX)?.to_owned(), it.3)))
                .collect();
            for (kind, name, address, bytes) in symbols {
                if let Some((_, code)) = module.from_descriptor.take_if(|it| it.0 == name) {
                    let code = address.wrapping_add_signed(code.start)..address.wrapping_add_signed(code.end);
                    self.tracker.code_lies_at(module.code.insert(code).clone());
                }
                if kind == KERNEL {
                    let undescribed = || Description {
                        name: name.trim_end_matches(".kd").to_owned(),
                        ..Description::default()
                    };
                    let described = module.described.remove(&name);
                    let (held_in, description) =
                        (described.as_ref().and(module.handle), described.unwrap_or_else(undescribed));
                    let kernel = Kernel {
                        description,
                        executable,
                        module: held_in,
                        name: OnceLock::new(),
                        function: OnceLock::new(),
                        code: module.image.clone().map(|image| (name.clone(), image)),
                        instrumented: OnceLock::new(),
                    };
                    module.kernels.insert(address, Arc::new(kernel));
                } else if kind == VARIABLE
                    && bytes > 0
                    && !name.ends_with(MANAGED_SUFFIX)
                    && !module.variables.contains_key(&address)
                {
                    module.variables.insert(address, name.clone());
                    self.tracker.runtime.add_memory(
                        address..address + bytes,
                        Memory::Device,
                        Some(module.device),
                    );
                    let is_followed = module.handle.is_some() || self.memtrace.is_some();
                    pointers
                        .extend(managed.get(&name).filter(|_| is_followed).map(|&bytes| (address, bytes)));
                    if let Some(module) = module.handle {
                        let name = self.session.intern(name.as_bytes());
                        self.session.op(Variable {
                            order: self.session.next_order(),
                            module,
                            name,
                            address,
                            bytes,
                        });
                    }
                }
            }
        }
        lock(&self.code.executables).insert(executable, modules);
        pointers.into_iter().for_each(|(address, bytes)| self.managed.add(executable, address, bytes));
        self.code.loads.fetch_add(1, Ordering::Release);
    }

    pub(super) fn code_ending(&self, executable: Raw) {
        self.variables_ending(executable);
        let modules = lock(&self.code.executables).remove(&executable);
        self.code.dispatched.retain(|kernel| kernel.executable != executable);
        for module in modules.into_iter().flatten() {
            module.variables.keys().for_each(|&address| _ = self.tracker.runtime.forget_memory(address));
            module.code.into_iter().for_each(|code| self.tracker.code_has_left(code));
            if let Some(module) = module.handle {
                self.session.op(UnloadModule { order: self.session.next_order(), module });
            }
        }
    }

    /// The kernel whose descriptor lies at an address.
    #[inline]
    pub(super) fn kernel_at(&self, address: u64) -> Option<Arc<Kernel>> {
        self.code.dispatched.get(address).or_else(|| {
            let found = lock(&self.code.executables)
                .values()
                .flatten()
                .find_map(|it| it.kernels.get(&address).cloned())?;
            Some(self.code.dispatched.get_or_insert(address, found))
        })
    }

    /// Some kernel of this name. Any two have the same parameters, unless the program is perverse.
    pub(super) fn kernel_named(&self, name: &str) -> Option<Arc<Kernel>> {
        let is_it = |kernel: &Arc<Kernel>| kernel.description.name == name;
        self.code.dispatched.find(is_it).or_else(|| {
            lock(&self.code.executables)
                .values()
                .flatten()
                .flat_map(|it| it.kernels.values())
                .find(|it| is_it(it))
                .cloned()
        })
    }

    pub(super) fn name_of(&self, kernel: &Kernel) -> Text {
        *kernel.name.get_or_init(|| self.session.intern(kernel.description.name.as_bytes()))
    }

    /// What operations call a kernel.
    pub(super) fn function_of(&self, kernel: &Kernel) -> Outcome<Handle> {
        let module = kernel.module.ok_or("has code that was not seen to load")?;
        if kernel.function.get().is_none() && is_collective(kernel.description.name.as_bytes()) {
            return Err(FROM_OTHER_RANKS.into());
        }
        Ok(*kernel.function.get_or_init(|| {
            let (function, name) = (self.session.next_handle(), self.name_of(kernel));
            let parameters = &Parameter::encode(&kernel.description.parameters);
            self.session.op(Function {
                order: self.session.next_order(),
                function,
                module,
                name,
                parameters,
            });
            function
        }))
    }
}

/// The type, name, address and size of each symbol.
///
/// # Safety
/// The executable is frozen.
unsafe fn symbols(hsa: &Hsa, executable: Raw, agent: Raw) -> Vec<(u32, String, u64, u64)> {
    unsafe extern "C" fn visit(_: Raw, _: Raw, symbol: Raw, found: *mut c_void) -> Status {
        // SAFETY: `found` is the vector below.
        unsafe { (*found.cast::<Vec<Raw>>()).push(symbol) };
        0
    }
    let mut found = Vec::<Raw>::new();
    // SAFETY: as the caller promises. No number has more than 64 bits, and a name has its stated length.
    unsafe {
        hsa.hsa_executable_iterate_agent_symbols(executable, agent, visit, (&raw mut found).cast());
        let describe = |symbol| {
            let number = |it| {
                output::<u64>(|value| hsa.hsa_executable_symbol_get_info(symbol, it, value.cast()))
                    .unwrap_or(0)
            };
            let mut name = vec![0u8; number(NAME_LENGTH) as usize + 1];
            hsa.hsa_executable_symbol_get_info(symbol, NAME, name.as_mut_ptr().cast());
            let (kind, name) =
                (number(TYPE) as u32, String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned());
            match kind {
                VARIABLE => (kind, name, number(VARIABLE_ADDRESS), number(VARIABLE_SIZE)),
                _ => (kind, name, number(KERNEL_OBJECT), 0),
            }
        };
        found.into_iter().map(describe).collect()
    }
}
