//! NVTX's ranges and marks. Each library that is built with NVTX loads the tool that `NVTX_INJECTION64_PATH`
//! names, and lets it fill in that library's own tables of functions.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use gpureel_capture::slice;
use gpureel_format::Text;
use gpureel_session::Session;

use super::nvtx_payloads::Payload;
use super::xla;
use crate::driver::c_bytes;

type GetTable = unsafe extern "C" fn(u32) -> *const Callbacks;

#[repr(C)]
struct Callbacks {
    bytes: usize,
    /// Gives a module's array of pointers to its slots, and the highest id among them.
    slots_of: unsafe extern "C" fn(u32, *mut *const *mut *const (), *mut u32) -> c_int,
}

#[repr(C)]
struct Attributes {
    version_size_and_category: u64,
    colour: u64,
    payload_type: u32,
    payload_count: u32,
    payloads: *const Payload,
    message_type: i32,
    message: *const c_void,
}

/// A domain's name or a registered string. Null is the default domain.
pub type Named = Option<&'static &'static [u8]>;

/// The ids of the table of callbacks, of two modules, and of the types of message.
const CALLBACKS: u32 = 1;
const CORE: u32 = 1;
const DOMAINS: u32 = 5;
pub const ASCII: i32 = 1;
pub const WIDE: i32 = 2;
pub const REGISTERED: i32 = 3;
/// The type of an event's payload when that is an array of the extension's payloads.
const EXTENSION_PAYLOADS: u32 = 0xdfbd_0009;
pub const NO_RANGE: c_int = -1;

/// # Safety
/// `message` is null or of this type.
pub unsafe fn text<'a>(kind: i32, message: *const c_void) -> Cow<'a, [u8]> {
    // SAFETY: `message` is read only if it is not null, and as the type that `kind` names. A wide string
    // ends at its first zero.
    unsafe {
        match kind {
            _ if message.is_null() => Cow::default(),
            ASCII => c_bytes(message.cast()).into(),
            WIDE => {
                let units =
                    (0..).map(|index| *message.cast::<u32>().add(index)).take_while(|&unit| unit != 0);
                String::from_iter(
                    units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)),
                )
                .into_bytes()
                .into()
            }
            REGISTERED => (*message.cast::<&'static [u8]>()).into(),
            _ => Cow::default(),
        }
    }
}

/// In place of a message's type: the argument is an [`Attributes`].
const DESCRIBED: i32 = 0;

/// # Safety
/// `what` is null or of the type `KIND`.
unsafe fn record<const KIND: i32, T>(
    domain: Named,
    what: *const c_void,
    body: impl FnOnce(&Session, Text, &[u8]) -> T,
) -> Option<T> {
    // SAFETY: `what` is null or of the type that the caller has named.
    let name = || unsafe {
        match what.cast::<Attributes>() {
            described if KIND == DESCRIBED && !what.is_null() => {
                text((*described).message_type, (*described).message)
            }
            _ => text(KIND, what),
        }
    };
    record_named(domain, name, body)
}

/// Gives `body` the session, the domain and the name of a range or a mark, if this process is being recorded.
pub fn record_named<'a, T>(
    domain: Named,
    name: impl FnOnce() -> Cow<'a, [u8]>,
    body: impl FnOnce(&Session, Text, &[u8]) -> T,
) -> Option<T> {
    // A range can begin before the program first uses the GPU.
    gpureel_session::session().or_else(gpureel_session::attach);
    gpureel_session::hook(|session| body(session, session.intern(domain.map_or(&[], |bytes| bytes)), &name()))
}

unsafe extern "C" fn mark<const KIND: i32>(domain: Named, what: *const c_void) {
    // SAFETY: NVTX passes on what the program has given it.
    unsafe { record::<KIND, _>(domain, what, Session::mark) };
}

unsafe extern "C" fn begin<const KIND: i32>(domain: Named, what: *const c_void) -> u64 {
    // SAFETY: NVTX passes on what the program has given it.
    unsafe {
        record::<KIND, _>(domain, what, |session, domain, name| session.start_range(domain, name, None))
    }
    .unwrap_or(0)
}

pub extern "C" fn end(_: Named, id: u64) {
    gpureel_session::hook(|session| session.end_range(id));
}

unsafe extern "C" fn push<const KIND: i32>(domain: Named, what: *const c_void) -> c_int {
    let push = |session: &Session, domain_text, name: &[u8]| {
        // SAFETY: `what` is of the type that `KIND` names, and its payloads are those of this call.
        let operator = xla::owns(domain).then(|| unsafe {
            let described = what.cast::<Attributes>().as_ref().filter(|_| KIND == DESCRIBED);
            let with_payloads = described.filter(|it| it.payload_type == EXTENSION_PAYLOADS);
            let payloads = with_payloads.map(|it| slice(it.payloads, it.payload_count as usize));
            xla::operator(session, domain, name, payloads.unwrap_or_default())
        });
        match operator.flatten() {
            Some(operator) => session.push_operator(domain_text, name, operator),
            None => session.push_range(domain_text, name),
        }
    };
    // SAFETY: NVTX passes on what the program has given it.
    unsafe { record::<KIND, _>(domain, what, push) }.map_or(NO_RANGE, |level| level as c_int)
}

pub extern "C" fn pop(domain: Named) -> c_int {
    let level =
        gpureel_session::hook(|session| session.pop_range(session.intern(domain.map_or(&[], |bytes| bytes))));
    level.flatten().map_or(NO_RANGE, |level| level as c_int)
}

/// A handle has to outlast a fork and a recording, so it is the text itself, which is kept once.
unsafe extern "C" fn register<const KIND: i32>(_: Named, name: *const c_void) -> Named {
    static ALL: Mutex<BTreeMap<&'static [u8], &'static &'static [u8]>> = Mutex::new(BTreeMap::new());
    // SAFETY: NVTX passes on what the program has given it.
    let name = unsafe { text(KIND, name) };
    let keep = || -> &'static &'static [u8] { Box::leak(Box::new(&*name.to_vec().leak())) };
    // In a fork child the lock may be held for good.
    let Ok(mut all) = ALL.try_lock() else { return Some(keep()) };
    let handle = all.get(&*name).copied().unwrap_or_else(keep);
    all.insert(handle, handle);
    Some(handle)
}

/// The form of a function that takes no domain.
macro_rules! in_default_domain {
    ($function:expr, $($argument:ident: $type:ty)? => $returns:ty) => {{
        unsafe extern "C" fn without_domain($($argument: $type)?) -> $returns {
            let function: unsafe extern "C" fn(Named $(, $type)?) -> $returns = $function;
            // SAFETY: NVTX passes on what the program has given it.
            unsafe { function(None $(, $argument)?) }
        }
        without_domain as *const ()
    }};
    ($function:expr => $returns:ty) => { in_default_domain!($function, what: *const c_void => $returns) };
}

/// Does the work of `InitializeInjectionNvtx2`, and gives whether it could.
///
/// # Safety
/// `get_table` is that function's argument.
pub unsafe fn start_nvtx(get_table: *const c_void) -> bool {
    let core = [
        (1, in_default_domain!(mark::<DESCRIBED> => ())),
        (2, in_default_domain!(mark::<ASCII> => ())),
        (3, in_default_domain!(mark::<WIDE> => ())),
        (4, in_default_domain!(begin::<DESCRIBED> => u64)),
        (5, in_default_domain!(begin::<ASCII> => u64)),
        (6, in_default_domain!(begin::<WIDE> => u64)),
        (7, in_default_domain!(end, id: u64 => ())),
        (8, in_default_domain!(push::<DESCRIBED> => c_int)),
        (9, in_default_domain!(push::<ASCII> => c_int)),
        (10, in_default_domain!(push::<WIDE> => c_int)),
        (11, in_default_domain!(pop, => c_int)),
    ];
    let domains = [
        (1, mark::<DESCRIBED> as *const ()),
        (2, begin::<DESCRIBED> as _),
        (3, end as _),
        (4, push::<DESCRIBED> as _),
        (5, pop as _),
        (10, register::<ASCII> as _),
        (11, register::<WIDE> as _),
        (12, in_default_domain!(register::<ASCII> => Named)),
        (13, in_default_domain!(register::<WIDE> => Named)),
    ];
    // SAFETY: NVTX passes its injection a `GetTable`. No slot past `last` is touched, and each slot gets a
    // function of its type.
    unsafe {
        let Some(callbacks) = std::mem::transmute::<*const c_void, GetTable>(get_table)(CALLBACKS).as_ref()
        else {
            return false;
        };
        for (module, functions) in [(CORE, &core[..]), (DOMAINS, &domains)] {
            let (mut slots, mut last) = (std::ptr::null(), 0);
            if (callbacks.slots_of)(module, &raw mut slots, &raw mut last) != 0 && !slots.is_null() {
                for &(id, function) in functions.iter().filter(|entry| entry.0 <= last) {
                    if let Some(slot) = (*slots.add(id as usize)).as_mut() {
                        *slot = function;
                    }
                }
            }
        }
    }
    true
}
