//! Numbers a process's frames and stacks, and tells the recorder of each once. A native frame goes as a module
//! and an address, for the recorder to name.

use foldhash::HashMap;
use gpureel_format::fact::{Frame, FrameKind, Stack};
use gpureel_format::{FrameId, StackId, Text};

use super::modules::Known;
use super::python::{Python, PythonFrame};
use super::walker::Walker;
use crate::Session;

/// A recursive program can have any number of stacks. Past this many, a new one is recorded as far as it is
/// shared with the others.
const MAX_STACKS: usize = 1 << 21;

/// A line of Python that a framework has named.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct NamedFrame {
    pub function: String,
    pub file: String,
    pub line: u32,
}

#[derive(Default)]
pub struct Tree {
    named: HashMap<NamedFrame, FrameId>,
    native: HashMap<(Text, u64), FrameId>,
    python: HashMap<[usize; 5], Option<FrameId>>,
    frames: u32,
    stacks: HashMap<(StackId, FrameId), StackId>,
}

fn define(session: &Session, frames: &mut u32, frame: Frame) -> FrameId {
    session.fact(frame);
    *frames += 1;
    FrameId(*frames)
}

fn define_python(session: &Session, frames: &mut u32, named: &NamedFrame) -> FrameId {
    let [function, file] = [&named.function, &named.file].map(|text| session.intern(text.as_bytes()));
    let frame = Frame { kind: FrameKind::Python, function, file, line: named.line, ..Frame::default() };
    define(session, frames, frame)
}

impl Tree {
    /// Gives its id to the stack that has frames which this thread has just found, the innermost first, on top of `caller`.
    pub fn intern_python(
        &mut self,
        session: &Session,
        caller: StackId,
        python: &Python,
        frames: &[PythonFrame],
    ) -> StackId {
        frames.iter().rfold(caller, |stack, frame| {
            let frame = self.python_frame(session, python, frame);
            self.push(session, stack, frame)
        })
    }

    /// Gives its id to the stack that has these frames, the outermost first, on top of `caller`.
    pub fn intern_named(&mut self, session: &Session, caller: StackId, frames: &[NamedFrame]) -> StackId {
        frames.iter().fold(caller, |stack, named| {
            let known = self.named.entry(named.clone());
            let frame = *known.or_insert_with(|| define_python(session, &mut self.frames, named));
            self.push(session, stack, Some(frame))
        })
    }

    /// Gives its id to the stack that a walker of this thread has just walked.
    pub fn intern(
        &mut self,
        session: &Session,
        walker: &Walker,
        known: &Known,
        python: Option<&Python>,
    ) -> StackId {
        let mut stack = StackId::NONE;
        let mut interpreted = walker.python.iter().rev().peekable();
        for native in walker.native.iter().rev().map(Some).chain([None]) {
            // Python's frames come just within the native frame that runs them.
            if let Some(native) = native
                && let Some(module) = known.module_at(native.address).filter(|module| !module.is_hidden)
            {
                let frame = self.native_frame(session, module.path, native.address.wrapping_sub(module.bias));
                stack = self.push(session, stack, frame);
            }
            while let Some(frame) =
                interpreted.next_if(|frame| native.is_none_or(|native| frame.anchor >= native.floor))
            {
                let frame = python.and_then(|python| self.python_frame(session, python, frame));
                stack = self.push(session, stack, frame);
            }
        }
        stack
    }

    fn is_full(&self) -> bool {
        self.stacks.len() >= MAX_STACKS
    }

    fn native_frame(&mut self, session: &Session, module: Text, address: u64) -> Option<FrameId> {
        let frame = Frame { module, address, ..Frame::default() };
        Some(
            *self.native.entry((module, address)).or_insert_with(|| define(session, &mut self.frames, frame)),
        )
    }

    fn python_frame(&mut self, session: &Session, python: &Python, frame: &PythonFrame) -> Option<FrameId> {
        if self.is_full() {
            return self.python.get(&frame.identity).copied().flatten();
        }
        *self.python.entry(frame.identity).or_insert_with(|| {
            // SAFETY: the frame has just been found, on this thread.
            let (function, file, line) = unsafe { python.describe(frame) }?;
            Some(define_python(session, &mut self.frames, &NamedFrame { function, file, line }))
        })
    }

    fn push(&mut self, session: &Session, caller: StackId, frame: Option<FrameId>) -> StackId {
        let Some(frame) = frame else { return caller };
        if self.is_full() {
            return self.stacks.get(&(caller, frame)).copied().unwrap_or(caller);
        }
        let next = StackId(self.stacks.len() as u32 + 1);
        *self.stacks.entry((caller, frame)).or_insert_with(|| {
            session.fact(Stack { caller, frame });
            next
        })
    }
}
