//! Arrays, textures and surfaces in a replay.

use std::collections::HashSet;
use std::ops::Range;
use std::ptr;

use gpureel_format::Patch;
use gpureel_format::op::{CreateArray, CreateTexture};
use gpureel_replay::{BackendError, Ordinal};

use super::{Cuda, Result, on};
use crate::arrays;
use crate::driver::cu;
use crate::sys::driver::*;
use crate::textures::Description;

/// How many textures are made in search of one number.
const MOST_TRIES: usize = 1 << 16;

pub const PLACEHOLDER_BYTES: u64 = 256;

/// Textures that keep recorded numbers from the driver, which takes numbers for its own use too.
pub struct Placeholders {
    /// What they are textures of.
    pub memory: u64,
    pub numbers: HashSet<u64>,
}

fn refused(why: &str) -> BackendError {
    BackendError::Refused(why.to_owned())
}

impl Cuda {
    pub(super) fn add_array(&mut self, gpu: Ordinal, array: CreateArray) -> Result {
        let [width, height, depth] = array.size.map(|extent| extent as usize);
        let shape = CUDA_ARRAY3D_DESCRIPTOR {
            Width: width,
            Height: height,
            Depth: depth,
            Format: array.format,
            NumChannels: array.channels,
            Flags: array.flags,
        };
        if array.levels > 0 {
            let mipmap = on!(self, gpu, cuMipmappedArrayCreate(_, &shape, array.levels))?;
            self.mipmaps.insert(array.address, mipmap);
        }
        for (number, level) in (0..).zip(array.each_level()) {
            let handle = match self.mipmaps.get(&array.address).copied() {
                Some(mipmap) => on!(self, gpu, cuMipmappedArrayGetLevel(_, mipmap, number)),
                None => on!(self, gpu, cuArray3DCreate_v2(_, &shape)),
            };
            self.levels.add(level, handle? as usize);
        }
        Ok(())
    }

    pub(super) fn remove_array(&mut self, gpu: Ordinal, array: CreateArray) -> Result {
        let first = self.levels.at(array.address);
        self.levels.remove(&array.range());
        match (self.mipmaps.remove(&array.address), first) {
            (Some(mipmap), _) => on!(self, gpu, cuMipmappedArrayDestroy(mipmap))?,
            (None, Some((_, handle))) => on!(self, gpu, cuArrayDestroy(handle as CUarray))?,
            (None, None) => {}
        }
        Ok(())
    }

    pub(super) fn copy_with_array(&mut self, gpu: Ordinal, stream: CUstream, patch: Patch) -> Result {
        let copies = arrays::copies(&self.levels, patch);
        // SAFETY: a side that is no array is the pinned memory, or device memory that a plan has checked.
        Ok(unsafe { arrays::issue(self.on(gpu)?, &copies, stream) }?)
    }

    pub(super) fn fill_array(
        &mut self,
        gpu: Ordinal,
        stream: CUstream,
        range: Range<u64>,
        byte: u8,
    ) -> Result {
        self.on(gpu)?;
        // SAFETY: a plan has checked that the range is of an array.
        Ok(unsafe {
            arrays::fill(&self.driver, |patch| arrays::copies(&self.levels, patch), (range, byte), stream)
        }?)
    }

    /// Kernels hold the texture's number in places that cannot be told. The driver numbers textures by their slots in
    /// a table, so copies are made until one has the recorded slot, and the others are then ended.
    pub(super) fn add_texture(&mut self, gpu: Ordinal, texture: &CreateTexture<'_>) -> Result {
        let Description { resource, sampling, view } = self
            .describe(texture)
            .ok_or_else(|| refused("a texture's description does not fit its memory"))?;
        if self
            .placeholders
            .get_mut(&gpu)
            .is_some_and(|placeholders| placeholders.numbers.remove(&texture.value))
        {
            self.remove_textures(gpu, &[texture.value], false)?;
        }
        let view = view.as_ref().map_or(ptr::null(), ptr::from_ref);
        let mut others = Vec::new();
        while others.len() < MOST_TRIES {
            let value = match &sampling {
                Some(sampling) => on!(self, gpu, cuTexObjectCreate(_, &resource, sampling, view)),
                None => on!(self, gpu, cuSurfObjectCreate(_, &resource)),
            }?;
            if value == texture.value {
                return self.remove_textures(gpu, &others, texture.is_surface);
            }
            others.push(value);
        }
        Err(refused(&format!(
            "the driver will not give a texture or surface its recorded number, {}",
            texture.value
        )))
    }

    /// Gives a placeholder each of these numbers that is free, if the GPU's numbers are being reserved.
    pub(super) fn place_placeholders(&mut self, gpu: Ordinal, numbers: &[u64]) -> Result {
        let Some(Placeholders { memory, .. }) = self.placeholders.get(&gpu) else { return Ok(()) };
        let mut resource = CUDA_RESOURCE_DESC { resType: CU_RESOURCE_TYPE_LINEAR, ..Default::default() };
        resource.res.linear.devPtr = *memory;
        resource.res.linear.format = CU_AD_FORMAT_FLOAT;
        resource.res.linear.numChannels = 1;
        resource.res.linear.sizeInBytes = PLACEHOLDER_BYTES as usize;

        let mut wanted: HashSet<u64> = numbers.iter().copied().collect();
        let mut placed = Vec::new();
        let mut others = Vec::new();
        while !wanted.is_empty() && others.len() < MOST_TRIES {
            let sampling = CUDA_TEXTURE_DESC::default();
            let number = on!(self, gpu, cuTexObjectCreate(_, &resource, &sampling, ptr::null()))?;
            if wanted.remove(&number) { placed.push(number) } else { others.push(number) }
        }
        self.placeholders.entry(gpu).and_modify(|placeholders| placeholders.numbers.extend(placed));
        self.remove_textures(gpu, &others, false)
    }

    /// The driver uses a slot again only if it knows that the GPU has finished with it.
    pub(super) fn remove_textures(&mut self, gpu: Ordinal, values: &[u64], are_surfaces: bool) -> Result {
        for &value in values {
            on!(self, gpu, cuCtxSynchronize())?;
            match are_surfaces {
                true => on!(self, gpu, cuSurfObjectDestroy(value)),
                false => on!(self, gpu, cuTexObjectDestroy(value)),
            }?;
            on!(self, gpu, cuCtxSynchronize())?;
        }
        Ok(())
    }

    fn describe(&self, texture: &CreateTexture<'_>) -> Option<Description> {
        let mut description = Description::decode(texture.description)
            .filter(|description| description.sampling.is_none() == texture.is_surface)?;
        match description.resource.resType {
            CU_RESOURCE_TYPE_ARRAY => {
                description.resource.res.array.hArray = self.levels.at(texture.address)?.1 as CUarray
            }
            CU_RESOURCE_TYPE_MIPMAPPED_ARRAY => {
                description.resource.res.mipmap.hMipmappedArray = *self.mipmaps.get(&texture.address)?
            }
            CU_RESOURCE_TYPE_LINEAR => description.resource.res.linear.devPtr = texture.address,
            CU_RESOURCE_TYPE_PITCH2D => description.resource.res.pitch2D.devPtr = texture.address,
            _ => return None,
        }
        Some(description)
    }
}
