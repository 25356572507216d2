//! The ioctls on queues.

use rustix::io::{Errno, Result};

use super::{Caller, abi, device};
use crate::queue::{Description, Kind};

pub fn create(&Caller { driver, .. }: &Caller, request: &mut abi::CreateQueue) -> Result<()> {
    let kind = match request.kind {
        abi::QUEUE_AQL => Kind::Aql,
        abi::QUEUE_SDMA | abi::QUEUE_SDMA_XGMI | abi::QUEUE_SDMA_ON_ENGINE => Kind::Sdma,
        _ => return Err(Errno::NOTSUP),
    };
    let description = Description {
        kind,
        device: device(request.gpu_id)?,
        ring: request.ring,
        ring_bytes: request.ring_bytes.into(),
        read_pointer: request.read_pointer,
    };
    let created = driver.queues.create(driver, description)?;
    request.id = created.id;
    request.doorbell_offset = created.doorbell_offset;
    Ok(())
}

pub fn destroy(caller: &Caller, queue: &mut abi::Id) -> Result<()> {
    caller.driver.queues.destroy(queue.id)
}
