//! Files from a newer or an older writer.

use gpureel_format::event::{Event, Memory, Memset};
use gpureel_format::op::{Free, Op, Upload};
use gpureel_format::{Error, Handle, Payload, ProcessId, Reel, Select, Text, Time};

use crate::forge::{self, DEVICE, DICTIONARY, OPERATIONS, chunk, constant_rows, table, wide_bounds};

const MEMSET: u64 = 35;
const FREE: u64 = 68;
const UPLOAD: u64 = 89;
const NEEDED: u64 = 1;

fn open(chunks: &[Vec<u8>]) -> Reel {
    Reel::from_bytes(forge::file(chunks)).unwrap()
}

fn events(reel: &Reel) -> Vec<Event> {
    reel.events(Select::default()).map(|item| item.unwrap().1).collect()
}

fn short_memset() -> (Vec<u8>, Event) {
    let memset = Memset { start: Time(5), duration: 6, ..Memset::default() };
    (table(MEMSET, 0, &constant_rows(1, &[5, 6], &[])), memset.into())
}

#[test]
fn missing_fields_read_as_zero() {
    let (memset, expected) = short_memset();
    let upload = table(UPLOAD, NEEDED, &constant_rows(1, &[1, 2, 3, 1], &[]));
    let reel = open(&[chunk(DEVICE, &wide_bounds(), &memset), chunk(OPERATIONS, &wide_bounds(), &upload)]);
    assert_eq!(events(&reel), [expected]);
    let expected =
        Upload { order: 1, stream: Handle(2), address: 3, data: Payload::Inline(b""), ..Upload::default() };
    assert_eq!(reel.ops(ProcessId(1)).read().unwrap(), Some(expected.into()));
}

#[test]
fn further_fields_flags_codes_and_descriptors_are_ignored() {
    let rows = constant_rows(2, &[5, 0, 0, 0, 0, 0, 0, 99, 8, 0, 77, 78], &[b"new"]);
    let body = table(MEMSET, 0b110, &[&rows, &b"more"[..]].concat());
    let reel = open(&[chunk(DEVICE, &[wide_bounds(), vec![1, 2, 3]].concat(), &body)]);
    let expected = Memset { start: Time(5), memory: Memory::Unknown, graph: 8, ..Memset::default() };
    assert_eq!(events(&reel), [expected.into(); 2]);
}

#[test]
fn unknown_classes_and_kinds_are_skipped() {
    let (memset, expected) = short_memset();
    let unknown = |kind: u64| table(kind, 0, b"\xff not columns at all");
    let reel = open(&[
        forge::packed_chunk(200, 9, b"?", b"not tables", 1234),
        chunk(DICTIONARY, &[], &[table(1, 0, &constant_rows(1, &[1], &[b"name"])), unknown(31)].concat()),
        chunk(DEVICE, &wide_bounds(), &[unknown(31), memset, unknown(63)].concat()),
        chunk(
            OPERATIONS,
            &wide_bounds(),
            &[table(FREE, NEEDED, &constant_rows(1, &[], &[])), unknown(999)].concat(),
        ),
    ]);
    assert_eq!(reel.chunks()[0].class, None);
    assert_eq!(reel.text(Text(1)), "name");
    assert_eq!(events(&reel), [expected]);
    let mut ops = reel.ops(ProcessId(1));
    assert_eq!(ops.read().unwrap(), Some(Op::Free(Free::default())));
    assert_eq!(ops.read().unwrap(), None);
}

#[test]
fn an_unknown_needed_record_stops_only_a_replay() {
    let (memset, expected) = short_memset();
    let needed = table(999, NEEDED, &constant_rows(1, &[], &[]));
    let reel = open(&[
        chunk(DICTIONARY, &[], &needed),
        chunk(DEVICE, &wide_bounds(), &[memset, needed.clone()].concat()),
        chunk(OPERATIONS, &wide_bounds(), &needed),
    ]);
    assert_eq!(events(&reel), [expected]);
    assert!(matches!(reel.ops(ProcessId(1)).read(), Err(Error::UnknownNeededRecord(999))));
    assert_eq!(reel.ops(ProcessId(2)).read().unwrap(), None);
}

#[test]
fn a_newer_version_is_refused() {
    let mut bytes = forge::file(&[chunk(DICTIONARY, &[], &[])]);
    bytes[8] = 2;
    assert!(matches!(Reel::from_bytes(bytes), Err(Error::NewerVersion(2))));
}
