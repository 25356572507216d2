//! The worker's part: it hashes the objects that launches touch, or writes some of them to a file.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use gpureel_format::Payload;
use gpureel_format::op::{Launch, Op, Write};
use serde::{Deserialize, Serialize};

use crate::debug::inspector::{Block, WITHOUT_POINTERS};
use crate::debug::searches::Demangle;
use crate::{Backend, Debugger, Element, Error, Result};

/// How much of an object is in memory at a time.
pub const PIECE_BYTES: u64 = 16 << 20;

/// Launches are given by their indices, in the order of issue.
#[derive(Serialize, Deserialize)]
pub enum Pass {
    Hash(Range<usize>),
    Dump {
        file: PathBuf,
        wanted: Vec<Wanted>,
        /// Memory that is first given the bytes in another such file, as they were before the launch.
        replaced: Option<(PathBuf, Vec<Wanted>)>,
    },
}

/// An object that a launch is passed, or changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Touched {
    /// The index of the launch.
    pub index: usize,
    pub range: Range<u64>,
    pub element: Option<Element>,
    pub is_tensor: bool,
    /// The first word of the arguments that points into it.
    pub word: Option<usize>,
    pub hash_before: u64,
    pub hash_after: u64,
}

impl Touched {
    pub fn has_changed(&self) -> bool {
        self.hash_before != self.hash_after
    }

    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }
}

/// Memory to write to the file at `offset`: as it is before a launch, and then as it is after.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wanted {
    pub index: usize,
    pub range: Range<u64>,
    pub offset: u64,
}

/// A dump gives nothing.
pub fn run<B: Backend>(
    pass: Pass,
    mut debugger: Debugger<'_, B>,
    demangle: Demangle<'_>,
) -> Result<Vec<Touched>> {
    let mut all = Vec::new();
    match pass {
        Pass::Hash(indices) => {
            debugger.learn_objects(demangle)?;
            replay(debugger, indices, |debugger, index, launch| {
                hash(debugger, index, launch).map(|touched| all.extend(touched))
            })?;
        }
        Pass::Dump { file, wanted, replaced } => dump(debugger, &file, &wanted, replaced)?,
    }
    Ok(all)
}

/// Replays up to the end of some launches, and leaves each of those to `issue`.
fn replay<B: Backend>(
    mut debugger: Debugger<'_, B>,
    indices: Range<usize>,
    mut issue: impl FnMut(&mut Debugger<'_, B>, usize, Launch<'_>) -> Result<()>,
) -> Result<()> {
    let mut ops = debugger.reel.ops(debugger.plan.process);
    let mut index = 0;
    while let Some(op) = ops.read()?.filter(|_| index < indices.end) {
        match op {
            Op::Launch(launch) if index >= indices.start => issue(&mut debugger, index, launch)?,
            _ => debugger.step(&op)?,
        }
        index += usize::from(matches!(op, Op::Launch(_)));
    }
    Ok(())
}

fn hash<B: Backend>(
    debugger: &mut Debugger<'_, B>,
    index: usize,
    launch: Launch<'_>,
) -> Result<Vec<Touched>> {
    // Zeros count for nothing, so that a pool's last block is the same wherever the pool ends.
    let hash_of = |blocks: &[Block]| {
        let mut hasher = DefaultHasher::new();
        for (place, block) in blocks.iter().enumerate().filter(|(_, block)| block.hash != 0) {
            (place, block.hash).hash(&mut hasher);
        }
        hasher.finish()
    };
    let op = launch.into();
    let mut all = debugger.watch(&op, &|_| WITHOUT_POINTERS)?;
    debugger.run_watched(&op, &mut all, &|_| WITHOUT_POINTERS)?;
    let words = debugger.objects.words(&launch);
    let touched =
        all.into_iter().filter(|watched| watched.is_passed || watched.has_changed()).map(|watched| Touched {
            index,
            word: words.iter().position(|word| watched.object.range.contains(&word.value)),
            element: watched.object.element,
            is_tensor: watched.object.born.is_some(),
            hash_before: hash_of(&watched.before),
            hash_after: hash_of(&watched.after),
            range: watched.object.range,
        });
    Ok(touched.collect())
}

fn dump<B: Backend>(
    debugger: Debugger<'_, B>,
    path: &Path,
    wanted: &[Wanted],
    replaced: Option<(PathBuf, Vec<Wanted>)>,
) -> Result<()> {
    let file = File::options().write(true).truncate(true).open(path).map_err(Error::Scratch)?;
    let mut by_index = HashMap::<_, Vec<_>>::new();
    for one in wanted {
        by_index.entry(one.index).or_default().push(one);
    }
    let end = by_index.keys().max().map_or(0, |last| last + 1);
    replay(debugger, 0..end, |debugger, index, launch| {
        let Some(wanted) = by_index.get(&index) else { return debugger.step(&launch.into()) };
        let write = |debugger: &mut Debugger<'_, B>, is_after: bool| -> Result<()> {
            for Wanted { range, offset, .. } in wanted {
                let offset = offset + if is_after { range.end - range.start } else { 0 };
                for start in range.clone().step_by(PIECE_BYTES as usize) {
                    let piece = debugger.read(start..range.end.min(start + PIECE_BYTES))?;
                    file.write_all_at(&piece, offset + (start - range.start)).map_err(Error::Scratch)?;
                    debugger.engine.progress.step();
                }
            }
            Ok(())
        };
        debugger.engine.wait_for_all()?;
        if let Some((source, objects)) = &replaced {
            replace(debugger, source, objects)?;
        }
        write(debugger, false)?;
        debugger.run(launch)?;
        write(debugger, true)
    })
}

fn replace<B: Backend>(debugger: &mut Debugger<'_, B>, source: &Path, objects: &[Wanted]) -> Result<()> {
    let source = File::open(source).map_err(Error::Scratch)?;
    for Wanted { range, offset, .. } in objects {
        for address in range.clone().step_by(PIECE_BYTES as usize) {
            let own = debugger.read(address..range.end.min(address + PIECE_BYTES))?;
            let mut piece = vec![0; own.len()];
            source.read_exact_at(&mut piece, offset + (address - range.start)).map_err(Error::Scratch)?;
            copy_pointers(&own, &mut piece);
            debugger.step(&Write { address, data: Payload::Inline(&piece), ..Write::default() }.into())?;
        }
    }
    debugger.engine.wait_for_all()
}

/// Copies the words that look like addresses on both sides, by the scan kernel's test. Those differ between any two runs.
pub fn copy_pointers(from: &[u8], to: &mut [u8]) {
    let is_pointer = |word: &[u8; 8]| u64::from_le_bytes(*word) >> 44 == 7;
    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        if is_pointer(from) && is_pointer(to) {
            *to = *from;
        }
    }
}
