//! Finds the NaNs and infinities in an object. Only the blocks that the GPU has flagged reach the host.

use std::collections::HashMap;

use crate::debug::effects::Watched;
use crate::debug::inspector::Block;
use crate::debug::non_finite::{KernelHints, NanFilter, NonFiniteValue};
use crate::debug::objects::Object;
use crate::{Backend, Debugger, Element, Result};

/// What has been read of this many blocks is remembered.
const MOST_REMEMBERED: usize = 1 << 20;

/// A value that is not finite, at its recorded address.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub address: u64,
    pub element: Element,
    pub value: f64,
}

/// The first NaN and the first infinity in some memory. Nothing is looked for past a NaN.
#[derive(Clone, Copy, Default)]
pub struct Held {
    pub nan: Option<Found>,
    pub infinity: Option<Found>,
}

impl Held {
    fn of(address: u64, values: impl Iterator<Item = NonFiniteValue>) -> Held {
        let mut held = Held::default();
        for NonFiniteValue { offset, element, value } in values {
            let found = Found { address: address + offset as u64, element, value };
            if value.is_nan() {
                held.nan = Some(found);
                break;
            }
            // A mask's -inf is the less telling.
            if held.infinity.is_none_or(|first| first.value < value) {
                held.infinity = Some(found);
            }
        }
        held
    }

    pub fn worst(self) -> Option<Found> {
        self.nan.or(self.infinity)
    }

    fn or(self, later: Held) -> Held {
        Held { nan: self.nan.or(later.nan), infinity: self.infinity.or(later.infinity) }
    }
}

pub struct Contents {
    filter: NanFilter,
    /// By a block's address and hash, and the type that it was read as.
    remembered: HashMap<(u64, u64, Option<Element>), Held>,
}

impl Contents {
    pub fn new(filter: NanFilter, follows_infinities: bool) -> Contents {
        Contents {
            filter: NanFilter { infinities: follows_infinities, ..filter },
            remembered: HashMap::new(),
        }
    }

    /// The type that an object is read as, unless that has to be guessed.
    pub fn element_of(&self, object: &Object) -> Option<Element> {
        self.filter.element.or(object.element)
    }

    /// Leaves out the objects that are known to hold integers.
    pub fn floats_among(&self, mut objects: Vec<Object>) -> Vec<Object> {
        objects.retain(|object| self.element_of(object).is_none_or(Element::is_float));
        objects
    }

    /// What the scan kernel is to flag in each object.
    pub fn wanted(&self) -> impl Fn(&Object) -> u32 + use<> {
        let filter = self.filter;
        // Its test for the usual patterns passes over large values of `f16`. Its other test is exact for that type.
        move |object| {
            NanFilter {
                element: filter.element.or(object.element.filter(|&own| own == Element::F16)),
                ..filter
            }
            .wanted()
        }
    }

    /// Whether a block may hold what is looked for. The scan kernel knows no type of one byte.
    pub fn is_suspect(&self, object: &Object, block: &Block) -> bool {
        match self.element_of(object) {
            Some(element) if !element.is_float() => false,
            Some(element) if element.bytes() == 1 => block.hash != 0,
            _ => block.is_suspect,
        }
    }

    /// What some of an object's blocks hold now. Where the type is not known, this errs towards finding something.
    pub fn held<B: Backend>(
        &mut self,
        debugger: &mut Debugger<'_, B>,
        object: &Object,
        blocks: &[Block],
    ) -> Result<Held> {
        if self.remembered.len() > MOST_REMEMBERED {
            self.remembered.clear();
        }
        let element = self.element_of(object);
        let mut held = Held::default();
        for block in blocks {
            if held.nan.is_some() || !self.is_suspect(object, block) {
                continue;
            }
            let key = (block.range.start, block.hash, element);
            if !self.remembered.contains_key(&key) {
                let bytes = debugger.read(block.range.clone())?;
                self.remembered.insert(key, self.find(element, block, &bytes, None, KernelHints::default()));
            }
            held = held.or(self.remembered[&key]);
        }
        Ok(held)
    }

    /// What an operation has put in an object that was not there before, as far as that was saved.
    pub fn written<B: Backend>(
        &self,
        debugger: &mut Debugger<'_, B>,
        watched: &Watched,
        hints: KernelHints,
    ) -> Result<Held> {
        let mut held = Held::default();
        for block in watched.changed_blocks().filter(|block| self.is_suspect(&watched.object, block)) {
            let now = debugger.read(block.range.clone())?;
            let before = debugger
                .is_saved(&block.range)
                .then(|| debugger.read_saved(block.range.clone()))
                .transpose()?;
            held =
                held.or(self.find(self.element_of(&watched.object), block, &now, before.as_deref(), hints));
            if held.nan.is_some() {
                break;
            }
        }
        Ok(held)
    }

    fn find(
        &self,
        element: Option<Element>,
        block: &Block,
        now: &[u8],
        before: Option<&[u8]>,
        hints: KernelHints,
    ) -> Held {
        match element {
            Some(element) => Held::of(block.range.start, self.filter.find_as(element, now, before)),
            None => Held::of(block.range.start, self.filter.find(now, before, hints)),
        }
    }
}
