//! What the kernel would keep for a process that has opened the KFD.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::{process, ptr};

use rustix::io::Result;

use crate::events::Events;
use crate::log::{self, Log};
use crate::machine::Device;
use crate::memory::{Fault, Memory};
use crate::node::{Node, Nodes};
use crate::queue::Queues;
use crate::report;
use crate::watch::MemoryPoller;

/// Null, or a driver that is never freed. Not a lock, which a `fork` could leave held for good.
static LATEST: AtomicPtr<Driver> = AtomicPtr::new(ptr::null_mut());

pub struct Driver {
    owner: u32,
    pub nodes: Nodes,
    pub memory: Memory,
    pub events: Events,
    pub queues: Queues,
    pub watch: MemoryPoller,
    pub log: Log,
    pub dump: Option<PathBuf>,
}

impl Driver {
    /// The driver, if there is one yet. It may be one that [`is_inherited`](Driver::is_inherited).
    pub fn latest() -> Option<&'static Driver> {
        // SAFETY: the pointer is null or to a driver that is never freed, and `Acquire` sees it fully built.
        unsafe { LATEST.load(Acquire).as_ref() }
    }

    /// This process's own driver, if it has one.
    pub fn own() -> Option<&'static Driver> {
        Driver::latest().filter(|driver| !driver.is_inherited())
    }

    /// Whether this is a parent's driver, seen from a child of `fork`. Its threads do not exist here, its
    /// locks may be held, and its memory is the parent's: the child may only recognise its nodes.
    pub fn is_inherited(&self) -> bool {
        self.owner != process::id()
    }

    /// Opens a node, and starts a driver if this process has none of its own.
    pub fn open(node: Node) -> Result<OwnedFd> {
        loop {
            let before = LATEST.load(Acquire);
            if let Some(driver) = Driver::own() {
                return driver.nodes.open(node);
            }
            let driver = Driver::new().inspect_err(|error| {
                report::say(format_args!(
                    "cannot reserve its memory: {error}; check `ulimit -v` and `ulimit -f`"
                ));
            })?;
            // If another thread was first, its driver is used and this one lies idle.
            let _ = LATEST.compare_exchange(before, Box::leak(Box::new(driver)), AcqRel, Acquire);
        }
    }

    fn new() -> Result<Driver> {
        let (memory, file) = Memory::new()?;
        Ok(Driver {
            owner: process::id(),
            nodes: Nodes::new(file)?,
            memory,
            events: Events::default(),
            queues: Queues::default(),
            watch: MemoryPoller::default(),
            log: Log::from_environment(),
            dump: log::path_in("GPUREEL_SIM_DUMP"),
        })
    }

    /// Does what the kernel does on a GPU page fault: stops the device's queues, and tells the runtime.
    pub fn fault(&self, device: Device, fault: Fault) {
        self.queues.halt(device);
        if !self.events.raise_fault(device, fault) {
            report::fatal(format_args!("memory fault on device {device} at {:#x}", fault.address));
        }
    }
}
