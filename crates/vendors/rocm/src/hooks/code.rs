//! Code objects, as HSA loads them.
//!
//! By then HIP has chosen this GPU's code from a fat binary and decompressed it, or hiprtc has compiled it, so
//! no container has to be understood.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use gpureel_capture::{Context, FROM_OTHER_RANKS, Function, Outcome, lock};
use gpureel_format::event::Memory;
use gpureel_format::{DeviceId, Handle, Text};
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

    /// The name of each variable, by its address.
    pub fn variables(&self) -> HashMap<u64, String> {
        lock(&self.executables).values().flatten().flat_map(|module| module.variables.clone()).collect()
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
    /// In a capture, the name of one kernel's descriptor, and where the machine code lies relative to that.
    code_from_descriptor: Option<(String, Range<i64>)>,
}

pub struct Kernel {
    pub description: Description,
    pub executable: Raw,
    module: Option<Handle>,
    name: OnceLock<Text>,
    function: OnceLock<Function>,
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
            handle = Some(self.capture.modules.load(self.context_of(device)?, image));
        }
        let module = Module {
            agent,
            device,
            handle,
            described,
            kernels: HashMap::new(),
            variables: HashMap::new(),
            image: image.filter(|_| self.memtrace.is_some()).map(|image| Image::new(image, agent)),
            code_from_descriptor: handle.and(image).and_then(metadata::code_from_descriptor),
        };
        lock(&self.code.executables).entry(executable).or_default().push(module);
        Ok(())
    }

    /// The one context of a GPU.
    pub(super) fn context_of(&self, device: DeviceId) -> Outcome<&'static Context> {
        // SAFETY: a GPU's context is always live.
        unsafe { self.capture.contexts.find(device.0 as Raw + 1) }
    }

    /// Learns where an executable's kernels and variables lie.
    ///
    /// # Safety
    /// HSA has just frozen it.
    pub(super) unsafe fn code_frozen(&self, hsa: &Hsa, executable: Raw) {
        let Some(mut modules) = lock(&self.code.executables).remove(&executable) else { return };
        let mut managed_pointers = Vec::new();
        for module in &mut modules {
            // SAFETY: the executable is frozen, and the agent is one that it was loaded for.
            let symbols = unsafe { symbols(hsa, executable, module.agent) };
            let managed_sizes: HashMap<&str, u64> = symbols
                .iter()
                .filter_map(|symbol| Some((symbol.name.strip_suffix(MANAGED_SUFFIX)?, symbol.bytes)))
                .collect();
            let is_followed = module.handle.is_some() || self.memtrace.is_some();
            for symbol in &symbols {
                self.note_machine_code(module, symbol);
                if symbol.kind == KERNEL {
                    module.add_kernel(executable, symbol);
                } else if self.add_variable(module, symbol)
                    && is_followed
                    && let Some(&bytes) = managed_sizes.get(&symbol.name[..])
                {
                    managed_pointers.push((symbol.address, bytes));
                }
            }
        }
        lock(&self.code.executables).insert(executable, modules);
        for (address, bytes) in managed_pointers {
            self.managed.add(executable, address, bytes);
        }
        self.code.loads.fetch_add(1, Ordering::Release);
    }

    /// Notes where a module's machine code lies, if this is the symbol that it is measured from.
    fn note_machine_code(&self, module: &mut Module, symbol: &Symbol) {
        let Some(handle) = module.handle else { return };
        if let Some((_, offsets)) = module.code_from_descriptor.take_if(|(name, _)| *name == symbol.name) {
            let [start, end] =
                [offsets.start, offsets.end].map(|offset| symbol.address.wrapping_add_signed(offset));
            self.capture.modules.note_machine_code(handle, start..end);
        }
    }

    /// Follows a symbol if it is a variable in device memory, and is new. Gives whether it was.
    fn add_variable(&self, module: &mut Module, symbol: &Symbol) -> bool {
        let Symbol { kind, ref name, address, bytes } = *symbol;
        let is_on_device = kind == VARIABLE && bytes > 0 && !name.ends_with(MANAGED_SUFFIX);
        if !is_on_device || module.variables.contains_key(&address) {
            return false;
        }
        module.variables.insert(address, name.clone());
        self.capture.runtime.add_memory(address..address + bytes, Memory::Device, Some(module.device));
        if let Some(handle) = module.handle {
            self.capture.modules.add_variable(handle, name.as_bytes(), address..address + bytes);
        }
        true
    }

    /// Forgets an executable that is about to be destroyed.
    pub(super) fn code_ending(&self, executable: Raw) {
        self.variables_ending(executable);
        let modules = lock(&self.code.executables).remove(&executable);
        self.code.dispatched.retain(|kernel| kernel.executable != executable);
        for module in modules.into_iter().flatten() {
            for &address in module.variables.keys() {
                self.capture.runtime.forget_memory(address);
            }
            if let Some(handle) = module.handle {
                self.capture.modules.unload(handle);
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
                .find_map(|module| module.kernels.get(&address).cloned())?;
            Some(self.code.dispatched.get_or_insert(address, found))
        })
    }

    /// Some kernel of this name. Any two have the same parameters, unless the program is perverse.
    pub(super) fn kernel_named(&self, name: &str) -> Option<Arc<Kernel>> {
        let has_name = |kernel: &Arc<Kernel>| kernel.description.name == name;
        self.code.dispatched.find(has_name).or_else(|| {
            lock(&self.code.executables)
                .values()
                .flatten()
                .flat_map(|module| module.kernels.values())
                .find(|kernel| has_name(kernel))
                .cloned()
        })
    }

    pub(super) fn name_of(&self, kernel: &Kernel) -> Text {
        *kernel.name.get_or_init(|| self.session.intern(kernel.description.name.as_bytes()))
    }

    /// A kernel as launches refer to it. An obstacle's subject is the kernel.
    pub(super) fn function_of<'k>(&self, kernel: &'k Kernel) -> Outcome<&'k Function> {
        let module = kernel.module.ok_or("has code that was not seen to load")?;
        let Description { name, parameters, .. } = &kernel.description;
        let function = kernel
            .function
            .get_or_init(|| self.capture.modules.add_function(module, name.as_bytes(), parameters.clone()));
        if function.is_collective { Err(FROM_OTHER_RANKS.into()) } else { Ok(function) }
    }
}

impl Module {
    fn add_kernel(&mut self, executable: Raw, symbol: &Symbol) {
        let described = self.described.remove(&symbol.name);
        let undescribed =
            || Description { name: symbol.name.trim_end_matches(".kd").to_owned(), ..Description::default() };
        let kernel = Kernel {
            // Without its description, a kernel's arguments cannot be recorded.
            module: self.handle.filter(|_| described.is_some()),
            description: described.unwrap_or_else(undescribed),
            executable,
            name: OnceLock::new(),
            function: OnceLock::new(),
            code: self.image.clone().map(|image| (symbol.name.clone(), image)),
            instrumented: OnceLock::new(),
        };
        self.kernels.insert(symbol.address, Arc::new(kernel));
    }
}

/// A kernel or a variable of an executable.
struct Symbol {
    kind: u32,
    name: String,
    /// For a kernel, that of its descriptor.
    address: u64,
    /// 0 for a kernel.
    bytes: u64,
}

/// # Safety
/// The executable is frozen.
unsafe fn symbols(hsa: &Hsa, executable: Raw, agent: Raw) -> Vec<Symbol> {
    unsafe extern "C" fn visit(_: Raw, _: Raw, symbol: Raw, found: *mut c_void) -> Status {
        // SAFETY: `found` is the vector below.
        unsafe { (*found.cast::<Vec<Raw>>()).push(symbol) };
        0
    }
    let mut found = Vec::<Raw>::new();
    // SAFETY: the executable and its symbols are live. No number has more than 64 bits, and a name has its stated length.
    unsafe {
        hsa.hsa_executable_iterate_agent_symbols(executable, agent, visit, (&raw mut found).cast());
        let describe = |symbol| {
            let number = |attribute| {
                output::<u64>(|value| hsa.hsa_executable_symbol_get_info(symbol, attribute, value.cast()))
                    .unwrap_or(0)
            };
            let mut name = vec![0u8; number(NAME_LENGTH) as usize + 1];
            hsa.hsa_executable_symbol_get_info(symbol, NAME, name.as_mut_ptr().cast());
            let kind = number(TYPE) as u32;
            let name = String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned();
            match kind {
                VARIABLE => {
                    Symbol { kind, name, address: number(VARIABLE_ADDRESS), bytes: number(VARIABLE_SIZE) }
                }
                _ => Symbol { kind, name, address: number(KERNEL_OBJECT), bytes: 0 },
            }
        };
        found.into_iter().map(describe).collect()
    }
}
