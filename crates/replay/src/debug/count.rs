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
        let (mut ops, mut names, mut seen, mut all) =
            (self.reel.ops(self.plan.process), HashMap::new(), HashSet::new(), Vec::new());
        while let Some(op) = ops.read()? {
            match op {
                Op::Launch(it) if launches.is_some_and(|(_, last)| it.launch > last) => break,
                Op::Launch(it)
                    if launches.map_or_else(
                        || seen.insert((it.function, it.grid, it.block)),
                        |(first, _)| it.launch >= first,
                    ) =>
                {
                    let gpu = self.engine.streams[&it.stream].gpu;
                    self.engine.wait_for_all()?;
                    self.engine.backend.begin_counting(gpu, metrics)?;
                    self.run(it)?;
                    let values =
                        self.engine.backend.end_counting(gpu)?.into_iter().map(f64::to_bits).collect();
                    all.push(Counted {
                        launch: it.launch,
                        kernel: self.reel.bytes(names[&it.function]).into(),
                        values,
                    });
                    continue;
                }
                Op::Function(it) => _ = names.insert(it.function, it.name),
                _ => {}
            }
            self.step(&op)?;
        }
        Ok(all)
    }
}
