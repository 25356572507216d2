//! How far a process's operations can be replayed, if nothing more of it reaches the file.
//!
//! A drain looks at the rings one after another, so it can find an operation and miss an earlier one on which that depends.
//! The earlier one was pushed first, though, so the next drain has it. The exception is a call that holds an order: see
//! `gpureel_session::HeldOrder`.

#[derive(Default)]
pub struct Watermark {
    highest_seen: u64,
    /// `highest_seen` as the last drain ended.
    highest_drained: u64,
    order: u64,
    /// What the file has been told.
    written: u64,
}

impl Watermark {
    #[inline]
    pub fn see(&mut self, order: u64) {
        self.highest_seen = self.highest_seen.max(order);
    }

    /// Ends a drain. As that began, no call held an order up to `last_not_held`.
    pub fn end_drain(&mut self, last_not_held: u64) {
        self.order = self.order.max(self.highest_drained.min(last_not_held));
        self.highest_drained = self.highest_seen;
    }

    /// Takes in all that has been seen. A runtime that ends its process at a fault does so within some call.
    pub fn include_all(&mut self) {
        self.order = self.highest_seen;
    }

    /// Gives its order, if that has risen since the last time.
    pub fn take_risen(&mut self) -> Option<u64> {
        let before = std::mem::replace(&mut self.written, self.order);
        (self.order > before).then_some(self.order)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_lags_by_a_drain_and_stays_below_a_held_order() {
        let mut watermark = Watermark::default();
        let mut drain = |seen, last_not_held| {
            watermark.see(seen);
            watermark.end_drain(last_not_held);
            watermark.take_risen()
        };
        assert_eq!(drain(5, u64::MAX), None);
        assert_eq!(drain(9, u64::MAX), Some(5));
        assert_eq!(drain(9, 6), Some(6));
        assert_eq!(drain(9, 6), None);
        assert_eq!(drain(7, u64::MAX), Some(9));
    }
}
