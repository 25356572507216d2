//! A scanned JSON value. Asking for what it does not have gives nothing, never an error.

use std::borrow::Cow;

use super::scan::Node;
use crate::import::number;

#[derive(Clone, Copy, Default)]
pub struct Value<'a> {
    bytes: &'a [u8],
    /// Its own and its descendants'. A missing value has none.
    nodes: &'a [Node],
}

impl<'a> Value<'a> {
    pub(super) fn new(bytes: &'a [u8], nodes: &'a [Node]) -> Self {
        Value { bytes, nodes }
    }

    pub fn exists(self) -> bool {
        !self.nodes.is_empty()
    }

    #[inline]
    pub fn members(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        let mut rest = self.nodes.get(1..).unwrap_or_default();
        std::iter::from_fn(move || {
            let Node { key, size, .. } = *rest.first()?;
            let nodes = rest.split_off(..size as usize)?;
            Some((&self.bytes[key.0 as usize..key.1 as usize], Value { nodes, ..self }))
        })
    }

    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        self.members().map(|(_, value)| value)
    }

    #[inline]
    pub fn get(self, key: &str) -> Value<'a> {
        self.members().find(|(name, _)| *name == key.as_bytes()).unwrap_or_default().1
    }

    /// As it is written, less a string's quotes.
    #[inline]
    pub fn raw(self) -> &'a [u8] {
        match self
            .nodes
            .first()
            .map_or(&[][..], |node| &self.bytes[node.text.0 as usize..node.text.1 as usize])
        {
            [b'"', inside @ .., b'"'] => inside,
            b"null" => b"",
            other => other,
        }
    }

    pub fn text(self) -> Cow<'a, [u8]> {
        let raw = self.raw();
        if memchr::memchr(b'\\', raw).is_none() { raw.into() } else { unescape(raw).into() }
    }

    /// Numbers may be quoted, here and below.
    pub fn integer(self) -> Option<i64> {
        number::integer(self.raw())
    }

    /// Zero for what is missing or negative.
    pub fn count(self) -> u64 {
        self.integer().map_or(0, |integer| integer.max(0) as u64)
    }

    pub fn small(self) -> u32 {
        self.count().try_into().unwrap_or(u32::MAX)
    }

    pub fn reading(self) -> number::Reading {
        number::Reading::of(self.raw())
    }

    /// Whether it is there and is no number.
    pub fn is_garbled_number(self) -> bool {
        let is_plain = self.raw().iter().all(u8::is_ascii_digit);
        // A null handle is printed as `(nil)`.
        !is_plain
            && self.raw() != b"(nil)"
            && self.integer().is_none()
            && self.reading() == number::Reading::Unreadable
    }

    /// Microseconds, as nanoseconds.
    pub fn microseconds(self) -> Option<i64> {
        number::scaled(self.raw(), 3)?.try_into().ok()
    }

    /// Three extents, from an array or from an object with `x`, `y` and `z`.
    pub fn extents(self) -> [u32; 3] {
        if self.get("x").exists() {
            return ["x", "y", "z"].map(|axis| self.get(axis).small());
        }
        let mut items = self.items();
        std::array::from_fn(|_| items.next().map_or(0, Value::small))
    }
}

fn unescape(mut raw: &[u8]) -> Vec<u8> {
    let unit = |text: &[u8]| {
        u16::from_str_radix(str::from_utf8(text.strip_prefix(b"\\u")?.get(..4)?).ok()?, 16).ok()
    };
    let mut text = Vec::with_capacity(raw.len());
    while let Some(at) = memchr::memchr(b'\\', raw) {
        text.extend_from_slice(&raw[..at]);
        raw = &raw[at..];
        let (character, length) = match (raw.get(1), unit(raw)) {
            (_, Some(first)) => {
                let units = [first].into_iter().chain(unit(&raw[6..]));
                let character = char::decode_utf16(units).next().and_then(Result::ok).unwrap_or('\u{fffd}');
                (character, character.len_utf16() * 6)
            }
            (Some(b'n'), _) => ('\n', 2),
            (Some(b't'), _) => ('\t', 2),
            (Some(b'r'), _) => ('\r', 2),
            (Some(b'b'), _) => ('\x08', 2),
            (Some(b'f'), _) => ('\x0c', 2),
            (Some(&byte @ (b'"' | b'\\' | b'/')), _) => (byte.into(), 2),
            _ => ('\\', 1),
        };
        text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        raw = &raw[length..];
    }
    text.extend_from_slice(raw);
    text
}
