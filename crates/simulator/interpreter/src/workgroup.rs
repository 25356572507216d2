//! The waves that share an LDS and meet at barriers, and the loop that executes their instructions.

use gpureel_amd_isa::{Action, Instruction, Space};

use crate::access::{self, Global, Lds};
use crate::code::Code;
use crate::global_sync::{Barriers, Ticket};
use crate::launch::Launch;
use crate::scalar::{self, Flow};
use crate::wave::Wave;
use crate::{Stop, matrix, vector};

/// How many jumps a wave takes before it lets the others run: it may be spinning until one of them writes.
const JUMPS_PER_TURN: u32 = 512;

/// What all the waves of a dispatch share.
pub struct Machine<'a> {
    pub code: &'a mut Code,
    pub barriers: &'a mut Barriers,
    pub global: Global<'a>,
    pub lane_instructions: u64,
}

/// How a turn ended, from the least progress to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// Every wave that could run asked to sleep.
    Slept,
    /// A wave used up its jumps.
    Ran,
    /// Every wave has ended.
    Ended,
}

pub struct Workgroup {
    /// The waves that have not ended.
    members: Vec<WaveSlot>,
    lds: Lds,
}

struct WaveSlot {
    wave: Wave,
    at_barrier: bool,
    /// Set while it waits for other workgroups.
    ticket: Option<Ticket>,
    /// The count runs on across barriers, since a loop that spins may have one in it.
    jumps: u32,
}

impl Workgroup {
    /// Starts the workgroup at `position`, in the registers of `spare` waves while there are any.
    pub fn new(launch: &Launch<'_>, position: [u32; 3], spare: &mut Vec<Wave>) -> Self {
        let member = |index| {
            let mut wave = spare.pop().unwrap_or_else(Wave::new);
            launch.start(&mut wave, position, index);
            WaveSlot { wave, at_barrier: false, ticket: None, jumps: 0 }
        };
        Self { members: (0..launch.waves_at(position)).map(member).collect(), lds: launch.lds() }
    }

    pub fn has_ended(&self) -> bool {
        self.members.is_empty()
    }

    /// Runs the waves from barrier to barrier, until they have all ended or one gives way.
    pub fn take_turn(&mut self, machine: &mut Machine<'_>, spare: &mut Vec<Wave>) -> Result<Progress, Stop> {
        while !self.has_ended() {
            let mut gave_way = None;
            let mut index = 0;
            while let Some(member) = self.members.get_mut(index) {
                let flow =
                    if member.at_barrier { Flow::Barrier } else { member.run(&mut self.lds, machine)? };
                match flow {
                    Flow::End => {
                        spare.push(self.members.remove(index).wave);
                        continue;
                    }
                    Flow::Barrier => member.at_barrier = true,
                    Flow::Sleep => gave_way = gave_way.max(Some(Progress::Slept)),
                    Flow::Next | Flow::Jump => gave_way = Some(Progress::Ran),
                }
                index += 1;
            }
            if let Some(progress) = gave_way {
                return Ok(progress);
            }
            for member in &mut self.members {
                member.at_barrier = false;
            }
        }
        Ok(Progress::Ended)
    }
}

impl WaveSlot {
    /// Executes instructions until the wave cannot or should not go on, and returns the last one's flow.
    fn run(&mut self, lds: &mut Lds, machine: &mut Machine<'_>) -> Result<Flow, Stop> {
        self.ticket.take_if(|&mut ticket| !machine.barriers.holds(ticket));
        if self.ticket.is_some() {
            return Ok(Flow::Sleep);
        }
        let wave = &mut self.wave;
        loop {
            let mut flow = Flow::Next;
            let block = machine.code.block(wave.pc, &mut machine.global)?;
            if let Some(watcher) = machine.global.watcher {
                watcher.block(wave.pc, block);
            }
            for (instruction, bytes) in block {
                let pc = wave.pc;
                wave.pc = pc.wrapping_add((*bytes).into());
                if has_lanes(instruction) {
                    machine.lane_instructions += u64::from(wave.exec().count_ones());
                }
                match instruction {
                    Instruction::Scalar(instruction) => {
                        scalar::execute(instruction, wave, &machine.global).map(|next| flow = next)
                    }
                    Instruction::Vector(instruction) => vector::execute(instruction, wave),
                    Instruction::Matrix(instruction) => {
                        matrix::execute(instruction, wave);
                        Ok(())
                    }
                    Instruction::Access(instruction)
                        if matches!(instruction.action, Action::GlobalSync { .. }) =>
                    {
                        self.ticket = machine.barriers.execute(instruction, wave);
                        flow = Flow::Sleep;
                        Ok(())
                    }
                    Instruction::Access(instruction) => {
                        access::execute(instruction, wave, lds, &mut machine.global)
                    }
                    Instruction::Image(instruction) => {
                        access::image::execute(instruction, wave, &mut machine.global)
                    }
                }
                .map_err(|exception| exception.at(pc, instruction))?;
            }
            match flow {
                Flow::Next => {}
                Flow::Jump if self.jumps < JUMPS_PER_TURN => self.jumps += 1,
                Flow::Barrier => return Ok(flow),
                Flow::Jump | Flow::Sleep | Flow::End => {
                    self.jumps = 0;
                    return Ok(flow);
                }
            }
        }
    }
}

fn has_lanes(instruction: &Instruction) -> bool {
    match instruction {
        Instruction::Scalar(_) => false,
        Instruction::Vector(_) | Instruction::Matrix(_) | Instruction::Image(_) => true,
        Instruction::Access(access) => !matches!(access.space, Space::Scalar | Space::ScalarBuffer),
    }
}
