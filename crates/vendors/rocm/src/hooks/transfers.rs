//! Copies and fills, which HIP carries out with a DMA engine or with kernels of its own, often in parts.

use std::sync::LazyLock;

use gpureel_capture::{Request, lock};
use gpureel_format::DeviceId;
use gpureel_format::event::{Call, Memcpy, Memory, Memset, Role};

use super::completions::{Submitted, Work};
use super::current::{Current, with_current};
use super::queues::Origin;
use super::runtime::AmdRuntime;
use super::{Tracer, hook};
use crate::api::{Raw, Status};

/// Whether HIP leaves it to threads of its own to submit work, after the call has returned.
pub static IS_DISPATCH_DEFERRED: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("AMD_DIRECT_DISPATCH").is_some_and(|value| value == "0"));

/// A kind of memory, and its GPU.
pub type Side = (Memory, Option<DeviceId>);

/// What a call has asked to copy or fill. The parts take their kinds of memory from here, since they may pass
/// through the runtime's own buffers.
#[derive(Clone, Copy, Default)]
pub struct Transfer {
    /// The bytes that no part has yet accounted for.
    pub bytes: u64,
    pub from: Side,
    pub to: Side,
    pub value: u32,
}

impl Transfer {
    pub fn of(runtime: &AmdRuntime, request: &Request) -> Transfer {
        match request {
            Request::Copy(copy) => Transfer {
                bytes: copy.bytes(),
                from: runtime.place_of(copy.from),
                to: runtime.place_of(copy.to),
                value: 0,
            },
            Request::Fill(_, fill) => Transfer {
                bytes: fill.count.saturating_mul(fill.width.into()),
                to: runtime.place_of(fill.address),
                value: fill.value,
                ..Transfer::default()
            },
            // SAFETY: the call is about to read these same parameters.
            &Request::Several { count, parameters, get } => unsafe {
                let parts = (0..count).map(|index| Transfer::of(runtime, &get(parameters, index)));
                parts
                    .reduce(|all, transfer| Transfer {
                        bytes: all.bytes.saturating_add(transfer.bytes),
                        ..all
                    })
                    .unwrap_or_default()
            },
            _ => Transfer::default(),
        }
    }

    /// Takes a part from the call in progress: of this size, or with none all that is left.
    pub fn part(bytes: Option<u64>) -> Transfer {
        let whole = with_current(|current| {
            let mut left = lock(&current?.transfer);
            let whole = *left;
            left.bytes = whole.bytes.saturating_sub(bytes.unwrap_or(whole.bytes));
            Some(whole)
        });
        let whole = whole.unwrap_or_default();
        Transfer { bytes: bytes.unwrap_or(whole.bytes), ..whole }
    }

    pub fn copy(self, Origin { device, stream, call, enqueued }: Origin) -> Work {
        let peers = self.from.1.zip(self.to.1).filter(|(from, to)| from != to);
        let (from_device, to_device) = peers.unzip();
        let Transfer { bytes, from: (from, _), to: (to, _), .. } = self;
        Work::Memcpy(Memcpy {
            device,
            stream,
            call,
            enqueued,
            bytes,
            from,
            to,
            from_device,
            to_device,
            ..Memcpy::default()
        })
    }

    pub fn fill(self, Origin { device, stream, call, enqueued }: Origin) -> Work {
        let Transfer { bytes, value, to: (memory, _), .. } = self;
        Work::Memset(Memset { device, stream, call, enqueued, bytes, value, memory, ..Memset::default() })
    }
}

impl Tracer {
    /// Records what a call has copied without submitting anything. ROCm 5 makes small copies with the CPU, where
    /// that can reach device memory. The call may have waited for other work too, so the copy has no duration.
    pub(super) fn copied_by_host(&self, current: &Current, event: &Call) {
        let left = *lock(&current.transfer);
        let Some(device) = event.device.filter(|_| left.bytes > 0) else { return };
        let is_on_gpu =
            [left.from.0, left.to.0].iter().any(|memory| matches!(memory, Memory::Device | Memory::Array));
        if is_on_gpu && !*IS_DISPATCH_DEFERRED && !self.session.settings().host_only {
            let end = event.start.after(event.duration);
            self.finished(
                left.copy(Origin { device, stream: current.stream, call: current.id, enqueued: end }),
                end,
                0,
            );
        }
    }
}

/// One of HSA's copies.
pub struct HsaCopy {
    pub bytes: u64,
    /// The agents that own the source and the destination, where the call says.
    pub agents: [Option<Raw>; 2],
    /// `None` for a copy that blocks.
    pub signal: Option<Raw>,
}

/// Records the copy that `submit` makes.
pub fn around_copy(copy: HsaCopy, submit: impl FnOnce() -> Status) -> Status {
    let value = |tracer: &Tracer, signal| {
        // SAFETY: the copy is about to use this signal.
        Some(unsafe { tracer.capture.runtime.hsa()?.hsa_signal_load_scacquire(signal) })
    };
    let before = hook(|tracer| {
        (
            gpureel_session::now(),
            copy.signal.filter(|&signal| signal != 0).and_then(|signal| value(tracer, signal)),
        )
    });
    let status = submit();
    let Some((start, borrowed_at)) = before.filter(|_| status == 0 && copy.bytes > 0) else { return status };
    hook(|tracer| {
        let [from, to] = copy.agents.map(|agent| agent.map(|raw| tracer.device_of_agent(raw)));
        let mut transfer = Transfer::part(Some(copy.bytes));
        // HIP copies for purposes of its own too, as when it loads code, which the program has not asked for.
        match with_current(|current| current.map(|current| current.role)) {
            Some(Role::Copy | Role::GraphLaunch) => {}
            Some(_) => return,
            None if copy.signal.is_none() => return,
            None => {
                let side = |owner: Option<Option<DeviceId>>| {
                    owner.map_or(Side::default(), |device| {
                        (if device.is_some() { Memory::Device } else { Memory::Pinned }, device)
                    })
                };
                (transfer.from, transfer.to) = (side(from), side(to));
            }
        }
        let device = [from.flatten(), to.flatten(), transfer.from.1, transfer.to.1]
            .into_iter()
            .flatten()
            .next()
            .unwrap_or_default();
        let work = transfer
            .copy(Origin { enqueued: start, ..tracer.origin(device, 0, Role::Copy, Default::default()) });
        match copy.signal {
            _ if tracer.session.settings().host_only || tracer.session.passes_over(work.call()) => {}
            Some(signal) => tracer.completions.expect(Submitted { work, agent: None, signal, borrowed_at }),
            None => tracer.finished(work, start, gpureel_session::now().since(start)),
        }
    });
    status
}
