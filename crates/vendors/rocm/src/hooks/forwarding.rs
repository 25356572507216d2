//! Passes packets on to a plain queue that an earlier tool has made, and expects to see used.
//!
//! HSA cannot intercept a queue that exists already. So the runtime gets an intercepting queue in front of it, whose packets
//! we copy across as any program would write them. The GPU's own queue beneath the front one stays empty.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use gpureel_capture::lock;

use super::hook;
use super::queues::Packet;
use crate::api::{Hsa, Raw};

const POLL: Duration = Duration::from_micros(20);

/// The start of an `hsa_queue_t`.
#[repr(C)]
struct Ring {
    kind: u32,
    features: u32,
    packets: *mut Packet,
    doorbell: Raw,
    size: u32,
}

/// A queue that the runtime has, and the tool's queue behind it.
#[derive(Clone, Copy)]
pub struct Forwarding {
    pub hsa: &'static Hsa,
    front: Raw,
    pub behind: Raw,
}

static ALL: Mutex<Vec<Forwarding>> = Mutex::new(Vec::new());

impl Forwarding {
    /// # Safety
    /// `behind` is a queue for kernels, and lasts as long as `front`.
    pub unsafe fn new(hsa: &'static Hsa, front: Raw, behind: Raw) -> Forwarding {
        let forwarding = Forwarding { hsa, front, behind };
        lock(&ALL).push(forwarding);
        forwarding
    }

    /// Finds it by the runtime's queue.
    pub fn of(front: Raw) -> Option<Forwarding> {
        lock(&ALL).iter().find(|forwarding| forwarding.front == front).copied()
    }

    /// The same, for a queue that is being destroyed.
    pub fn take(front: Raw) -> Option<Forwarding> {
        lock(&ALL).extract_if(.., |forwarding| forwarding.front == front).next()
    }

    /// HSA is starting, and has none of the queues that it had before.
    pub fn forget_all() {
        lock(&ALL).clear();
    }

    /// Submits a packet, once there is room for it.
    pub fn submit(&self, packet: &Packet) {
        // As a hook's, these calls to HSA are not recorded as the program's.
        hook(|_| self.write(packet)).unwrap_or_else(|| self.write(packet));
    }

    fn write(&self, packet: &Packet) {
        const WORDS: usize = size_of::<Packet>() / size_of::<u32>();
        let Forwarding { hsa, behind, .. } = *self;
        // SAFETY: the queue is live, and the place that it gives is ours alone from when the GPU has read past it until its
        // header is stored.
        unsafe {
            let ring = &*(behind as *const Ring);
            let size = u64::from(ring.size);
            let place = hsa.hsa_queue_add_write_index_screlease(behind, 1);
            while place >= hsa.hsa_queue_load_read_index_scacquire(behind) + size {
                std::thread::sleep(POLL);
            }
            let from = std::ptr::from_ref(packet).cast::<u32>();
            let to = ring.packets.add((place % size) as usize).cast::<u32>();
            to.add(1).copy_from_nonoverlapping(from.add(1), WORDS - 1);
            // The first word makes the packet valid. This order also drains writes to a ring in the GPU's memory.
            AtomicU32::from_ptr(to).store(from.read(), Ordering::SeqCst);
            hsa.hsa_signal_store_screlease(ring.doorbell, place as i64);
        }
    }
}
