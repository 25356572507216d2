//! Where in a program something came from: the line of its stack that its author would change.

use std::fmt;

use gpureel_format::fact::{Frame, FrameKind};
use gpureel_format::{FrameId, Reel, StackId, Text};
use serde::Serialize;

use crate::Labels;

/// Parts of the paths of code that the program's author only installed, or that `torch.compile` wrote.
const INSTALLED_ANYWHERE: [&str; 7] = [
    "/torchinductor_",
    "site-packages/",
    "dist-packages/",
    "/lib/python3",
    "/include/hip/",
    "/include/c++/",
    ".cudafe1.",
];
/// PyTorch's profiler gives installed files' paths from their package on.
const INSTALLED_AT_START: [&str; 10] = [
    "<frozen ",
    "<built-in",
    "torch/",
    "triton/",
    "/usr/lib",
    "/usr/include/",
    "/usr/local/cuda",
    "/lib/",
    "/opt/rocm",
    "/rustc/",
];
const VENDORS_LIBRARIES: [&str; 10] =
    ["libcu", "libnv", "libnccl", "libamd", "libhip", "libhsa", "libroc", "librccl", "libc.so", "libstdc++"];
const VENDORS_FUNCTIONS: [&str; 5] = ["cuda", "__cuda", "libcudart", "hip", "_start"];

/// The ids that say where a call or some work came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    /// The source line, if a stack was recorded.
    pub frame: FrameId,
    /// Without one, the innermost range.
    pub range: Text,
    /// The kernel or the call.
    pub name: Text,
}

/// A [`Site`], with its strings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the fields are those of a site and of its frame")]
pub struct Location {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    pub range: Option<String>,
    /// Demangled.
    pub name: Option<String>,
}

impl Location {
    /// Spells a site out.
    pub fn of(labels: &Labels<'_>, site: Site) -> Location {
        let frames = &labels.reel().facts().frames;
        let frame = site.frame.0.checked_sub(1).and_then(|index| frames.get(index as usize).copied());
        let frame = frame.unwrap_or_default();
        let text = |text| labels.optional(text).map(String::from);
        Location {
            file: text(frame.file),
            line: Some(frame.line).filter(|&line| line != 0),
            function: text(frame.function),
            range: text(site.range),
            name: labels.optional(site.name).map(|_| labels.demangled(site.name).into()),
        }
    }
}

/// The place without the name: `train.py:40 in step`, `in forward`, or nothing.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.as_ref().map(|file| match self.line {
            Some(line) => format!("{file}:{line}"),
            None => file.clone(),
        });
        let within = self.function.as_ref().or(self.range.as_ref()).map(|name| format!("in {name}"));
        out.write_str(&Vec::from_iter(file.into_iter().chain(within)).join(" "))
    }
}

/// How well a frame tells an author what to change. The innermost of the best is a stack's line.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Relevance {
    #[default]
    None,
    Function,
    /// A thread that runs a backward pass has no Python frames.
    AutogradNode,
    InstalledPython,
    OwnNative,
    OwnPython,
}

/// The host code that a compiler writes for a kernel. Its lines are the kernel's, not the launch's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stub {
    #[default]
    No,
    /// Clang's is called from the launch.
    Direct,
    /// NVCC's is called from a function with the kernel's name.
    Wrapped,
}

fn classify_frame(reel: &Reel, frame: &Frame) -> (Relevance, Stub) {
    let [function, file, module] = [frame.function, frame.file, frame.module].map(|text| reel.text(text));
    let starts = |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let is_installed = |path: &str| {
        starts(path, &INSTALLED_AT_START) || INSTALLED_ANYWHERE.iter().any(|part| path.contains(part))
    };
    let relevance = match frame.kind {
        FrameKind::Python if file.is_empty() => Relevance::None,
        FrameKind::Python if is_installed(&file) => Relevance::InstalledPython,
        FrameKind::Python => Relevance::OwnPython,
        _ if function.contains("__device_stub__Z") || function.contains("__wrapper__device_stub") => {
            return (Relevance::None, Stub::Wrapped);
        }
        _ if function.contains("__device_stub__") => return (Relevance::None, Stub::Direct),
        _ if starts(module.rsplit('/').next().unwrap_or_default(), &VENDORS_LIBRARIES) => Relevance::None,
        _ if frame.line != 0 && !is_installed(&file) && !is_installed(&module) => Relevance::OwnNative,
        _ if function.starts_with("torch::autograd::generated::") => Relevance::AutogradNode,
        _ if function.is_empty() || starts(&function, &VENDORS_FUNCTIONS) => Relevance::None,
        _ => Relevance::Function,
    };
    (relevance, Stub::No)
}

/// The source line of each of a file's stacks.
pub(crate) struct SourceLines(Vec<Line>);

#[derive(Clone, Copy, Default)]
struct RankedFrame {
    relevance: Relevance,
    frame: FrameId,
}

#[derive(Clone, Copy, Default)]
struct Line {
    /// The stack's most relevant frame.
    best: RankedFrame,
    /// The most relevant frame if the innermost is left out.
    callers_best: RankedFrame,
    stub: Stub,
}

impl SourceLines {
    pub fn new(reel: &Reel) -> SourceLines {
        let facts = reel.facts();
        let classified = Vec::from_iter(facts.frames.iter().map(|frame| classify_frame(reel, frame)));
        let mut lines = vec![Line::default()];
        for stack in &facts.stacks {
            let caller = lines.get(stack.caller.0 as usize).copied().unwrap_or_default();
            let (relevance, stub) =
                classified.get((stack.frame.0 as usize).wrapping_sub(1)).copied().unwrap_or_default();
            let best = match stub {
                Stub::Wrapped if caller.stub == Stub::No => caller.callers_best,
                _ if relevance != Relevance::None && relevance >= caller.best.relevance => {
                    RankedFrame { relevance, frame: stack.frame }
                }
                _ => caller.best,
            };
            lines.push(Line { best, callers_best: caller.best, stub });
        }
        SourceLines(lines)
    }

    #[inline]
    pub fn of(&self, stack: StackId) -> FrameId {
        self.0.get(stack.0 as usize).map_or(FrameId(0), |line| line.best.frame)
    }
}
