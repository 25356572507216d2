//! What HSA's tables are changed to, when it loads us as a tool.

use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use gpureel_capture::{Obstacle, Outcome, lock};
use gpureel_format::DeviceId;

use super::forwarding::Forwarding;
use super::queue_creation::{self, INTERCEPT_CREATE, INTERCEPT_REGISTER, NEXT_CREATE, NEXT_CREATE_DESCRIBED};
use super::tables::{HSA_AMD, HSA_CORE, SITES};
use super::transfers::{HsaCopy, around_copy};
use super::{Tracer, arrays, cooperative, faults, hook, kfd, shield, sites, start};
use crate::agents::Agent;
use crate::api::{Hsa, Raw, Status};

/// A table of functions, which follow its version.
#[repr(C)]
struct Table {
    major: u32,
    bytes: u32,
    rest_of_version: [u32; 2],
    slots: [usize; 0],
}

#[repr(C)]
struct Tables {
    version: [u32; 4],
    core: *mut Table,
    amd: *mut Table,
}

/// ROCm 5.6 put these in the middle of the table of AMD's extensions, and left its major version as it was.
const INSERTED: [&str; 2] = ["hsa_amd_memory_async_copy_on_engine", "hsa_amd_memory_copy_engine_status"];
/// Before that, releases differ from this slot on.
const FIRST_UNSETTLED: &str = "hsa_amd_spm_acquire";

/// The GPUs, in HSA's order.
static AGENTS: Mutex<Vec<Raw>> = Mutex::new(Vec::new());
/// Whether there are any. A fork child can read this, and not a lock.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// The place in [`SITES`] and the address of every slot that is known.
///
/// # Safety
/// These are HSA's tables.
unsafe fn slots(tables: &Tables, hsa: &Hsa) -> Vec<(usize, *mut usize)> {
    let is_old = hsa.library.symbol(c"hsa_amd_memory_async_copy_on_engine").is_none();
    let amd = HSA_AMD
        .filter(|&place| !(is_old && INSERTED.contains(&SITES[place].name)))
        .take_while(|&place| !(is_old && SITES[place].name == FIRST_UNSETTLED));
    // SAFETY: a table says how large it is.
    let of = |table: *mut Table| unsafe {
        let count = ((*table).bytes as usize).saturating_sub(size_of::<Table>()) / size_of::<usize>();
        (0..count).map(move |index| (&raw mut (*table).slots).cast::<usize>().add(index))
    };
    HSA_CORE.zip(of(tables.core)).chain(amd.zip(of(tables.amd))).collect()
}

/// Declares our versions of HSA's functions. In each body, `$real` calls the one that it replaces.
macro_rules! replacements {
    ($(fn $($name:ident)|+ ($($parameters:tt)*) $(-> $returns:ty)?, $real:ident $body:block)*) => {
        /// Each function's name, where the one that it replaces is kept, and its address.
        fn replacements() -> Vec<(&'static str, &'static AtomicUsize, usize)> {
            let mut all = Vec::new();
            $(replacements!(@each all [$($name)+] (($($parameters)*) ($($returns)?) $real $body));)*
            all
        }
    };
    (@each $all:ident [$($name:ident)+] $definition:tt) => { $($all.push(replacements!(@one $name $definition));)+ };
    (@one $name:ident (($($argument:ident: $type:ty),*) ($($returns:ty)?) $real:ident $body:block)) => {{
        static REAL: AtomicUsize = AtomicUsize::new(0);
        #[allow(unused_variables, clippy::too_many_arguments, reason = "these are HSA's declarations")]
        unsafe extern "C" fn ours($($argument: $type),*) $(-> $returns)? {
            type Function = unsafe extern "C" fn($($type),*) $(-> $returns)?;
            // SAFETY: it is the function that was in this slot, and these are its caller's arguments.
            let $real = || unsafe { std::mem::transmute::<usize, Function>(REAL.load(Ordering::Acquire))($($argument),*) };
            $body
        }
        (stringify!($name), &REAL, ours as *const () as usize)
    }};
}

fn note(outcome: impl FnOnce(&Tracer) -> Outcome) {
    shield(|tracer| {
        if let Err(Obstacle(reason)) = outcome(tracer) {
            tracer.session.obstacle(&format!("a code object was loaded, and {reason}"));
        }
    });
}

replacements! {
    fn hsa_queue_destroy(queue: Raw) -> Status, real {
        if let Some(Forwarding { hsa, behind, .. }) = Forwarding::take(queue) {
            shield(|tracer| tracer.queues.remove(queue));
            // SAFETY: nothing else has the queue behind, and its user has finished with it.
            return real().max(unsafe { hsa.hsa_queue_destroy(behind) });
        }
        let references = cooperative::release(queue);
        if !references.is_empty() {
            shield(|tracer| tracer.queues.remove(queue));
        }
        if references == [queue] {
            return real();
        }
        let hsa = shield(|tracer| tracer.capture.runtime.hsa()).flatten();
        // SAFETY: each is a reference that HSA has given out.
        hsa.map_or(0, |hsa| references.into_iter().fold(0, |_, beneath| unsafe { hsa.hsa_queue_destroy(beneath) }))
    }
    fn hsa_queue_add_write_index_scacq_screl | hsa_queue_add_write_index_scacquire | hsa_queue_add_write_index_relaxed
        | hsa_queue_add_write_index_screlease(queue: Raw, count: u64) -> u64, real {
        let first = real();
        let is_hook = hook(|_| ()).is_none();
        let places = first..first.saturating_add(count);
        shield(|tracer| tracer.queues.get(queue).filter(|_| count > 0).map(|owners| owners.reserve(places, is_hook)));
        first
    }

    // These concern the queue in which the kernels run.
    fn hsa_amd_queue_set_priority(queue: Raw, priority: u32) -> Status, real {
        // SAFETY: the queue behind is live, and the rest is the caller's.
        Forwarding::of(queue).map_or_else(real, |to| unsafe { to.hsa.hsa_amd_queue_set_priority(to.behind, priority) })
    }
    fn hsa_amd_queue_cu_set_mask(queue: Raw, bits: u32, mask: *const u32) -> Status, real {
        // SAFETY: as above.
        Forwarding::of(queue).map_or_else(real, |to| unsafe { to.hsa.hsa_amd_queue_cu_set_mask(to.behind, bits, mask) })
    }
    fn hsa_amd_queue_cu_get_mask(queue: Raw, bits: u32, mask: *mut u32) -> Status, real {
        // SAFETY: as above.
        Forwarding::of(queue).map_or_else(real, |to| unsafe { to.hsa.hsa_amd_queue_cu_get_mask(to.behind, bits, mask) })
    }

    // Times stay on, whatever the runtime wants for itself.
    fn hsa_amd_profiling_set_profiler_enabled(queue: Raw, enable: i32) -> Status, real {
        match Forwarding::of(queue) {
            _ if enable == 0 => 0,
            // SAFETY: the queue behind is live.
            Some(to) => unsafe { to.hsa.hsa_amd_profiling_set_profiler_enabled(to.behind, enable) },
            None => real(),
        }
    }
    fn hsa_amd_profiling_async_copy_enable(enable: bool) -> Status, real {
        if enable { real() } else { 0 }
    }

    fn hsa_signal_store_relaxed | hsa_signal_store_screlease | hsa_signal_silent_store_relaxed
        | hsa_signal_silent_store_screlease(signal: Raw, value: i64), real {
        shield(|tracer| tracer.signal_ending(signal));
        real()
    }
    fn hsa_signal_destroy(signal: Raw) -> Status, real {
        shield(|tracer| tracer.signal_ending(signal));
        real()
    }
    fn hsa_shut_down() -> Status, real {
        hook(|tracer| Some(tracer.around_shut_down(tracer.capture.runtime.hsa()?, || kfd::as_the_programs(real)))).flatten().unwrap_or_else(real)
    }

    fn hsa_amd_memory_async_copy(to: u64, to_agent: Raw, from: u64, from_agent: Raw, bytes: u64, count: u32, after: usize, signal: Raw) -> Status, real {
        around_copy(HsaCopy { bytes, agents: [Some(from_agent), Some(to_agent)], signal: Some(signal) }, real)
    }
    fn hsa_amd_memory_async_copy_on_engine(
        to: u64, to_agent: Raw, from: u64, from_agent: Raw, bytes: u64, count: u32, after: usize, signal: Raw, engine: u32, force: bool
    ) -> Status, real {
        around_copy(HsaCopy { bytes, agents: [Some(from_agent), Some(to_agent)], signal: Some(signal) }, real)
    }
    fn hsa_amd_memory_async_copy_rect(
        to: usize, to_offset: usize, from: usize, from_offset: usize, extent: *const [u32; 3], agent: Raw, direction: u32,
        count: u32, after: usize, signal: Raw
    ) -> Status, real {
        // SAFETY: the caller passes null or the extent of the copy.
        let bytes = unsafe { extent.as_ref() }.map_or(0, |sizes| sizes.iter().fold(1u64, |all, &size| all.saturating_mul(size.into())));
        around_copy(HsaCopy { bytes, agents: [None, Some(agent)], signal: Some(signal) }, real)
    }
    fn hsa_memory_copy(to: u64, from: u64, bytes: u64) -> Status, real {
        around_copy(HsaCopy { bytes, agents: [None, None], signal: None }, real)
    }

    fn hsa_amd_memory_pool_allocate(pool: Raw, bytes: u64, flags: u32, address: *mut u64) -> Status, real {
        let status = real();
        // SAFETY: the call has written its output.
        if let Some(address) = (status == 0).then(|| unsafe { *address }) {
            hook(|tracer| arrays::note_allocation(address, bytes, || tracer.gpu_that_owns(address).is_some()));
        }
        status
    }

    fn hsa_code_object_reader_create_from_memory(image: usize, len: usize, reader: *mut Raw) -> Status, real {
        let status = real();
        if status == 0 {
            // SAFETY: the call has written its output.
            shield(|tracer| tracer.code.readers.insert(unsafe { *reader }, (image, len)));
        }
        status
    }
    fn hsa_code_object_reader_destroy(reader: Raw) -> Status, real {
        shield(|tracer| tracer.code.readers.remove(reader));
        real()
    }
    fn hsa_executable_load_agent_code_object(executable: Raw, agent: Raw, reader: Raw, options: usize, loaded: usize) -> Status, real {
        let status = real();
        // SAFETY: the call has just succeeded.
        (status == 0).then(|| note(|tracer| unsafe {
            tracer.code_loaded(executable, agent, tracer.device_of_agent(agent).ok_or("it is not for a GPU")?, reader)
        }));
        status
    }
    fn hsa_executable_freeze(executable: Raw, options: usize) -> Status, real {
        let status = real();
        if status == 0 {
            // SAFETY: the call has just succeeded.
            shield(|tracer| tracer.capture.runtime.hsa().map(|hsa| unsafe { tracer.code_frozen(hsa, executable) }));
        }
        status
    }
    fn hsa_executable_destroy(executable: Raw) -> Status, real {
        shield(|tracer| tracer.code_ending(executable));
        real()
    }
}

/// Whether HSA has loaded us, and has a GPU.
pub(super) fn is_installed() -> bool {
    IS_INSTALLED.load(Ordering::Acquire)
}

impl Tracer {
    pub(super) fn device_of_agent(&self, agent: Raw) -> Option<DeviceId> {
        lock(&AGENTS).iter().position(|&known| known == agent).map(|place| DeviceId(place as u32))
    }

    pub(super) fn gpu_that_owns(&self, address: u64) -> Option<DeviceId> {
        self.device_of_agent(self.capture.runtime.hsa()?.owner_of(address)?)
    }

    /// # Safety
    /// These are HSA's tables, which no other thread uses yet.
    unsafe fn install(&self, tables: &Tables) -> Result<(), &'static str> {
        let hsa = self.capture.runtime.hsa().ok_or("HSA's library has a name that gpureel does not know")?;
        // SAFETY: `tables` are HSA's own, and no other thread uses them yet.
        let slots = unsafe { slots(tables, hsa) };
        let mut replacements = replacements();
        replacements.extend([
            ("hsa_queue_create", &NEXT_CREATE, queue_creation::create as *const () as usize),
            (
                "hsa_amd_queue_create",
                &NEXT_CREATE_DESCRIBED,
                queue_creation::create_described as *const () as usize,
            ),
        ]);
        let slot = |name| slots.iter().find(|&&(place, _)| SITES[place].name == name).map(|&(_, slot)| slot);
        // SAFETY: each slot lies within its table, and gets a function of its type.
        unsafe {
            for (name, kept) in [
                ("hsa_amd_queue_intercept_create", &INTERCEPT_CREATE),
                ("hsa_amd_queue_intercept_register", &INTERCEPT_REGISTER),
            ] {
                kept.store(
                    *slot(name).ok_or("this HSA cannot intercept queues; upgrade to ROCm 5 or later")?,
                    Ordering::Release,
                );
            }
            // Each is replaced once, though HSA may be started again with its tables as we left them.
            let replace = |slot: *mut usize, kept: &AtomicUsize, ours| {
                kept.store(std::mem::replace(&mut *slot, ours), Ordering::Release);
            };
            let is_ours = |function| {
                replacements.iter().any(|replacement| replacement.2 == function) || sites::is_thunk(function)
            };
            let fresh =
                Vec::from_iter(slots.iter().copied().filter(|&(_, slot)| *slot != 0 && !is_ours(*slot)));
            for &(place, slot) in &fresh {
                if let Some(&(_, kept, ours)) =
                    replacements.iter().find(|replacement| replacement.0 == SITES[place].name)
                {
                    replace(slot, kept, ours);
                }
                if self.session.settings().hsa {
                    replace(slot, &SITES[place].real, sites::thunk(place));
                }
            }
            if !self.session.settings().host_only {
                hsa.hsa_amd_profiling_async_copy_enable(true);
            }
        }
        cooperative::forget_all();
        Forwarding::forget_all();
        faults::listen(hsa);
        let agents = Vec::from_iter(Agent::all(hsa).iter().map(|agent| agent.raw));
        IS_INSTALLED.store(!agents.is_empty(), Ordering::Release);
        if std::mem::replace(&mut *lock(&AGENTS), agents).is_empty() {
            self.describe_devices(hsa);
        }
        Ok(())
    }
}

/// Does the work of a tool's `OnLoad`, which `hsa_init` calls.
///
/// # Safety
/// `tables` is that function's first argument.
pub unsafe fn on_load(tables: *mut c_void) {
    start();
    shield(|tracer| {
        // SAFETY: `OnLoad` is given HSA's tables, inside `hsa_init`, before any other thread uses them.
        unsafe { tracer.install(&*tables.cast()) }.unwrap_or_else(|message| tracer.session.fail(message))
    });
}
