//! The program's arrays and textures. Arrays are known here, so that a copy that names one reads as any other copy does.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{CreateArray, CreateTexture, Free};
use gpureel_format::{ARRAY_ADDRESSES, Level, Levels};
use gpureel_session::Session;

use crate::memory::DeviceMemory;
use crate::{Context, Outcome, Pitched, Raw, Request, Runtime, lock};

/// What a copy asks for, if one of its sides is not among the [`arrays`].
pub const UNKNOWN_ARRAY: Request =
    Request::Unsupported("it copies to or from an array that was not followed");

/// The arrays of this process. The guard is never held across a call to the runtime.
pub fn arrays() -> MutexGuard<'static, ArrayTable> {
    static ARRAYS: LazyLock<Mutex<ArrayTable>> = LazyLock::new(Mutex::default);
    lock(&ARRAYS)
}

/// Arrays and mipmaps. A runtime gives them no addresses, so a capture gives them some of its own.
#[derive(Default)]
pub struct ArrayTable {
    /// The levels of them all, by their addresses.
    pub levels: Levels,
    /// Each array or mipmap, by the handle that the program destroys.
    by_handle: HashMap<Raw, CreateArray>,
    /// Each level, by every handle that a copy can name it by.
    levels_by_handle: HashMap<Raw, Level>,
    /// How many addresses have been given out. None is given twice.
    used_addresses: u64,
}

impl ArrayTable {
    /// Gives an array its addresses, if any are left. `level_handles` are those that name its levels in copies.
    pub fn add(&mut self, handle: Raw, array: CreateArray, level_handles: &[Raw]) -> Option<CreateArray> {
        /// A gap after each keeps a copy from seeming to run on into the next.
        const SPACING: u64 = 1 << 16;
        let array = CreateArray { address: ARRAY_ADDRESSES.start + self.used_addresses, ..array };
        if array.range().end > ARRAY_ADDRESSES.end {
            return None;
        }
        self.used_addresses += (array.bytes() + 1).next_multiple_of(SPACING);
        self.by_handle.insert(handle, array);
        for (level, &level_handle) in array.each_level().zip(level_handles) {
            self.levels.add(level, level_handle);
            self.levels_by_handle.insert(level_handle, level);
        }
        Some(array)
    }

    /// Notes that the program has been given a handle of one level of a mipmap.
    pub fn name_level(&mut self, handle: Raw, mipmap: Raw, index: u32) {
        if let Some(level) = self.whole(mipmap).and_then(|mipmap| mipmap.each_level().nth(index as usize)) {
            self.levels_by_handle.insert(handle, level);
        }
    }

    fn remove(&mut self, handle: Raw) -> Option<CreateArray> {
        let array = self.by_handle.remove(&handle)?;
        self.levels.remove(&array.range());
        let is_mipmap = array.levels > 0;
        if is_mipmap {
            self.levels_by_handle.retain(|_, level| !array.range().contains(&level.address));
        } else {
            self.levels_by_handle.remove(&handle);
        }
        Some(array)
    }

    /// The array or mipmap with this handle.
    pub fn whole(&self, handle: Raw) -> Option<CreateArray> {
        self.by_handle.get(&handle).copied()
    }

    /// The array, or the level of a mipmap, with this handle.
    pub fn level(&self, handle: Raw) -> Option<Level> {
        self.levels_by_handle.get(&handle).copied()
    }
}

impl Pitched {
    /// A level, as one side of a copy.
    pub fn of_level(level: Level, position: [u64; 3]) -> Pitched {
        Pitched { base: level.address, position, pitch: level.row_bytes, rows_in_slice: level.rows }
    }
}

/// Turns the making and destroying of arrays and textures into operations.
pub struct Arrays<R> {
    session: &'static Session,
    runtime: Arc<R>,
    memory: Arc<DeviceMemory<R>>,
}

impl<R: Runtime> Arrays<R> {
    pub(crate) fn new(session: &'static Session, runtime: &Arc<R>, memory: &Arc<DeviceMemory<R>>) -> Self {
        Arrays { session, runtime: runtime.clone(), memory: memory.clone() }
    }

    /// Records an array that has just been made, from an operation that lacks its order, context and address.
    pub fn create(
        &self,
        context: &'static Context,
        handle: Raw,
        level_handles: &[Raw],
        array: CreateArray,
        event: &mut Call,
    ) -> Outcome {
        let array = arrays()
            .add(handle, array, level_handles)
            .ok_or("the program has made more than 256 TiB of arrays")?;
        event.address = handle as u64;
        event.bytes = array.bytes();
        event.memory = Memory::Array;
        event.device = Some(context.device);
        self.session.op(CreateArray { order: self.session.next_order(), context: context.handle, ..array });
        if self.session.wants_ops() {
            self.memory.store_left_overs(context, array.range())?;
        }
        Ok(())
    }

    /// Comes before the call that destroys an array, since another thread may be given its handle before that returns.
    pub fn destroy(&self, handle: Raw) {
        let Some(CreateArray { address, .. }) = arrays().remove(handle) else { return };
        self.session.op(Free { order: self.session.next_order(), address });
    }

    /// Records a texture or a surface, from an operation that lacks its order and context.
    pub fn create_texture(&self, context: &Context, texture: CreateTexture<'_>) -> Outcome {
        if !matches!(self.runtime.memory_at(texture.address), Ok(Memory::Device)) {
            return Err("its texture is of pinned or managed memory".into());
        }
        self.session.op(CreateTexture {
            order: self.session.next_order(),
            context: context.handle,
            ..texture
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_that_is_used_again_gets_new_addresses() {
        let made =
            CreateArray { size: [4, 4, 6], element_bytes: 4, levels: 2, layered: true, ..Default::default() };
        let mut known = ArrayTable::default();
        let first = known.add(7, made, &[8, 9]).unwrap();
        known.name_level(10, 7, 1);
        assert_eq!(known.level(10).map(|level| level.address), Some(first.address + 4 * 6 * 16));

        assert_eq!(known.remove(7), Some(first));
        assert!(known.level(10).is_none() && known.levels.at(first.address).is_none());
        assert!(known.add(7, made, &[]).unwrap().address > first.range().end);
        assert!(known.add(11, CreateArray { size: [1 << 16; 3], ..made }, &[]).is_none());
    }
}
