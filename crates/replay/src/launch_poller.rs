//! Keeps track of which launches have ended, so that a replay that hangs can name its launch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::StreamOnGpu;
use crate::{Backend, Progress, Result};

/// A driver blocks a thread that has about this many launches and events in a stream.
const MOST_UNFINISHED: usize = 256;
const POLL_INTERVAL: Duration = Duration::from_micros(50);

struct UnfinishedLaunch<B: Backend> {
    number: u64,
    /// Recorded in the launch's stream, just after it.
    ended: B::Event,
}

/// Puts an event after each launch, and polls where a replay would block. That slows a replay, so it is used only to
/// repeat one that hung.
pub struct LaunchPoller<B: Backend> {
    progress: Arc<Progress>,
    /// The oldest first.
    unfinished: VecDeque<UnfinishedLaunch<B>>,
}

impl<B: Backend> LaunchPoller<B> {
    pub fn new(progress: Arc<Progress>) -> Self {
        LaunchPoller { progress, unfinished: VecDeque::new() }
    }

    /// Starts to watch the launch that has just been put in a stream. If so many are unfinished that the driver might
    /// block on the next, this polls until some have ended.
    pub fn add_launch(&mut self, backend: &mut B, stream: &StreamOnGpu<B>, number: u64) -> Result<()> {
        let ended = stream.record_new_event(backend)?;
        self.unfinished.push_back(UnfinishedLaunch { number, ended });
        self.poll_until(backend, |_, unfinished| Ok(unfinished < MOST_UNFINISHED))
    }

    pub fn wait_for_all(&mut self, backend: &mut B) -> Result<()> {
        self.poll_until(backend, |_, unfinished| Ok(unfinished == 0))
    }

    pub fn wait_for_event(&mut self, backend: &mut B, event: &B::Event) -> Result<()> {
        self.poll_until(backend, |backend, _| Ok(backend.has_ended(event)?))
    }

    pub fn wait_for_stream(&mut self, backend: &mut B, stream: &StreamOnGpu<B>) -> Result<()> {
        let event = stream.record_new_event(backend)?;
        self.wait_for_event(backend, &event)?;
        Ok(backend.destroy_event(event)?)
    }

    /// Polls the launches until `is_done` holds. That is given the number of unfinished launches.
    fn poll_until(&mut self, backend: &mut B, is_done: impl Fn(&mut B, usize) -> Result<bool>) -> Result<()> {
        loop {
            self.forget_ended_launches(backend)?;
            if is_done(backend, self.unfinished.len())? {
                return Ok(());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn forget_ended_launches(&mut self, backend: &mut B) -> Result<()> {
        for _ in 0..self.unfinished.len() {
            let Some(launch) = self.unfinished.pop_front() else { break };
            if backend.has_ended(&launch.ended)? {
                backend.destroy_event(launch.ended)?;
                self.progress.step();
            } else {
                self.unfinished.push_back(launch);
            }
        }
        self.progress.set_oldest_unfinished(self.unfinished.front().map(|launch| launch.number));
        Ok(())
    }
}
