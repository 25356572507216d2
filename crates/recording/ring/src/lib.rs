//! Everything that a recorded program (the guest) and its recorder share.
//!
//! Internal to gpureel: both sides come from one build, so nothing here is a contract.
//!
//! The recorder makes a [`Region`] for each process and [hands it over](handover). A region holds a
//! [`Header`], a ring for each thread, and one larger ring, the arena, for what is rare or big. A
//! [`Producer`] pushes [`wire`] messages into a ring and a [`Consumer`] copies them out.
//!
//! The guest can write anything anywhere in its region. The recorder therefore keeps its own copy of
//! every size and position, and parses only what it has copied out.
//!
//! ```
//! use gpureel_ring::{Consumer, Messages, Producer, Region, Settings};
//!
//! let (region, _memfd) = Region::create(Settings { ring_bytes: 4096, ..Settings::default() })?;
//! assert!(Producer::new(region.arena()).push(7, 1, |slot| slot.word(42)));
//!
//! let (mut consumer, mut batch) = (Consumer::default(), Vec::new());
//! consumer.look(&region.arena())?;
//! consumer.pop(&region.arena(), usize::MAX, &mut batch)?;
//! assert_eq!(Messages(&batch).next(), Some(Ok((7, &42u64.to_ne_bytes()[..]))));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod control;
pub mod handover;
mod header;
mod lane;
#[cfg(test)]
mod model;
mod region;
mod ring;
mod trigger;
pub mod wire;

pub use header::{Details, Flag, HEARTBEAT, Header, PATIENCE, Settings};
pub use lane::Lane;
pub use region::{MAX_RING_BYTES, MIN_RING_BYTES, Region};
pub use ring::{Consumer, Corrupt, Cursor, Memory, Messages, Producer, Slot, WORD};
pub use trigger::{TRIGGER_VARIABLES, Trigger};
