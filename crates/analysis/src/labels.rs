//! What reports call a file's strings and processes.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use gpureel_format::{FrameId, ProcessId, Reel, StackId, Text};

use crate::model::SourceLines;
use crate::names;

/// Turns a file's ids into what a reader knows them by. Each name is demangled once, when first asked for.
pub struct Labels<'r> {
    reel: &'r Reel,
    demangled: PerText<OnceCell<Box<str>>>,
    lines: OnceCell<SourceLines>,
    pids: HashMap<ProcessId, u32>,
    ranks: HashMap<ProcessId, u32>,
}

impl<'r> Labels<'r> {
    /// The labels of one file.
    pub fn new(reel: &'r Reel) -> Self {
        let pids = reel.facts().processes.iter().map(|process| (process.id, process.pid)).collect();
        let ranks = reel.facts().ranks.iter().map(|fact| (fact.process, fact.rank)).collect();
        Labels { reel, demangled: PerText::new(reel), lines: OnceCell::new(), pids, ranks }
    }

    /// The file.
    pub fn reel(&self) -> &'r Reel {
        self.reel
    }

    /// A string, unless it is empty.
    pub(crate) fn optional(&self, text: Text) -> Option<Cow<'r, str>> {
        Some(self.reel.text(text)).filter(|text| !text.is_empty())
    }

    /// A kernel's name, demangled.
    pub fn demangled(&self, name: Text) -> &str {
        self.demangled.get(name).get_or_init(|| names::demangle(&self.reel.text(name)).into())
    }

    /// The frame of a stack that its program's author would change.
    pub(crate) fn line_of(&self, stack: StackId) -> FrameId {
        self.lines.get_or_init(|| SourceLines::new(self.reel)).of(stack)
    }

    /// The system's id of a process, if the file describes it.
    pub(crate) fn pid(&self, process: ProcessId) -> Option<u32> {
        self.pids.get(&process).copied()
    }

    /// A process's rank in a distributed job, if the file gives one.
    pub(crate) fn rank(&self, process: ProcessId) -> Option<u32> {
        self.ranks.get(&process).copied()
    }

    /// A process, as a sentence names it.
    pub(crate) fn process(&self, process: ProcessId) -> String {
        self.pid(process).map_or_else(|| "a process".into(), |pid| format!("process {pid}"))
    }
}

/// A value for each of a file's strings. Ids that the file does not define share the empty string's,
/// so events cannot make this grow.
pub(crate) struct PerText<T>(Vec<T>);

impl<T: Default> PerText<T> {
    pub fn new(reel: &Reel) -> Self {
        PerText(std::iter::repeat_with(T::default).take(reel.strings().count() + 1).collect())
    }

    #[inline]
    pub fn get(&self, text: Text) -> &T {
        &self.0[self.index(text)]
    }

    #[inline]
    pub fn get_mut(&mut self, text: Text) -> &mut T {
        let index = self.index(text);
        &mut self.0[index]
    }

    pub fn iter(&self) -> impl Iterator<Item = (Text, &T)> {
        (0..).map(Text).zip(&self.0)
    }

    #[inline]
    fn index(&self, text: Text) -> usize {
        Some(text.0 as usize).filter(|&index| index < self.0.len()).unwrap_or(0)
    }
}
