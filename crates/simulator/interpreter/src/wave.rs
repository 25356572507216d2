//! A wave's registers.

use gpureel_amd_isa::{Operand, Place, State, sgpr};

use crate::access::Scratch;
use crate::lanes::{self, LANES, Row};
use crate::mode::Mode;
use crate::{LDS_APERTURE, SCRATCH_APERTURE};

/// 64 work-items that execute in step. The decoder keeps every operand within its register file.
pub struct Wave {
    /// The address of the next instruction.
    pub pc: u64,
    /// Its workgroup's position, and its own index there.
    pub place: ([u32; 3], usize),
    pub scc: bool,
    pub mode: Mode,
    pub sgprs: [u32; 128],
    pub scratch: Scratch,
    /// The vector registers and the accumulation registers, as far as they have been written. Thousands of
    /// waves may be resident, and few use a tenth of the 128 KiB that they can name.
    files: [Vec<Row>; 2],
}

impl Wave {
    pub fn new() -> Self {
        let pc = Default::default();
        let place = Default::default();
        let scc = Default::default();
        let mode = Default::default();
        let scratch = Default::default();
        let files = Default::default();
        Self { pc, place, scc, mode, sgprs: [0; 128], scratch, files }
    }

    /// Makes all the vector and accumulation registers zero.
    pub fn clear_rows(&mut self) {
        self.files.iter_mut().for_each(Vec::clear);
    }

    pub fn pair(&self, first: u8) -> u64 {
        let first = usize::from(first);
        u64::from(self.sgprs[first + 1]) << 32 | u64::from(self.sgprs[first])
    }

    pub fn set_pair(&mut self, first: u8, value: u64) {
        self.sgprs[first.into()..][..2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
    }

    pub fn exec(&self) -> u64 {
        self.pair(sgpr::EXEC)
    }

    pub fn vcc(&self) -> u64 {
        self.pair(sgpr::VCC)
    }

    pub fn m0(&self) -> u32 {
        self.sgprs[usize::from(sgpr::M0)]
    }

    /// The value of an operand that is the same for all lanes. One that is absent reads as zero.
    #[inline]
    pub fn scalar(&self, operand: Operand) -> u64 {
        let wide = operand.ty.dwords() > 1;
        let value = match operand.place {
            Place::Scalar(first) if wide => self.pair(first),
            Place::Scalar(number) => self.sgprs[usize::from(number)].into(),
            Place::Constant(bits) => bits,
            Place::State(state) => self.state(state),
            Place::Off | Place::Vector(_) | Place::Accumulator(_) => 0,
        };
        if wide { value } else { value & 0xffff_ffff }
    }

    fn state(&self, state: State) -> u64 {
        match state {
            State::SharedBase => LDS_APERTURE.start,
            State::SharedLimit => LDS_APERTURE.end - 1,
            State::PrivateBase => SCRATCH_APERTURE.start,
            State::PrivateLimit => SCRATCH_APERTURE.end - 1,
            State::Vccz => (self.vcc() == 0).into(),
            State::Execz => (self.exec() == 0).into(),
            State::Scc => self.scc.into(),
        }
    }

    /// Writes one scalar register or two, or nothing if the operand is absent.
    #[inline]
    pub fn set_scalar(&mut self, operand: Operand, value: u64) {
        match operand.place {
            Place::Scalar(first) if operand.ty.dwords() > 1 => self.set_pair(first, value),
            Place::Scalar(number) => self.sgprs[usize::from(number)] = value as u32,
            _ => {}
        }
    }

    /// One dword of an operand in vector or accumulation registers. Any other operand reads as zeros.
    #[inline(always)]
    pub fn row(&self, operand: Operand, dword: usize) -> &Row {
        locate(operand, dword).and_then(|(file, index)| self.files[file].get(index)).unwrap_or(&[0; LANES])
    }

    /// Gives a lane's dword of an operand, with the next above it if the operand has one.
    #[inline(always)]
    pub fn wide_row(&self, operand: Operand, dword: usize) -> impl Fn(usize) -> u64 {
        let low = self.row(operand, dword);
        let high = self.row(if dword + 1 < operand.ty.dwords() { operand } else { Operand::OFF }, dword + 1);
        |lane| u64::from(high[lane]) << 32 | u64::from(low[lane])
    }

    /// Writes one dword of an operand in the lanes of `mask`, or nothing if the operand is absent.
    pub fn set_row(&mut self, operand: Operand, dword: usize, row: &Row, mask: u64) {
        let Some((file, index)) = locate(operand, dword) else { return };
        let file = &mut self.files[file];
        if index >= file.len() {
            file.resize(index + 1, [0; LANES]);
        }
        lanes::blend(&mut file[index], row, mask);
    }
}

/// The file that holds a dword of an operand, and its index there.
fn locate(operand: Operand, dword: usize) -> Option<(usize, usize)> {
    match operand.place {
        Place::Vector(first) => Some((0, usize::from(first) + dword)),
        Place::Accumulator(first) => Some((1, usize::from(first) + dword)),
        _ => None,
    }
}
