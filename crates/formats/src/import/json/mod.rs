//! JSON, one value at a time, from a stream of any length.
//!
//! Profilers print their JSON by hand, and real files have what a strict parser refuses: `nan`, a key with
//! no value, a trailing comma, bytes that are not UTF-8, a bare quote in a name, no end. This takes all of
//! those, and leaves numbers as text so that they can be read exactly.

mod scan;
mod value;

use std::io::Read;

use self::scan::{Node, ScanError, Scanner};
pub use self::value::Value;
use crate::error::invalid;
use crate::{Error, Result};

const FIRST_BUFFER_BYTES: usize = 1 << 18;
const MAX_VALUE_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;
const TOO_DEEP: Error = Error::Limit("its JSON is nested more than 64 deep");

pub struct Stream<R> {
    input: R,
    buffer: Vec<u8>,
    /// The part of the buffer that has been filled and not read.
    unread: std::ops::Range<usize>,
    /// How many bytes came before the buffer.
    passed: u64,
    nodes: Vec<Node>,
    depth: usize,
}

impl<R: Read> Stream<R> {
    pub fn new(input: R) -> Self {
        Stream::with_capacity(input, FIRST_BUFFER_BYTES)
    }

    pub fn with_capacity(input: R, bytes: usize) -> Self {
        let buffer = vec![0; bytes.max(1)];
        Stream { input, buffer, unread: 0..0, passed: 0, nodes: Vec::new(), depth: 0 }
    }

    /// The next byte that is neither space nor a comma.
    pub fn peek(&mut self) -> Result<u8> {
        loop {
            let unread = &self.buffer[self.unread.clone()];
            if let Some(at) = unread.iter().position(|&byte| byte > b' ' && byte != b',') {
                self.unread.start += at;
                return Ok(unread[at]);
            }
            self.unread.start = self.unread.end;
            self.fill()?;
        }
    }

    /// Calls `each` with every key of an object, to read or skip its value. Anything else is skipped.
    pub fn members(&mut self, mut each: impl FnMut(&mut Self, &[u8]) -> Result<()>) -> Result<()> {
        self.within(b'{', b'}', |stream| {
            let key = stream.value()?.text().into_owned();
            if stream.peek()? != b':' {
                return stream.malformed(0);
            }
            stream.unread.start += 1;
            each(stream, &key)
        })
    }

    /// Calls `each` at every item of an array, to read or skip it. Anything else is skipped.
    pub fn items(&mut self, each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.within(b'[', b']', each)
    }

    /// Gives each object of an array. Any other text in it is passed over, to the end of its line.
    pub fn objects(&mut self, mut each: impl FnMut(Value<'_>) -> Result<()>) -> Result<()> {
        self.items(|stream| match stream.peek()? {
            b'{' => each(stream.value()?),
            b'"' | b'[' => stream.skip(),
            _ => stream.pass_text(),
        })
    }

    /// Reads a whole value.
    pub fn value(&mut self) -> Result<Value<'_>> {
        self.peek()?;
        loop {
            self.nodes.clear();
            let bytes = &self.buffer[self.unread.clone()];
            match (Scanner { bytes, nodes: &mut self.nodes }).value(0, (0, 0), MAX_DEPTH - self.depth) {
                Ok(0) => return self.malformed(0),
                Ok(length) => {
                    self.unread.start += length;
                    return Ok(Value::new(&self.buffer[self.unread.start - length..], &self.nodes));
                }
                Err(ScanError::NeedsMore) => self.fill()?,
                Err(ScanError::TooDeep) => return Err(TOO_DEEP),
                Err(ScanError::Malformed(at)) => return self.malformed(at),
            }
        }
    }

    /// Passes over a value of any size.
    pub fn skip(&mut self) -> Result<()> {
        match self.peek()? {
            b'{' => self.members(|stream, _| stream.skip()),
            b'[' => self.items(Self::skip),
            _ => self.value().map(drop),
        }
    }

    fn within(&mut self, open: u8, close: u8, mut each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.peek()? != open {
            return self.skip();
        }
        if self.depth == MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        self.depth += 1;
        self.unread.start += 1;
        while self.peek()? != close {
            each(self)?;
        }
        self.unread.start += 1;
        self.depth -= 1;
        Ok(())
    }

    fn pass_text(&mut self) -> Result<()> {
        // An event may follow on the same line, and a compact file has only one.
        loop {
            let unread = &self.buffer[self.unread.clone()];
            match memchr::memchr2(b'\n', b'{', unread) {
                Some(at) => {
                    self.unread.start += at;
                    return Ok(());
                }
                None if unread.trim_ascii_end().ends_with(b"]}") => {
                    self.unread.start += unread.trim_ascii_end().len() - 2;
                    return Ok(());
                }
                None => self.unread.start = self.unread.end,
            }
            self.fill()?;
        }
    }

    fn malformed<T>(&self, at: usize) -> Result<T> {
        invalid(format!("its JSON is malformed at byte {}", self.passed + (self.unread.start + at) as u64))
    }

    /// Reads more, keeping what is unread.
    fn fill(&mut self) -> Result<()> {
        let kept = self.unread.len();
        self.buffer.copy_within(self.unread.clone(), 0);
        self.passed += self.unread.start as u64;
        if kept == self.buffer.len() {
            if kept >= MAX_VALUE_BYTES {
                return Err(Error::Limit("an event in its JSON is longer than 16 MiB"));
            }
            self.buffer.resize(kept * 2, 0);
        }
        self.unread = 0..kept;
        // A full buffer keeps a long value from being scanned again after each short read.
        while self.unread.end < self.buffer.len() {
            match self.input.read(&mut self.buffer[self.unread.end..])? {
                0 => break,
                bytes => self.unread.end += bytes,
            }
        }
        if self.unread.end == kept { Err(Error::CutShort) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::import::number::Reading;

    fn same(ours: Value<'_>, theirs: &Json) -> bool {
        match theirs {
            Json::String(text) => *ours.text() == *text.as_bytes(),
            Json::Array(items) => {
                ours.items().count() == items.len() && ours.items().zip(items).all(|(a, b)| same(a, b))
            }
            Json::Object(members) => members.iter().all(|(key, value)| same(ours.get(key), value)),
            other => ours.integer() == other.as_i64(),
        }
    }

    #[test]
    fn it_agrees_with_serde_json() {
        let leaf =
            prop_oneof![any::<i64>().prop_map(Json::from), ".*".prop_map(Json::from), Just(Json::Null)];
        let json = leaf.prop_recursive(4, 32, 6, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..6).prop_map(Json::from),
                prop::collection::btree_map("[a-z ]*", inner, 0..6).prop_map(Json::from_iter),
            ]
        });
        let config =
            ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
        proptest!(config, |(json in json)| {
            let json = json!([json]);
            for text in [format!("{json}"), format!("{json:#}")] {
                prop_assert!(same(Stream::new(text.as_bytes()).value().unwrap(), &json));
                let cut = Stream::new(&text.as_bytes()[..text.len() - 1]).value().map(drop);
                prop_assert!(matches!(cut, Err(Error::CutShort)));
            }
        });
    }

    #[test]
    fn it_takes_what_profilers_print() {
        let text = br#"{"a": nan, "b": , "c": "say "hi" \q \ud83d\ude00 \ud83d", "d": [1, 2,], "e": 5,}"#;
        let mut stream = Stream::new(&text[..]);
        let value = stream.value().unwrap();
        assert_eq!((value.get("a").reading(), value.get("b").integer()), (Reading::Absent, None));
        assert_eq!(value.get("c").text(), "say \"hi\" \\q \u{1f600} \u{fffd}".as_bytes());
        assert_eq!((value.get("d").items().count(), value.get("e").integer()), (2, Some(5)));
    }
}
