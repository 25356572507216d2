//! The processors whose instructions are known.

/// A compute capability from Turing to Blackwell. All have instructions of 128 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture(u8);

impl Architecture {
    /// The one with this number, such as 90 for `sm_90` and `sm_90a`.
    ///
    /// Each generation has given some opcodes a new meaning, so one that is not listed is not guessed at.
    pub fn from_number(number: u8) -> Option<Self> {
        // CUDA 12 calls `sm_110` by the name `sm_101`.
        matches!(number, 75 | 80 | 86..=90 | 100 | 101 | 103 | 110 | 120 | 121).then_some(Self(number))
    }

    pub(crate) fn is_before_hopper(self) -> bool {
        self.0 < 90
    }
}
