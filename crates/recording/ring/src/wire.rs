//! The messages in a ring.
//!
//! A record is tagged with its kind. A number takes a word; a byte string takes a word for its length,
//! then its bytes. Strings and devices go by the guest's own numbers.
//!
//! A string is defined in the arena by a `Name` fact. Ids count up from 1, and a long string continues
//! in further facts with the same id. A large payload is a run of pieces in the arena, followed at once
//! by its operation.

use gpureel_format::event::{Call, Role};
use gpureel_format::{DeviceId, Family, Schema, Sink, Source, StackId, Text, Time};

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

/// The usual call that launches a kernel, in one cache line where a [`Record`] of it would take three.
pub struct Launched(pub Call);

impl Launched {
    const TAG: u16 = 0x7100;

    /// `None` for any other call.
    #[inline(always)]
    pub fn of(call: &Call) -> Option<Launched> {
        let Call { start, duration, thread, id, name, launch, kernel, device, stream, stack, .. } = *call;
        let usual = Call { role: Role::Launch, launches: 1, ..Call::default() };
        let kept = Call { start, duration, thread, id, name, launch, kernel, device, stream, stack, ..usual };
        let fits = (duration | stream) >> 32 == 0 && device.is_some();
        (fits && kept == *call).then_some(Launched(kept))
    }
}

impl<'a> Family<'a> for Launched {
    const SCHEMAS: &'static [Schema] = &[];

    fn kind(&self) -> u16 {
        Self::TAG
    }

    #[inline(always)]
    fn put(&self, sink: &mut impl Sink) {
        let Call { start, duration, thread, id, name, launch, kernel, device, stream, stack, .. } = self.0;
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let (device, duration, stream) = (device.unwrap_or_default().0, duration as u32, stream as u32);
        for word in [
            start.0,
            id,
            launch,
            pair(duration, thread),
            pair(name.0, kernel.0),
            pair(device, stream),
            stack.0.into(),
        ] {
            sink.number(word);
        }
    }

    #[inline(always)]
    fn take(kind: u16, source: &mut impl Source<'a>) -> Option<Self> {
        if kind != Self::TAG {
            return None;
        }
        let (start, id, launch) = (Time(source.number()), source.number(), source.number());
        let mut pair = || {
            let word = source.number();
            (word as u32, (word >> 32) as u32)
        };
        let ((duration, thread), (name, kernel), (device, stream), (stack, _)) =
            (pair(), pair(), pair(), pair());
        Some(Launched(Call {
            start,
            duration: duration.into(),
            thread,
            id,
            name: source.map_text(Text(name)),
            role: Role::Launch,
            launch,
            launches: 1,
            kernel: source.map_text(Text(kernel)),
            device: Some(source.map_device(DeviceId(device))),
            stream: stream.into(),
            stack: StackId(stack),
            ..Call::default()
        }))
    }
}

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
        [Matter::Data, Matter::Check, Matter::Code].into_iter().find(|&matter| matter as u16 == tag)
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

#[cfg(test)]
mod tests {
    use gpureel_format::event::Event;

    use super::*;

    struct Words(Vec<u64>);

    impl Sink for Words {
        fn number(&mut self, value: u64) {
            self.0.push(value);
        }

        fn bytes(&mut self, _: &[u8]) {}
    }

    impl Source<'_> for Words {
        fn number(&mut self) -> u64 {
            self.0.remove(0)
        }

        fn bytes(&mut self) -> &'static [u8] {
            &[]
        }
    }

    #[test]
    fn a_call_goes_short_only_if_none_of_it_is_lost() {
        let mut plain = Words(Vec::new());
        let mut short = 0;
        let launch = Event::Call(Call {
            role: Role::Launch,
            launches: 1,
            device: Some(DeviceId(3)),
            ..Call::default()
        });
        launch.put(&mut plain);
        for (field, value) in
            (0..plain.0.len()).flat_map(|field| [0, 2, u32::MAX.into(), 1 << 40].map(|value| (field, value)))
        {
            let mut changed = Words(plain.0.clone());
            changed.0[field] = value;
            let Some(Event::Call(call)) = Event::take(launch.kind(), &mut changed) else {
                panic!("not a call")
            };
            if let Some(launched) = Launched::of(&call) {
                launched.put(&mut changed);
                assert_eq!(changed.0.len(), 7);
                assert_eq!(
                    Launched::take(launched.kind(), &mut changed).map(|read_back| read_back.0),
                    Some(call)
                );
                short += 1;
            }
        }
        assert!(short > 40, "{short}");
    }
}
