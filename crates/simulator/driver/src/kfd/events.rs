//! The ioctls on events.

use std::time::Duration;

use bytemuck::Zeroable;
use rustix::io::Result;

use super::{Caller, abi};
use crate::events::{AwaitedEvent, EventOutcome, Kind};
use crate::memory::PAGE_BYTES;

pub fn create(caller: &Caller, request: &mut abi::CreateEvent) -> Result<()> {
    let kind = match request.kind {
        abi::EVENT_SIGNAL | abi::EVENT_DEBUG => Kind::Signal,
        abi::EVENT_MEMORY => Kind::Memory,
        _ => Kind::Other,
    };
    let id = caller.driver.events.create(kind, request.auto_reset != 0)?;
    (request.id, request.trigger_data, request.slot) = (id, id, id);
    // With a discrete GPU the runtime supplies the page of mailboxes, and only asks whether this is zero.
    request.page_offset = (kind == Kind::Signal).into();
    Ok(())
}

pub fn destroy(caller: &Caller, event: &mut abi::Id) -> Result<()> {
    caller.driver.events.destroy(event.id)
}

/// The host has just changed a signal, which a queue may be waiting for.
pub fn set(caller: &Caller, event: &mut abi::Id) -> Result<()> {
    caller.driver.watch.look();
    caller.driver.events.set(event.id)
}

pub fn reset(caller: &Caller, event: &mut abi::Id) -> Result<()> {
    caller.driver.events.reset(event.id)
}

/// The host may be waiting for a packet that no queue has noticed yet.
pub fn wait(caller: &Caller, request: &mut abi::WaitEvents) -> Result<()> {
    caller.driver.watch.look();
    let mut entries: Vec<abi::EventData> = caller.read(request.array, request.count)?;
    let wanted =
        Vec::from_iter(entries.iter().map(|entry| AwaitedEvent { id: entry.id, last_age: entry.data[0] }));
    let timeout = match request.milliseconds {
        u32::MAX => Duration::MAX,
        milliseconds => Duration::from_millis(milliseconds.into()),
    };
    let Some(outcome) = caller.driver.events.wait(&wanted, request.all != 0, timeout)? else {
        request.result = abi::WAIT_TIMEOUT;
        return Ok(());
    };

    for (entry, outcome) in entries.iter_mut().zip(outcome) {
        match outcome {
            Some(EventOutcome::Age(age)) if entry.data[0] != 0 => entry.data[0] = age,
            Some(EventOutcome::Fault(device, fault)) => {
                entry.data = bytemuck::cast(abi::MemoryException {
                    not_present: (!fault.read_only).into(),
                    read_only: fault.read_only.into(),
                    // Hardware knows only the page.
                    address: fault.address & !(PAGE_BYTES - 1),
                    gpu_id: device.gpu_id(),
                    ..Zeroable::zeroed()
                });
            }
            _ => {}
        }
    }
    request.result = abi::WAIT_COMPLETE;
    caller.write(request.array, &entries)
}
