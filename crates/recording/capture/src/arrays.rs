//! The program's arrays and textures. Arrays are known here, so that a copy that names one reads as any other copy does.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard};

use gpureel_format::event::{Call, Memory};
use gpureel_format::op::{CreateArray, CreateTexture, Free};
use gpureel_format::{ARRAY_ADDRESSES, Level, Levels};

use crate::{Context, Outcome, Pitched, Raw, Request, Runtime, Tracker, lock};

/// What a copy asks for, if one of its sides is not among the [`arrays`].
pub const UNKNOWN_ARRAY: Request =
    Request::Unsupported("it copies to or from an array that was not followed");

/// Those of this process. They are never held across a call to the runtime.
pub fn arrays() -> MutexGuard<'static, Arrays> {
    static ARRAYS: LazyLock<Mutex<Arrays>> = LazyLock::new(Mutex::default);
    lock(&ARRAYS)
}

/// Arrays, with the addresses that a capture gives them.
#[derive(Default)]
pub struct Arrays {
    /// By their addresses.
    pub levels: Levels,
    /// By the handle that the program destroys.
    wholes: HashMap<Raw, CreateArray>,
    /// By each handle that a copy can name.
    parts: HashMap<Raw, Level>,
    /// How many addresses have been given out. None is given twice.
    used: u64,
}

impl Arrays {
    /// Gives an array its addresses, if any are left.
    pub fn add(&mut self, whole: Raw, made: CreateArray, levels: &[Raw]) -> Option<CreateArray> {
        /// A gap after each keeps a copy from seeming to run on into the next.
        const SPACING: u64 = 1 << 16;
        let made = CreateArray { address: ARRAY_ADDRESSES.start + self.used, ..made };
        if made.range().end > ARRAY_ADDRESSES.end {
            return None;
        }
        self.used += (made.bytes() + 1).next_multiple_of(SPACING);
        self.wholes.insert(whole, made);
        for (level, &handle) in made.each_level().zip(levels) {
            self.levels.add(level, handle);
            self.parts.insert(handle, level);
        }
        Some(made)
    }

    /// The program has been given a handle of one level.
    pub fn name_level(&mut self, handle: Raw, whole: Raw, level: u32) {
        let level = self.whole(whole).and_then(|it| it.each_level().nth(level as usize));
        self.parts.extend(level.map(|it| (handle, it)));
    }

    fn remove(&mut self, whole: Raw) -> Option<CreateArray> {
        let made = self.wholes.remove(&whole)?;
        self.levels.remove(&made.range());
        match made.levels {
            0 => drop(self.parts.remove(&whole)),
            _ => self.parts.retain(|_, it| !made.range().contains(&it.address)),
        }
        Some(made)
    }

    /// The array or mipmap with this handle.
    pub fn whole(&self, handle: Raw) -> Option<CreateArray> {
        self.wholes.get(&handle).copied()
    }

    /// The array, or the level of a mipmap, with this handle.
    pub fn level(&self, handle: Raw) -> Option<Level> {
        self.parts.get(&handle).copied()
    }
}

impl Pitched {
    /// A level, as one side of a copy.
    pub fn of_level(level: Level, position: [u64; 3]) -> Pitched {
        Pitched { base: level.address, position, pitch: level.row_bytes, rows_in_slice: level.rows }
    }
}

impl<R: Runtime> Tracker<R> {
    /// Follows an array that has just been made, from an operation that lacks its order, context and address.
    pub fn array_made(
        &self,
        context: &'static Context,
        (whole, levels): (Raw, &[Raw]),
        made: CreateArray,
        event: &mut Call,
    ) -> Outcome {
        let made =
            arrays().add(whole, made, levels).ok_or("the program has made more than 256 TiB of arrays")?;
        (event.address, event.bytes, event.memory, event.device) =
            (whole as u64, made.bytes(), Memory::Array, Some(context.device));
        if self.session.wants_ops() {
            self.zero(context, made.range())?;
        }
        self.session.op(CreateArray { order: self.session.next_order(), context: context.handle, ..made });
        Ok(())
    }

    /// Comes before the call that ends an array, since another thread may be given its handle before that returns.
    pub fn array_ending(&self, whole: Raw) {
        let Some(CreateArray { address, .. }) = arrays().remove(whole) else { return };
        self.session.op(Free { order: self.session.next_order(), address });
    }

    /// Records a texture or a surface, from an operation that lacks its order and context.
    pub fn texture_made(&self, context: &Context, made: CreateTexture<'_>) -> Outcome {
        if !matches!(self.runtime.memory_at(made.address), Ok(Memory::Device)) {
            return Err("its texture is of pinned or managed memory".into());
        }
        self.session.op(CreateTexture { order: self.session.next_order(), context: context.handle, ..made });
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
        let mut known = Arrays::default();
        let first = known.add(7, made, &[8, 9]).unwrap();
        known.name_level(10, 7, 1);
        assert_eq!(known.level(10).map(|it| it.address), Some(first.address + 4 * 6 * 16));

        assert_eq!(known.remove(7), Some(first));
        assert!(known.level(10).is_none() && known.levels.at(first.address).is_none());
        assert!(known.add(7, made, &[]).unwrap().address > first.range().end);
        assert!(known.add(11, CreateArray { size: [1 << 16; 3], ..made }, &[]).is_none());
    }
}
