//! Arrays, textures and surfaces in a replay.

use std::collections::HashMap;
use std::ptr;

use gpureel_format::op::{CreateArray, CreateTexture, DestroyTexture};
use gpureel_format::{Levels, Patch};
use gpureel_replay::{Backend, Ordinal};

use super::{Owned, Result, Rocm, on, refused};
use crate::api::{Raw, checked, output};
use crate::arrays::{Description, Rectangle, Resource, Shape};

/// More than the longest row.
const BOUNCE_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct Textures {
    levels: Levels,
    /// The object that stands in for each recorded one.
    objects: HashMap<u64, u64>,
    /// Each stream's buffer, through which its copies with arrays go.
    bounces: HashMap<(Raw, Ordinal), u64>,
    /// The buffers of streams that have ended. They are not used again before the GPU has been waited for.
    ended: Vec<(u64, Ordinal)>,
}

impl Textures {
    pub fn stream_ended(&mut self, stream: Raw, gpu: Ordinal) {
        self.ended.extend(self.bounces.remove(&(stream, gpu)).map(|bounce| (bounce, gpu)));
    }
}

impl Rocm {
    pub(super) fn add_array(&mut self, gpu: Ordinal, array: CreateArray) -> Result {
        let (CreateArray { size, format, channels, flags, levels: 0, .. }, Some(level)) =
            (array, array.each_level().next())
        else {
            return Err(refused("a mipmap cannot be replayed on AMD GPUs"));
        };
        let shape = Shape { size: size.map(u64::from), format, channels, flags };
        let handle = on!(self, gpu, hipArray3DCreate(_, &raw const shape))?;
        self.textures.levels.add(level, handle);
        Ok(())
    }

    pub(super) fn remove_array(&mut self, gpu: Ordinal, array: CreateArray) -> Result {
        let found = self.textures.levels.at(array.address);
        self.textures.levels.remove(&array.range());
        found.map_or(Ok(()), |(_, handle)| on!(self, gpu, hipArrayDestroy(handle)))
    }

    /// Frees what streams that have ended were using. The GPU is idle.
    pub(super) fn free_bounces(&mut self, gpu: Ordinal) -> Result {
        let idle = Vec::from_iter(self.textures.ended.extract_if(.., |buffer| buffer.1 == gpu));
        idle.into_iter().try_for_each(|(address, _)| self.free_scratch(gpu, address))
    }

    fn bounce(&mut self, &Owned(stream, gpu): &Owned) -> Result<u64> {
        let known = self.textures.bounces.get(&(stream, gpu)).copied();
        let address = known.map_or_else(|| self.allocate_scratch(gpu, BOUNCE_BYTES), Ok)?;
        self.textures.bounces.insert((stream, gpu), address);
        Ok(address)
    }

    /// Every copy passes through a buffer of our own, which [`Rectangle::copy`] needs.
    pub(super) fn copy_with_array(&mut self, stream: &Owned, patch: Patch) -> Result {
        let bounce = self.bounce(stream)?;
        for whole in patch.rectangles(|address| self.textures.levels.at(address).map(|found| found.0)) {
            let most = BOUNCE_BYTES / whole.row_bytes;
            if most == 0 {
                return Err(refused("an array's row is longer than any that HIP allows"));
            }
            for first in (0..whole.rows).step_by(most as usize) {
                let Patch { sides: [to, from], row_bytes, rows } =
                    whole.part(first..whole.rows.min(first + most));
                for (side, is_source) in [(from, true), (to, false)] {
                    self.pass(stream, side, [row_bytes, rows], bounce, is_source)?;
                }
            }
        }
        Ok(())
    }

    /// Copies one side of a rectangle to or from the stream's buffer.
    fn pass(
        &self,
        stream: &Owned,
        side: (u64, u64),
        [row_bytes, rows]: [u64; 2],
        bounce: u64,
        is_source: bool,
    ) -> Result {
        let &Owned(raw, gpu) = stream;
        let own = (bounce, row_bytes);
        let Some(array) = self.textures.levels.at(side.0) else {
            let sides = if is_source { [own, side] } else { [side, own] };
            return self.copy_plain_rows(stream, Patch { sides, row_bytes, rows });
        };
        let rectangle = Rectangle { array, address: side.0, row_bytes, rows };
        on!(@ self, gpu, hipMemcpy3DAsync, rectangle.copy(&self.hip, bounce, is_source, raw))
    }

    pub(super) fn fill_array(&mut self, stream: &Owned, address: u64, bytes: u64, byte: u8) -> Result {
        let &Owned(raw, gpu) = stream;
        let bounce = self.bounce(stream)?;
        on!(self, gpu, hipMemsetD8Async(bounce, byte, bytes.min(BOUNCE_BYTES), raw))?;
        for done in (0..bytes).step_by(BOUNCE_BYTES as usize) {
            let piece = Patch::linear(address + done, bounce, BOUNCE_BYTES.min(bytes - done));
            for rectangle in piece.rectangles(|address| self.textures.levels.at(address).map(|found| found.0))
            {
                self.pass(stream, rectangle.sides[0], [rectangle.row_bytes, rectangle.rows], bounce, false)?;
            }
        }
        Ok(())
    }

    /// Kernels know a texture by the address of its descriptor, which they hold in places that cannot be told. So the
    /// descriptor of a new texture is copied to the recorded address.
    pub(super) fn add_texture(&mut self, gpu: Ordinal, texture: &CreateTexture<'_>) -> Result {
        let Description { resource, texture: rest } = self
            .describe(texture)
            .ok_or_else(|| refused("a texture's description does not fit its memory"))?;
        let object = match &rest {
            None => on!(self, gpu, hipCreateSurfaceObject(_, &raw const resource)),
            Some((sampling, view)) => {
                let view = if view.format == 0 { ptr::null() } else { ptr::from_ref(view) };
                on!(self, gpu, hipCreateTextureObject(_, &raw const resource, sampling, view))
            }
        }?;
        self.textures.objects.insert(texture.value, object);
        let bytes = u64::from(texture.descriptor_bytes);
        self.allocate_reserved(gpu, &(texture.value..texture.value + bytes))?;
        self.copy_now(gpu, texture.value, object, bytes)
    }

    pub(super) fn remove_texture(&mut self, gpu: Ordinal, texture: DestroyTexture) -> Result {
        match self.textures.objects.remove(&texture.value) {
            Some(object) if texture.is_surface => on!(self, gpu, hipDestroySurfaceObject(object)),
            Some(object) => on!(self, gpu, hipDestroyTextureObject(object)),
            None => Ok(()),
        }
    }

    fn describe(&self, texture: &CreateTexture<'_>) -> Option<Description> {
        let mut description = Description::decode(texture.description)?;
        let array = self.textures.levels.at(texture.address);
        description.resource.target = match description.resource.kind {
            Resource::ARRAY => array?.1 as u64,
            Resource::LINEAR | Resource::PITCHED if array.is_none() => texture.address,
            _ => return None,
        };
        let fits = description.texture.is_none() == texture.is_surface
            && description.descriptor_bytes() == texture.descriptor_bytes;
        (fits && !self.textures.objects.contains_key(&texture.value)).then_some(description)
    }
}
