//! Addresses in launches' arguments that lie in no memory that a capture knows of.
//!
//! On some systems a kernel can read the host's ordinary memory, such as that from `malloc`. A capture does not hold it.

use std::collections::HashMap;
use std::ops::Range;

use gpureel_format::Handle;
use gpureel_format::op::{Function, Launch, Parameter};

use crate::live::LiveObjects;

/// Where Linux puts the heap, the stack and the mappings of a position-independent program.
const HOST_ADDRESSES: Range<u64> = 0x5500_0000_0000..0x8000_0000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct UnknownPointer {
    launch: u64,
    /// The parameter's number, from 1.
    parameter: usize,
    address: u64,
}

/// The first arguments in a process that look like pointers to host memory which the capture does not hold.
#[derive(Clone, Debug, Default)]
pub struct UnknownPointers {
    parameters: HashMap<Handle, Vec<Parameter>>,
    /// The first that is a whole parameter.
    whole_parameter: Option<UnknownPointer>,
    /// The first that lies within a structure. This is weaker evidence, since a structure's padding holds whatever was on the stack.
    in_structure: Option<UnknownPointer>,
}

impl UnknownPointers {
    /// Notes a kernel's parameters, for its launches.
    pub fn add_function(&mut self, function: &Function<'_>) {
        self.parameters.insert(function.function, Parameter::decode(function.parameters));
    }

    /// Searches a launch that `live` has accepted.
    pub fn search(&mut self, launch: &Launch<'_>, live: &LiveObjects) {
        let is_known = |address| live.region_at(address).is_some() || live.is_pinned(address);
        // A pointer may lie just past the end of its buffer, and on AMD a texture is named by an address.
        let is_unknown = |address: u64| {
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
                let address = words.find(|&word| is_unknown(word));
                *first = address.map(|address| UnknownPointer {
                    launch: launch.launch,
                    parameter: number,
                    address,
                });
            }
        }
    }

    /// What to tell the user of a replay that has differed or faulted.
    pub fn note(&self, has_faulted: bool) -> Option<String> {
        let pointer = self.whole_parameter.or(self.in_structure.filter(|_| has_faulted))?;
        let UnknownPointer { launch, parameter, address } = pointer;
        Some(format!(
            "parameter {parameter} of launch {launch} holds {address:#x}, which is in no memory that the capture holds; \
             a kernel that reads ordinary host memory, as from malloc, cannot be replayed"
        ))
    }
}
