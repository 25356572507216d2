//! Arrays, textures and surfaces.

use gpureel_capture::{Caller, Raw, arrays};
use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{CreateTexture, DestroyTexture};

use super::{Context, Outcome, Tracer};
use crate::calls::arrays::describe;
use crate::calls::request::ArrayRequest;
use crate::driver::cu;
use crate::sys::driver::*;
use crate::textures::Description;

impl Tracer {
    /// What ends is recorded here, since another thread may be given its handle before the call returns.
    ///
    /// # Safety
    /// The call is about to be made.
    pub(super) unsafe fn prepare_array(&self, caller: Caller, request: ArrayRequest) -> Outcome {
        let session = self.session;
        match request {
            ArrayRequest::Destroy(handle) => self.capture.arrays.destroy(handle),
            ArrayRequest::DestroyTexture { value, is_surface } if caller.context != 0 => {
                // SAFETY: it is the current context.
                let context = unsafe { self.capture.contexts.find(caller.context) }?.handle;
                session.op(DestroyTexture { order: session.next_order(), context, value, is_surface });
            }
            _ => {}
        }
        Ok(())
    }

    /// # Safety
    /// The call has just succeeded.
    pub(super) unsafe fn complete_array(
        &self,
        caller: Caller,
        request: ArrayRequest,
        event: &mut Call,
    ) -> Outcome {
        // SAFETY: the context is the current one. The call has read its structures and written its output.
        unsafe {
            let context = || self.capture.contexts.find(caller.context);
            let mut add = |handle, levels: &[Raw], array| {
                self.capture.arrays.create(context()?, handle, levels, array, event)
            };
            match request {
                ArrayRequest::CreateFlat(array, flat) => {
                    let CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = *flat;
                    let shape =
                        CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Format, NumChannels, Depth: 0, Flags: 0 };
                    add(*array as Raw, &[*array as Raw], describe(&shape, 0)?)
                }
                ArrayRequest::Create(array, shape) => {
                    add(*array as Raw, &[*array as Raw], describe(&*shape, 0)?)
                }
                ArrayRequest::CreateMipmap(mipmap, shape, most) => {
                    // The driver may have made fewer levels than were asked for.
                    let level = |level| {
                        cu!(self.driver, cuMipmappedArrayGetLevel(_, *mipmap, level))
                            .ok()
                            .map(|array| array as Raw)
                    };
                    let levels = self
                        .capture
                        .runtime
                        .within(context()?, || Ok(Vec::from_iter((0..most.max(1)).map_while(level))))?;
                    add(*mipmap as Raw, &levels, describe(&*shape, levels.len() as u32)?)
                }
                ArrayRequest::GetLevel(array, mipmap, level) => {
                    arrays().name_level(*array as Raw, mipmap as Raw, level);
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

    fn add_texture(&self, context: &Context, value: u64, description: Description) -> Outcome {
        const UNKNOWN: &str = "its array was not followed";
        let CUDA_RESOURCE_DESC { resType, res, .. } = description.resource;
        // SAFETY: the type tells which member is set. Both linear kinds begin with their address.
        let address = unsafe {
            match resType {
                CU_RESOURCE_TYPE_ARRAY => arrays().level(res.array.hArray as Raw).ok_or(UNKNOWN)?.address,
                CU_RESOURCE_TYPE_MIPMAPPED_ARRAY => {
                    arrays().whole(res.mipmap.hMipmappedArray as Raw).ok_or(UNKNOWN)?.address
                }
                _ => res.linear.devPtr,
            }
        };
        let is_surface = description.sampling.is_none();
        let description = &description.encode();
        self.capture.arrays.create_texture(
            context,
            CreateTexture { value, is_surface, address, description, ..Default::default() },
        )
    }
}
