//! A value for each lane of a wave, and sets of lanes as masks.

pub const LANES: usize = 64;

pub type Lanes<T> = [T; LANES];

/// A vector register.
pub type Row = Lanes<u32>;

/// A value for every lane, active or not: a loop with no test in it is the one that vectorises.
#[inline(always)]
pub fn each<T>(value: impl FnMut(usize) -> T) -> Lanes<T> {
    std::array::from_fn(value)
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
    let gather =
        |bytes: &[u8; 8]| (u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let (groups, _) = flags.as_chunks();
    u64::from_le_bytes(std::array::from_fn(|group| gather(&groups[group])))
}

/// Copies the lanes in `mask`.
pub fn blend(to: &mut Row, from: &Row, mask: u64) {
    if mask == u64::MAX {
        *to = *from;
        return;
    }
    for (half, mask) in [mask as u32, (mask >> 32) as u32].into_iter().enumerate() {
        for bit in 0..32 {
            let (lane, chosen) = (32 * half + bit, u32::from(mask & 1 << bit != 0).wrapping_neg());
            to[lane] = from[lane] & chosen | to[lane] & !chosen;
        }
    }
}

/// The 64-bit values that two registers hold.
#[inline(always)]
pub fn join(low: &Row, high: &Row) -> Lanes<u64> {
    each(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
}
