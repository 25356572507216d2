//! Times one launch on the GPU's own clock.

use gpureel_format::op::Fill;

use super::searches::Demangle;
use super::{Debugger, as_launch};
use crate::{Backend, Result};

/// A cache is emptied by writing this many times its size.
const FLUSH_FACTOR: u64 = 2;
/// What is written if the cache's size is unknown.
const USUAL_FLUSH_BYTES: u64 = 64 << 20;

impl<B: Backend> Debugger<'_, B> {
    /// Gives the nanoseconds of each run.
    ///
    /// Each run begins from the launch's recorded input. A warm one follows another launch; a cold one follows writes
    /// that empty the cache.
    pub fn time(mut self, number: u64, runs: u32, is_cold: bool, demangle: Demangle<'_>) -> Result<Vec<u64>> {
        self.learn_objects(demangle)?;
        let held = self.run_up_to(number, |_, _| Ok(()))?;
        let launch = as_launch(&held);
        let device = self.engine.live.device_of_stream(launch.stream).unwrap_or_default();
        let gpu = self.engine.streams[&launch.stream].gpu;
        let cache_bytes = self.reel.facts().device(device).map_or(0, |device| device.l2_bytes).min(1 << 30);
        let count = if cache_bytes == 0 { USUAL_FLUSH_BYTES } else { FLUSH_FACTOR * cache_bytes };
        let flush_buffer = is_cold.then(|| self.engine.backend.allocate_scratch(gpu, count)).transpose()?;
        self.save_for(&launch)?;
        // The first launch of a kernel can load it.
        self.run(launch)?;

        let mut times = Vec::new();
        for _ in 0..runs {
            self.restore(&[])?;
            // The work before it also keeps the GPU busy while the launch is issued.
            match flush_buffer {
                Some(address) => {
                    let fill = Fill { address, width: 1, count, ..Fill::default() };
                    self.engine.backend.fill(&self.engine.streams[&launch.stream].stream, &fill)?
                }
                None => self.step(&launch.into())?,
            }
            let began = self.engine.backend.record_time(&self.engine.streams[&launch.stream].stream)?;
            self.step(&launch.into())?;
            let ended = self.engine.backend.record_time(&self.engine.streams[&launch.stream].stream)?;
            times.push(self.engine.backend.nanoseconds_between(began, ended)?);
        }
        Ok(times)
    }
}
