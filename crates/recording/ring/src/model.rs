//! Runs the real producer and consumer under loom. The words are cells, so any access that the cursors
//! do not order fails the test, whatever value it reads.

use std::sync::atomic::Ordering;

use loom::cell::Cell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;
use loom::thread;

use crate::{Consumer, Corrupt, Cursor, Memory, Messages, Producer, WORD};

const WORDS: usize = 8;

#[derive(Clone)]
struct Model {
    shared: Arc<([AtomicU64; 2], [Cell<u64>; WORDS])>,
    /// The cursor whose orderings are ignored, to show that the model notices.
    weakened: Option<usize>,
}

impl Model {
    fn new(weakened: Option<Cursor>) -> Model {
        Model { shared: Arc::new(Default::default()), weakened: weakened.map(|cursor| cursor as usize) }
    }

    fn ordering(&self, cursor: Cursor, ordering: Ordering) -> Ordering {
        if self.weakened == Some(cursor as usize) { Ordering::Relaxed } else { ordering }
    }
}

impl Memory for Model {
    fn words(&self) -> usize {
        WORDS
    }
    fn load(&self, cursor: Cursor, ordering: Ordering) -> u64 {
        self.shared.0[cursor as usize].load(self.ordering(cursor, ordering))
    }
    fn store(&self, cursor: Cursor, value: u64, ordering: Ordering) {
        self.shared.0[cursor as usize].store(value, self.ordering(cursor, ordering));
    }
    fn get(&self, position: u64) -> u64 {
        self.shared.1[position as usize % WORDS].get()
    }
    fn set(&self, position: u64, word: u64) {
        self.shared.1[position as usize % WORDS].set(word);
    }
    fn read(&self, index: usize, words: usize, out: &mut Vec<u8>) {
        out.extend(self.shared.1[index..][..words].iter().flat_map(|word| word.get().to_ne_bytes()));
    }
    fn write(&self, index: usize, words: &[[u8; WORD]]) {
        let places = &self.shared.1[index..][..words.len()];
        for (place, word) in places.iter().zip(words) {
            place.set(u64::from_ne_bytes(*word));
        }
    }
}

/// The second message wraps in the middle of its bytes, and the last needs the room of those before it.
const LENGTHS: [usize; 4] = [20, 35, 0, 16];

fn body(tag: usize) -> Vec<u8> {
    (0..LENGTHS[tag]).map(|at| (tag * 50 + at + 1) as u8).collect()
}

/// Pushes the next message, if there is one and it has room.
fn try_push(producer: &mut Producer<Model>, next: &mut usize) {
    if let Some(len) = LENGTHS.get(*next)
        && producer.push(*next as u16, len.div_ceil(WORD), |slot| slot.padded(&body(*next)))
    {
        *next += 1;
    }
}

/// Each side takes a fixed number of turns against the other, since waiting in a loop would leave loom
/// endless schedules. What is left over is then exchanged on one thread.
fn exchange(weakened: Option<Cursor>, enough: usize) {
    loom::model(move || {
        let memory = Model::new(weakened);
        let mut producer = Producer::new(memory.clone());
        let pusher = thread::spawn(move || {
            let mut next = 0;
            for _ in 0..LENGTHS.len() {
                try_push(&mut producer, &mut next);
            }
            (producer, next)
        });

        let mut consumer = Consumer::default();
        let mut popped = Vec::new();
        let mut pop = || {
            consumer.look(&memory).unwrap();
            consumer.pop(&memory, enough, &mut popped).unwrap();
        };
        for _ in 0..3 {
            pop();
        }
        let (mut producer, mut next) = pusher.join().unwrap();
        for _ in 0..=LENGTHS.len() {
            try_push(&mut producer, &mut next);
            pop();
        }

        assert_eq!(Messages(&popped).count(), LENGTHS.len());
        for (tag, message) in Messages(&popped).enumerate() {
            let mut padded = body(tag);
            padded.resize(padded.len().next_multiple_of(WORD), 0);
            assert_eq!(message, Ok((tag as u16, &padded[..])));
        }
    });
}

#[test]
fn every_message_arrives_whole_and_in_order() {
    exchange(None, usize::MAX);
}

#[test]
fn so_it_does_when_popped_one_at_a_time() {
    exchange(None, 1);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_notices_an_unordered_head() {
    exchange(Some(Cursor::Head), usize::MAX);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_notices_an_unordered_tail() {
    exchange(Some(Cursor::Tail), usize::MAX);
}

#[test]
fn an_overwritten_cursor_or_length_is_an_error() {
    loom::model(|| {
        let memory = Model::new(None);
        let mut consumer = Consumer::default();
        memory.store(Cursor::Head, WORDS as u64 + 1, Ordering::Relaxed);
        assert_eq!(consumer.look(&memory), Err(Corrupt));

        memory.store(Cursor::Head, 4, Ordering::Relaxed);
        memory.set(0, u64::MAX);
        consumer.look(&memory).unwrap();
        let mut popped = Vec::new();
        assert_eq!(consumer.pop(&memory, 1, &mut popped), Err(Corrupt));
        consumer.pop(&memory, usize::MAX, &mut popped).unwrap();
        assert_eq!(Messages(&popped).collect::<Vec<_>>(), [Err(Corrupt)]);
    });
}
