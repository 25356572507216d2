//! Puts an instrumented copy of a kernel in a dispatch packet. Each copy is made when it is first needed.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, OnceLock};

use gpureel_capture::lock;
use gpureel_memtrace::amd::{self, Addresses, CodeObject};
use gpureel_memtrace::log::{Launch, Log, MODULE, Note, Region};

use super::Tracer;
use super::code::Kernel;
use crate::api::{Hsa, Raw, Status, checked, output};

const FULL_PROFILE: u32 = 1;
const KERNEL_OBJECT: u32 = 22;

pub struct Memtrace {
    log: Log,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Where the GPUs see the log.
    mapped: Option<u64>,
    /// The memory that was last noted.
    regions: Vec<Region>,
    /// The memory of modules that have been instrumented: each range's size, by its address.
    modules: BTreeMap<u64, u64>,
}

/// A code object of the program's, which is kept only for instrumenting.
pub struct Image {
    bytes: Vec<u8>,
    agent: Raw,
    /// Its place in the log.
    noted: OnceLock<u64>,
}

impl Image {
    pub fn new(bytes: &[u8], agent: Raw) -> Arc<Image> {
        Arc::new(Image { bytes: bytes.into(), agent, noted: OnceLock::new() })
    }
}

/// An instrumented kernel. It stays loaded, since nothing says when its last launch has ended.
#[derive(Clone, Copy)]
pub struct Instrumented {
    descriptor: u64,
    most_threads: u32,
}

impl Memtrace {
    pub fn new(log: Log) -> Memtrace {
        Memtrace { log, state: Mutex::default() }
    }

    fn map(&self, hsa: &Hsa) -> Result<u64, String> {
        let file = self.log.open().map_err(|error| error.to_string())?;
        let bytes = self.log.mapped_bytes() as usize;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let nowhere = std::ptr::null_mut();
        // SAFETY: this is a new mapping, which is never unmapped or touched by the host.
        let address = unsafe { libc::mmap(nowhere, bytes, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        if address == libc::MAP_FAILED {
            return Err(std::io::Error::last_os_error().to_string());
        }
        // SAFETY: the memory is that mapping, and no list of agents stands for all of them.
        output(|out| unsafe { hsa.hsa_amd_memory_lock(address.addr(), bytes, 0, 0, out) })
            .map_err(|status| hsa.error_name(status))
    }

    fn instrument(
        &self,
        hsa: &Hsa,
        state: &mut State,
        kernel: &Kernel,
        descriptor: u64,
    ) -> Result<Instrumented, String> {
        let (symbol, image) = kernel.code.as_ref().ok_or("its code was not seen to load")?;
        let code = CodeObject::parse(&image.bytes)?;
        let base = descriptor.wrapping_sub(code.descriptor(symbol).map_or(0, |found| found.0));
        let log = state
            .mapped
            .map_or_else(|| self.map(hsa), Ok)
            .map_err(|why| format!("the log cannot be pinned: {why}"))?;
        state.mapped = Some(log);
        state.modules.insert(base, code.extent());
        let built = amd::instrument(&code, symbol, Addresses { code: base, log }, &self.log.options)?;
        let descriptor = load(hsa, image.agent, built.image.leak()).map_err(|status| {
            format!("HSA would not load its instrumented code ({})", hsa.error_name(status))
        })?;
        Ok(Instrumented { descriptor, most_threads: built.most_threads })
    }
}

/// Gives the address of the kernel's descriptor.
fn load(hsa: &Hsa, agent: Raw, image: &'static [u8]) -> Result<u64, Status> {
    let name = std::ffi::CString::new(amd::SYMBOL).unwrap_or_default();
    // SAFETY: each handle is what the call before gave, the image lasts, and no options are given.
    unsafe {
        let reader =
            output(|out| hsa.hsa_code_object_reader_create_from_memory(image.as_ptr(), image.len(), out))?;
        let executable = output(|out| hsa.hsa_executable_create_alt(FULL_PROFILE, 0, 0, out))?;
        checked(hsa.hsa_executable_load_agent_code_object(executable, agent, reader, 0, 0))?;
        checked(hsa.hsa_executable_freeze(executable, 0))?;
        let symbol =
            output(|out| hsa.hsa_executable_get_symbol_by_name(executable, name.as_ptr(), &agent, out))?;
        output::<u64>(|out| hsa.hsa_executable_symbol_get_info(symbol, KERNEL_OBJECT, out.cast()))
    }
}

impl Tracer {
    /// Notes a launch, if it is wanted, and gives the descriptor and the slot to dispatch it with.
    pub(super) fn instrumented(
        &self,
        kernel: Option<&Kernel>,
        descriptor: u64,
        launch: Launch,
    ) -> Option<(u64, u32)> {
        let memtrace = self.memtrace.as_ref().filter(|memtrace| memtrace.log.wants(launch.number))?;
        let hsa = self.capture.runtime.hsa()?;
        let log = &memtrace.log;
        let state = &mut *lock(&memtrace.state);
        let mut choose = || {
            let kernel = kernel.ok_or("its code was not seen to load")?;
            let copy = kernel
                .instrumented
                .get_or_init(|| memtrace.instrument(hsa, state, kernel, descriptor))
                .clone()?;
            if launch.block.iter().product::<u32>() > copy.most_threads {
                return Err("its block is too large for the registers that instrumentation adds".to_owned());
            }
            Ok((copy.descriptor, log.take_slot()?))
        };
        let chosen = choose();

        let variables = self.code.variables();
        let memory = self
            .capture
            .runtime
            .all_memory()
            .into_iter()
            .map(|range| (range.start, range.end - range.start, variables.get(&range.start).cloned()));
        let modules =
            state.modules.iter().map(|(&address, &bytes)| (address, bytes, Some(MODULE.to_owned())));
        let regions = Vec::from_iter(memory.chain(modules).map(|(address, bytes, name)| Region {
            address,
            bytes,
            name,
        }));
        let note = || {
            if regions != state.regions {
                log.note(&Note::Regions(launch.pid, regions.clone()))?;
                state.regions = regions;
            }
            let mut image = 0;
            if let Some(Image { bytes, noted, .. }) =
                kernel.and_then(|kernel| Some(&*kernel.code.as_ref()?.1))
            {
                image = noted.get().map_or_else(|| log.note(&Note::Image(bytes)), |&known| Ok(known))?;
                noted.get_or_init(|| image);
            }
            let kernel = kernel.map(|kernel| kernel.description.name.clone()).unwrap_or_default();
            let slot = chosen.as_ref().map_or(0, |choice| choice.1);
            let skipped = chosen.clone().err();
            log.note(&Note::Launch(Launch { kernel, image, slot, skipped, ..launch }))
        };
        note()
            .inspect_err(|error| self.session.fail(&format!("memtrace's log cannot be written: {error}")))
            .ok()?;
        chosen.ok()
    }
}
