//! Arrays, textures and surfaces.

use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{CreateArray, CreateTexture, DestroyTexture, Free};
use gpureel_tracker::{Raw, Runtime};

use super::dispatch::Invocation;
use super::{Context, Outcome, Tracer};
use crate::calls::arrays::{describe, known};
use crate::calls::request::ArrayRequest;
use crate::driver::cu;
use crate::sys::driver::*;
use crate::textures::Description;

impl Tracer {
    /// What ends is recorded here, since another thread may be given its handle before the call returns.
    ///
    /// # Safety
    /// The call is about to be made.
    pub(super) unsafe fn before_array(&self, call: &Invocation<'_>, request: ArrayRequest) -> Outcome {
        let session = self.session;
        match request {
            ArrayRequest::Destroy(handle) => {
                let Some(CreateArray { address, .. }) = known().remove(handle) else { return Ok(()) };
                session.op(Free { order: session.next_order(), address });
            }
            ArrayRequest::DestroyTexture { value, is_surface } if call.caller.context != 0 => {
                // SAFETY: it is the current context.
                let context = unsafe { self.tracker.context(call.caller.context) }?.handle;
                session.op(DestroyTexture { order: session.next_order(), context, value, is_surface });
            }
            _ => {}
        }
        Ok(())
    }

    /// # Safety
    /// The call has just succeeded.
    pub(super) unsafe fn after_array(
        &self,
        call: &Invocation<'_>,
        request: ArrayRequest,
        event: &mut Call,
    ) -> Outcome {
        // SAFETY: the context is the current one. The call has read its structures and written its output.
        unsafe {
            let context = || self.tracker.context(call.caller.context);
            match request {
                ArrayRequest::CreateFlat(array, flat) => {
                    let CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = *flat;
                    let shape =
                        CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Format, NumChannels, Depth: 0, Flags: 0 };
                    self.add_array(context()?, *array as Raw, describe(&shape, 0)?, &[*array], event)
                }
                ArrayRequest::Create(array, shape) => {
                    self.add_array(context()?, *array as Raw, describe(&*shape, 0)?, &[*array], event)
                }
                ArrayRequest::CreateMipmap(mipmap, shape, most) => {
                    // The driver may have made fewer levels than were asked for.
                    let level = |level| cu!(self.driver, cuMipmappedArrayGetLevel(_, *mipmap, level)).ok();
                    let levels = (self.tracker.runtime)
                        .within(context()?, || Ok(Vec::from_iter((0..most.max(1)).map_while(level))))?;
                    self.add_array(
                        context()?,
                        *mipmap as Raw,
                        describe(&*shape, levels.len() as u32)?,
                        &levels,
                        event,
                    )
                }
                ArrayRequest::GetLevel(array, mipmap, level) => {
                    known().name_level(*array, mipmap as Raw, level);
                    Ok(())
                }
                ArrayRequest::Destroy(handle) => {
                    (event.address, event.memory) = (handle as u64, Memory::Array);
                    Ok(())
                }
                ArrayRequest::CreateTexture { value, resource, sampling, view }
                    if self.session.wants_ops() =>
                {
                    let (sampling, view) = (sampling.as_ref().copied(), view.as_ref().copied());
                    self.add_texture(context()?, *value, Description { resource: *resource, sampling, view })
                }
                ArrayRequest::CreateTexture { .. } | ArrayRequest::DestroyTexture { .. } => Ok(()),
            }
        }
    }

    /// # Safety
    /// The array has just been made.
    unsafe fn add_array(
        &self,
        context: &Context,
        whole: Raw,
        made: CreateArray,
        levels: &[CUarray],
        event: &mut Call,
    ) -> Outcome {
        let made =
            known().add(whole, made, levels).ok_or("the program has made more than 256 TiB of arrays")?;
        (event.address, event.bytes, event.memory, event.device) =
            (whole as u64, made.bytes(), Memory::Array, Some(context.device));
        if self.session.wants_ops() && self.session.zeroes_memory() {
            // SAFETY: the program has not yet been able to use it.
            unsafe { self.tracker.runtime.zero(context, made.range()) }?;
        }
        self.session.op(CreateArray { order: self.session.next_order(), context: context.handle, ..made });
        Ok(())
    }

    fn add_texture(&self, context: &Context, value: u64, description: Description) -> Outcome {
        const UNKNOWN: &str = "its array was not followed";
        let CUDA_RESOURCE_DESC { resType, res, .. } = description.resource;
        // SAFETY: the type tells which member is set. Both linear kinds begin with their address.
        let address = unsafe {
            match resType {
                CU_RESOURCE_TYPE_ARRAY => known().level(res.array.hArray).ok_or(UNKNOWN)?.address,
                CU_RESOURCE_TYPE_MIPMAPPED_ARRAY => {
                    known().whole(res.mipmap.hMipmappedArray as Raw).ok_or(UNKNOWN)?.address
                }
                _ => res.linear.devPtr,
            }
        };
        if !matches!(self.tracker.runtime.memory_at(address), Ok(Memory::Device)) {
            return Err("its texture is of pinned or managed memory".into());
        }
        self.session.op(CreateTexture {
            order: self.session.next_order(),
            context: context.handle,
            value,
            is_surface: description.sampling.is_none(),
            address,
            description: &description.encode(),
        });
        Ok(())
    }
}
