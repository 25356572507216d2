//! The driver's calls that an older CUPTI cannot report.
//!
//! CUPTI passes over a call that is newer than itself, and gives no sign of it. So the program's pointers to such calls are
//! pointed at thunks of ours, which count each call as lost and then jump to it. The CUDA runtime has looked its pointers
//! up before the driver loads us, and keeps them among its variables. Later ones come through `cuGetProcAddress`.

use std::collections::HashSet;
use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use gpureel_capture::Class;
use gpureel_session::Session;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, ReadCache};

use crate::calls::{self, Treatment};
use crate::driver::{c_bytes, cu};
use crate::sys::cupti::{CUPTI_API_EXIT, CUpti_CallbackData};
use crate::sys::driver::*;
use crate::{Cupti, Driver};

const THUNKS: usize = 512;
const THUNK_BYTES: usize = 16;
const SCAN_BYTES: usize = 1 << 20;

const MAY_BE_MISSING: &str = "CUPTI is older than the driver, and a newer call that the program has linked to, or found \
                              with dlsym, may be missing; a CUPTI as new as the driver reports them all";

/// One function of the driver's that CUPTI does not know.
struct Function {
    address: usize,
    /// The cause of its losses.
    cause: String,
    /// Whether a replay needs to know of it.
    is_obstacle: bool,
    /// The calls that have not yet been counted as lost.
    calls: AtomicU64,
}

/// By the numbers of their thunks, which outlast any tracer.
static FUNCTIONS: OnceLock<Vec<Function>> = OnceLock::new();
static DRIVER: OnceLock<&'static Driver> = OnceLock::new();

#[derive(Default)]
pub struct Unreported {
    /// CUPTI's ids of `cuGetProcAddress`, if there is any such function.
    pub lookups: Vec<u32>,
    /// Each function's address, and what the program gets in its place.
    replacements: Vec<(usize, usize)>,
}

impl Unreported {
    /// Does nothing if CUPTI is as new as the driver.
    pub fn watch(session: &Session, driver: &'static Driver, cupti: &Cupti) -> Unreported {
        if cupti.version() >= driver.version() {
            return Unreported::default();
        }
        DRIVER.get_or_init(|| driver);
        let mut replacements = Vec::new();
        let functions = FUNCTIONS.get_or_init(|| unknown_to(cupti, driver));
        let new_synchronize = driver.address_of(c"cuCtxSynchronize_v2");
        for (number, function) in functions.iter().enumerate() {
            let has_older_form = Some(function.address) == new_synchronize;
            let replacement = if has_older_form { synchronize as *const () as usize } else { thunk(number) };
            replacements.push((function.address, replacement));
        }
        if replacements.is_empty() {
            return Unreported::default();
        }
        session.doubt(MAY_BE_MISSING);
        let own_tables = [driver.address_of(c"cuInit").unwrap_or(0), thunk(0)];
        // Without /proc the program's earlier pointers stay as they are, which the doubt allows for.
        let _ = replace_pointers(&variables_of_libraries(&own_tables), &replacements);
        let lookups = cupti.calls().filter(|(_, name)| name.starts_with("cuGetProcAddress"));
        Unreported { lookups: lookups.map(|(id, _)| id).collect(), replacements }
    }

    /// # Safety
    /// These are the data of CUPTI's callback for `cuGetProcAddress`.
    pub unsafe fn on_lookup(&self, data: &CUpti_CallbackData) {
        /// How the parameters of each version begin.
        #[repr(C)]
        struct Lookup {
            symbol: *const c_char,
            function: *mut usize,
        }
        // SAFETY: CUPTI has the parameters and the result ready at the exit. A lookup that succeeds has written its output.
        unsafe {
            if data.callbackSite == CUPTI_API_EXIT
                && *data.functionReturnValue.cast::<CUresult>() == CUDA_SUCCESS
            {
                let output = (*data.functionParams.cast::<Lookup>()).function;
                *output = replacement_of(*output, &self.replacements).unwrap_or(*output);
            }
        }
    }

    pub fn count_losses(&self, session: &Session) {
        for function in FUNCTIONS.get().into_iter().flatten() {
            session.lost(&function.cause, function.calls.swap(0, Ordering::Relaxed));
        }
    }
}

fn replacement_of(address: usize, replacements: &[(usize, usize)]) -> Option<usize> {
    let place = replacements.binary_search_by_key(&address, |&(original, _)| original).ok()?;
    Some(replacements[place].1)
}

/// The driver's functions that CUPTI does not know and that a recording does not ignore, by rising address.
fn unknown_to(cupti: &Cupti, driver: &Driver) -> Vec<Function> {
    let known: HashSet<&str> = cupti.calls().map(|(_, name)| name).collect();
    let mut functions = Vec::new();
    for name in exported_by(driver).unwrap_or_default() {
        let class = calls::treatment(&name).unwrap_or(Treatment::UNKNOWN).class;
        // The debugger's interface begins `cudbg`.
        let is_call = name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase));
        if !is_call || known.contains(name.as_str()) || class == Class::Ignored {
            continue;
        }
        let Some(address) = CString::new(name.as_str()).ok().and_then(|name| driver.address_of(&name)) else {
            continue;
        };
        let source_name = calls::source_name(&name);
        let ours = cupti.version();
        let needed = driver.version();
        let cause =
            format!("calls to {source_name}, which CUPTI {ours} cannot report; install CUPTI {needed}");
        functions.push(Function {
            address,
            cause,
            is_obstacle: class != Class::Timed,
            calls: AtomicU64::new(0),
        });
    }
    functions.sort_by_key(|function| function.address);
    functions.truncate(THUNKS);
    functions
}

fn exported_by(driver: &Driver) -> Option<Vec<String>> {
    let mut place = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the output is a local, for which zeros are valid. Its name lasts as long as the driver is loaded.
    let path = unsafe {
        libc::dladdr(driver.address_of(c"cuInit")? as *const c_void, place.as_mut_ptr());
        str::from_utf8(c_bytes(place.assume_init().dli_fname)).ok()?
    };
    let contents = ReadCache::new(File::open(path).ok()?);
    let library = ElfFile64::<LittleEndian, _>::parse(&contents).ok()?;
    let defined = library.dynamic_symbols().filter(|symbol| symbol.is_definition());
    Some(defined.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect())
}

/// The writable segments of the program and its libraries, but for the libraries that hold one of the addresses in `except`.
fn variables_of_libraries(except: &[usize]) -> Vec<Range<usize>> {
    struct Search<'a> {
        except: &'a [usize],
        found: Vec<Range<usize>>,
    }
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description with its array of segments, and `search` is the one below.
        let (base, segments, search) = unsafe {
            let segments = std::slice::from_raw_parts((*library).dlpi_phdr, (*library).dlpi_phnum.into());
            ((*library).dlpi_addr as usize, segments, &mut *search.cast::<Search<'_>>())
        };
        let loaded = || segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        let range_of = |segment: &libc::Elf64_Phdr| {
            base + segment.p_vaddr as usize..base + (segment.p_vaddr + segment.p_memsz) as usize
        };
        if !loaded().any(|segment| search.except.iter().any(|address| range_of(segment).contains(address))) {
            search.found.extend(loaded().filter(|segment| segment.p_flags & libc::PF_W != 0).map(range_of));
        }
        0
    }
    let mut search = Search { except, found: Vec::new() };
    // SAFETY: the callback has the declared type, and `search` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.found
}

/// Rewrites each aligned word in some ranges that has a replacement. Going through the kernel, it cannot fault on memory
/// that a library has protected or unmapped.
fn replace_pointers(ranges: &[Range<usize>], replacements: &[(usize, usize)]) -> std::io::Result<()> {
    const WORD_BYTES: usize = size_of::<usize>();
    let memory = File::options().read(true).write(true).open("/proc/self/mem")?;
    let mut buffer = vec![0; SCAN_BYTES];
    for range in ranges {
        for start in (range.start.next_multiple_of(WORD_BYTES)..range.end).step_by(SCAN_BYTES) {
            let piece = &mut buffer[..SCAN_BYTES.min(range.end - start)];
            let len = memory.read_at(piece, start as u64).unwrap_or(0);
            for (index, &word) in piece[..len].as_chunks::<WORD_BYTES>().0.iter().enumerate() {
                if let Some(replacement) = replacement_of(usize::from_ne_bytes(word), replacements) {
                    memory.write_all_at(&replacement.to_ne_bytes(), (start + index * WORD_BYTES) as u64)?;
                }
            }
        }
    }
    Ok(())
}

/// Stands in for `cuCtxSynchronize_v2`, which every `cudaDeviceSynchronize` of CUDA 13 calls, with a form that CUPTI knows.
unsafe extern "C" fn synchronize(context: CUcontext) -> CUresult {
    let Some(driver) = DRIVER.get() else { return CUDA_ERROR_NOT_INITIALIZED };
    // SAFETY: the context is the program's own argument, and is current only for the wait.
    let waited = unsafe {
        match context.is_null() {
            true => cu!(driver, cuCtxSynchronize()),
            false => cu!(driver, cuCtxPushCurrent_v2(context)).and_then(|()| {
                let waited = cu!(driver, cuCtxSynchronize());
                waited.and(cu!(driver, cuCtxPopCurrent_v2(_)).map(|_: CUcontext| ()))
            }),
        }
    };
    waited.map_or_else(|error| error.code, |()| CUDA_SUCCESS)
}

/// Counts a call through a thunk, and gives the address of the function that it stands for.
extern "C" fn count_call(number: u32) -> usize {
    let Some(function) = FUNCTIONS.get().and_then(|functions| functions.get(number as usize)) else {
        return 0;
    };
    gpureel_session::hook(|session| {
        function.calls.fetch_add(u64::from(!session.is_before_window()), Ordering::Relaxed);
        if function.is_obstacle && session.wants_ops() {
            session.obstacle(&format!("it makes {}", function.cause));
        }
    });
    function.address
}

fn thunk(number: usize) -> usize {
    thunks as *const () as usize + number * THUNK_BYTES
}

/// Each thunk puts its number in a register that holds no argument. What they share keeps the six that can.
#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    std::arch::naked_asm!(
        ".set .Lgpureel_thunk, 0",
        ".rept {count}",
        // Each is spelt out to be of one length: mov eax, number; jmp shared; six bytes of padding.
        ".byte 0xb8",
        ".long .Lgpureel_thunk",
        ".byte 0xe9",
        ".long .Lgpureel_shared - . - 4",
        ".fill 6, 1, 0xcc",
        ".set .Lgpureel_thunk, .Lgpureel_thunk + 1",
        ".endr",
        ".Lgpureel_shared:",
        // A seventh word aligns the stack for the call.
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
        "mov edi, eax",
        "call {count_call}",
        "pop r9; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "jmp rax",
        count = const THUNKS,
        count_call = sym count_call,
    )
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    type Eight = extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

    extern "C" fn digits(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) -> u64 {
        [a, b, c, d, e, f, g, h].into_iter().fold(0, |number, digit| 10 * number + digit)
    }

    #[test]
    fn a_pointer_among_a_programs_variables_comes_to_lead_through_its_thunk() {
        static POINTER: AtomicUsize = AtomicUsize::new(0);
        let address = digits as *const () as usize;
        let function =
            |address| Function { address, cause: String::new(), is_obstacle: true, calls: 0.into() };
        FUNCTIONS.get_or_init(|| vec![function(1), function(address)]);
        POINTER.store(address, Ordering::SeqCst);

        let holds_pointer = |range: &Range<usize>| range.contains(&POINTER.as_ptr().addr());
        assert!(!variables_of_libraries(&[address]).iter().any(holds_pointer));
        replace_pointers(&variables_of_libraries(&[]), &[(address, thunk(1))]).unwrap();
        assert_eq!(POINTER.load(Ordering::SeqCst), thunk(1));
        // SAFETY: the thunk leads to `digits`.
        let through_thunk = unsafe { std::mem::transmute::<usize, Eight>(POINTER.load(Ordering::SeqCst)) };
        assert_eq!(through_thunk(1, 2, 3, 4, 5, 6, 7, 8), 12_345_678);
    }
}
