//! A single-producer single-consumer ring of messages.
//!
//! A message is a word that holds its tag and length, then that many words. It may wrap around the
//! end, so no space goes to padding. Both cursors count words and never wrap in practice. Each side
//! remembers the other's, and so touches the other's cache line only when it has run out.

use std::fmt;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

/// The unit of a ring, in bytes.
pub const WORD: usize = 8;

/// One of a ring's two positions.
#[derive(Clone, Copy, Debug)]
pub enum Cursor {
    /// How many words have been pushed.
    Head,
    /// How many have been popped.
    Tail,
}

/// Where a ring lies: in shared memory, or in the model checker. No range wraps.
pub trait Memory: Clone {
    /// The capacity, a power of two.
    fn words(&self) -> usize;
    /// Reads a cursor.
    fn load(&self, cursor: Cursor, ordering: Ordering) -> u64;
    /// Writes a cursor.
    fn store(&self, cursor: Cursor, value: u64, ordering: Ordering);
    /// Reads the word at a position, modulo the capacity.
    fn get(&self, position: u64) -> u64;
    /// Writes the word at a position, modulo the capacity.
    fn set(&self, position: u64, word: u64);
    /// Appends `words` words to `out`, from `index` on.
    fn read(&self, index: usize, words: usize, out: &mut Vec<u8>);
    /// Writes words from `index` on.
    fn write(&self, index: usize, words: &[[u8; WORD]]);
    /// Hints that a word will soon be set.
    fn prefetch(&self, _position: u64) {}
}

/// The index of a position, and how many of `words` fit between it and the end.
#[inline]
fn before_end(memory: &impl Memory, position: u64, words: usize) -> (usize, usize) {
    let index = position as usize & (memory.words() - 1);
    (index, words.min(memory.words() - index))
}

/// The writing end. A ring has one at a time.
pub struct Producer<M> {
    memory: M,
    head: u64,
    /// The room that there was when the tail was last read, less what has been pushed since.
    room: usize,
}

impl<M: Memory> Producer<M> {
    /// Carries on where the ring's last producer stopped.
    pub fn new(memory: M) -> Self {
        Producer { head: memory.load(Cursor::Head, Relaxed), room: 0, memory }
    }

    /// Whether a message of this length can be pushed without needing the ring to be nearly empty.
    #[inline]
    pub fn admits(&self, words: usize) -> bool {
        words < self.memory.words() / 2
    }

    /// Pushes a message of exactly `words` words, or gives `false` if there is no room. The consumer
    /// sees all of it or none of it, whenever this process dies.
    #[inline(always)]
    #[must_use]
    pub fn push(&mut self, tag: u16, words: usize, fill: impl FnOnce(&mut Slot<'_, M>)) -> bool {
        if self.room <= words {
            let used = self.head.wrapping_sub(self.memory.load(Cursor::Tail, Acquire));
            self.room = self.memory.words().saturating_sub(used as usize);
            if self.room <= words {
                return false;
            }
        }
        // A copy stays in registers, where a field would be read again after each word that is stored.
        let memory = self.memory.clone();
        let mut slot = Slot { memory: &memory, position: self.head };
        slot.word((words as u64) << 16 | u64::from(tag));
        fill(&mut slot);
        let head = slot.position;
        debug_assert_eq!(
            head.wrapping_sub(self.head),
            1 + words as u64,
            "a message is not as long as it said"
        );
        (self.head, self.room) = (head, self.room - 1 - words);
        memory.store(Cursor::Head, head, Release);
        // The consumer's core had these lines last. Without this, the driver's next fence would wait for
        // the next message's stores to fetch them. They are far enough ahead to arrive in time in a burst too.
        for line in 9..10 + words.div_ceil(8).min(3) as u64 {
            memory.prefetch(head.wrapping_add(line * 8));
        }
        true
    }
}

/// The room for one message.
pub struct Slot<'m, M> {
    memory: &'m M,
    position: u64,
}

impl<M: Memory> Slot<'_, M> {
    /// Appends one word.
    #[inline]
    pub fn word(&mut self, word: u64) {
        self.memory.set(self.position, word);
        self.position = self.position.wrapping_add(1);
    }

    /// Appends bytes, and zeros up to the next word.
    #[inline]
    pub fn padded(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks::<WORD>();
        let (index, first) = before_end(self.memory, self.position, words.len());
        self.memory.write(index, &words[..first]);
        if first < words.len() {
            self.memory.write(0, &words[first..]);
        }
        self.position = self.position.wrapping_add(words.len() as u64);
        if !rest.is_empty() {
            let mut last = [0; WORD];
            last[..rest.len()].copy_from_slice(rest);
            self.word(u64::from_ne_bytes(last));
        }
    }
}

/// Something other than a [`Producer`] has written to a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt;

impl fmt::Display for Corrupt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a ring has been overwritten")
    }
}

impl std::error::Error for Corrupt {}

/// The reading end. It never reads back its own cursor, and checks the producer's.
#[derive(Default)]
pub struct Consumer {
    tail: u64,
    /// The words that were there at the last look and have not been popped.
    seen: usize,
}

impl Consumer {
    /// Notes what has been pushed so far. [`Consumer::pop`] goes no further.
    pub fn look(&mut self, memory: &impl Memory) -> Result<(), Corrupt> {
        let words = memory.load(Cursor::Head, Acquire).wrapping_sub(self.tail);
        if words > memory.words() as u64 {
            return Err(Corrupt);
        }
        self.seen = words as usize;
        Ok(())
    }

    /// The bytes that are left to pop.
    pub fn pending(&self) -> usize {
        self.seen * WORD
    }

    /// Moves whole messages to the end of `out`, until none is left or `enough` bytes have moved.
    pub fn pop(&mut self, memory: &impl Memory, enough: usize, out: &mut Vec<u8>) -> Result<(), Corrupt> {
        let mut words = if self.pending() <= enough { self.seen } else { 0 };
        while words < self.seen && words * WORD < enough {
            words += 1 + (memory.get(self.tail + words as u64) >> 16) as usize;
        }
        if words > self.seen {
            return Err(Corrupt);
        }
        if words > 0 {
            let (index, first) = before_end(memory, self.tail, words);
            out.reserve(words * WORD);
            memory.read(index, first, out);
            memory.read(0, words - first, out);
            self.tail += words as u64;
            self.seen -= words;
            memory.store(Cursor::Tail, self.tail, Release);
        }
        Ok(())
    }
}

/// Splits what [`Consumer::pop`] gave into tags and bodies. It ends after an error.
#[derive(Clone)]
pub struct Messages<'b>(pub &'b [u8]);

impl<'b> Iterator for Messages<'b> {
    type Item = Result<(u16, &'b [u8]), Corrupt>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (first, rest) = std::mem::take(&mut self.0).split_first_chunk()?;
        let first = u64::from_ne_bytes(*first);
        let Some((body, rest)) = rest.split_at_checked((first >> 16) as usize * WORD) else {
            return Some(Err(Corrupt));
        };
        self.0 = rest;
        Some(Ok((first as u16, body)))
    }
}
