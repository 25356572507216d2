//! A call stack's frames, with their strings.

use std::borrow::Cow;
use std::fmt;

use gpureel_format::fact::Frame;
use gpureel_format::{Reel, StackId};
use serde::Serialize;

/// A place in a program's code. Whatever the file does not say of it is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the fields are those of the fact")]
pub struct FrameInfo<'a> {
    pub kind: &'static str,
    pub function: Option<Cow<'a, str>>,
    pub file: Option<Cow<'a, str>>,
    pub line: Option<u32>,
    pub module: Option<Cow<'a, str>>,
    pub address: Option<u64>,
}

impl<'a> FrameInfo<'a> {
    /// The frames of one of a file's stacks, the innermost first.
    pub fn of_stack(reel: &'a Reel, stack: StackId) -> Vec<Self> {
        reel.facts().frames_of(stack).map(|frame| FrameInfo::new(reel, frame)).collect()
    }

    pub(crate) fn new(reel: &'a Reel, frame: &Frame) -> Self {
        let text = |text| Some(reel.text(text)).filter(|text| !text.is_empty());
        FrameInfo {
            kind: frame.kind.label(),
            function: text(frame.function),
            file: text(frame.file),
            line: Some(frame.line).filter(|&line| line != 0),
            module: text(frame.module),
            address: Some(frame.address).filter(|&address| address != 0),
        }
    }
}

/// The function and the best that is known of its place: `step (train.py:40)` or `0x1a2b (libfoo.so)`.
impl fmt::Display for FrameInfo<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) => out.write_str(function)?,
            None => write!(out, "{:#x}", self.address.unwrap_or(0))?,
        }
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => write!(out, " ({file}:{line})"),
            (Some(place), ..) | (None, _, Some(place)) => write!(out, " ({place})"),
            _ => Ok(()),
        }
    }
}
