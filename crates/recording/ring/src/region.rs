//! One process's shared memory: the header, the arena, then the threads' rings.
//!
//! It is a memfd, so it has no name to clean up and does not count against `/dev/shm`. It is sparse:
//! a page costs memory only once it has been written.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;

use memmap2::{Advice, MmapRaw, UncheckedAdvice};
use rustix::fs::{MemfdFlags, SealFlags};

use crate::header::THREAD_RINGS;
use crate::{Header, Lane, Settings, WORD};

/// The least size of a thread's ring.
pub const MIN_RING_BYTES: usize = 4 << 10;
/// The greatest. All of the rings together then take a terabyte of addresses.
pub const MAX_RING_BYTES: usize = 1 << 30;

const ARENA_BYTES: usize = 32 << 20;
const ARENA_OFFSET: usize = size_of::<Header>().next_multiple_of(4096);
const RINGS_OFFSET: usize = ARENA_OFFSET + ARENA_BYTES;

/// One process's shared memory, mapped.
pub struct Region {
    /// Page-aligned, sealed against shrinking, and at least as long as a header.
    map: MmapRaw,
    settings: Settings,
}

fn region_bytes(ring_bytes: usize) -> Option<usize> {
    let valid = ring_bytes.is_power_of_two() && (MIN_RING_BYTES..=MAX_RING_BYTES).contains(&ring_bytes);
    valid.then(|| RINGS_OFFSET + THREAD_RINGS * ring_bytes)
}

impl Region {
    /// Makes a region, and the descriptor by which a guest can map it.
    pub fn create(settings: Settings) -> io::Result<(Region, OwnedFd)> {
        let bytes = region_bytes(settings.ring_bytes).ok_or(io::ErrorKind::InvalidInput)?;
        let memfd = rustix::fs::memfd_create("gpureel", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        rustix::fs::ftruncate(&memfd, bytes as u64)?;
        // A guest that could shrink it could kill the recorder with SIGBUS.
        rustix::fs::fcntl_add_seals(&memfd, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let region = Region { map: map(&memfd)?, settings };
        region.header().initialise(settings);
        Ok((region, memfd))
    }

    /// Maps the region that a recorder made, and closes its descriptor.
    pub fn open(memfd: OwnedFd) -> io::Result<Region> {
        let mut region = Region { map: map(&memfd)?, settings: Settings::default() };
        let fits = |settings: &Settings| region_bytes(settings.ring_bytes) == Some(region.map.len());
        region.settings = region.header().settings().filter(fits).ok_or_else(another_version)?;
        Ok(region)
    }

    /// What the recorder asked for. Unlike the header's copy, this one cannot be overwritten.
    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether the header still begins as it was made. If not, nothing else in it means anything.
    pub fn is_intact(&self) -> bool {
        self.header().settings() == Some(self.settings)
    }

    /// The header.
    #[inline]
    pub fn header(&self) -> &Header {
        // SAFETY: the mapping is aligned and long enough, and a header is made of atomic integers alone.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// The ring that all threads share.
    pub fn arena(&self) -> Lane<'_> {
        Lane::new(&self.header().arena, self.words(ARENA_OFFSET, ARENA_BYTES))
    }

    /// One of the threads' rings.
    pub fn ring(&self, ring: usize) -> Lane<'_> {
        let bytes = self.settings.ring_bytes;
        Lane::new(&self.header().threads[ring], self.words(RINGS_OFFSET + ring * bytes, bytes))
    }

    /// Gives back the memory of the rings, which the recorder has finished with. Their addresses stay valid,
    /// since a thread may be in the middle of a last push.
    pub fn discard(&self) {
        let bytes = self.map.len() - ARENA_OFFSET;
        // SAFETY: the range holds only atomic integers, which may become zeros at any time. If the kernel refuses,
        // the memory lasts as long as the process.
        let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::Remove, ARENA_OFFSET, bytes) };
    }

    fn words(&self, offset: usize, bytes: usize) -> &[AtomicU64] {
        assert!(offset.is_multiple_of(WORD) && offset + bytes <= self.map.len());
        // SAFETY: the range is aligned and within the mapping, and any bits are a valid atomic integer.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(offset).cast(), bytes / WORD) }
    }
}

fn map(memfd: &OwnedFd) -> io::Result<MmapRaw> {
    let map = MmapRaw::map_raw(memfd)?;
    if map.len() < RINGS_OFFSET {
        return Err(another_version());
    }
    // A fork child would keep the pages alive, and a core dump would fill in every hole. Neither stops
    // a recording, so a kernel that refuses the advice is put up with.
    let _ = (map.advise(Advice::DontFork), map.advise(Advice::DontDump));
    Ok(map)
}

fn another_version() -> io::Error {
    io::Error::other("the recorder is from another version of gpureel")
}
