//! The shapes, types and settings of operators' inputs. They can be read only at an operator's start, and are spelt only at its end.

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
/// Then 0 or 1.
const BOOLEAN: u64 = 3;
/// Then its bits. It is only ever in a list.
const INTEGER: u64 = 4;

/// Only operators with this many inputs keep their settings. That takes in attention and convolutions, and leaves out those
/// whose numbers keep changing.
const LEAST_INPUTS_WITH_SETTINGS: usize = 7;
/// A stride or a padding has an item for each dimension of an image.
const LONGEST_SETTING: usize = 3;
/// Then a count, and as many booleans or integers.
const SETTING_LIST: u64 = 5;

/// The inputs of a thread's open operators, the outermost first.
#[derive(Default)]
pub struct Shapes {
    words: Vec<u64>,
    known: HashMap<Box<[u64]>, [Text; 3]>,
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
                None if inputs.len() >= LEAST_INPUTS_WITH_SETTINGS && self.push_setting(input) => {}
                None => self.push_tensor(input.tensor(layout)),
            }
        }
    }

    /// Gives whether the input is a setting.
    fn push_setting(&mut self, input: &Value) -> bool {
        let flag = |value: &Value| value.boolean().map(|flag| [BOOLEAN, flag.into()]);
        let item = |value: &Value| flag(value).or(value.integer().map(|number| [INTEGER, number]));
        let is_short = |items: &&[Value]| {
            (1..=LONGEST_SETTING).contains(&items.len()) && items.iter().all(|it| item(it).is_some())
        };
        if let Some(items) = input.list().filter(is_short) {
            self.words.extend([SETTING_LIST, items.len() as u64]);
            self.words.extend(items.iter().filter_map(item).flatten());
            return true;
        }
        flag(input).map(|words| self.words.extend(words)).is_some()
    }

    #[inline]
    fn push_tensor(&mut self, tensor: Option<TensorView<'_>>) {
        let Some(TensorView { shape, element, .. }) = tensor else { return self.words.push(NO_TENSOR) };
        self.words.extend([TENSOR, element.map_or(0, |element| element as u64), shape.len() as u64]);
        self.words.extend_from_slice(shape);
    }

    /// One operator's shapes, as `[[8, 512], []]`, its types, as `["bf16", ""]`, and its settings, as `{"4":true}`.
    #[inline]
    pub fn texts(&mut self, session: &Session, inputs: Range<usize>) -> [Text; 3] {
        let Some(words) = self.words.get(inputs).filter(|words| !words.is_empty()) else {
            return Default::default();
        };
        if let Some(&known) = self.known.get(words) {
            return known;
        }
        if self.known.len() == MOST_KNOWN {
            return Default::default();
        }
        let mut rest = words.iter().copied().peekable();
        let (mut shapes, mut types, mut settings) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(&kind) = rest.peek() {
            let (shape, element) = if matches!(kind, BOOLEAN | SETTING_LIST) {
                settings.push(format!(
                    "\"{}\":{}",
                    shapes.len(),
                    spell_setting(&mut rest).unwrap_or_default()
                ));
                ("[]".into(), "")
            } else {
                spell_input(&mut rest).unwrap_or_default()
            };
            shapes.push(shape);
            types.push(element);
        }
        let settings =
            if settings.is_empty() { String::new() } else { format!("{{{}}}", settings.join(",")) };
        let texts = [format!("[{}]", shapes.join(", ")), format!("{types:?}"), settings];
        let texts =
            texts.map(|text| if text.is_empty() { Text::NONE } else { session.intern(text.as_bytes()) });
        *self.known.entry(words.into()).or_insert(texts)
    }
}

fn spell_setting(words: &mut impl Iterator<Item = u64>) -> Option<String> {
    let (kind, word) = (words.next()?, words.next()?);
    Some(match kind {
        BOOLEAN => (word != 0).to_string(),
        INTEGER => (word as i64).to_string(),
        _ => format!("[{}]", Vec::from_iter((0..word).map_while(|_| spell_setting(words))).join(",")),
    })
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
