//! Gives each process that asks a region, and keeps the heartbeat going in all of them.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;

use gpureel_format::Time;
use gpureel_ring::{HEARTBEAT, Region, Settings, handover};
use rustix::rand::GetRandomFlags;

use super::Clock;
use super::collector::Notice;
use super::procfs::Identity;
use crate::Refusal;

/// A process that has asked to be recorded.
pub struct NewProcess {
    pub identity: Identity,
    pub command: Vec<u8>,
    pub rank: Option<(u32, u32)>,
    pub time: Time,
    /// `None` if there was no memory for one.
    pub region: Option<Arc<Region>>,
}

pub struct Listener {
    name: String,
    listener: UnixListener,
    settings: Settings,
}

impl Listener {
    pub fn open(settings: Settings) -> Result<Listener, Refusal> {
        // Better to learn now than once the program is running.
        Region::create(settings).map_err(|error| {
            Refusal::Unsupported(format!(
                "cannot make shared memory: {error}; raise `ulimit -v` and `ulimit -f`, or lower --ring-size"
            ))
        })?;
        let listen = || -> io::Result<Listener> {
            let mut random = [0; 16];
            rustix::rand::getrandom(&mut random, GetRandomFlags::empty())?;
            let name = format!("gpureel-{:032x}", u128::from_ne_bytes(random));
            Ok(Listener { listener: handover::listen(&name)?, name, settings })
        };
        listen().map_err(|error| {
            Refusal::Unsupported(format!("cannot open a Unix socket: {error}; allow them in this sandbox"))
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Starts the listener's thread and the heartbeat's.
    pub fn admit_guests(self, clock: Clock, notify: Sender<Notice>) {
        let regions = Arc::new(Mutex::new(Vec::<Weak<Region>>::new()));
        let beating = regions.clone();
        thread::spawn(move || {
            loop {
                let beat = |region: Arc<Region>| region.header().beat(clock.now().0);
                let mut regions = beating.lock().unwrap_or_else(PoisonError::into_inner);
                regions.retain(|region| region.upgrade().map(beat).is_some());
                drop(regions);
                thread::sleep(HEARTBEAT);
            }
        });
        thread::spawn(move || {
            for stream in self.listener.incoming() {
                match stream.map(|stream| self.admit(&stream, clock, &notify)) {
                    Ok(region) => regions.lock().unwrap_or_else(PoisonError::into_inner).extend(region),
                    // Out of descriptors or memory, which may pass.
                    Err(_) => thread::sleep(HEARTBEAT),
                }
            }
        });
    }

    fn admit(&self, stream: &UnixStream, clock: Clock, notify: &Sender<Notice>) -> Option<Weak<Region>> {
        let identity = Identity::of(handover::peer(stream).ok()?);
        let (region, memfd) =
            Region::create(self.settings).ok().map(|(region, memfd)| (Arc::new(region), memfd)).unzip();
        let time = clock.now();
        if let Some(region) = &region {
            region.header().beat(time.0);
        }
        let weak = region.as_ref().map(Arc::downgrade);
        // The collector hears of a guest before the guest can run on, and so before the program can end.
        let command = identity.command();
        let rank = identity.rank();
        notify.send(Notice::Arrived(NewProcess { identity, command, rank, time, region })).ok()?;
        handover::send(stream, &memfd?).ok()?;
        weak
    }
}
