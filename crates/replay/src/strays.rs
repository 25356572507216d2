//! Addresses in launches' arguments that lie in no memory that a capture knows of.
//!
//! On some systems a kernel can read the host's ordinary memory, such as that from `malloc`. A capture does not hold it.

use std::collections::HashMap;
use std::ops::Range;

use gpureel_format::Handle;
use gpureel_format::op::{Launch, Op, Parameter};

use crate::live::Live;

/// Where Linux puts the heap, the stack and the mappings of a position-independent program.
const HOST_ADDRESSES: Range<u64> = 0x5500_0000_0000..0x8000_0000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stray {
    launch: u64,
    /// The parameter's number, from 1.
    parameter: usize,
    address: u64,
}

/// The first such addresses in a process.
#[derive(Clone, Debug, Default)]
pub struct Strays {
    parameters: HashMap<Handle, Vec<Parameter>>,
    whole_parameter: Option<Stray>,
    /// This is weaker evidence, since a structure's padding holds whatever was on the stack.
    in_structure: Option<Stray>,
}

impl Strays {
    /// Takes each of a process's operations.
    pub fn follow(&mut self, op: &Op<'_>) {
        if let Op::Function(function) = op {
            self.parameters.insert(function.function, Parameter::decode(function.parameters));
        }
    }

    /// Searches a launch that `live` has accepted.
    pub fn look_at(&mut self, launch: &Launch<'_>, live: &Live) {
        let is_known = |address| live.region_at(address).is_some() || live.is_pinned(address);
        // A pointer may lie just past the end of its buffer, and on AMD a texture is named by an address.
        let is_stray = |address: u64| {
            HOST_ADDRESSES.contains(&address)
                && !is_known(address)
                && !is_known(address - 1)
                && live.descriptors().all(|descriptor| !descriptor.range.contains(&address))
        };
        for (number, parameter) in (1..).zip(self.parameters.get(&launch.function).into_iter().flatten()) {
            let first = if parameter.bytes == 8 { &mut self.whole_parameter } else { &mut self.in_structure };
            if first.is_none() {
                let value = launch.arguments.get(parameter.range()).unwrap_or_default();
                let mut words = value.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
                let address = words.find(|&word| is_stray(word));
                *first = address.map(|address| Stray { launch: launch.launch, parameter: number, address });
            }
        }
    }

    /// What to tell the user of a replay that has differed or faulted.
    pub fn note(&self, has_faulted: bool) -> Option<String> {
        let stray = self.whole_parameter.or(self.in_structure.filter(|_| has_faulted))?;
        let Stray { launch, parameter, address } = stray;
        Some(format!(
            "parameter {parameter} of launch {launch} holds {address:#x}, which is in no memory that the capture holds; \
             a kernel that reads ordinary host memory, as from malloc, cannot be replayed"
        ))
    }
}
