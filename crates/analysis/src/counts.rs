//! How many events of each kind there are.

use gpureel_format::event::{Call, Event, Role};
use serde::Serialize;

/// How many events of each kind there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Calls into the vendor's API.
    pub calls: u64,
    /// The calls that returned an error.
    pub failed_calls: u64,
    /// The calls that issued at least one kernel.
    pub launch_calls: u64,
    /// The kernels that they issued.
    pub launches: u64,
    /// Kernels that ran.
    pub kernels: u64,
    /// Copies that ran.
    pub memcpys: u64,
    /// Fills that ran.
    pub memsets: u64,
}

impl Counts {
    #[inline]
    pub(crate) fn add_call(&mut self, call: &Call) {
        self.calls += 1;
        self.failed_calls += u64::from(failed(call));
        if matches!(call.role, Role::Launch | Role::GraphLaunch) && call.launches > 0 {
            self.launch_calls += 1;
            self.launches = self.launches.saturating_add(call.launches.into());
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, event: &Event) {
        match event {
            Event::Call(call) => self.add_call(call),
            Event::Kernel(_) => self.kernels += 1,
            Event::Memcpy(_) => self.memcpys += 1,
            Event::Memset(_) => self.memsets += 1,
            Event::Barrier(_)
            | Event::Arguments(_)
            | Event::Range(_)
            | Event::Counter(_)
            | Event::Inspection(_)
            | Event::Access(_)
            | Event::Step(_)
            | Event::Tensor(_)
            | Event::TensorEnd(_)
            | Event::OutOfMemory(_) => {}
        }
    }
}

/// Whether a call returned an error. A poll's "not yet" is an answer, though it has an error's code.
pub(crate) fn failed(call: &Call) -> bool {
    /// Both `CUDA_ERROR_NOT_READY` and `hipErrorNotReady`.
    const NOT_READY: u32 = 600;
    call.result != 0 && (call.role, call.result) != (Role::Poll, NOT_READY)
}
