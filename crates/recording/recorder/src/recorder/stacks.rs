//! Turns one process's frames and stacks into the file's. A native frame arrives as an address, and becomes a
//! frame for its function and one for each that was inlined there.

use std::collections::HashMap;
use std::path::Path;

use gpureel_format::fact::{Frame, FrameKind, Stack};
use gpureel_format::{FrameId, StackId, Text};
use gpureel_ring::Corrupt;

use super::output::Writer;
use super::symbols::Symbols;

/// The modules that any process's stacks have passed through, by the file's ids of their paths.
pub type Modules = HashMap<Text, Symbols>;

#[derive(Default)]
pub struct Stacks {
    /// The outermost first.
    frames: Vec<Vec<FrameId>>,
    stacks: Vec<StackId>,
}

impl Stacks {
    /// Defines the process's next frame.
    pub fn frame(
        &mut self,
        frame: Frame,
        path: impl FnOnce() -> String,
        modules: &mut Modules,
        writer: &mut Writer<'_>,
    ) {
        if frame.kind != FrameKind::Native {
            return self.frames.push(vec![writer.intern_frame(frame)]);
        }
        let symbols = modules.entry(frame.module).or_insert_with(|| Symbols::of(Path::new(&path())));
        let places = symbols.at(frame.address).into_iter().enumerate();
        self.frames.push(Vec::from_iter(places.map(|(depth, place)| {
            let frame = Frame {
                kind: if depth == 0 { FrameKind::Native } else { FrameKind::Inlined },
                function: writer.intern(place.function.as_bytes()),
                file: writer.intern(place.file.as_bytes()),
                line: place.line,
                module: frame.module,
                address: if place.function.is_empty() { frame.address } else { 0 },
            };
            writer.intern_frame(frame)
        })));
    }

    /// Defines the process's next stack.
    pub fn stack(&mut self, Stack { caller, frame }: Stack, writer: &mut Writer<'_>) -> Result<(), Corrupt> {
        let frames = self.frames.get((frame.0 as usize).wrapping_sub(1)).ok_or(Corrupt)?;
        let caller = self.in_file(caller)?;
        self.stacks.push(frames.iter().fold(caller, |caller, &frame| writer.intern_stack(caller, frame)));
        Ok(())
    }

    #[inline]
    pub fn in_file(&self, stack: StackId) -> Result<StackId, Corrupt> {
        let Some(index) = stack.0.checked_sub(1) else { return Ok(StackId::NONE) };
        self.stacks.get(index as usize).copied().ok_or(Corrupt)
    }
}
