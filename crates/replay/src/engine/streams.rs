//! The operations on streams and events, and the host's waits.

use gpureel_format::Handle;
use gpureel_format::op::{CreateEvent, CreateStream, WaitForValue};

use super::Engine;
use crate::backend::StreamOnGpu;
use crate::{Backend, Result};

impl<B: Backend> Engine<'_, B> {
    pub(super) fn create_stream(&mut self, recorded: CreateStream) -> Result<()> {
        let gpu = self.gpu_of(recorded.context)?;
        let stream = self.backend.create_stream(gpu, recorded.kind, recorded.priority)?;
        self.streams.insert(recorded.stream, StreamOnGpu { stream, gpu });
        Ok(())
    }

    pub(super) fn destroy_stream(&mut self, handle: Handle) -> Result<()> {
        if let Some(StreamOnGpu { stream, .. }) = self.streams.remove(&handle) {
            self.backend.destroy_stream(stream)?;
        }
        Ok(())
    }

    pub(super) fn create_event(&mut self, recorded: CreateEvent) -> Result<()> {
        let event = self.backend.create_event(self.gpu_of(recorded.context)?)?;
        self.events.insert(recorded.event, event);
        Ok(())
    }

    pub(super) fn destroy_event(&mut self, handle: Handle) -> Result<()> {
        if let Some(event) = self.events.remove(&handle) {
            self.backend.destroy_event(event)?;
        }
        Ok(())
    }

    /// Makes a stream wait for a word of memory. The host does not wait.
    pub(super) fn wait_for_value(&mut self, recorded: WaitForValue) -> Result<()> {
        let wait = WaitForValue { address: self.moved.forward.address(recorded.address), ..recorded };
        Ok(self.backend.wait_for_value(&self.streams[&wait.stream].stream, &wait)?)
    }

    pub(super) fn wait_for_stream(&mut self, handle: Handle) -> Result<()> {
        let stream = &self.streams[&handle];
        match &mut self.poller {
            Some(poller) => poller.wait_for_stream(&mut self.backend, stream),
            None => Ok(self.backend.wait_for_stream(&stream.stream)?),
        }
    }

    pub(super) fn wait_for_event(&mut self, handle: Handle) -> Result<()> {
        let event = &self.events[&handle];
        match &mut self.poller {
            Some(poller) => poller.wait_for_event(&mut self.backend, event),
            None => Ok(self.backend.wait_for_event(event)?),
        }
    }

    pub(super) fn wait_for_context(&mut self, context: Handle) -> Result<()> {
        if let Some(poller) = &mut self.poller {
            poller.wait_for_all(&mut self.backend)?;
        }
        Ok(self.backend.wait_for_gpu(self.gpu_of(context)?)?)
    }

    /// Waits until every GPU is idle, and compares the downloads that were in flight.
    pub fn wait_for_all(&mut self) -> Result<()> {
        if let Some(poller) = &mut self.poller {
            poller.wait_for_all(&mut self.backend)?;
        }
        self.staging.finish(&mut self.backend, &self.moved)?;
        for &gpu in self.gpus.values() {
            self.backend.wait_for_gpu(gpu)?;
        }
        Ok(())
    }
}
