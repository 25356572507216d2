//! The operations that make and end memory, arrays and textures.

use gpureel_format::op::{Allocate, AllocateInStream, CreateArray, CreateTexture, DestroyTexture, Op, Share};

use super::Engine;
use crate::live::Region;
use crate::{Backend, Result};

impl<B: Backend> Engine<'_, B> {
    pub(super) fn allocate(&mut self, allocation: Allocate) -> Result<()> {
        let device = self.device_of(allocation.context)?;
        let range = allocation.address..allocation.address + allocation.bytes;
        Ok(self.memory.allocate(&mut self.backend, device, range, None)?)
    }

    pub(super) fn allocate_in_stream(&mut self, allocation: AllocateInStream) -> Result<()> {
        let device = self.or_inconsistent(self.live.device_of_stream(allocation.stream))?;
        let range = allocation.address..allocation.address + allocation.bytes;
        let stream = &self.streams[&allocation.stream].stream;
        Ok(self.memory.allocate(&mut self.backend, device, range, Some(stream))?)
    }

    /// Allocates device memory in place of a pinned or managed buffer of the program's.
    pub(super) fn allocate_host_buffer(&mut self, buffer: Share) -> Result<()> {
        let device = self.device_of(buffer.context)?;
        let recorded = buffer.address..buffer.address + buffer.bytes;
        let address = self.moved.forward.address(buffer.address);
        Ok(self.memory.allocate_host_buffer(&mut self.backend, device, recorded, address)?)
    }

    pub(super) fn create_array(&mut self, array: CreateArray) -> Result<()> {
        let device = self.device_of(array.context)?;
        Ok(self.memory.create_array(&mut self.backend, device, array)?)
    }

    pub(super) fn create_texture(&mut self, recorded: CreateTexture<'_>) -> Result<()> {
        let texture = CreateTexture { address: self.moved.forward.address(recorded.address), ..recorded };
        Ok(self.backend.create_texture(self.gpu_of(texture.context)?, &texture)?)
    }

    /// Destroys a texture once no kernel can be using it. A texture that does not exist is ignored.
    pub(super) fn destroy_texture(&mut self, texture: DestroyTexture) -> Result<()> {
        if self.live.has_texture(texture.context, texture.value, texture.is_surface) {
            self.wait_for_all()?;
            self.backend.destroy_texture(self.gpu_of(texture.context)?, texture)?;
        }
        Ok(())
    }

    /// Gives the backend the memory of a region that the operation `ended_by` has freed or unmapped.
    pub(super) fn release(&mut self, region: Region, ended_by: &Op<'_>) -> Result<()> {
        // A host buffer that had to move keeps its memory until the replay ends.
        if let Region::Shared(buffer) = region
            && self.moved.forward.address(buffer.address) != buffer.address
        {
            return self.wait_for_all();
        }
        if let (Op::FreeInStream(free), Region::Allocation(_) | Region::Shared(_)) = (ended_by, region) {
            let stream = &self.streams[&free.stream];
            return Ok(self.memory.free_in_stream(&mut self.backend, region.range(), stream)?);
        }
        // A driver lets the GPU finish before it takes memory away, and programs rely on that.
        self.wait_for_all()?;
        match region {
            Region::Allocation(_) | Region::Shared(_) => {
                self.memory.free(&mut self.backend, region.range())?
            }
            Region::Mapping(_) | Region::Variable(_) => self.backend.unmap(region.range())?,
            Region::Array(array) => self.backend.destroy_array(self.gpu_of(array.context)?, array)?,
        }
        Ok(())
    }
}
