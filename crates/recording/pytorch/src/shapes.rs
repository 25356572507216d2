//! The shapes and types of operators' inputs. They can be read only at an operator's start, and are spelt only at its end.

use std::ops::Range;

use foldhash::HashMap;
use gpureel_format::{Element, Text};
use gpureel_session::Session;

use crate::layout::{TensorLayout, TensorView, Value};

/// A longer list of tensors, as an optimizer has, is recorded as empty. PyTorch's profiler has the same limit.
const LONGEST_LIST: usize = 30;
/// A thread whose shapes keep changing has the later ones recorded as unknown.
const MOST_KNOWN: usize = 1 << 18;

/// Each input is one of these words, and then what it says.
const NO_TENSOR: u64 = 0;
/// Then the type's number, the rank and the extents.
const TENSOR: u64 = 1;
/// Then a count, and as many inputs.
const LIST: u64 = 2;

/// The inputs of a thread's open operators, the outermost first.
#[derive(Default)]
pub struct Shapes {
    words: Vec<u64>,
    known: HashMap<Box<[u64]>, (Text, Text)>,
}

impl Shapes {
    /// Where the next operator's inputs will begin.
    pub fn mark(&self) -> usize {
        self.words.len()
    }

    pub fn truncate(&mut self, mark: usize) {
        self.words.truncate(mark);
    }

    #[inline]
    pub fn push(&mut self, inputs: &[Value], layout: &TensorLayout) {
        for input in inputs {
            let is_of_tensors = |items: &&[Value]| {
                items.len() <= LONGEST_LIST
                    && items.first().is_some_and(|first| first.tensor(layout).is_some())
            };
            match input.list().filter(is_of_tensors) {
                Some(items) => {
                    self.words.extend([LIST, items.len() as u64]);
                    items.iter().for_each(|item| self.push_tensor(item.tensor(layout)));
                }
                None => self.push_tensor(input.tensor(layout)),
            }
        }
    }

    #[inline]
    fn push_tensor(&mut self, tensor: Option<TensorView<'_>>) {
        let Some(TensorView { shape, element, .. }) = tensor else { return self.words.push(NO_TENSOR) };
        self.words.extend([TENSOR, element.map_or(0, |element| element as u64), shape.len() as u64]);
        self.words.extend_from_slice(shape);
    }

    /// One operator's shapes, as `[[8, 512], []]`, and its types, as `["bf16", ""]`.
    #[inline]
    pub fn texts(&mut self, session: &Session, inputs: Range<usize>) -> (Text, Text) {
        let Some(words) = self.words.get(inputs).filter(|words| !words.is_empty()) else {
            return Default::default();
        };
        if let Some(&known) = self.known.get(words) {
            return known;
        }
        if self.known.len() == MOST_KNOWN {
            return Default::default();
        }
        let mut rest = words.iter().copied();
        let (shapes, types): (Vec<_>, Vec<_>) = std::iter::from_fn(|| spell_input(&mut rest)).unzip();
        let [shapes, types] = [format!("[{}]", shapes.join(", ")), format!("{types:?}")];
        let texts = (session.intern(shapes.as_bytes()), session.intern(types.as_bytes()));
        *self.known.entry(words.into()).or_insert(texts)
    }
}

/// The next input's shape and type. A list has the type of its first tensor.
fn spell_input(words: &mut impl Iterator<Item = u64>) -> Option<(String, &'static str)> {
    match words.next()? {
        TENSOR => {
            let element = Element::numbered(words.next()?).map_or("", Element::label);
            let rank = words.next()? as usize;
            Some((format!("{:?}", Vec::from_iter(words.take(rank))), element))
        }
        LIST => {
            let count = words.next()?;
            let (shapes, types): (Vec<_>, Vec<_>) = (0..count).map_while(|_| spell_input(words)).unzip();
            Some((format!("[{}]", shapes.join(", ")), types.first()?))
        }
        _ => Some(("[]".into(), "")),
    }
}
