//! The messages in a ring.
//!
//! A record is tagged with its kind. A number takes a word; a byte string takes a word for its length,
//! then its bytes. Strings and devices go by the guest's own numbers.
//!
//! A string is defined in the arena by a `Name` fact. Ids count up from 1, and a long string continues
//! in further facts with the same id. A large payload is a run of pieces in the arena, followed at once
//! by its operation.

use gpureel_format::{Family, Sink};

use crate::{Corrupt, Memory, Producer, Slot, WORD};

/// Added to the tag of an operation whose payload is the pieces before it.
pub const AFTER_PIECES: u16 = 0x8000;

struct Length(usize);

impl Sink for Length {
    #[inline]
    fn number(&mut self, _: u64) {
        self.0 += 1;
    }

    #[inline]
    fn bytes(&mut self, value: &[u8]) {
        self.0 += 1 + value.len().div_ceil(WORD);
    }
}

impl<M: Memory> Sink for Slot<'_, M> {
    #[inline]
    fn number(&mut self, value: u64) {
        self.word(value);
    }

    #[inline]
    fn bytes(&mut self, value: &[u8]) {
        self.word(value.len() as u64);
        self.padded(value);
    }
}

/// Something that can be pushed.
pub trait Message {
    /// Its tag.
    fn tag(&self) -> u16;
    /// Lowers its fields.
    fn put(&self, sink: &mut impl Sink);

    /// Its length. For a record without byte strings this compiles to a constant.
    #[inline(always)]
    fn words(&self) -> usize {
        let mut length = Length(0);
        self.put(&mut length);
        length.0
    }

    /// Pushes it, or gives `false` if there is no room.
    #[inline(always)]
    #[must_use]
    fn push_to(&self, producer: &mut Producer<impl Memory>) -> bool {
        producer.push(
            self.tag(),
            self.words(),
            #[inline(always)]
            |slot| self.put(slot),
        )
    }
}

/// A fact, an event or an operation.
pub struct Record<F>(pub F);

/// An operation whose payload is the pieces before it.
pub struct AfterPieces<F>(pub F);

/// What a piece is of. The values are its tags.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
pub enum Matter {
    /// Data whose contents a replay needs.
    Data = 0x7000,
    /// Data of which it needs only the hash.
    Check,
    /// A module.
    Code,
}

impl Matter {
    /// Gives `None` for the tag of anything but a piece.
    #[inline]
    pub fn of(tag: u16) -> Option<Matter> {
        [Matter::Data, Matter::Check, Matter::Code].into_iter().find(|&it| it as u16 == tag)
    }
}

/// At most [`BLOCK_BYTES`](gpureel_format::BLOCK_BYTES) of a payload.
pub struct Piece<'a> {
    /// What it is of.
    pub matter: Matter,
    /// The contents.
    pub bytes: &'a [u8],
}

impl<'a, F: Family<'a>> Message for Record<F> {
    #[inline(always)]
    fn tag(&self) -> u16 {
        self.0.kind()
    }

    #[inline(always)]
    fn put(&self, sink: &mut impl Sink) {
        self.0.put(sink);
    }
}

impl<'a, F: Family<'a>> Message for AfterPieces<F> {
    fn tag(&self) -> u16 {
        self.0.kind() | AFTER_PIECES
    }

    fn put(&self, sink: &mut impl Sink) {
        self.0.put(sink);
    }
}

impl Message for Piece<'_> {
    fn tag(&self) -> u16 {
        self.matter as u16
    }

    fn put(&self, sink: &mut impl Sink) {
        sink.bytes(self.bytes);
    }
}

/// Reads a message's body. Past its end it gives zeros and empty strings, and remembers having done so.
pub struct Fields<'b> {
    rest: &'b [u8],
    overrun: bool,
}

impl<'b> Fields<'b> {
    /// Starts at the first field.
    #[inline]
    pub fn new(body: &'b [u8]) -> Self {
        Fields { rest: body, overrun: false }
    }

    /// The next number.
    #[inline(always)]
    pub fn number(&mut self) -> u64 {
        let Some((word, rest)) = self.rest.split_first_chunk() else {
            self.overrun = true;
            return 0;
        };
        self.rest = rest;
        u64::from_ne_bytes(*word)
    }

    /// The next byte string.
    #[inline]
    pub fn bytes(&mut self) -> &'b [u8] {
        let len = self.number() as usize;
        self.take(len.checked_next_multiple_of(WORD).unwrap_or(len)).get(..len).unwrap_or_default()
    }

    /// Checks that the fields that were read were exactly the body.
    #[inline]
    pub fn finish(&self) -> Result<(), Corrupt> {
        if self.overrun || !self.rest.is_empty() { Err(Corrupt) } else { Ok(()) }
    }

    #[inline]
    fn take(&mut self, bytes: usize) -> &'b [u8] {
        let taken = self.rest.split_off(..bytes);
        self.overrun |= taken.is_none();
        taken.unwrap_or_default()
    }
}
