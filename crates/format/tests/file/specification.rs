//! `docs/format.md` says what the crate does.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use gpureel_format::event::{AccessKind, Event, Memory, RangeKind, Role};
use gpureel_format::fact::{Ending, Fact, FrameKind, Mode, Vendor};
use gpureel_format::op::{Condition, Leeway, Op, StreamKind};
use gpureel_format::{Element, Family};
use proptest::prelude::*;

use crate::oracle::{self, Described};
use crate::script::{Records, script, seeded, write};

/// What the page calls a Rust type.
fn type_name(rust: &'static str) -> &'static str {
    match rust.replace(' ', "").as_str() {
        "Time" => "time",
        "Text" => "text",
        "ProcessId" => "process",
        "DeviceId" => "device",
        "Option<DeviceId>" => "device?",
        "Option<Element>" => "element?",
        "FrameId" => "frame",
        "StackId" => "stack",
        "Handle" => "handle",
        "Dim3" => "dim3",
        "Words" => "words",
        "[u64;4]" => "totals",
        "&'a[u8]" => "bytes",
        "Payload<'a>" => "payload",
        _ => rust,
    }
}

#[test]
fn it_has_every_record_and_field_in_order() {
    let mut described = oracle::described_records().into_iter();
    for schema in [Fact::SCHEMAS, Event::SCHEMAS, Op::SCHEMAS].concat() {
        let fields = schema.fields.iter().map(|&(name, rust)| (name, type_name(rust))).collect();
        assert_eq!(described.next(), Some(Described { kind: schema.kind, name: schema.name, fields }));
    }
    assert_eq!(described.next(), None);
}

#[test]
fn it_has_every_code() {
    macro_rules! listed {
        ($($code:ident),*) => {[$((
            stringify!($code),
            Vec::from_iter($code::ALL.iter().map(|&value| format!("{} {}", value as u64, value.label()))).join(", "),
        )),*]};
    }
    let expected = listed!(
        Condition, Leeway, Mode, Vendor, Ending, FrameKind, Role, Memory, RangeKind, AccessKind, StreamKind,
        Element
    );
    let expected = BTreeMap::from_iter(expected.iter().map(|(code, values)| (*code, values.as_str())));
    assert_eq!(oracle::described_codes(), expected);
}

#[test]
fn a_reader_that_follows_it_reads_what_is_written() {
    let encodings = RefCell::new(BTreeSet::new());
    proptest!(seeded(16), |(script in script(8))| {
        let file = oracle::read(&write(&script));
        prop_assert!(file.closed);
        prop_assert_eq!(file.records.sorted(), Records::written_by(&script).sorted());
        encodings.borrow_mut().extend(file.encodings);
    });
    assert_eq!(encodings.into_inner(), BTreeSet::from([0, 1, 2, 3]));
}
