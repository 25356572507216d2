//! A copy engine: runs an SDMA queue's packets, in the form that they have from gfx9 on.

use std::array;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::engine::{Engine, Halt};
use crate::clock;
use crate::memory::{Access, Fault};

// A packet's first byte, and where it matters its second.
const NOP: u8 = 0;
const COPY: u8 = 1;
const LINEAR: u8 = 0;
const RECTANGLE: u8 = 4;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC: u8 = 10;
const FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const GET_GLOBAL: u8 = 2;

const ATOMIC_ADD_64: u32 = 47;
const FILL_WORDS: u32 = 2;

pub struct Sdma {
    engine: Engine,
    /// How many bytes of packets have been read. Like the doorbell's count, it does not wrap with the ring.
    position: u64,
}

impl Sdma {
    pub fn new(engine: Engine) -> Sdma {
        let position = engine.read_pointer.u64(0).load(Acquire);
        engine.doorbell.u64(0).store(position, Release);
        Sdma { engine, position }
    }

    /// Waits for a packet, and runs it.
    pub fn step(&mut self) -> Result<(), Halt> {
        let doorbell = self.engine.doorbell.clone();
        let position = self.position;
        self.engine.wait(move || doorbell.u64(0).load(Acquire) > position)?;

        let [header] = self.take();
        match header.to_le_bytes() {
            [NOP, ..] => self.position += 4 * bits(header, 16, 14),
            [COPY, LINEAR, ..] => self.copy_linear()?,
            [COPY, RECTANGLE, ..] => self.copy_rectangle(header)?,
            [FILL, ..] if header >> 30 == FILL_WORDS => self.fill()?,
            [POLL, ..] => self.poll(header)?,
            [FENCE, ..] => {
                let [low, high, value] = self.take();
                self.engine.memory.region(join(low, high), 4, Access::Write)?.u32(0).store(value, Release);
                self.engine.driver.watch.look();
            }
            [ATOMIC, ..] if header >> 25 == ATOMIC_ADD_64 => {
                let [low, high, amount_low, amount_high, _, _, _] = self.take();
                let word = self.engine.memory.region(join(low, high), 8, Access::Write)?;
                word.u64(0).fetch_add(join(amount_low, amount_high), AcqRel);
                self.engine.driver.watch.look();
            }
            [TIMESTAMP, GET_GLOBAL, ..] => {
                let [low, high] = self.take();
                self.engine
                    .memory
                    .region(join(low, high), 8, Access::Write)?
                    .u64(0)
                    .store(clock::gpu(), Release);
            }
            [TRAP, ..] => {
                let [context] = self.take();
                self.engine.interrupt(bits(context, 0, 28) as u32);
            }
            _ => return Err(Halt::Unsupported(format!("unknown SDMA packet {header:#010x}"))),
        }
        self.engine.read_pointer.u64(0).store(self.position, Release);
        Ok(())
    }

    /// The ring's next words.
    fn take<const WORDS: usize>(&mut self) -> [u32; WORDS] {
        array::from_fn(|_| {
            let word =
                self.engine.ring.u32((self.position % self.engine.ring.bytes()) as usize).load(Relaxed);
            self.position += 4;
            word
        })
    }

    fn copy_linear(&mut self) -> Result<(), Fault> {
        let [count, _, from_low, from_high, to_low, to_high] = self.take();
        let bytes = bits(count, 0, 30) + 1;
        self.copy(join(to_low, to_high), join(from_low, from_high), bytes)?;
        self.engine.log(format_args!("kind=sdma_copy bytes={bytes}"));
        Ok(())
    }

    fn copy_rectangle(&mut self, header: u32) -> Result<(), Fault> {
        let element = 1 << (header >> 29);
        let from = Surface::new(self.take(), element);
        let to = Surface::new(self.take(), element);
        let [extent, depth] = self.take();
        let width = element * (bits(extent, 0, 14) + 1);
        let rows = bits(extent, 16, 14) + 1;
        let slices = bits(depth, 0, 11) + 1;
        for slice in 0..slices {
            for row in 0..rows {
                self.copy(to.row(row, slice), from.row(row, slice), width)?;
            }
        }
        self.engine.log(format_args!(
            "kind=sdma_copy bytes={} rows={}",
            width * rows * slices,
            rows * slices
        ));
        Ok(())
    }

    /// Either side may run on from one mapping into the next.
    fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<(), Fault> {
        let mut done = 0;
        while done < bytes {
            let source = self.engine.memory.prefix(from + done, bytes - done, Access::Read)?;
            done += self.engine.memory.prefix(to + done, bytes - done, Access::Write)?.copy_from(&source);
        }
        Ok(())
    }

    fn fill(&mut self) -> Result<(), Fault> {
        let [low, high, value, count] = self.take();
        let start = join(low, high) & !3;
        let bytes = (bits(count, 0, 30) & !3) + 4;
        let mut done = 0;
        while done < bytes {
            let part = self.engine.memory.prefix(start + done, bytes - done, Access::Write)?;
            for offset in (0..part.bytes() as usize).step_by(4) {
                part.u32(offset).store(value, Relaxed);
            }
            done += part.bytes();
        }
        self.engine.log(format_args!("kind=sdma_fill bytes={bytes}"));
        Ok(())
    }

    fn poll(&mut self, header: u32) -> Result<(), Halt> {
        let [low, high, value, mask, _] = self.take();
        // To poll a register is how the runtime flushes the host's writes, which needs no doing here.
        if header >> 31 == 0 {
            return Ok(());
        }
        let holds = match bits(header, 28, 3) {
            0 => return Ok(()),
            1 => u32::lt,
            2 => u32::le,
            3 => u32::eq,
            4 => u32::ne,
            5 => u32::ge,
            6 => u32::gt,
            _ => return Err(Halt::Unsupported(format!("unknown comparison in SDMA packet {header:#010x}"))),
        };
        let word = self.engine.memory.region(join(low, high), 4, Access::Read)?;
        self.engine.wait(move || holds(&(word.u32(0).load(Acquire) & mask), &value))
    }
}

/// One side of a rectangular copy, in bytes.
struct Surface {
    corner: u64,
    row_pitch: u64,
    slice_pitch: u64,
}

impl Surface {
    fn new([low, high, x_y, z_pitch, slice]: [u32; 5], element: u64) -> Surface {
        let row_pitch = element * (bits(z_pitch, 13, 19) + 1);
        let slice_pitch = element * (bits(slice, 0, 28) + 1);
        let base = Surface {
            corner: join(low, high).wrapping_add(element * bits(x_y, 0, 14)),
            row_pitch,
            slice_pitch,
        };
        Surface { corner: base.row(bits(x_y, 16, 14), bits(z_pitch, 0, 11)), ..base }
    }

    fn row(&self, row: u64, slice: u64) -> u64 {
        self.corner.wrapping_add(row * self.row_pitch + slice * self.slice_pitch)
    }
}

fn bits(word: u32, lowest: u32, count: u32) -> u64 {
    u64::from(word >> lowest) & ((1 << count) - 1)
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The runtimes have no call that sends a fill here, or that is sure to go round the ring.
#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::driver::Driver;
    use crate::machine;
    use crate::memory::{Buffer, Mapping, Placement, Region};
    use crate::node::Node;

    /// Gives an engine with a ring of 16 words, and two pages that are neighbours only on the GPU.
    fn engine_with_pages_at(address: u64) -> (Sdma, [Region; 2]) {
        Driver::open(Node::Kfd).unwrap();
        let driver = Driver::own().unwrap();
        let device = machine::get().devices().next().unwrap();
        let page =
            || Region::whole(Arc::new(Buffer::new(&driver.memory.store, 1, Placement::System).unwrap()));
        let memory = driver.memory.page_table(device);
        let [second, first] = [page(), page()];
        for (address, region) in [(address, first.clone()), (address + 4096, second.clone())] {
            memory.map(address, Mapping { region, writable: true }).unwrap();
        }
        let ring = page().part(0, 64).unwrap();
        let read_pointer = page();
        let doorbell = page();
        let engine =
            Engine { driver, device, id: 0, memory, ring, read_pointer, doorbell, halt: Arc::default() };
        (Sdma::new(engine), [first, second])
    }

    fn run(sdma: &mut Sdma, packet: &[u32]) -> Result<(), Halt> {
        for &word in packet {
            let position = sdma.engine.doorbell.u64(0).fetch_add(4, AcqRel);
            sdma.engine.ring.u32(position as usize % 64).store(word, Relaxed);
        }
        sdma.step()
    }

    fn fill(address: u32, value: u32, words: u32) -> [u32; 5] {
        [FILL_WORDS << 30 | u32::from(FILL), address, 0, value, 4 * (words - 1)]
    }

    #[test]
    fn fills_and_copies_cross_mappings_and_packets_go_round_the_ring() {
        let (mut sdma, [first, second]) = engine_with_pages_at(0x10000);
        for value in 1..=10 {
            assert!(run(&mut sdma, &fill(0x10ff8, value, 3)).is_ok());
            assert!(run(&mut sdma, &[COPY.into(), 19, 0, 0x10ff4, 0, 0x11100, 0]).is_ok());
            let copied = [0, 4, 8, 12, 16].map(|offset| second.u32(0x100 + offset).load(Relaxed));
            assert_eq!((first.u32(0xffc).load(Relaxed), copied), (value, [0, value, value, value, 0]));
        }
        assert_eq!(sdma.engine.read_pointer.u64(0).load(Relaxed), 10 * 12 * 4);
    }

    #[test]
    fn a_fill_past_the_end_faults_at_the_first_absent_byte() {
        let (mut sdma, _pages) = engine_with_pages_at(0x20000);
        let halt = run(&mut sdma, &fill(0x21ffc, 1, 2));
        assert!(matches!(halt, Err(Halt::Fault(Fault { address: 0x22000, read_only: false }))));
    }

    #[test]
    fn an_unknown_packet_is_named() {
        let (mut sdma, _pages) = engine_with_pages_at(0x30000);
        assert!(
            matches!(run(&mut sdma, &[0x4d]), Err(Halt::Unsupported(what)) if what.contains("0x0000004d"))
        );
    }
}
