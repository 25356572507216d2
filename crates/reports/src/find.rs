//! What a search found.

use std::path::Path;

use gpureel_analysis::{FrameInfo, TensorPlace, names};
use gpureel_format::Dim3;
use gpureel_replay::searches::FoundAccess;
use gpureel_replay::searches::difference::Divergence;
use gpureel_replay::{Argument, Chain, Element, LinkKind, NearbyBuffer};
use serde::Serialize;

use crate::text::{self, shell_word};
use crate::units;

/// The starts of the functions that the compiler and its libraries put on a stack.
const HIDDEN_FRAMES: [&str; 4] = ["std::", "__device_stub__", "__libc_start", "_start ("];
const FRAMES_SHOWN: usize = 12;
const TENSORS_SHOWN: usize = 6;
const VALUE_CHARACTERS: usize = 32;

/// The JSON of `gpureel find`.
#[derive(Serialize)]
pub struct SearchReport<'r> {
    /// The first launch that was found. All of its keys are null if there is none.
    #[serde(flatten)]
    pub first: LaunchDetails<'r>,
    /// How that launch differs from its counterpart in another capture.
    pub difference: Option<Divergence>,
    /// What was seen to be wrong, where the search went back from that.
    pub symptom: Option<String>,
    /// From there, or from the launch, back to the origin.
    pub chain: Vec<LinkDetails<'r>>,
    /// How many links are left out of the middle of a long chain.
    pub links_left_out: u64,
    /// The later ones.
    pub others: Vec<LaunchDetails<'r>>,
    /// Whatever is wrong and has no launch to name.
    pub notes: Vec<String>,
    /// Whatever is worth knowing and is not wrong.
    pub remarks: Vec<String>,
    /// Why the capture ends before the program did, if it does.
    pub cut_short_because: Vec<String>,
    /// The capture's last launch.
    #[serde(skip)]
    pub last_launch: Option<u64>,
    /// Whether the search ran on the simulated GPU.
    pub simulated: bool,
}

impl SearchReport<'_> {
    /// Every line. `nothing_found` is what the search says if it names no launch. `details` adds the launch's shape,
    /// its arguments and its whole stack.
    pub fn text(&self, file: &Path, nothing_found: &str, details: bool) -> String {
        let mut notes = self.notes.iter();
        let mut lines = match (self.first.launch, &self.symptom) {
            (Some(_), _) => self.first.lines(self.difference.as_ref()),
            // The first note says where it came from.
            (None, Some(_)) => Vec::from_iter(notes.next().map(|note| format!("found: {note}"))),
            (None, None) => vec![format!("none: {nothing_found}")],
        };
        if details && self.first.launch.is_some() {
            lines.extend(self.first.detail_lines());
        }
        if !self.chain.is_empty() {
            lines.push(match &self.symptom {
                Some(symptom) => format!("chain: {symptom}; going back from there,"),
                None => "chain: going back from one of its inputs,".into(),
            });
            lines.extend(self.chain_lines());
        }
        lines.extend(self.first.advice(file, self.simulated, details));
        lines.extend(self.others.iter().map(|other| format!("also: {}", other.headline())));
        lines.extend(crate::replay::cut(&self.cut_short_because, self.last_launch));
        lines.extend(notes.chain(&self.remarks).map(|note| format!("note: {note}")));
        text::lines(&lines)
    }

    /// The launch in one line, and the chain.
    pub fn chain_text(&self) -> String {
        text::lines(&[vec![self.first.headline()], self.chain_lines()].concat())
    }

    fn chain_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, link) in self.chain.iter().enumerate() {
            if index == Chain::NEAR_END && self.links_left_out > 0 {
                lines.push(format!("  … and {} more that pass it on …", units::count(self.links_left_out)));
            }
            lines.extend(link.lines());
        }
        lines
    }

    /// The first launch in one line, and the notes.
    pub fn brief(&self) -> String {
        let headline = match self.first.launch {
            Some(_) => format!("found: {}", self.first.headline()),
            None if self.symptom.is_some() => "found: no launch is to blame".into(),
            None => "none: no launch was found".into(),
        };
        let cut = crate::replay::cut(&self.cut_short_because, self.last_launch);
        text::with_notes(&headline, &Vec::from_iter(cut.into_iter().chain(self.notes.clone())))
    }
}

/// All that a capture says of a launch that a search has found.
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
#[derive(Default, Serialize)]
pub struct LaunchDetails<'r> {
    pub launch: Option<u64>,
    /// Demangled.
    pub kernel: Option<String>,
    pub mangled_kernel: Option<String>,
    pub what: Option<String>,
    pub grid: Option<Dim3>,
    pub block: Option<Dim3>,
    pub address: Option<u64>,
    pub element: Option<Element>,
    /// What the value there should have been, and what it was.
    pub expected: Option<String>,
    pub actual: Option<String>,
    /// The instruction and the thread, if the launch has been instrumented.
    pub access: Option<FoundAccess>,
    /// The tensor that holds the address.
    pub tensor: Option<TensorPlace>,
    /// The buffer that holds the address, or else the nearest on each side.
    pub buffers: Vec<NearbyBuffer>,
    pub arguments: Vec<Argument>,
    #[serde(flatten)]
    pub origin: Origin<'r>,
}

/// Where in the program some work came from.
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
#[derive(Default, Serialize)]
pub struct Origin<'r> {
    /// The innermost around it.
    pub operator: Option<String>,
    /// The shapes of that operator's inputs.
    pub shapes: Option<String>,
    /// In a backward pass, the forward operator.
    pub forward: Option<String>,
    pub module: Option<String>,
    /// The program's own, the outermost first.
    pub ranges: Vec<String>,
    /// The innermost first.
    pub stack: Vec<FrameInfo<'r>>,
}

impl Origin<'_> {
    /// The frames that are shown, the innermost first. Beneath Python, the native ones are those of its libraries.
    fn frames(&self) -> impl Iterator<Item = String> {
        let has_python = self.stack.iter().any(|frame| frame.kind == "python");
        let frames = self.stack.iter().filter(move |frame| !has_python || frame.kind == "python");
        frames
            .map(ToString::to_string)
            .filter(|frame| !HIDDEN_FRAMES.iter().any(|start| frame.starts_with(start)))
    }

    /// The innermost frame that is the program's own, and not a library's.
    fn own_frame(&self) -> Option<String> {
        let is_own = |frame: &String| !frame.contains("site-packages/") && !frame.contains("dist-packages/");
        self.frames().find(is_own).or_else(|| self.frames().next())
    }

    fn operator_line(&self) -> Option<String> {
        let mut line = self.operator.clone()?;
        line.extend(self.shapes.iter().map(|shapes| format!(" {shapes}")));
        line.extend(self.forward.iter().map(|forward| format!(", in the backward of {forward}")));
        line.extend(self.module.iter().map(|module| format!(", in {module}")));
        Some(line)
    }
}

/// All that a capture says of one link of a chain.
#[allow(missing_docs, reason = "the fields are those of a link, and of a launch's details")]
#[derive(Serialize)]
pub struct LinkDetails<'r> {
    pub kind: LinkKind,
    pub launch: Option<u64>,
    pub after_launch: u64,
    pub kernel: Option<String>,
    pub what: String,
    pub address: u64,
    pub tensor: Option<TensorPlace>,
    #[serde(flatten)]
    pub origin: Origin<'r>,
}

impl LinkDetails<'_> {
    /// What it is and what it did, in one sentence.
    pub fn headline(&self) -> String {
        let when = match self.after_launch {
            0 => "before the first launch".into(),
            launch => format!("after launch {launch}"),
        };
        let subject = match self.kind {
            LinkKind::Launch => {
                let kernel = names::shorten(self.kernel.as_deref().unwrap_or_default(), 80);
                format!("launch {}, of {kernel},", self.launch.unwrap_or(0))
            }
            LinkKind::Upload => format!("the host's upload {when}"),
            LinkKind::Download => format!("a copy to the host {when}"),
            LinkKind::Copy => format!("a copy {when}"),
            LinkKind::Fill => format!("a memset {when}"),
            LinkKind::Snapshot => "the snapshot at the window's start".into(),
            LinkKind::Uninitialized | LinkKind::Unknown => "the memory".into(),
        };
        format!("{subject} {}", self.what)
    }

    fn lines(&self) -> Vec<String> {
        let place = self.tensor.as_ref().map_or_else(|| format!("{:#x}", self.address), ToString::to_string);
        let mut lines = vec![format!("  {}", self.headline()), format!("      at {place}")];
        lines.extend(self.origin.operator_line().map(|operator| format!("      by {operator}")));
        lines.extend(self.origin.own_frame().map(|frame| format!("      from {frame}")));
        lines
    }
}

fn place(NearbyBuffer { address, bytes, kind, name, offset }: &NearbyBuffer) -> String {
    let buffer = match name {
        Some(name) => format!("the variable {}", names::demangle(name)),
        None => format!("the {kind} of {} at {address:#x}", units::bytes(*bytes)),
    };
    match offset - i128::from(*bytes) {
        _ if *offset < 0 => format!("{} before {buffer}", units::bytes(offset.unsigned_abs() as u64)),
        past @ 0.. => format!("{} past the end of {buffer}", units::bytes(past as u64)),
        _ => format!("offset {offset} in {buffer}"),
    }
}

fn access_line(access: &FoundAccess) -> String {
    let FoundAccess { kind, bytes, block, thread, pc, instruction, file, line } = access;
    let kind = kind.replace('_', " ");
    let place = match (file.as_ref().zip(*line), instruction) {
        (Some((file, line)), _) => format!("{file}:{line}"),
        (None, Some(instruction)) => format!("{pc:#x}, {instruction}"),
        (None, None) => format!("{pc:#x}"),
    };
    format!("access: {bytes}-byte {kind} by thread {thread:?} of block {block:?}, at {place}")
}

impl LaunchDetails<'_> {
    fn headline(&self) -> String {
        let [kernel, what] = [&self.kernel, &self.what].map(|text| text.as_deref().unwrap_or_default());
        format!("launch {}, of {}, {what}", self.launch.unwrap_or(0), names::shorten(kernel, 100))
    }

    fn lines(&self, difference: Option<&Divergence>) -> Vec<String> {
        let mut lines = vec![format!("found: {}", self.headline())];
        let address = self.address.unwrap_or(0);
        let places = match &self.tensor {
            Some(tensor) => vec![tensor.to_string()],
            None => self.buffers.iter().map(place).collect(),
        };
        lines.extend(places.iter().map(|place| format!("where: {address:#x}, {place}")));
        lines.extend(self.origin.own_frame().map(|frame| format!("from: {frame}")));
        lines.extend(self.access.as_ref().map(access_line));
        if let Some((expected, actual)) = self.expected.as_ref().zip(self.actual.as_ref()) {
            lines.push(match difference {
                Some(_) => format!("value: {expected} in the old capture, and {actual} in the new"),
                None => format!("value: {expected} in one run, and {actual} in another"),
            });
        }
        if let Some(difference) = difference {
            let errors = difference.absolute_error.zip(difference.relative_error);
            lines.extend(errors.map(|(absolute, relative)| {
                format!("largest error: {absolute:.3e}, or {relative:.3e} relative")
            }));
            let is_renamed = Some(&difference.old_kernel) != self.kernel.as_ref();
            lines.extend(
                is_renamed.then(|| format!("old kernel: {}", names::shorten(&difference.old_kernel, 100))),
            );
        }
        lines.extend(self.origin.operator_line().map(|operator| format!("operator: {operator}")));
        if !self.origin.ranges.is_empty() {
            lines.push(format!("range: {}", self.origin.ranges.join(" > ")));
        }
        lines
    }

    fn detail_lines(&self) -> Vec<String> {
        let [grid, block] = [self.grid, self.block].map(Option::unwrap_or_default);
        let mut lines = vec![format!("shape: grid {grid:?}, block {block:?}")];
        for (number, Argument { value, buffers, tensors }) in (1..).zip(&self.arguments) {
            let is_in_no_tensor = |buffer: &&NearbyBuffer| {
                let address = i128::from(buffer.address) + buffer.offset;
                tensors.iter().all(|place| i128::from(place.tensor.address + place.offset) != address)
            };
            let places = buffers.iter().filter(is_in_no_tensor).map(|buffer| format!(", {}", place(buffer)));
            let mut line = format!("argument {number}: {}", names::clip(value, VALUE_CHARACTERS));
            line.extend(places);
            match &tensors[..] {
                [tensor] => lines.push(format!("{line}, {}", tensor.as_pointer())),
                tensors => {
                    lines.push(line);
                    lines.extend(
                        tensors.iter().take(TENSORS_SHOWN).map(|it| format!("  {}", it.as_pointer())),
                    );
                    let more = tensors.len().saturating_sub(TENSORS_SHOWN);
                    lines.extend((more > 0).then(|| format!("  and {more} more, which --json lists")));
                }
            }
        }
        lines.extend(self.origin.frames().take(FRAMES_SHOWN).map(|frame| format!("stack: {frame}")));
        lines
    }

    fn advice(&self, file: &Path, sim: bool, has_details: bool) -> Option<String> {
        let launch = self.launch?;
        if !has_details {
            return Some("next: --details adds its shape, its arguments and its stack".into());
        }
        let file = shell_word(&file.to_string_lossy());
        let flag = if sim { " --sim" } else { "" };
        let previous = launch.checked_sub(1).filter(|&previous| previous > 0)?;
        Some(format!(
            "next: to see its input, `gpureel replay{flag} --step {file}`, `continue {previous}` and `print ADDRESS`"
        ))
    }
}
