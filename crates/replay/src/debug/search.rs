//! Finds a launch in two steps. A survey looks at memory every so many launches, by hashes that are made on the GPU.
//! Another run then examines each launch of the stretches that the survey has picked out.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use gpureel_format::op::{Launch, Op};
use gpureel_format::{Handle, Text};
use serde::{Deserialize, Serialize};

use super::Debugger;
use super::inspector::WITHOUT_POINTERS;
use super::nan::{Hints, Nans, Spoilt};
use crate::{Backend, Element, Result};

/// A survey looks about this often, and also before memory is freed or copied to the host.
const CHECKPOINTS: u64 = 512;
/// How often a launch is run again, and how often more to find the byte once it has differed.
const RERUNS: (u32, u32) = (4, 32);
/// The byte is the first that differs in any of this many runs.
const DIFFERENCES: usize = 4;
/// How many launches of each kernel and shape are tried, when all are wanted.
const SAMPLES: u32 = 2;

/// What is looked for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Quarry {
    /// A launch that makes a finite value a NaN.
    Nan(Nans),
    /// One that gives different bytes from the same input.
    Nondeterminism {
        /// Whether to go on, and find every such kernel.
        all: bool,
    },
}

/// What to look for, and where.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Search {
    /// What.
    pub quarry: Quarry,
    /// The first launch and the last.
    pub launches: (u64, u64),
}

/// What a survey saw at one point.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The launches since the one before, by how many had been issued before each.
    pub stretch: std::ops::Range<u64>,
    /// The number of the last.
    pub launch: u64,
    /// Of all memory.
    pub digest: u64,
    /// Whether there may be a new NaN.
    pub is_suspect: bool,
}

/// A launch that was looked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    /// Its number.
    pub launch: u64,
    /// The first value that it spoilt, or that differed.
    pub address: u64,
    /// That value's type, if it is known.
    pub element: Option<Element>,
    /// What it became: `nan`, `inf` or `-inf`.
    pub value: Option<String>,
}

impl<B: Backend> Debugger<'_, B> {
    /// Runs the launches, and gives what was seen on the way.
    pub fn survey(mut self, Search { quarry, launches: (first, last) }: Search) -> Result<Vec<Checkpoint>> {
        let stride = self.plan.launches.min(last - first + 1).div_ceil(CHECKPOINTS);
        let (mut ops, mut seen, mut hashes) = (self.reel.ops(self.plan.process), Vec::new(), HashSet::new());
        let (mut stretch, mut launch) = (0..0, 0);
        loop {
            let op = ops.read()?.filter(|op| !matches!(op, Op::Launch(it) if it.launch > last));
            let loses_memory = |op: &Op<'_>| {
                matches!(
                    op,
                    Op::Download(_)
                        | Op::SharedChange(_)
                        | Op::Free(_)
                        | Op::FreeInStream(_)
                        | Op::Unmap(_)
                        | Op::UnloadModule(_)
                        | Op::DestroyContext(_)
                )
            };
            if !stretch.is_empty()
                && (stretch.end - stretch.start >= stride || op.as_ref().is_none_or(loses_memory))
            {
                let (digest, is_suspect) = self.look(quarry, &mut hashes)?;
                seen.push(Checkpoint { stretch: stretch.clone(), launch, digest, is_suspect });
                stretch.start = stretch.end;
            }
            let Some(op) = op else { return Ok(seen) };
            self.step(&op)?;
            if let Op::Launch(it) = op {
                (launch, stretch.end) = (it.launch, stretch.end + 1);
                stretch.start = if launch < first { stretch.end } else { stretch.start };
            }
        }
    }

    /// `known` has the address and hash of each block that was suspect at the last look.
    fn look(&mut self, quarry: Quarry, known: &mut HashSet<(u64, u64)>) -> Result<(u64, bool)> {
        let Quarry::Nan(nans) = quarry else {
            let has_moved =
                !self.plan.moved.is_empty() || self.engine.live.buffers().any(|it| it.name != Text::NONE);
            let mut digest = DefaultHasher::new();
            self.scan(if has_moved { WITHOUT_POINTERS } else { 0 })?
                .iter()
                .for_each(|it| it.hash.hash(&mut digest));
            return Ok((digest.finish(), false));
        };
        let (before, mut is_suspect) = (std::mem::take(known), false);
        for block in self.scan(nans.wanted())?.into_iter().filter(|it| it.is_suspect) {
            known.insert((block.range.start, block.hash));
            if !is_suspect && !before.contains(&(block.range.start, block.hash)) {
                is_suspect = nans.find(&self.read(block.range)?, None, Hints::default()).next().is_some();
            }
        }
        Ok((0, is_suspect))
    }

    /// Examines each launch in some rising stretches, up to the first that is found. `demangle` is for kernels' names.
    pub fn examine(
        mut self,
        search: Search,
        stretches: &[std::ops::Range<u64>],
        demangle: impl Fn(Text) -> String,
    ) -> Result<Vec<Found>> {
        let wants_all = matches!(search.quarry, Quarry::Nondeterminism { all: true });
        let (mut ops, mut stretches, mut issued) =
            (self.reel.ops(self.plan.process), stretches.iter().peekable(), 0);
        let (mut names, mut tried) = (HashMap::<Handle, Text>::new(), HashMap::new());
        let (mut found, mut named, mut has_masks) = (Vec::new(), HashSet::new(), false);
        while let Some(op) = ops.read()? {
            let Op::Launch(launch) = op else {
                names.extend(if let Op::Function(it) = op { Some((it.function, it.name)) } else { None });
                self.step(&op)?;
                continue;
            };
            while stretches.next_if(|it| it.end <= issued).is_some() {}
            if launch.launch > search.launches.1
                || !wants_all && (stretches.peek().is_none() || !found.is_empty())
            {
                break;
            }
            let (name, is_in_stretch) =
                (names[&launch.function], stretches.peek().is_some_and(|it| it.contains(&issued)));
            let samples = tried.entry((launch.function, launch.grid)).or_insert(0);
            let is_sample = wants_all && *samples < SAMPLES && launch.launch >= search.launches.0;
            (issued, *samples) = (issued + 1, *samples + u32::from(is_sample));
            let finding = match search.quarry {
                _ if !is_in_stretch && !is_sample || named.contains(&name) => self.step(&op).map(|()| None),
                Quarry::Nan(nans) => self.spoils(launch, nans, Hints::of(&demangle(name)), &mut has_masks),
                Quarry::Nondeterminism { .. } => self.varies(launch),
            };
            found.extend(finding?.inspect(|_| _ = named.insert(name)));
        }
        Ok(found)
    }

    /// Once a mask `has` put `-inf` in memory, any later one may have come from it.
    fn spoils(
        &mut self,
        launch: Launch<'_>,
        nans: Nans,
        hints: Hints,
        has_masks: &mut bool,
    ) -> Result<Option<Found>> {
        let before = self.scan(0)?;
        self.save()?;
        self.run(launch)?;
        let is_passed = launch.arguments.as_chunks().0.contains(&f32::NEG_INFINITY.to_le_bytes());
        for (block, _) in self
            .scan(nans.wanted())?
            .into_iter()
            .zip(before)
            .filter(|(now, old)| now.is_suspect && now.hash != old.hash)
        {
            let (now, old) = (self.read(block.range.clone())?, self.read_saved(block.range.clone())?);
            for Spoilt { offset, element, value } in nans.find(&now, Some(&old), hints) {
                *has_masks |= value == f64::NEG_INFINITY && (hints.masks || is_passed);
                if value != f64::NEG_INFINITY || !*has_masks {
                    let (address, value) =
                        (block.range.start + offset as u64, Some(value.to_string().to_lowercase()));
                    return Ok(Some(Found { launch: launch.launch, address, element: Some(element), value }));
                }
            }
        }
        Ok(None)
    }

    fn varies(&mut self, launch: Launch<'_>) -> Result<Option<Found>> {
        self.save()?;
        self.run(launch)?;
        let (first, mut differing) = (self.scan(0)?, None);
        for _ in 0..RERUNS.0 {
            self.restore(&[])?;
            self.run(launch)?;
            differing =
                self.scan(0)?.into_iter().zip(&first).find(|(now, old)| now != *old).map(|it| it.0.range);
            if differing.is_some() {
                break;
            }
        }
        let Some(block) = differing else { return Ok(None) };
        let (seen, mut offsets) = (self.read(block.clone())?, Vec::new());
        for _ in 0..RERUNS.1 {
            self.restore(&[])?;
            self.run(launch)?;
            offsets.extend(self.read(block.clone())?.iter().zip(&seen).position(|(now, old)| now != old));
            // In one run, a value's first bytes may be the same by chance.
            if offsets.len() == DIFFERENCES {
                break;
            }
        }
        let element = Element::guess(&seen);
        let offset = offsets.into_iter().min().map_or(0, |it| it - it % element.map_or(1, Element::bytes));
        Ok(Some(Found { launch: launch.launch, address: block.start + offset as u64, element, value: None }))
    }
}
