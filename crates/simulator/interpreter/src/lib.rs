//! The interpreter that runs kernels on the simulated GPU.
//!
//! Internal to gpureel. `docs/instruction-set.md` says what is implemented, and how exactly.
//!
//! A driver keeps a [`Processor`] for each queue and hands it each [`Dispatch`], with the [`Memory`] that
//! the device can see. The processor supplies everything else that a kernel needs, LDS and scratch included.
//!
//! Code is decoded once, a block at a time. A wave executes one instruction for all its 64 lanes before the
//! next, in loops of fixed length that the compiler vectorises. Every instruction has ended before the next
//! begins, so there is nothing for `s_waitcnt` to wait for.
//!
//! Registers, LDS and scratch start as zeros, and waves take turns by a count of their jumps, never by the
//! clock. A kernel that reads no clock and no other thread's writes therefore always gives the same bytes.
//!
//! ```
//! use std::sync::atomic::AtomicBool;
//! use gpureel_interpreter::{Architecture, Dispatch, Memory, Processor, Span, Stop};
//!
//! struct Nothing;
//! // SAFETY: it gives out no span.
//! unsafe impl Memory for Nothing {
//!     fn resolve(&self, _address: u64) -> Option<Span> {
//!         None
//!     }
//! }
//!
//! let dispatch = Dispatch { kernel_object: 0x1000, grid: [1; 3], workgroup: [1; 3], ..Dispatch::default() };
//! let outcome = Processor::new(Architecture::Gfx90a).run(&dispatch, &Nothing, &AtomicBool::new(false));
//! assert!(matches!(outcome, Err(Stop::MemoryFault { address: 0x1000, write: false, .. })));
//! ```
#![deny(unsafe_code)]

mod access;
mod code;
mod dispatch;
mod float;
mod global_sync;
#[expect(unsafe_code, reason = "it uses what the host's processor turns out to have")]
mod host;
mod lanes;
mod launch;
mod matrix;
#[expect(unsafe_code, reason = "it states what a driver must promise")]
mod memory;
mod mode;
mod processor;
mod scalar;
mod stop;
mod vector;
mod wave;
mod workgroup;

pub use dispatch::Dispatch;
pub use gpureel_amd_isa::{Action, Architecture, Instruction};
pub use memory::{LDS_APERTURE, LDS_BYTES, Memory, SCRATCH_APERTURE, Span, Watcher};
pub use processor::{Processor, RESIDENT_WAVES};
pub use stop::Stop;
