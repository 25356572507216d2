//! Writes to host buffers that a call is about to issue.
//!
//! Such a write joins the pending list only once its call has succeeded. Until then another thread could take its target
//! for the host's own, and record bytes there that the write is about to replace. So the call announces it on entry.

use std::ops::Range;
use std::sync::Arc;

use super::{HostBuffer, HostMemory};
use crate::{Runtime, lock};

/// The writes that one call has announced. Dropping this withdraws them.
#[derive(Default)]
pub struct AnnouncedWrites(Vec<(Arc<HostBuffer>, Range<u64>)>);

impl AnnouncedWrites {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[cold]
    fn withdraw(&self) {
        for (buffer, target) in &self.0 {
            let mut announced = lock(&buffer.announced_writes);
            if let Some(place) = announced.iter().position(|other| other == target) {
                announced.swap_remove(place);
            }
        }
    }
}

impl Drop for AnnouncedWrites {
    #[inline]
    fn drop(&mut self) {
        if !self.is_empty() {
            self.withdraw();
        }
    }
}

impl<R: Runtime> HostMemory<R> {
    /// Announces a write to these addresses, of the host's or of the GPUs', if they are in a buffer. This comes before the
    /// write takes its order.
    pub(crate) fn announce_write(&self, writes: &mut AnnouncedWrites, target: Range<u64>) {
        let Some((buffer, start)) = self.buffer_at(target.start) else { return };
        let on_host = start..start.saturating_add(target.end - target.start);
        // A thread that is recording the host's writes holds this lock, so its operations take their orders first.
        let mirror = lock(&buffer.mirror);
        lock(&buffer.announced_writes).push(on_host.clone());
        drop(mirror);
        writes.0.push((buffer, on_host));
    }
}
