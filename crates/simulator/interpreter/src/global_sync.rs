//! The barriers that all workgroups of a cooperative launch meet at. They outlast a dispatch, since one kernel sets a
//! barrier up for the next.

use gpureel_amd_isa::{Access, Action};

use crate::wave::Wave;

const BARRIERS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// How many more waves are to wait before one lets them all go.
    room: u32,
    openings: u64,
}

pub struct Barriers([Barrier; BARRIERS]);

/// What a waiting wave holds: its barrier, and how often that had opened when it came.
#[derive(Clone, Copy)]
pub struct Ticket(usize, u64);

impl Barriers {
    pub fn new() -> Self {
        Barriers([Barrier::default(); BARRIERS])
    }

    /// Gives a ticket if the wave has to wait. The last to come gives the count for the next time.
    pub fn execute(&mut self, access: &Access, wave: &Wave) -> Option<Ticket> {
        let index = ((wave.m0() >> 16).wrapping_add_signed(access.offset)) as usize % BARRIERS;
        let count = wave.row(access.vector, 0)[wave.exec().trailing_zeros() as usize % 64];
        let barrier = &mut self.0[index];
        match access.action {
            Action::GlobalSync { waits: true } if barrier.room > 0 => {
                barrier.room -= 1;
                return Some(Ticket(index, barrier.openings));
            }
            _ => *barrier = Barrier { room: count, openings: barrier.openings + 1 },
        }
        None
    }

    pub fn holds(&self, Ticket(index, openings): Ticket) -> bool {
        self.0[index].openings == openings
    }
}
