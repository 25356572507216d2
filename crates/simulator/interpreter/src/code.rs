//! Decoded code, kept from one dispatch to the next.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use gpureel_amd_isa::{Action, Architecture, Instruction, Undecodable, decode};

use crate::Stop;
use crate::access::Global;
use crate::scalar;
use crate::stop::Exception;

/// Bounds what is decoded in vain when a wave jumps into the middle of a block.
const BLOCK_INSTRUCTIONS: usize = 256;

/// Bounds the memory kept for code that may long since have been unloaded.
const KEPT_BLOCKS: usize = 1 << 16;

/// The blocks that a processor has run, by address.
///
/// Nobody says when code is unloaded and other code put in its place. So a block keeps the bytes that it
/// was decoded from, and is compared with memory the first time that each dispatch reaches it.
pub struct Code {
    architecture: Architecture,
    blocks: HashMap<u64, Block, BuildHasherDefault<AddressHasher>>,
    dispatch: u64,
}

/// Instructions of which only the last can jump, wait or end the wave.
#[derive(Default)]
struct Block {
    /// Each with its length in bytes.
    instructions: Vec<(Instruction, u8)>,
    bytes: Vec<u8>,
    /// The last dispatch in which `bytes` were what memory held.
    checked: u64,
}

impl Code {
    pub fn new(architecture: Architecture) -> Self {
        Self { architecture, blocks: HashMap::default(), dispatch: 0 }
    }

    pub fn begin_dispatch(&mut self) {
        self.dispatch += 1;
        if self.blocks.len() > KEPT_BLOCKS {
            self.blocks.clear();
        }
    }

    /// The block at `pc`, which has at least one instruction.
    pub fn block(&mut self, pc: u64, global: &mut Global<'_>) -> Result<&[(Instruction, u8)], Stop> {
        let block = self.blocks.entry(pc).or_default();
        if block.checked != self.dispatch {
            if !block.is_current(pc, global) {
                *block = Block::decode(self.architecture, pc, global)?;
            }
            block.checked = self.dispatch;
        }
        Ok(&block.instructions)
    }
}

impl Block {
    fn is_current(&self, pc: u64, global: &mut Global<'_>) -> bool {
        let mut now = vec![0; self.bytes.len()];
        !now.is_empty() && global.read(pc, &mut now).is_ok() && now == self.bytes
    }

    /// A block stops short of what cannot be fetched or decoded, which is an error only once a wave is there.
    fn decode(architecture: Architecture, pc: u64, global: &mut Global<'_>) -> Result<Self, Stop> {
        let mut block = Self::default();
        while block.instructions.len() < BLOCK_INSTRUCTIONS {
            match fetch(architecture, pc.wrapping_add(block.bytes.len() as u64), global) {
                Ok((instruction, bytes)) => {
                    block.instructions.push((instruction, bytes.len() as u8));
                    block.bytes.extend(bytes);
                    let is_last = match instruction {
                        Instruction::Scalar(scalar) => scalar::ends_block(&scalar),
                        Instruction::Access(access) => matches!(access.action, Action::GlobalSync { .. }),
                        Instruction::Vector(_) | Instruction::Matrix(_) | Instruction::Image(_) => false,
                    };
                    if is_last {
                        break;
                    }
                }
                Err(stop) if block.instructions.is_empty() => return Err(stop),
                Err(_) => break,
            }
        }
        Ok(block)
    }
}

/// Reads no further than the instruction goes, since mapped memory may end there.
fn fetch(
    architecture: Architecture,
    pc: u64,
    global: &mut Global<'_>,
) -> Result<(Instruction, Vec<u8>), Stop> {
    let mut bytes = Vec::new();
    loop {
        bytes.extend([0; 4]);
        global.read(pc, &mut bytes).map_err(|fault| fault.at(pc, ""))?;
        match decode(architecture, &bytes) {
            Ok((instruction, _)) => return Ok((instruction, bytes)),
            Err(Undecodable::Truncated) => {}
            Err(unknown) => return Err(Exception::Unimplemented.at(pc, unknown)),
        }
    }
}

/// Every jump looks up an address, and the default hasher would take longer than the jump.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes.iter() {
            self.write_u64(byte.into());
        }
    }

    fn write_u64(&mut self, address: u64) {
        self.0 = (self.0 ^ address).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0.rotate_left(32)
    }
}
