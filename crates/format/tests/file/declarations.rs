//! What each operation declares agrees with its fields.

use gpureel_format::op::Op;
use gpureel_format::{Family, Payload, Schema, Source};

/// Sets every number to 1 and every byte string to some data, which makes each payload an inline one.
struct Filled;

impl Source<'static> for Filled {
    fn number(&mut self) -> u64 {
        1
    }

    fn bytes(&mut self) -> &'static [u8] {
        b"secret"
    }
}

fn every_operation() -> impl Iterator<Item = (&'static Schema, Op<'static>)> {
    Op::SCHEMAS.iter().map(|schema| (schema, Op::take(schema.kind, &mut Filled).unwrap()))
}

#[test]
fn every_payload_field_is_declared() {
    for (schema, mut op) in every_operation() {
        let fields = schema.fields.iter().filter(|(_, rust_type)| rust_type.starts_with("Payload")).count();
        assert_eq!(fields, usize::from(op.payload_mut().is_some()), "{}", schema.name);
    }
}

#[test]
fn code_is_the_only_payload_left_without_data() {
    for (schema, op) in every_operation() {
        let Some(mut stripped) = op.without_data() else { continue };
        let has_payload = stripped.payload_mut().is_some_and(|(payload, _)| *payload != Payload::Absent);
        assert_eq!(has_payload, schema.name == "LoadModule", "{}", schema.name);
    }
}
