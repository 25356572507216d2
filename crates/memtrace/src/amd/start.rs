//! How an instrumented kernel starts. Its descriptor asks for more registers and more of the launch's state than the
//! original does, and its first instructions put things as the original expects them.

use gpureel_amd_isa::ScalarOp::*;
use gpureel_amd_isa::Value::{Int, S, V};
use gpureel_amd_isa::VectorOp::*;
use gpureel_amd_isa::sgpr::EXEC;
use gpureel_amd_isa::{Architecture, KernelDescriptor, SystemSgpr, UserSgpr};

use super::object::ENTRY_OFFSET;
use super::probes::{Probes, VECTOR_REGISTERS, lane};
use crate::log::head;

/// The offset in a dispatch packet of the arguments' address, which the reserved word follows.
const PACKET_ARGUMENTS: u32 = 40;
/// Scalar registers that no kernel starts with.
const SPARE: u8 = 24;

pub struct Start {
    pub architecture: Architecture,
    pub original: KernelDescriptor,
    pub descriptor: [u8; KernelDescriptor::BYTES],
    /// The first of the probes' vector registers.
    pub first_register: u8,
    pub most_threads: u32,
    pub argument_bytes: u32,
}

fn dwords(user: UserSgpr) -> usize {
    match user {
        UserSgpr::PrivateSegmentBuffer => 4,
        UserSgpr::PrivateSegmentSize => 1,
        _ => 2,
    }
}

/// Each user register, with the number of its first dword.
fn places(descriptor: &KernelDescriptor) -> impl Iterator<Item = (usize, UserSgpr)> {
    descriptor
        .user_sgprs()
        .scan(0, |next, register| Some((std::mem::replace(next, *next + dwords(register)), register)))
}

impl Start {
    pub fn new(architecture: Architecture, bytes: &[u8; KernelDescriptor::BYTES]) -> Result<Start, String> {
        const ARGUMENT_BYTES: usize = 2;
        const ENTRY: usize = 4;
        const RESOURCES: [usize; 3] = [12, 13, 11];
        const PROPERTIES: usize = 14;
        let mut words: [u32; 16] =
            std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        let set = |word: &mut u32, (lowest, width): (u32, u32), value: u32| {
            *word = *word & !(((1 << width) - 1) << lowest) | value << lowest
        };
        let [first, _, third] = RESOURCES.map(|index| words[index]);

        // From gfx90a on, the accumulation registers follow the others in one file, and can be moved up.
        let is_unified = architecture >= Architecture::Gfx90a;
        let (granule, file) = if is_unified { (8, 512) } else { (4, 256) };
        let total = ((first & 63) + 1) * granule;
        let first_register = if is_unified { ((third & 63) + 1) * 4 } else { total };
        let total = total.max(first_register).next_multiple_of(granule) + VECTOR_REGISTERS;
        if first_register + VECTOR_REGISTERS > 256 || total > file {
            return Err(format!("it leaves fewer than {VECTOR_REGISTERS} vector registers free"));
        }
        set(&mut words[RESOURCES[0]], (0, 6), total / granule - 1);
        set(&mut words[RESOURCES[0]], (6, 4), (first >> 6 & 15).max(5));
        if is_unified {
            set(&mut words[RESOURCES[2]], (0, 6), (first_register + VECTOR_REGISTERS) / 4 - 1);
        }
        // The packet's address, no preloaded arguments, and positions on every axis.
        words[PROPERTIES] = words[PROPERTIES] & 0xffff | 1 << UserSgpr::DispatchPointer as u32;
        set(&mut words[RESOURCES[1]], (7, 3), 7);
        set(&mut words[RESOURCES[1]], (11, 2), 2);
        words[ENTRY] = ENTRY_OFFSET as u32;
        words[ENTRY + 1] = 0;
        let bytes_of =
            |words: [u32; 16]| std::array::from_fn(|index| words[index / 4].to_le_bytes()[index % 4]);
        let users =
            KernelDescriptor::parse(architecture, &bytes_of(words)).user_sgprs().map(dwords).sum::<usize>();
        set(&mut words[RESOURCES[1]], (1, 5), users as u32);

        let original = KernelDescriptor::parse(architecture, bytes);
        if original.system_sgprs().any(|(number, _)| number >= SPARE.into())
            || original.preloaded_arguments().len() > 16
        {
            return Err("its descriptor asks for more registers than a GPU gives".into());
        }
        Ok(Start {
            architecture,
            original,
            descriptor: bytes_of(words),
            first_register: first_register as u8,
            // A workgroup's waves share four files.
            most_threads: file / total * 4 * 64,
            argument_bytes: words[ARGUMENT_BYTES],
        })
    }

    /// Writes the kernel's first instructions.
    pub fn write(&self, probes: &mut Probes) {
        let own = KernelDescriptor::parse(self.architecture, &self.descriptor);
        let given = probes.temporary();
        let user =
            |wanted| places(&own).find(|&(_, register)| register == wanted).map_or(0, |(number, _)| number);
        let system = |wanted| {
            own.system_sgprs().find(|&(_, register)| register == wanted).map_or(0, |(number, _)| number)
        };
        let restore = |probes: &mut Probes, to: usize, from: usize| {
            probes.code.vector(v_readlane_b32, to as u8, &[V(given), Int(from as u32)])
        };
        for number in 0..own.system_sgprs().last().map_or(0, |(number, _)| number + 1) {
            probes.code.vector(v_writelane_b32, given, &[S(number as u8), Int(number as u32)]);
        }

        let packet = user(UserSgpr::DispatchPointer) as u8;
        probes.code.load(4, SPARE, packet, PACKET_ARGUMENTS);
        for half in 0..2 {
            probes.keep(lane::PACKET + u32::from(half), S(packet + half));
            probes.keep(lane::ARGUMENTS + u32::from(half), S(SPARE + half));
        }
        probes.keep(head::SLOT, S(SPARE + 2));
        for axis in 0..3 {
            probes.keep(head::BLOCK + axis as u32, S(system(SystemSgpr::WorkgroupId(axis)) as u8));
        }
        self.write_positions(probes);
        probes.code.scalar(s_mov_b64, SPARE + 2, &[S(EXEC)]);
        probes.clear_totals();
        probes.keep(lane::FULL, Int(0));
        probes.code.scalar(s_mov_b64, EXEC, &[S(SPARE + 2)]);

        let mut next = 0;
        for (place, register) in places(&self.original) {
            for dword in 0..dwords(register) {
                restore(probes, place + dword, user(register) + dword);
            }
            next = place + dwords(register);
        }
        for (place, dword) in (next..).zip(self.original.preloaded_arguments()) {
            probes.code.load(1, place as u8, SPARE, 4 * dword as u32);
        }
        for (place, register) in self.original.system_sgprs() {
            restore(probes, place, system(register));
        }
    }

    /// Keeps the position of the wave's first thread, and hides the axes that the original did not ask for.
    fn write_positions(&self, probes: &mut Probes) {
        let position = SPARE + 2;
        let other = SPARE + 3;
        probes.code.vector(v_readlane_b32, position, &[V(0), Int(0)]);
        if self.architecture >= Architecture::Gfx90a {
            probes.code.scalar(s_mov_b32, other, &[Int((1 << (10 * self.original.work_item_axes())) - 1)]);
            probes.code.vector(v_and_b32, 0, &[S(other), V(0)]);
        } else {
            for axis in 1..3 {
                probes.code.vector(v_readlane_b32, other, &[V(axis), Int(0)]);
                probes.code.scalar(s_lshl_b32, other, &[S(other), Int(10 * u32::from(axis))]);
                probes.code.scalar(s_or_b32, position, &[S(position), S(other)]);
            }
        }
        probes.keep(head::THREAD, S(position));
    }
}
