//! A launch's arguments, and the memory that exists when it is issued. No GPU is needed.

use std::collections::HashMap;

use gpureel_analysis::{Moment, TensorPlace, Tensors};
use gpureel_format::op::{Op, Parameter};
use gpureel_format::{Dim3, Reel, Text};
use serde::Serialize;

use crate::live::LiveObjects;
use crate::{Buffer, Plan, Result};

/// A buffer, and where an address lies relative to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NearbyBuffer {
    /// The buffer's address.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// Its kind.
    pub kind: &'static str,
    /// Its name, if it is a variable.
    pub name: Option<String>,
    /// The address's distance from the buffer's start. The address is outside the buffer if this is negative, or not below its size.
    pub offset: i128,
}

/// One parameter's value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Argument {
    /// In hexadecimal: as a number if it has at most 8 bytes, and else byte by byte.
    pub value: String,
    /// The buffers that its words point into.
    pub buffers: Vec<NearbyBuffer>,
    /// The tensors that they point into.
    pub tensors: Vec<TensorPlace>,
}

/// A launch, with its arguments resolved to the buffers that they point into.
#[allow(missing_docs, reason = "the fields are those of the operation")]
pub struct Outline<'r> {
    pub kernel: Text,
    pub grid: Dim3,
    pub block: Dim3,
    pub arguments: Vec<Argument>,
    /// Those that exist when it is issued.
    pub tensors: Tensors<'r>,
    /// The memory that exists when it is issued, in rising order.
    buffers: Vec<NamedBuffer>,
}

/// A buffer, and its name if it is a variable.
struct NamedBuffer {
    buffer: Buffer,
    name: Option<String>,
}

impl<'r> Outline<'r> {
    /// Describes the launch of this number.
    pub fn of(reel: &'r Reel, plan: &Plan, number: u64) -> Result<Self> {
        let mut ops = reel.ops(plan.process);
        let mut live = LiveObjects::default();
        let mut functions = HashMap::new();
        while let Some(op) = ops.read()? {
            // This cannot fail, since the plan has applied the same operations.
            let _ = live.apply(&op);
            match op {
                Op::Function(function) => {
                    functions
                        .insert(function.function, (function.name, Parameter::decode(function.parameters)));
                }
                Op::Launch(launch) if launch.launch == number => {
                    let (kernel, parameters) = functions.remove(&launch.function).unwrap_or_default();
                    let with_name = |buffer: Buffer| {
                        let name = reel.text(buffer.name).into_owned();
                        NamedBuffer { buffer, name: Some(name).filter(|name| !name.is_empty()) }
                    };
                    let buffers = live.buffers().map(with_name).collect();
                    let mut tensors = Tensors::new(reel, plan.process);
                    tensors.go_to(Moment::Launch(number))?;
                    let mut outline = Outline {
                        tensors,
                        kernel,
                        grid: launch.grid,
                        block: launch.block,
                        arguments: Vec::new(),
                        buffers,
                    };
                    for parameter in parameters {
                        let argument = outline.describe_argument(&launch.arguments[parameter.range()]);
                        outline.arguments.push(argument);
                    }
                    return Ok(outline);
                }
                _ => {}
            }
        }
        Err(crate::debug::no_launch(number))
    }

    fn describe_argument(&self, bytes: &[u8]) -> Argument {
        let value = if bytes.len() <= 8 {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            format!("{:#x}", u64::from_le_bytes(word))
        } else {
            bytes.iter().map(|byte| format!("{byte:02x}")).collect()
        };
        let words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let buffers = words.filter_map(|word| self.buffer_at(word)).collect();
        Argument { value, buffers, tensors: self.tensors.pointed_at(bytes) }
    }

    /// The buffer that holds an address.
    pub fn buffer_at(&self, address: u64) -> Option<NearbyBuffer> {
        self.nearest(address).into_iter().find(|buffer| (0..buffer.bytes.into()).contains(&buffer.offset))
    }

    /// The last buffer that starts at or before an address, and the first after it.
    pub fn nearest(&self, address: u64) -> Vec<NearbyBuffer> {
        let after = self.buffers.partition_point(|named| named.buffer.range.start <= address);
        let near = |NamedBuffer { buffer: Buffer { range, kind, .. }, name }: &NamedBuffer| NearbyBuffer {
            address: range.start,
            bytes: range.end - range.start,
            kind,
            name: name.clone(),
            offset: i128::from(address) - i128::from(range.start),
        };
        self.buffers[after.saturating_sub(1)..self.buffers.len().min(after + 1)].iter().map(near).collect()
    }
}
