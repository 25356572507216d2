//! The instructions that move data between lanes through the LDS's crossbar, and touch no memory.

use gpureel_amd_isa::{Access, Action};

use crate::lanes::{LANES, Row, active, contains, each};
use crate::wave::Wave;

/// A lane that nothing is sent to, or that reads an inactive lane, gets zero.
pub fn execute(access: &Access, wave: &mut Wave) {
    let exec = wave.exec();
    let vector = wave.row(access.vector, 0);
    let data = wave.row(access.data[0], 0);
    let addressed = |lane: usize| vector[lane].wrapping_add_signed(access.offset) as usize / 4 % LANES;
    let take = |row: &Row, lane: usize| if contains(exec, lane) { row[lane] } else { 0 };
    let results = match access.action {
        Action::BackwardPermute => each(|lane| take(data, addressed(lane))),
        Action::Swizzle => each(|lane| take(vector, swizzle(access.offset as usize, lane))),
        _ => {
            let mut received = [0; LANES];
            for lane in active(exec) {
                received[addressed(lane)] = data[lane];
            }
            received
        }
    };
    wave.set_row(access.result, 0, &results, exec);
}

/// The lane that `lane` reads, which is in the same half of the wave.
fn swizzle(pattern: usize, lane: usize) -> usize {
    let [low, middle, high] = [0, 5, 10].map(|at| pattern >> at & 31);
    let within = match pattern {
        // Bits of the lane's number are kept, set and flipped.
        ..0x8000 => (lane & low | middle) ^ high,
        // Each lane of a quad names another.
        0x8000..0xc000 => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        // A rotation, of the bits that `low` does not hold still.
        0xc000..0xe000 => {
            lane & low | (if high & 1 == 0 { lane + middle } else { lane + 32 - middle }) & !low
        }
        // The bit reversal of a Fourier transform.
        _ => usize::from(((lane & 31) as u8).reverse_bits()) >> (3 + low.count_ones()) | lane & low,
    };
    lane & 32 | within & 31
}
