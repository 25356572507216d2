//! NVTX's extension for payloads, which has its own calls to begin and end a range. A library may mix them with the plain
//! ones, as NCCL does. Of a payload only the range's name is kept, and the strings that XLA's ranges need.

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_void};
use std::sync::{PoisonError, RwLock};

use gpureel_capture::slice;
use gpureel_session::Session;

use super::nvtx::{self, ASCII, NO_RANGE, Named, REGISTERED, WIDE};
use crate::driver::c_bytes;

/// Where the ids that a tool gives to schemas begin.
const FIRST_DYNAMIC_ID: u64 = 1 << 32;

/// Which fields of a [`SchemaAttributes`] are set.
const HAS_NAME: u64 = 1 << 1;
const HAS_ENTRIES: u64 = 1 << 4 | 1 << 5;
const HAS_ID: u64 = 1 << 8;

/// Flags of an [`Entry`].
const IS_POINTER: u64 = 1 << 1;
const IS_OFFSET: u64 = 3 << 2;
const IS_ARRAY: u64 = 7 << 4;
const FIXED_SIZE: u64 = 1 << 4;
const ZERO_TERMINATED: u64 = 2 << 4;
const PURPOSE: u64 = 3 << 10;
const MESSAGE: u64 = 1 << 10;

/// Types of an [`Entry`].
const STRING: u64 = 75;
const STRING_UTF8: u64 = 76;
const STRING_UTF32: u64 = 78;
const STRING_HANDLE: u64 = 80;

#[repr(C)]
struct SchemaAttributes {
    fields_set: u64,
    name: *const c_char,
    kind_and_flags: [u64; 2],
    entries: *const Entry,
    entry_count: usize,
    size_and_alignment: [usize; 2],
    id: u64,
}

#[repr(C)]
struct Entry {
    flags: u64,
    kind: u64,
    name: *const c_char,
    description: usize,
    length: u64,
    /// 0 after the first entry leaves it to be worked out.
    offset: u64,
    semantics_and_reserved: [usize; 2],
}

#[repr(C)]
pub struct Payload {
    schema: u64,
    bytes: usize,
    start: *const u8,
}

/// Where a payload has its range's name.
#[derive(Clone, Copy)]
enum Message {
    /// The characters lie at this offset, up to a zero or the most that there can be.
    Embedded { offset: usize, most_bytes: usize },
    /// A pointer lies there, to a message of one of NVTX's plain types.
    Pointer { offset: usize, kind: i32 },
}

struct Schema {
    domain: Named,
    id: u64,
    name: Vec<u8>,
    message: Option<Message>,
    /// Each entry that is a registered string, by its name.
    strings: Vec<(Vec<u8>, Message)>,
}

/// A schema has to outlast a recording, as a registered string does.
static SCHEMAS: RwLock<Vec<Schema>> = RwLock::new(Vec::new());

impl Message {
    fn of(entries: &[Entry]) -> Option<Message> {
        Message::at(entries, entries.iter().position(|entry| entry.flags & PURPOSE == MESSAGE)?)
    }

    fn at(entries: &[Entry], place: usize) -> Option<Message> {
        let Entry { flags, kind, length, offset, .. } = entries[place];
        if place > 0 && offset == 0 || flags & IS_OFFSET != 0 {
            return None;
        }
        let offset = offset as usize;
        let is_one_string =
            matches!((flags & IS_ARRAY, length), (0 | FIXED_SIZE, 1..) | (ZERO_TERMINATED, 0));
        let is_embedded = is_one_string && flags & IS_POINTER == 0;
        let is_one_pointer = length == 0 && flags & IS_ARRAY == 0;
        match kind {
            STRING | STRING_UTF8 if is_embedded => Some(Message::Embedded {
                offset,
                most_bytes: if length > 0 { length as usize } else { usize::MAX },
            }),
            STRING | STRING_UTF8 if is_one_pointer => Some(Message::Pointer { offset, kind: ASCII }),
            STRING_UTF32 if is_one_pointer => Some(Message::Pointer { offset, kind: WIDE }),
            STRING_HANDLE if is_one_pointer && flags & IS_POINTER == 0 => {
                Some(Message::Pointer { offset, kind: REGISTERED })
            }
            _ => None,
        }
    }

    /// # Safety
    /// The payload is of the schema that this is from.
    unsafe fn read(self, payload: &Payload) -> Option<Vec<u8>> {
        // A size of `SIZE_MAX` leaves it to the schema.
        let room = |offset: usize| payload.bytes.checked_sub(offset).filter(|_| !payload.start.is_null());
        // SAFETY: the schema says what lies at the offset, and that is within the payload's size.
        unsafe {
            match self {
                Message::Embedded { offset, most_bytes } => {
                    let bytes =
                        (offset..).take(room(offset)?.min(most_bytes)).map(|at| *payload.start.add(at));
                    Some(bytes.take_while(|&byte| byte != 0).collect())
                }
                Message::Pointer { offset, kind } => {
                    room(offset).filter(|&room| room >= size_of::<usize>())?;
                    let pointer = payload.start.add(offset).cast::<*const c_void>().read_unaligned();
                    Some(nvtx::text(kind, pointer).into())
                }
            }
        }
    }
}

/// The message in the first payload that has one, or else the name of the first's schema.
///
/// # Safety
/// These are the arguments of one of the extension's calls.
unsafe fn name_in(domain: Named, payloads: *const Payload, count: usize) -> Cow<'static, [u8]> {
    let schemas = SCHEMAS.read().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the program has passed an array of this length.
    let mut described = unsafe { slice(payloads, count) }.iter().filter_map(|payload| {
        let schema = schemas.iter().rfind(|schema| schema.id == payload.schema && schema.domain == domain)?;
        Some((schema, payload))
    });
    // SAFETY: each payload is with its own schema.
    let message = described.clone().find_map(|(schema, payload)| unsafe { schema.message?.read(payload) });
    message.or_else(|| Some(described.next()?.0.name.clone())).unwrap_or_default().into()
}

/// The registered string that one of some payloads has under this name.
///
/// # Safety
/// These are the payloads of a call in this domain.
pub unsafe fn string_in(domain: Named, payloads: &[Payload], name: &str) -> Option<Vec<u8>> {
    let schemas = SCHEMAS.read().unwrap_or_else(PoisonError::into_inner);
    payloads.iter().find_map(|payload| {
        let schema = schemas.iter().rfind(|schema| schema.id == payload.schema && schema.domain == domain)?;
        let (_, string) = schema.strings.iter().find(|(known, _)| known == name.as_bytes())?;
        // SAFETY: the payload is with its own schema.
        unsafe { string.read(payload) }
    })
}

unsafe extern "C" fn register_schema(domain: Named, attributes: *const SchemaAttributes) -> u64 {
    // SAFETY: NVTX passes on null or the program's attributes, whose mask says which of their pointers are set.
    let (name, entries, id) = unsafe {
        let Some(attributes) = attributes.as_ref() else { return 0 };
        let has = |fields| attributes.fields_set & fields == fields;
        (
            if has(HAS_NAME) { c_bytes(attributes.name) } else { &[] },
            if has(HAS_ENTRIES) { slice(attributes.entries, attributes.entry_count) } else { &[] },
            Some(attributes.id).filter(|&id| has(HAS_ID) && id != 0),
        )
    };
    let handles = (0..entries.len()).filter(|&place| entries[place].kind == STRING_HANDLE);
    // SAFETY: an entry's name is null or a C string.
    let named =
        |place: usize| Some((unsafe { c_bytes(entries[place].name) }.to_vec(), Message::at(entries, place)?));
    let strings = handles.filter_map(named).collect();
    let mut schemas = SCHEMAS.write().unwrap_or_else(PoisonError::into_inner);
    let id = id.unwrap_or(FIRST_DYNAMIC_ID + schemas.len() as u64);
    schemas.push(Schema { domain, id, name: name.into(), message: Message::of(entries), strings });
    id
}

unsafe extern "C" fn mark(domain: Named, payloads: *const Payload, count: usize) {
    // SAFETY: NVTX passes on what the program has given it.
    nvtx::record_named(domain, || unsafe { name_in(domain, payloads, count) }, Session::mark);
}

unsafe extern "C" fn push(domain: Named, payloads: *const Payload, count: usize) -> c_int {
    // SAFETY: NVTX passes on what the program has given it.
    let level =
        nvtx::record_named(domain, || unsafe { name_in(domain, payloads, count) }, Session::push_range);
    level.map_or(NO_RANGE, |level| level as c_int)
}

extern "C" fn pop(domain: Named, _: *const Payload, _: usize) -> c_int {
    nvtx::pop(domain)
}

unsafe extern "C" fn begin(domain: Named, payloads: *const Payload, count: usize) -> u64 {
    // SAFETY: NVTX passes on what the program has given it.
    let name = || unsafe { name_in(domain, payloads, count) };
    nvtx::record_named(domain, name, |session, domain, name| session.start_range(domain, name, None))
        .unwrap_or(0)
}

extern "C" fn end(domain: Named, id: u64, _: *const Payload, _: usize) {
    nvtx::end(domain, id);
}

/// The functions of the extension, by their slots.
pub fn functions() -> Vec<(usize, *const ())> {
    vec![
        (0, register_schema as _),
        (2, mark as _),
        (3, push as _),
        (4, pop as _),
        (5, begin as _),
        (6, end as _),
    ]
}
