//! A value for each lane of a wave, and sets of lanes as masks.

pub const LANES: usize = 64;

pub type Lanes<T> = [T; LANES];

/// A vector register.
pub type Row = Lanes<u32>;

/// Gives every lane a value, active or not: a loop with no test in it is the one that vectorises.
///
/// A function that is not inlined fills its caller's array, since returning one costs as much as the loop.
#[inline(always)]
pub fn fill<T>(values: &mut Lanes<T>, value: impl Fn(usize) -> T) {
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
}

/// A new array, [filled](fill). The standard library's ways of making one are not always inlined.
#[inline(always)]
pub fn each<T: Copy + Default>(value: impl Fn(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); LANES];
    fill(&mut values, value);
    values
}

/// Changes every lane's value.
#[inline(always)]
pub fn update<T: Copy>(values: &mut Lanes<T>, f: impl Fn(T) -> T) {
    for value in values {
        *value = f(*value);
    }
}

/// The lanes in a mask, in rising order.
#[inline(always)]
pub fn active(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

pub fn contains(mask: u64, lane: usize) -> bool {
    mask >> lane & 1 != 0
}

/// The lanes that pass a test.
#[inline(always)]
pub fn mask_of(test: impl Fn(usize) -> bool) -> u64 {
    let flags = each(|lane| u8::from(test(lane)));
    // The product gathers the low bits of eight bytes into its top byte.
    let gather = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |mask, group| mask << 8 | gather(group))
}

/// Copies the lanes in `mask`.
pub fn blend(to: &mut Row, from: &Row, mask: u64) {
    if mask == u64::MAX {
        // In two halves, each short enough to be copied without a call.
        to[..32].copy_from_slice(&from[..32]);
        return to[32..].copy_from_slice(&from[32..]);
    }
    let chosen = spread(mask);
    for (lane, to) in to.iter_mut().enumerate() {
        *to = from[lane] & chosen[lane] | *to & !chosen[lane];
    }
}

/// A mask as a register, with all bits set in each of its lanes.
#[inline(always)]
pub fn spread(mask: u64) -> Row {
    // A table, since not every x86-64 can shift each element of a vector by its own count.
    static BITS: [u32; 32] = {
        let mut bits = [0; 32];
        let mut bit = 0;
        while bit < 32 {
            bits[bit] = 1 << bit;
            bit = bit + 1;
        }
        bits
    };
    let mut row = [0; LANES];
    for (lanes, mask) in row.as_chunks_mut::<32>().0.iter_mut().zip([mask as u32, (mask >> 32) as u32]) {
        for (lane, bit) in lanes.iter_mut().zip(&BITS) {
            *lane = u32::from(mask & bit != 0).wrapping_neg();
        }
    }
    row
}
