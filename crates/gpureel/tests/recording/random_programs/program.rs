//! A random program of several threads, each with several streams.
//!
//! It has no race, but its result depends on how its threads interleave: they take turns with the same buffers. A buffer
//! is in one thread's hands at a time, and carries an event that stands for the last work on it.

use std::sync::Mutex;

use gpureel_capture::Raw;
use gpureel_session::Session;

use super::SEED_VARIABLE;
use super::gpu::{Location, Mix};
use super::hooks::{BUFFER_BYTES, Hooks};

const THREADS: u64 = 3;
const STEPS: usize = 60;

#[derive(Clone, Copy)]
struct Buffer {
    address: u64,
    is_pinned: bool,
    last_use: Raw,
}

struct Thread<'p> {
    hooks: &'p Hooks,
    /// The buffers that no thread holds.
    pool: &'p Mutex<Vec<Buffer>>,
    streams: [Raw; 2],
    random: fastrand::Rng,
}

/// Runs the program that the environment's seed chooses, and writes what its device memory holds in the end.
pub fn run(session: &'static Session) {
    let seed: u64 = std::env::var(SEED_VARIABLE).unwrap().parse().unwrap();
    let (hooks, pool) = (&Hooks::new(session, seed), &Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for index in 0..THREADS {
            let (streams, random) =
                ([hooks.new_handle(), hooks.new_handle()], fastrand::Rng::with_seed(seed * THREADS + index));
            let mut thread = Thread { hooks, pool, streams, random };
            scope.spawn(move || (0..STEPS).for_each(|_| thread.step()));
        }
    });
    let pool = pool.lock().unwrap();
    hooks.finish(pool.iter().filter(|buffer| !buffer.is_pinned).map(|buffer| buffer.address));
}

impl Thread<'_> {
    fn step(&mut self) {
        let hooks = self.hooks;
        let stream_index = self.random.usize(..self.streams.len());
        let stream = self.streams[stream_index];
        let (offset, bytes) = match self.random.bool() {
            true => (0, BUFFER_BYTES),
            false => (8 * self.random.u64(..BUFFER_BYTES / 16), 8 * self.random.u64(1..BUFFER_BYTES / 16)),
        };
        let value = self.random.u8(..);
        let is_pinned = self.random.u8(..4) == 0;
        match self.random.u8(..20) {
            0..8 => {
                let are_pinned = self.one_side_at_most(is_pinned);
                self.in_stream(stream, are_pinned, |[to, from]| {
                    hooks.launch(stream, Mix { to: to + offset, from, bytes, salt: value.into() })
                });
            }
            8..11 => {
                let are_pinned = self.one_side_at_most(value < 160);
                self.in_stream(stream, are_pinned, |[to, from]| hooks.copy(stream, to + offset, from, bytes));
            }
            11 => self.in_stream(stream, [false], |[to]| hooks.fill(stream, to + offset, value, bytes)),
            12 | 13 => {
                let mut pageable = self.random_bytes();
                let (host, is_upload) = (Location::Host(pageable.as_mut_ptr() as u64), self.random.bool());
                self.in_stream(stream, [false], |[address]| match is_upload {
                    true => hooks.copy_pageable(stream, Location::Device(address), host),
                    false => hooks.copy_pageable(stream, host, Location::Device(address)),
                });
            }
            14 | 15 => self.write_pinned_buffer(offset, bytes),
            16 => self.free_buffer(stream),
            17 => {
                let buffer = self.new_buffer(false, stream);
                self.pool.lock().unwrap().push(buffer);
            }
            18 => hooks.wait_for_stream(stream),
            _ => hooks.destroy_stream(std::mem::replace(&mut self.streams[stream_index], hooks.new_handle())),
        }
    }

    /// Chooses which side of some work is pinned, if either is.
    fn one_side_at_most(&mut self, is_either: bool) -> [bool; 2] {
        let is_first = self.random.bool();
        [is_either && is_first, is_either && !is_first]
    }

    fn random_bytes(&mut self) -> Vec<u8> {
        (0..BUFFER_BYTES).map(|_| self.random.u8(..)).collect()
    }

    fn new_buffer(&mut self, is_pinned: bool, stream: Raw) -> Buffer {
        let last_use = self.hooks.new_handle();
        let address = match is_pinned {
            true => self.hooks.allocate_pinned(),
            false if self.random.bool() => self.hooks.allocate(None),
            false => {
                let address = self.hooks.allocate(Some(stream));
                self.hooks.record_event(stream, last_use);
                address
            }
        };
        Buffer { address, is_pinned, last_use }
    }

    /// Takes a buffer of one kind from the pool, or else makes one.
    fn take_buffer(&mut self, is_pinned: bool, stream: Raw) -> Buffer {
        let mut pool = self.pool.lock().unwrap();
        let of_kind = Vec::from_iter((0..pool.len()).filter(|&place| pool[place].is_pinned == is_pinned));
        let taken = self.random.choice(of_kind).map(|place| pool.swap_remove(place));
        drop(pool);
        taken.unwrap_or_else(|| self.new_buffer(is_pinned, stream))
    }

    /// Has `issue` put work on some buffers in a stream, after all earlier work on them.
    fn in_stream<const N: usize>(
        &mut self,
        stream: Raw,
        are_pinned: [bool; N],
        issue: impl FnOnce([u64; N]),
    ) {
        let buffers = are_pinned.map(|is_pinned| self.take_buffer(is_pinned, stream));
        for buffer in buffers {
            self.hooks.stream_wait(stream, buffer.last_use);
        }
        issue(buffers.map(|buffer| buffer.address));
        for buffer in buffers {
            self.hooks.record_event(stream, buffer.last_use);
            self.pool.lock().unwrap().push(buffer);
        }
    }

    /// Writes a pinned buffer with no call, once a wait or a poll has shown that its work has ended.
    fn write_pinned_buffer(&mut self, offset: u64, bytes: u64) {
        let buffer = self.take_buffer(true, self.streams[0]);
        if self.random.bool() {
            self.hooks.wait_for_event(buffer.last_use);
        } else {
            while !self.hooks.poll_event(buffer.last_use) {}
        }
        let data = self.random_bytes();
        self.hooks
            .capture
            .runtime
            .gpu()
            .write(Location::Host(buffer.address + offset), &data[..bytes as usize]);
        self.pool.lock().unwrap().push(buffer);
    }

    fn free_buffer(&mut self, stream: Raw) {
        let buffer = self.take_buffer(false, stream);
        let in_stream = self.random.bool().then_some(stream);
        if in_stream.is_some() {
            self.hooks.stream_wait(stream, buffer.last_use);
        }
        self.hooks.free(buffer.address, in_stream);
        self.hooks.destroy_event(buffer.last_use);
    }
}
