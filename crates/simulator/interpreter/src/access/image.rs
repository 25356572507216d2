//! Images: loads and stores by position, and sampling.
//!
//! Every image lies row by row and slice by slice, whatever tiling its descriptor asks for. That fits in the memory
//! that the tiled form would take, and the runtimes reach a tiled image only through these instructions. ROCm makes no
//! mipmaps, so a level of detail is passed over.

use gpureel_amd_isa::{Image, ImageAction, Operand, Place};

use super::Global;
use super::texel::{Format, Packing, Registers, Texel};
use crate::lanes::active;
use crate::stop::Exception;
use crate::wave::Wave;

/// The hardware rounds a point to so many places between two elements.
const STEPS: i64 = 256;

fn words<const N: usize>(wave: &Wave, operand: Operand) -> [u32; N] {
    let Place::Scalar(first) = operand.place else { return [0; N] };
    std::array::from_fn(|index| wave.sgprs[usize::from(first) + index])
}

struct Resource {
    base: u64,
    format: Format,
    size: [i64; 3],
    /// In elements.
    pitch: i64,
    dimensions: usize,
    /// Whether a further coordinate chooses a slice.
    is_layered: bool,
}

impl Resource {
    fn new([low, high, size, kind, depth]: [u32; 5]) -> Result<Self, Exception> {
        let (dimensions, is_layered) = match kind >> 28 {
            8 => (1, false),
            9 => (2, false),
            10 => (3, false),
            12 => (1, true),
            13 => (2, true),
            _ => return Err(Exception::Unimplemented),
        };
        let rows = if dimensions == 1 { 0 } else { size >> 14 & 0x3fff };
        Ok(Self {
            base: (u64::from(high & 0xff) << 32 | u64::from(low)) << 8,
            format: Format::new(high >> 20 & 0x3f, high >> 26 & 0xf, kind)?,
            size: [size & 0x3fff, rows, depth & 0x1fff].map(|field| i64::from(field) + 1),
            pitch: i64::from(depth >> 13 & 0xffff) + 1,
            dimensions,
            is_layered,
        })
    }

    /// A lane's column, row and slice: integers for a load or a store, and otherwise floats.
    fn coordinates(&self, image: &Image, wave: &Wave, lane: usize) -> [u32; 3] {
        let packing = Packing::new(
            image.has_half_address,
            matches!(image.action, ImageAction::Load | ImageAction::Store),
        );
        let has_derivatives = image.action == ImageAction::Sample { has_derivatives: true };
        let first = if has_derivatives { 2 * packing.dwords(self.dimensions) } else { 0 };
        let mut all = [0; 3];
        for (index, axis) in (0..self.dimensions).chain(self.is_layered.then_some(2)).enumerate() {
            all[axis] = packing.get(wave, (image.address, first), index, lane);
        }
        all
    }

    fn address(&self, position @ [x, y, z]: [i64; 3]) -> Option<u64> {
        let is_within = position.into_iter().zip(self.size).all(|(at, size)| (0..size).contains(&at));
        is_within.then(|| self.base + ((z * self.size[1] + y) * self.pitch + x) as u64 * self.format.bytes())
    }
}

struct Sampler {
    /// For each axis, what lies beyond the image's edge.
    edges: [u32; 3],
    is_normalized: bool,
    is_linear: bool,
}

impl Sampler {
    fn new(image: &Image, [modes, _, filters]: [u32; 3]) -> Self {
        Self {
            edges: [0, 3, 6].map(|at| modes >> at & 7),
            is_normalized: !image.is_unnormalized && modes >> 15 & 1 == 0,
            is_linear: filters >> 20 & 1 != 0 || image.action == ImageAction::Gather,
        }
    }

    /// Along one axis, the two elements around a point and the weight of each.
    fn neighbours(&self, resource: &Resource, axis: usize, at: f32) -> Result<[(i64, f64); 2], Exception> {
        let size = resource.size[axis];
        if axis >= resource.dimensions {
            return Ok([((at.round_ties_even() as i64).clamp(0, size - 1), 1.0), (0, 0.0)]);
        }
        let scale = if self.is_normalized { size * STEPS } else { STEPS };
        let steps = ((f64::from(at) * scale as f64).round() as i64).clamp(i64::MIN / 2, i64::MAX / 2);
        let steps = if self.is_linear { steps - STEPS / 2 } else { steps - steps.rem_euclid(STEPS) };
        let first = steps.div_euclid(STEPS);
        let weight = steps.rem_euclid(STEPS) as f64 / STEPS as f64;
        let place = |coordinate: i64| match self.edges[axis] {
            0 => Ok(coordinate.rem_euclid(size)),
            1 => Ok(coordinate.rem_euclid(2 * size).min((-1 - coordinate).rem_euclid(2 * size))),
            2 => Ok(coordinate.clamp(0, size - 1)),
            // The border is always black, like whatever else is out of bounds.
            6 => Ok(coordinate),
            _ => Err(Exception::Unimplemented),
        };
        Ok([(place(first)?, 1.0 - weight), (place(first + 1)?, weight)])
    }

    fn sample(
        &self,
        image: &Image,
        resource: &Resource,
        point: [u32; 3],
        global: &mut Global<'_>,
    ) -> Result<Texel, Exception> {
        let along = |axis: usize| self.neighbours(resource, axis, f32::from_bits(point[axis]));
        let columns = along(0)?;
        let rows = along(1)?;
        let slices = along(2)?;
        let mut corner = |x: usize, y: usize, z: usize| {
            resource.format.load(global, resource.address([columns[x].0, rows[y].0, slices[z].0]))
        };
        if image.action == ImageAction::Gather {
            let mut found = Texel::default();
            for (part, (x, y)) in found.iter_mut().zip([(0, 1), (1, 1), (1, 0), (0, 0)]) {
                *part = corner(x, y, 0)?[image.channels.trailing_zeros() as usize % 4];
            }
            return Ok(found);
        }
        if !self.is_linear || resource.format.is_integer() {
            return corner(0, 0, 0);
        }
        let mut sums = [-0.0; 4];
        for [x, y, z] in (0..8).map(|index| [index & 1, index >> 1 & 1, index >> 2]) {
            let weight = columns[x].1 * rows[y].1 * slices[z].1;
            if weight > 0.0 {
                let parts = corner(x, y, z)?.map(|bits| f64::from(f32::from_bits(bits)));
                for (sum, part) in sums.iter_mut().zip(parts) {
                    *sum += weight * part;
                }
            }
        }
        Ok(sums.map(|sum| (sum as f32).to_bits()))
    }
}

pub fn execute(image: &Image, wave: &mut Wave, global: &mut Global<'_>) -> Result<(), Exception> {
    let resource = Resource::new(words(wave, image.resource))?;
    let data = Registers {
        operand: image.data,
        parts: if image.action == ImageAction::Gather { 0xf } else { image.channels },
        packing: Packing::new(image.has_half_data, resource.format.is_integer()),
    };
    let point = |wave: &Wave, lane| resource.coordinates(image, wave, lane);
    let address = |wave: &Wave, lane| resource.address(point(wave, lane).map(i64::from));
    match image.action {
        ImageAction::Load => data.set(wave, |wave, lane| resource.format.load(global, address(wave, lane))),
        ImageAction::Store => active(wave.exec())
            .try_for_each(|lane| resource.format.store(global, address(wave, lane), data.get(wave, lane))),
        ImageAction::Sample { .. } | ImageAction::Gather => {
            let sampler = Sampler::new(image, words(wave, image.sampler));
            data.set(wave, |wave, lane| sampler.sample(image, &resource, point(wave, lane), global))
        }
    }
}
