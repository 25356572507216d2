//! Global memory: the only way from a GPU address to the host's bytes.
//!
//! Other queues and the host use the same bytes at the same time, so they are only ever touched through
//! atomics. An aligned access of up to eight bytes is never torn, as on the hardware.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::segment::{Segment, Update, load_bytes, store_bytes};
use crate::stop::Exception;
use crate::{Memory, Span, Watcher};

/// A dispatch's view of a [`Memory`]. It must not outlive the dispatch, as its spans do not.
pub struct Global<'a> {
    memory: &'a dyn Memory,
    pub watcher: Option<&'a dyn Watcher>,
    /// The span of the last access, where the next lane's nearly always is too.
    recent: Span,
    /// The spans that have been resolved, by their first address.
    known: BTreeMap<u64, Span>,
}

impl<'a> Global<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self {
            memory,
            watcher: memory.watcher(),
            recent: Span { gpu: 0..0, host: std::ptr::null_mut(), writable: false },
            known: BTreeMap::new(),
        }
    }

    pub fn interrupt(&self, payload: u32) {
        self.memory.interrupt(payload);
    }

    /// Reads whole dwords, for the processor's own use.
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Exception> {
        for (dword, at) in bytes.as_chunks_mut().0.iter_mut().zip((0..).step_by(4)) {
            *dword = (self.load::<4>(0, address.wrapping_add(at))? as u32).to_le_bytes();
        }
        Ok(())
    }

    /// Where `N` bytes are on the host, if they are aligned and in one span. A single byte always is.
    #[inline(always)]
    fn locate<const N: usize>(&mut self, address: u64, write: bool) -> Result<Option<*mut u8>, Exception> {
        if !self.recent.gpu.contains(&address) {
            self.recent = self.span(address).ok_or(Exception::Fault { address, write })?;
        }
        let Span { gpu, host, writable } = &self.recent;
        if write && !writable {
            return Err(Exception::Fault { address, write });
        }
        let host = host.wrapping_add((address - gpu.start) as usize);
        Ok((host.addr().is_multiple_of(N) && gpu.end - address >= N as u64).then_some(host))
    }

    #[inline(never)]
    fn span(&mut self, address: u64) -> Option<Span> {
        let holds = |span: &Span| span.gpu.contains(&address);
        if let Some((_, span)) = self.known.range(..=address).next_back().filter(|(_, span)| holds(span)) {
            return Some(span.clone());
        }
        let span = self.memory.resolve(address).filter(holds)?;
        self.known.insert(span.gpu.start, span.clone());
        Some(span)
    }
}

impl Segment for Global<'_> {
    fn watcher(&self) -> Option<&dyn Watcher> {
        self.watcher
    }

    #[inline(always)]
    fn load<const N: usize>(&mut self, lane: usize, address: u64) -> Result<u64, Exception> {
        let Some(host) = self.locate::<N>(address, false)? else { return load_bytes(self, lane, address, N) };
        // SAFETY: the `N` bytes are aligned and in a span, which `Memory` keeps readable. A relaxed load
        // does not write, so the span may be read-only.
        Ok(unsafe {
            match N {
                1 => (*host.cast::<AtomicU8>()).load(Relaxed).into(),
                2 => (*host.cast::<AtomicU16>()).load(Relaxed).into(),
                4 => (*host.cast::<AtomicU32>()).load(Relaxed).into(),
                8 => (*host.cast::<AtomicU64>()).load(Relaxed),
                _ => unreachable!(),
            }
        })
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, lane: usize, address: u64, value: u64) -> Result<(), Exception> {
        let Some(host) = self.locate::<N>(address, true)? else {
            return store_bytes(self, lane, address, &value.to_le_bytes()[..N]);
        };
        // SAFETY: the `N` bytes are aligned and in a writable span, which `Memory` keeps so.
        unsafe {
            match N {
                1 => AtomicU8::from_ptr(host).store(value as u8, Relaxed),
                2 => AtomicU16::from_ptr(host.cast()).store(value as u16, Relaxed),
                4 => AtomicU32::from_ptr(host.cast()).store(value as u32, Relaxed),
                8 => AtomicU64::from_ptr(host.cast()).store(value, Relaxed),
                _ => unreachable!(),
            }
        }
        Ok(())
    }

    /// An atomic that is not aligned is a fault.
    fn update<const N: usize>(&mut self, _: usize, address: u64, f: Update<'_>) -> Result<u64, Exception> {
        let host = self.locate::<N>(address, true)?.ok_or(Exception::Fault { address, write: true })?;
        // SAFETY: the `N` bytes are aligned and in a writable span, which `Memory` keeps so.
        let (Ok(old) | Err(old)) = unsafe {
            match N {
                4 => AtomicU32::from_ptr(host.cast())
                    .fetch_update(SeqCst, SeqCst, |old| Some(f(old.into()) as u32))
                    .map(u64::from)
                    .map_err(u64::from),
                8 => AtomicU64::from_ptr(host.cast()).fetch_update(SeqCst, SeqCst, |old| Some(f(old))),
                _ => unreachable!(),
            }
        };
        Ok(old)
    }
}
