//! Runs a program and writes what it does into a `.reel` file. It knows no vendor.
//!
//! Internal to gpureel. Three processes take part:
//!
//! ```text
//! supervisor ── starts, signals, waits for ──▶ program and its children
//!     │ pipes                                      │ rings in shared memory
//!     └───────────────▶ recorder ◀─────────────────┘
//!                           └──▶ file
//! ```
//!
//! The supervisor ([`supervise`]) is the command that the user ran. The recorder ([`serve`]) is in a
//! session of its own, so whatever kills the other two leaves it to finish the file.

mod hooks;
pub mod naming;
mod options;
mod protocol;
pub mod rank;
mod recorder;
mod supervisor;

pub use gpureel_ring::{MAX_RING_BYTES, MIN_RING_BYTES};
pub use hooks::{Hooks, own_file};
pub use options::{Detail, Mode, RecordOptions};
pub use protocol::{News, Outcome, RecordingJob, Refusal};
pub use recorder::serve;
pub use supervisor::{Error, Finished, SelfRecorder, adopt, attend, exit_as, supervise, tidy_before_dying};
