//! User-mode queues. Each has a thread, which does what the hardware's engine would with its ring.

mod accesses;
mod aql;
mod bus;
mod engine;
mod sdma;
mod signal;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::io::Errno;

use self::aql::Aql;
use self::engine::{Engine, Halt};
use self::sdma::Sdma;
use crate::driver::Driver;
use crate::machine::Device;
use crate::memory::{Access, Buffer, DOORBELL_PAGE_BYTES, Region};
use crate::report;
use crate::thread::{self, lock};

const DOORBELL_BYTES: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Aql,
    Sdma,
}

/// A queue as the runtime describes it. The addresses are the GPU's.
pub struct Description {
    pub kind: Kind,
    pub device: Device,
    pub ring: u64,
    pub ring_bytes: u64,
    pub read_pointer: u64,
}

pub struct Created {
    pub id: u32,
    /// Where its doorbell is in the KFD's file.
    pub doorbell_offset: u64,
}

struct Running {
    device: Device,
    halt: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Running {
    fn halt(&self) {
        self.halt.store(true, Release);
        self.thread.thread().unpark();
    }
}

/// The process's queues, by their numbers. A queue's number is also its doorbell's.
#[derive(Default)]
pub struct Queues(Mutex<BTreeMap<u32, Running>>);

impl Queues {
    pub fn create(&self, driver: &'static Driver, description: Description) -> Result<Created, Errno> {
        let Description { kind, device, ring, ring_bytes, read_pointer } = description;
        if !ring_bytes.is_power_of_two() || ring_bytes < aql::PACKET_BYTES {
            return Err(Errno::INVAL);
        }
        let mut queues = lock(&self.0);
        let most = (DOORBELL_PAGE_BYTES / DOORBELL_BYTES) as u32;
        let id = (0..most).find(|id| !queues.contains_key(id)).ok_or(Errno::NOMEM)?;

        let doorbells = Buffer::doorbells(&driver.memory.store, device);
        let slot = u64::from(id) * DOORBELL_BYTES;
        let doorbell_offset = doorbells.file_offset().ok_or(Errno::INVAL)? + slot;
        let memory = driver.memory.page_table(device);
        let halt = Arc::new(AtomicBool::new(false));
        let engine = Engine {
            driver,
            device,
            id,
            memory,
            ring: memory.region(ring, ring_bytes, Access::Read).map_err(|_| Errno::FAULT)?,
            read_pointer: memory.region(read_pointer, 8, Access::Write).map_err(|_| Errno::FAULT)?,
            doorbell: Region::whole(Arc::new(doorbells)).part(slot, DOORBELL_BYTES).ok_or(Errno::INVAL)?,
            halt: halt.clone(),
        };
        let step: Box<dyn FnMut() -> Result<(), Halt> + Send> = match kind {
            Kind::Aql => {
                let mut aql = Aql::new(engine, ring, read_pointer).map_err(|_| Errno::FAULT)?;
                Box::new(move || aql.step())
            }
            Kind::Sdma => {
                let mut sdma = Sdma::new(engine);
                Box::new(move || sdma.step())
            }
        };
        let thread = thread::spawn(format!("gpu{device}-queue{id}"), move || serve(driver, device, step));
        queues.insert(id, Running { device, halt, thread: thread.map_err(|_| Errno::NOMEM)? });
        Ok(Created { id, doorbell_offset })
    }

    /// Abandons whatever the queue was doing. On return it touches memory no more.
    pub fn destroy(&self, id: u32) -> Result<(), Errno> {
        let queue = lock(&self.0).remove(&id).ok_or(Errno::INVAL)?;
        queue.halt();
        queue.thread.join().map_err(|_| Errno::IO)
    }

    /// Stops all of a device's queues for good.
    pub fn halt(&self, device: Device) {
        lock(&self.0).values().filter(|queue| queue.device == device).for_each(Running::halt);
    }
}

fn serve(driver: &Driver, device: Device, mut step: impl FnMut() -> Result<(), Halt>) {
    loop {
        match step() {
            Ok(()) => {}
            Err(Halt::Stopped) => return,
            Err(Halt::Fault(fault)) => return driver.fault(device, fault),
            Err(Halt::Unsupported(what)) => {
                report::fatal(format_args!("device {device} cannot go on: {what}"))
            }
        }
    }
}
