//! The command processor: runs a compute queue's AQL packets, each to its end before the next.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use std::{array, thread};

use bytemuck::{Pod, Zeroable};
use gpureel_interpreter::{Dispatch, Processor, Stop};

use super::bus::Bus;
use super::engine::{Engine, Halt};
use super::signal::Signal;
use crate::memory::{Access, Fault, Region};
use crate::{clock, dump, machine, report};

pub const PACKET_BYTES: u64 = 64;

// A packet's first byte.
const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;

// The third byte of a vendor's packet.
const PM4_BUFFER: u8 = 1;
const BARRIER_VALUE: u8 = 2;

// The PM4 commands that only manage caches, of which there are none here.
const PM4_NOP: u8 = 0x10;
const PM4_ACQUIRE_MEM: u8 = 0x58;

// Places in `amd_queue_t`.
const READ_INDEX: u64 = 128;
const PROPERTIES: usize = 180;
const ERROR_SIGNAL: usize = 192;
const DESCRIPTOR_BYTES: u64 = 200;

const PROFILING: u32 = 1 << 3;

/// What the trap handler gives a queue's error signal when a wave executes `s_trap`.
const WAVE_TRAPPED: i64 = 1 << 31;

/// How long a valid packet waits for its doorbell.
const DOORBELL_PATIENCE: Duration = Duration::from_millis(5);

/// The last word of any packet is its completion signal.
type Packet = [u64; 8];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DispatchPacket {
    header: u16,
    dimensions: u16,
    workgroup: [u16; 3],
    reserved: u16,
    grid: [u32; 3],
    private_segment_bytes: u32,
    group_segment_bytes: u32,
    kernel_object: u64,
    kernarg: u64,
    rest: [u64; 2],
}

pub struct Aql {
    engine: Engine,
    processor: Processor,
    ring_address: u64,
    /// The queue's `amd_queue_t`, and its address.
    descriptor: (Region, u64),
    index: u64,
}

impl Aql {
    pub fn new(engine: Engine, ring_address: u64, read_pointer: u64) -> Result<Aql, Fault> {
        let address = read_pointer.wrapping_sub(READ_INDEX);
        let descriptor = (engine.memory.region(address, DESCRIPTOR_BYTES, Access::Read)?, address);
        // The doorbell holds the index of the last packet submitted.
        let index = engine.read_pointer.u64(0).load(Acquire);
        engine.doorbell.u64(0).store(index.wrapping_sub(1), Release);
        Ok(Aql {
            engine,
            processor: Processor::new(machine::get().architecture),
            ring_address,
            descriptor,
            index,
        })
    }

    /// Waits for a packet, and runs it.
    pub fn step(&mut self) -> Result<(), Halt> {
        let slot = (self.index.wrapping_mul(PACKET_BYTES) % self.engine.ring.bytes()) as usize;
        let packet = self.fetch(slot)?;
        let start = clock::gpu();
        match packet[0].to_le_bytes() {
            [DISPATCH, ..] => self.dispatch(bytemuck::cast(packet), slot)?,
            [kind @ (BARRIER_AND | BARRIER_OR), ..] => self.barrier(packet, kind == BARRIER_AND)?,
            [VENDOR, _, BARRIER_VALUE, ..] => self.barrier_value(packet)?,
            [VENDOR, _, PM4_BUFFER, ..] => self.pm4_buffer(packet)?,
            [VENDOR, _, format, ..] => {
                return Err(Halt::Unsupported(format!("unknown AQL vendor packet {format}")));
            }
            [kind, ..] => return Err(Halt::Unsupported(format!("unknown AQL packet type {kind}"))),
        }
        let end = clock::gpu();

        // A kernel reads its own packet, so only now is the slot free.
        self.engine.ring.u32(slot).store(INVALID.into(), Release);
        self.index += 1;
        self.engine.read_pointer.u64(0).store(self.index, Release);
        if let Some(signal) = Signal::at(&self.engine, packet[7])? {
            if self.descriptor.0.u32(PROPERTIES).load(Relaxed) & PROFILING != 0 {
                signal.stamp(start, end);
            }
            signal.add(&self.engine, -1);
        }
        Ok(())
    }

    fn fetch(&self, slot: usize) -> Result<Packet, Halt> {
        let ring = self.engine.ring.clone();
        self.engine.wait(move || ring.u32(slot).load(Acquire) as u8 != INVALID)?;
        // The header alone is no proof, since a producer may copy a packet in header first. Nor can the
        // doorbell be insisted on: of two producers, the one with the earlier packet may ring last.
        let since = Instant::now();
        let is_rung = || self.engine.doorbell.u64(0).load(Acquire).wrapping_sub(self.index) as i64 >= 0;
        while !is_rung() && since.elapsed() < DOORBELL_PATIENCE {
            thread::yield_now();
        }
        Ok(array::from_fn(|word| self.engine.ring.u64(slot + 8 * word).load(Acquire)))
    }

    fn dispatch(&mut self, packet: DispatchPacket, slot: usize) -> Result<(), Halt> {
        let DispatchPacket { kernel_object, kernarg, grid, workgroup, .. } = packet;
        let Engine { driver, memory, halt, .. } = &self.engine;
        if let Some(folder) = &driver.dump {
            dump::kernel(folder, memory, kernel_object)?;
        }
        let dispatch = Dispatch {
            kernel_object,
            kernarg,
            packet: self.ring_address + slot as u64,
            queue: self.descriptor.1,
            id: self.index,
            grid,
            workgroup,
            group_segment_bytes: packet.group_segment_bytes,
            private_segment_bytes: packet.private_segment_bytes,
        };
        let bus = Bus::new(&self.engine);
        let outcome = self.processor.run(&dispatch, &bus, halt);
        let accesses = { bus }.accesses.take().map(|accesses| accesses.words(&dispatch)).unwrap_or_default();
        outcome.map_err(|stop| self.report(stop))?;
        let [x, y, z] = grid;
        let [width, height, depth] = workgroup;
        self.engine.log(format_args!(
            "kind=dispatch kernel_object={kernel_object:#x} grid={x},{y},{z} workgroup={width},{height},{depth}{accesses}"
        ));
        Ok(())
    }

    /// Sends what stopped a kernel the way that hardware would.
    fn report(&self, stop: Stop) -> Halt {
        match stop {
            Stop::Cancelled => Halt::Stopped,
            Stop::MemoryFault { address, .. } => Halt::Fault(self.engine.memory.fault_at(address)),
            Stop::Trap { .. } => {
                match Signal::at(&self.engine, self.descriptor.0.u64(ERROR_SIGNAL).load(Relaxed)) {
                    Ok(Some(signal)) => {
                        report::say(format_args!("device {}: {stop}", self.engine.device));
                        signal.add(&self.engine, WAVE_TRAPPED);
                        Halt::Stopped
                    }
                    Ok(None) | Err(_) => Halt::Unsupported(stop.to_string()),
                }
            }
            _ => Halt::Unsupported(stop.to_string()),
        }
    }

    fn barrier(&self, packet: Packet, all: bool) -> Result<(), Halt> {
        let signals = packet[1..6].iter().filter_map(|&handle| Signal::at(&self.engine, handle).transpose());
        let signals = signals.collect::<Result<Vec<_>, _>>()?;
        if all {
            // Each has only to be seen at zero, not all at once.
            for signal in signals {
                self.engine.wait(move || signal.value() == 0)?;
            }
        } else if !signals.is_empty() {
            self.engine.wait(move || signals.iter().any(|signal| signal.value() == 0))?;
        }
        self.engine.log(format_args!("kind=barrier type={}", if all { "and" } else { "or" }));
        Ok(())
    }

    fn barrier_value(&self, [_, handle, value, mask, condition, ..]: Packet) -> Result<(), Halt> {
        let holds = match condition as u32 {
            0 => i64::eq,
            1 => i64::ne,
            2 => i64::lt,
            3 => i64::ge,
            other => return Err(Halt::Unsupported(format!("unknown condition {other} in a barrier packet"))),
        };
        if let Some(signal) = Signal::at(&self.engine, handle)? {
            self.engine.wait(move || holds(&(signal.value() & mask as i64), &(value as i64)))?;
        }
        self.engine.log(format_args!("kind=barrier type=value"));
        Ok(())
    }

    /// The packet holds a PM4 jump to a buffer of commands.
    fn pm4_buffer(&self, packet: Packet) -> Result<(), Halt> {
        let [_, _, low, high, control, ..]: [u32; 16] = bytemuck::cast(packet);
        let mut address = u64::from(high & 0xffff) << 32 | u64::from(low);
        let mut words = control & 0xf_ffff;
        while words > 0 {
            let header = self.engine.memory.region(address, 4, Access::Read)?.u32(0).load(Relaxed);
            let opcode = (header >> 8) as u8;
            let length = (header >> 16 & 0x3fff) + 2;
            if !matches!(opcode, PM4_NOP | PM4_ACQUIRE_MEM) {
                return Err(Halt::Unsupported(format!("unknown PM4 command {opcode:#x}")));
            }
            address += 4 * u64::from(length);
            words = words.saturating_sub(length);
        }
        self.engine.log(format_args!("kind=vendor"));
        Ok(())
    }
}
