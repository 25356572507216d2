//! Holds a writer back while the GPU's own queue is full, as the runtime does when no tool is loaded.
//!
//! HSA puts a packet that does not fit aside, and submits it later. From ROCm 7 it shows us packets in batches, and then a later
//! one can overtake one that was put aside, or the program aborts. So no packet may ever find the queue full.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use super::queues::{Packet, Writer};

/// Where an `amd_queue_t` has its size in packets, and the counts of those that have been written and read.
const SIZE: usize = 24;
const WRITTEN: usize = 56;
const READ: usize = 128;
/// HSA keeps one place free for a packet of its own.
const PLACES_NEEDED: u64 = 2;
/// A tool beneath us may add packets around each of ours.
const PLACES_NEEDED_WITH_A_TOOL: u64 = 32;
const POLL: Duration = Duration::from_micros(20);

/// A packet that HSA does not submit. It calls back instead, with the GPU's own queue.
#[repr(C, align(64))]
struct Marker {
    header: u16,
    format: u8,
    reserved: [u8; 5],
    callback: unsafe extern "C" fn(&Marker, usize, u64),
    answer: *const AtomicUsize,
    unused: [u64; 5],
}

pub const MARKER_FORMAT: u8 = 0xfe;

unsafe extern "C" fn on_marker(marker: &Marker, own_queue: usize, _place: u64) {
    // SAFETY: HSA calls back while it is being given the marker, whose answer outlives that.
    unsafe { &*marker.answer }.store(own_queue, Ordering::Relaxed);
}

/// The room in the GPU's own queue, beneath one that is intercepted.
pub struct Room {
    /// Whether this HSA knows of markers. One that does not shows packets one at a time, and keeps their order itself.
    has_markers: bool,
    /// Its address, or 0 before the first packet.
    own_queue: AtomicUsize,
    places_needed: u64,
}

impl Room {
    pub fn new(has_markers: bool) -> Room {
        Room { has_markers, own_queue: AtomicUsize::new(0), places_needed: PLACES_NEEDED }
    }

    /// For a queue whose packets another tool sees after us.
    pub fn shared_with_a_tool(has_markers: bool) -> Room {
        Room { places_needed: PLACES_NEEDED_WITH_A_TOOL, ..Room::new(has_markers) }
    }

    /// Returns once one more packet fits.
    ///
    /// # Safety
    /// This is within HSA's callback for the queue, which has passed `write`.
    #[inline]
    pub unsafe fn wait(&self, write: Writer) {
        if self.has_markers && self.own_queue.load(Ordering::Relaxed) == 0 {
            let (answer, callback) = (&raw const self.own_queue, on_marker);
            let marker = Marker {
                header: 0,
                format: MARKER_FORMAT,
                reserved: [0; 5],
                callback,
                answer,
                unused: [0; 5],
            };
            // SAFETY: it is a packet of a format that this HSA knows.
            unsafe { write((&raw const marker).cast::<Packet>(), 1) };
        }
        let own_queue @ 1.. = self.own_queue.load(Ordering::Relaxed) else { return };
        // SAFETY: the queue lasts as long as the one above it, and its layout is fixed by the GPU's firmware.
        let (size, [written, read]) = unsafe {
            let count = |offset| AtomicU64::from_ptr((own_queue + offset) as *mut u64);
            (u64::from(*((own_queue + SIZE) as *const u32)), [WRITTEN, READ].map(count))
        };
        let needed = self.places_needed.min(size);
        while written.load(Ordering::Relaxed) + needed > read.load(Ordering::Acquire) + size {
            std::thread::sleep(POLL);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    static OWN_QUEUE: [AtomicU64; 17] = [const { AtomicU64::new(0) }; 17];

    unsafe extern "C" fn write(packet: *const Packet, _: u64) {
        // SAFETY: `wait` writes nothing but markers.
        unsafe {
            let marker = &*packet.cast::<Marker>();
            (marker.callback)(marker, OWN_QUEUE.as_ptr() as usize, 0);
        }
    }

    #[test]
    fn a_writer_waits_until_the_gpu_has_made_room() {
        let [size, written, read] = [3, 7, 16].map(|word| &OWN_QUEUE[word]);
        size.store(8, SeqCst);
        written.store(107, SeqCst);
        read.store(100, SeqCst);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(50));
                read.store(101, SeqCst);
            });
            // SAFETY: the writer above stands in for HSA's.
            unsafe { Room::new(true).wait(write) };
            assert_eq!(read.load(SeqCst), 101);
        });
    }
}
