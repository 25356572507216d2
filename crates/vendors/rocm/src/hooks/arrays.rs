//! Arrays, textures and surfaces. ROCm makes no mipmaps.

use std::cell::Cell;
use std::ops::Range;

use gpureel_capture::{Context, Copy, Outcome, Raw, arrays, lock};
use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{CreateArray, CreateTexture, DestroyTexture};
use gpureel_format::{ARRAY_ADDRESSES, Patch};

use super::Tracer;
use crate::api::{Hip, Status, checked, output};
use crate::arrays::{Description, Rectangle, Resource, Shape};

#[derive(Clone, Copy)]
pub enum ArrayCall {
    Create {
        array: *const Raw,
        asked: AskedShape,
    },
    Destroy(Raw),
    /// A texture has no `surface`.
    CreateTexture {
        value: *const u64,
        surface: *const Resource,
    },
    DestroyTexture(u64),
}

/// A texture or a surface that is being followed.
pub struct Texture {
    context: &'static Context,
    is_surface: bool,
}

/// The ways in which a call says what array it wants.
#[derive(Clone, Copy)]
pub enum AskedShape {
    /// With a `hipChannelFormatDesc`.
    ByChannels {
        channels: *const [u32; 5],
        size: [u64; 3],
        flags: u32,
    },
    Flat(*const FlatShape),
    Whole(*const Shape),
}

/// `HIP_ARRAY_DESCRIPTOR`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FlatShape {
    pub size: [u64; 2],
    pub format: u32,
    pub channels: u32,
}

/// `hipArrayLayered`
const LAYERED: u32 = 1;

/// Each `hipArray_Format`, with its `hipChannelFormatKind` and its bits.
const FORMATS: [(u32, u32, u32); 8] =
    [(1, 1, 8), (2, 1, 16), (3, 1, 32), (8, 0, 8), (9, 0, 16), (10, 0, 32), (16, 2, 16), (32, 2, 32)];

impl AskedShape {
    /// An operation that lacks its order, context and address.
    ///
    /// # Safety
    /// The call has just read its structure.
    unsafe fn described(self) -> Option<CreateArray> {
        // SAFETY: the pointers are to the program's structure, which the call has just read.
        let Shape { size, format, channels, flags } = unsafe {
            match self {
                AskedShape::ByChannels { channels, size, flags } => {
                    let [bits @ .., kind] = *channels;
                    let format = FORMATS.iter().find(|entry| (entry.1, entry.2) == (kind, bits[0]))?.0;
                    Shape {
                        size,
                        format,
                        channels: bits.iter().filter(|&&width| width != 0).count() as u32,
                        flags,
                    }
                }
                AskedShape::Flat(flat) => {
                    let FlatShape { size: [width, height], format, channels } = *flat;
                    Shape { size: [width, height, 0], format, channels, flags: 0 }
                }
                AskedShape::Whole(shape) => *shape,
            }
        };
        let element_bytes = FORMATS.iter().find(|entry| entry.0 == format)?.2 / 8 * channels;
        let size = size.map(|extent| extent as u32);
        let layered = flags & LAYERED != 0;
        Some(CreateArray { size, element_bytes, layered, format, channels, flags, ..CreateArray::default() })
    }
}

thread_local! {
    /// How many allocations on a GPU this thread's call to make an array has made, and the last of them.
    static BENEATH: Cell<Option<(u32, u64, u64)>> = const { Cell::new(None) };
}

/// HSA has allocated for this thread.
pub fn note_allocation(address: u64, bytes: u64, is_on_gpu: impl FnOnce() -> bool) {
    if let Some((count, ..)) = BENEATH.get().filter(|_| is_on_gpu()) {
        BENEATH.set(Some((count + 1, address, bytes)));
    }
}

/// The memory that holds the array that this thread has just made, unless there is any doubt of it. Zeros there are
/// zeros in the array, whatever its layout, and no stream is needed to put them there.
pub fn memory_beneath(array: &Range<u64>) -> Option<Range<u64>> {
    let (count, address, bytes) = BENEATH.take()?;
    (count == 1 && bytes >= array.end - array.start).then_some(address..address + bytes)
}

/// Reads part of an array that no work is using.
///
/// # Safety
/// No call that could end the array is in progress.
pub unsafe fn read(hip: &Hip, address: u64, into: &mut [u8]) -> Result<(), Status> {
    let Some(array) = arrays().levels.at(address) else { return Ok(()) };
    let whole = Patch::linear(into.as_mut_ptr() as u64, address, into.len() as u64);
    let parts = whole.rectangles(|at| Some(array.0).filter(|level| level.range().contains(&at)));
    // SAFETY: no call can end the array meanwhile. Each rectangle's rows lie within the buffer, which
    // outlasts the wait.
    unsafe {
        let issued = parts.into_iter().try_for_each(|Patch { sides: [to, from], row_bytes, rows }| {
            Rectangle { array, address: from.0, row_bytes, rows }.copy(hip, to.0, true, 0)
        });
        checked(hip.hipStreamSynchronize(0)).and(issued)
    }
}

impl Tracer {
    /// What ends is recorded here, since another thread may be given its handle before the call returns.
    pub(super) fn prepare_array(&self, call: ArrayCall) {
        BENEATH.set(matches!(call, ArrayCall::Create { .. }).then_some((0, 0, 0)));
        match call {
            ArrayCall::Destroy(array) => self.capture.arrays.destroy(array),
            ArrayCall::DestroyTexture(value) => {
                let found = lock(&self.textures).remove(&value);
                if let Some(texture) = found {
                    self.end_texture(value, texture);
                }
            }
            _ => {}
        }
    }

    /// Ends those of a context that is about to be reset.
    pub(super) fn end_textures(&self, context: Raw) {
        let found =
            Vec::from_iter(lock(&self.textures).extract_if(|_, texture| texture.context.raw == context));
        for (value, texture) in found {
            self.end_texture(value, texture);
        }
    }

    fn end_texture(&self, value: u64, Texture { context, is_surface }: Texture) {
        self.capture.runtime.forget_memory(value);
        self.session.op(DestroyTexture {
            order: self.session.next_order(),
            context: context.handle,
            value,
            is_surface,
        });
    }

    /// # Safety
    /// The call has just succeeded, in this context.
    pub(super) unsafe fn complete_array(&self, call: ArrayCall, context: Raw, event: &mut Call) -> Outcome {
        // SAFETY: the call has just succeeded in this context, so it has read its structures and written its
        // output.
        unsafe {
            match call {
                ArrayCall::Create { array, asked } => {
                    let made =
                        asked.described().ok_or("its array has a format that gpureel does not know")?;
                    self.capture.arrays.create(
                        self.capture.contexts.find(context)?,
                        *array,
                        &[*array],
                        made,
                        event,
                    )
                }
                ArrayCall::Destroy(array) => {
                    (event.address, event.memory) = (array as u64, Memory::Array);
                    Ok(())
                }
                ArrayCall::CreateTexture { value, surface }
                    if self.session.wants_ops() || self.memtrace.is_some() =>
                {
                    self.add_texture(context, *value, surface.as_ref().copied())
                }
                _ => Ok(()),
            }
        }
    }

    /// # Safety
    /// It has just been made, in this context.
    unsafe fn add_texture(&self, context: Raw, value: u64, surface: Option<Resource>) -> Outcome {
        // HIP takes a texture in two forms, and tells of it in one.
        // SAFETY: the texture has just been made, so it is live, and the outputs are locals.
        let ask = |hip: &Hip| unsafe {
            let sampling = output(|out| hip.hipGetTextureObjectTextureDesc(out, value))?;
            let view = output(|out| hip.hipGetTextureObjectResourceViewDesc(out, value))?;
            let resource = output(|out| hip.hipGetTextureObjectResourceDesc(out, value))?;
            Ok(Description { resource, texture: Some((sampling, view)) })
        };
        let description = surface.map_or_else(
            || self.capture.runtime.ask(ask),
            |resource| Ok(Description { resource, texture: None }),
        )?;
        let address = match description.resource.kind {
            Resource::LINEAR | Resource::PITCHED => Some(description.resource.target),
            _ => arrays().level(description.resource.target as Raw).map(|level| level.address),
        };
        let made = CreateTexture {
            value,
            is_surface: surface.is_some(),
            address: address.ok_or("its array was not followed")?,
            description: &description.encode(),
            descriptor_bytes: description.descriptor_bytes(),
            ..CreateTexture::default()
        };
        // SAFETY: the texture has just been made in this context, so the context is live.
        let context = unsafe { self.capture.contexts.find(context) }?;
        lock(&self.textures).insert(value, Texture { context, is_surface: made.is_surface });
        self.capture.runtime.add_memory(
            value..value + u64::from(made.descriptor_bytes),
            Memory::Pinned,
            None,
        );
        self.capture.arrays.create_texture(context, made)
    }

    /// Says so if a copy that has succeeded may not have done what it was asked to.
    pub(super) fn doubt_array_copy(&self, copy: &Copy) {
        const WHY: &str = "HIP before 6.1 can pass over the offset and the pitch of device or pinned memory in a copy \
                           to or from an array, so such a copy may have moved other bytes than its call names";
        let [row_bytes, rows, slices] = copy.extent;
        let runtime = &self.capture.runtime;
        let is_misread = |address: u64, [pitch, slice_pitch]: [u64; 2]| {
            let has_gaps = rows > 1 && pitch != row_bytes || slices > 1 && slice_pitch != rows * row_bytes;
            runtime.start_of(address).is_some_and(|start| start != address || has_gaps)
        };
        if [copy.to, copy.from].iter().any(|address| ARRAY_ADDRESSES.contains(address))
            && (is_misread(copy.to, copy.pitches[0]) || is_misread(copy.from, copy.pitches[1]))
            && runtime.version() < (6, 1)
        {
            self.session.doubt(WHY);
        }
    }
}
