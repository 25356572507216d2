//! What a capture says of its launches, with no replay.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use gpureel_analysis::model::{Observer, Selection, Work, walk};
use gpureel_format::event::Event;
use gpureel_format::op::{Op, Parameter};
use gpureel_format::{Dim3, Payload, ProcessId, Reel, Text};

use crate::{Plan, Result};

/// Words that may be addresses, which differ from run to run.
const ADDRESSES: std::ops::Range<u64> = 1 << 32..1 << 57;

pub struct Listed {
    pub launch: u64,
    /// Mangled.
    pub kernel: Text,
    /// Hashes of its kernel's name and of its operator's, which compare across captures.
    pub kernel_key: u64,
    pub operator_key: Option<u64>,
    pub shape: [Dim3; 2],
}

pub struct Listing {
    /// In the order in which a replay issues them.
    pub launches: Vec<Listed>,
    /// A hash of what each copy brought to the host.
    pub read_backs: Vec<u64>,
}

fn key(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

struct Operators {
    process: ProcessId,
    by_launch: HashMap<u64, Text>,
}

impl Observer for Operators {
    fn work(&mut self, work: &Work<'_>) {
        if let (Event::Kernel(kernel), Some(operator)) = (work.event, work.operator)
            && work.stream.process == self.process
        {
            self.by_launch.insert(kernel.launch, operator.name);
        }
    }
}

impl Listing {
    pub fn of(reel: &Reel, plan: &Plan) -> Result<Listing> {
        let mut operators = Operators { process: plan.process, by_launch: HashMap::new() };
        walk(reel, &Selection::default(), &mut operators)?;
        let mut listing = Listing { launches: Vec::new(), read_backs: Vec::new() };
        let mut kernels = HashMap::new();
        let mut ops = reel.ops(plan.process);
        while let Some(op) = ops.read()? {
            match op {
                Op::Function(function) => {
                    kernels.insert(function.function, (function.name, key(reel.text(function.name))));
                }
                Op::Launch(launch) => {
                    let (kernel, kernel_key) = kernels.get(&launch.function).copied().unwrap_or_default();
                    let operator_key =
                        operators.by_launch.get(&launch.launch).map(|&name| key(reel.text(name)));
                    let shape = [launch.grid, launch.block];
                    listing.launches.push(Listed {
                        launch: launch.launch,
                        kernel,
                        kernel_key,
                        operator_key,
                        shape,
                    });
                }
                Op::Download(copy) if !copy.unread => listing.read_backs.extend(match copy.expected {
                    Payload::Absent => None,
                    Payload::Inline(bytes) => Some(key(bytes)),
                    Payload::Blocks(blocks) => {
                        Some(key(Vec::from_iter(blocks.iter().map(|block| block.hash))))
                    }
                }),
                _ => {}
            }
        }
        Ok(listing)
    }
}

/// For each of a launch's arguments, its value if it is a plain number. A structure's padding holds anything.
pub fn scalars(reel: &Reel, plan: &Plan, number: u64) -> Result<Vec<Option<u64>>> {
    let mut parameters = HashMap::new();
    let mut ops = reel.ops(plan.process);
    while let Some(op) = ops.read()? {
        match op {
            Op::Function(function) => {
                parameters.insert(function.function, Parameter::decode(function.parameters));
            }
            Op::Launch(launch) if launch.launch == number => {
                let scalar = |parameter: &Parameter| match launch.arguments.get(parameter.range())? {
                    &[a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d]).into()),
                    bytes => Some(u64::from_le_bytes(bytes.try_into().ok()?))
                        .filter(|word| !ADDRESSES.contains(word)),
                };
                return Ok(parameters.get(&launch.function).into_iter().flatten().map(scalar).collect());
            }
            _ => {}
        }
    }
    Ok(Vec::new())
}
