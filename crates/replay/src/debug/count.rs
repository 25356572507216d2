//! Reads the hardware's counters over launches.

use std::collections::{HashMap, HashSet};

use gpureel_format::op::Op;
use serde::{Deserialize, Serialize};

use super::Debugger;
use crate::{Backend, Result};

/// What was counted over one launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counted {
    /// Its number.
    pub launch: u64,
    /// Its kernel's mangled name.
    pub kernel: Vec<u8>,
    /// The bits of each metric's value, which need not be finite.
    pub values: Vec<u64>,
}

impl<B: Backend> Debugger<'_, B> {
    /// Measures each of some launches alone, or with none given the first of each kernel and shape.
    pub fn count(mut self, launches: Option<(u64, u64)>, metrics: &[String]) -> Result<Vec<Counted>> {
        let mut ops = self.reel.ops(self.plan.process);
        let mut kernel_names = HashMap::new();
        let mut shapes_seen = HashSet::new();
        let mut counted = Vec::new();
        while let Some(op) = ops.read()? {
            if let Op::Function(function) = op {
                kernel_names.insert(function.function, function.name);
            }
            let Op::Launch(launch) = op else {
                self.step(&op)?;
                continue;
            };
            let is_wanted = match launches {
                Some((_, last)) if launch.launch > last => break,
                Some((first, _)) => launch.launch >= first,
                None => shapes_seen.insert((launch.function, launch.grid, launch.block)),
            };
            if !is_wanted {
                self.step(&op)?;
                continue;
            }
            let gpu = self.engine.streams[&launch.stream].gpu;
            self.engine.wait_for_all()?;
            self.engine.backend.begin_counting(gpu, metrics)?;
            self.run(launch)?;
            let values = self.engine.backend.end_counting(gpu)?.into_iter().map(f64::to_bits).collect();
            let kernel = self.reel.bytes(kernel_names[&launch.function]).into();
            counted.push(Counted { launch: launch.launch, kernel, values });
        }
        Ok(counted)
    }
}
