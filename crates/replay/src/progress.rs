//! How far a replay has come, for a thread that watches it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::staging::Lane;
use crate::{Backend, Result};

/// A driver blocks a thread that has about this many launches and events in a stream.
const MOST_UNFINISHED: usize = 256;
const NAP: Duration = Duration::from_micros(50);

/// How far a replay has come.
#[derive(Default)]
pub struct Progress {
    steps: AtomicU64,
    launches: AtomicU64,
    unfinished: AtomicU64,
}

impl Progress {
    /// A number that changes for as long as the replay is not stuck.
    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// How many kernels have been launched.
    pub fn launches(&self) -> u64 {
        self.launches.load(Relaxed)
    }

    /// The oldest launch that has not ended, if launches are being followed.
    pub fn oldest_unfinished(&self) -> Option<u64> {
        Some(self.unfinished.load(Relaxed)).filter(|&launch| launch != 0)
    }

    pub(crate) fn step(&self) {
        self.steps.store(self.steps() + 1, Relaxed);
    }

    pub(crate) fn launching(&self) {
        self.launches.store(self.launches() + 1, Relaxed);
    }
}

/// Puts an event after each launch, and polls where a replay would block. That slows a replay, so it is for
/// the second run of one that got stuck.
pub struct Follower<B: Backend> {
    progress: Arc<Progress>,
    unfinished: VecDeque<(u64, B::Event)>,
}

impl<B: Backend> Follower<B> {
    pub fn new(progress: Arc<Progress>) -> Self {
        Follower { progress, unfinished: VecDeque::new() }
    }

    pub fn launched(&mut self, backend: &mut B, (stream, gpu): Lane<'_, B>, launch: u64) -> Result<()> {
        let event = backend.create_event(gpu)?;
        backend.record_event(stream, &event)?;
        self.unfinished.push_back((launch, event));
        self.poll_until(backend, |_, unfinished| Ok(unfinished < MOST_UNFINISHED))
    }

    pub fn wait_for_all(&mut self, backend: &mut B) -> Result<()> {
        self.poll_until(backend, |_, unfinished| Ok(unfinished == 0))
    }

    pub fn wait_for_event(&mut self, backend: &mut B, event: &B::Event) -> Result<()> {
        self.poll_until(backend, |backend, _| Ok(backend.has_ended(event)?))
    }

    pub fn wait_for_stream(&mut self, backend: &mut B, (stream, gpu): Lane<'_, B>) -> Result<()> {
        let event = backend.create_event(gpu)?;
        backend.record_event(stream, &event)?;
        self.wait_for_event(backend, &event)?;
        Ok(backend.destroy_event(event)?)
    }

    fn poll_until(&mut self, backend: &mut B, is_over: impl Fn(&mut B, usize) -> Result<bool>) -> Result<()> {
        loop {
            for _ in 0..self.unfinished.len() {
                let Some((launch, event)) = self.unfinished.pop_front() else { break };
                if backend.has_ended(&event)? {
                    backend.destroy_event(event)?;
                    self.progress.step();
                } else {
                    self.unfinished.push_back((launch, event));
                }
            }
            self.progress.unfinished.store(self.unfinished.front().map_or(0, |it| it.0), Relaxed);
            if is_over(backend, self.unfinished.len())? {
                return Ok(());
            }
            std::thread::sleep(NAP);
        }
    }
}
