//! The orders that calls have taken on entry, and whose operations they record only as they return.
//!
//! Later operations of other threads can depend on such a call. A capture that is cut short meanwhile has those and lacks
//! the call, so its replay has to stop before the least of these orders.

use std::sync::Mutex;

use crate::Session;
use crate::outlet::lock;

#[derive(Default)]
pub struct HeldOrders(Mutex<Vec<u64>>);

/// An order that is held until this is dropped.
pub struct HeldOrder {
    session: &'static Session,
    order: u64,
}

impl Session {
    /// Holds an order that has just been taken.
    pub fn hold_order(&'static self, order: u64) -> HeldOrder {
        self.change_held_orders(|held| held.push(order));
        HeldOrder { session: self, order }
    }

    /// The last order that has been taken and that comes before any which is held.
    pub(crate) fn last_order_not_held(&self) -> u64 {
        let least_held = lock(&self.held_orders.0).iter().copied().min();
        least_held.map_or(self.orders_so_far(), |order| order - 1)
    }

    /// Once recording has stopped, an operation can no longer be recorded, so its order stays held for good.
    fn change_held_orders(&self, change: impl FnOnce(&mut Vec<u64>)) {
        if self.outlet.is_open() {
            let mut held = lock(&self.held_orders.0);
            change(&mut held);
            self.outlet.header().set_least_held_order(held.iter().copied().min());
        }
    }
}

impl Drop for HeldOrder {
    fn drop(&mut self) {
        self.session.change_held_orders(|held| held.retain(|&order| order != self.order));
    }
}
