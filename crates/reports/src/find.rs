//! What a search found.

use std::path::Path;

use gpureel_analysis::{FrameInfo, TensorPlace, names};
use gpureel_format::Dim3;
use gpureel_replay::{Argument, Element, NearbyBuffer};
use serde::Serialize;

use crate::text::{self, shell_word};
use crate::units;

const FRAMES_SHOWN: usize = 12;
const TENSORS_SHOWN: usize = 6;
const VALUE_CHARACTERS: usize = 32;

/// The JSON of `gpureel find`.
#[derive(Serialize)]
pub struct SearchReport<'r> {
    /// The first launch that was found. All of its keys are null if there is none.
    #[serde(flatten)]
    pub first: LaunchDetails<'r>,
    /// The later ones.
    pub others: Vec<LaunchDetails<'r>>,
    /// Whatever is wrong and has no launch to name.
    pub notes: Vec<String>,
    /// Why the capture ends before the program did, if it does.
    pub cut_short_because: Vec<String>,
    /// The capture's last launch.
    #[serde(skip)]
    pub last_launch: Option<u64>,
    /// Whether the search ran on the simulated GPU.
    pub simulated: bool,
}

impl SearchReport<'_> {
    /// Every line. `nothing_found` is what the search says if it names no launch.
    pub fn text(&self, file: &Path, nothing_found: &str) -> String {
        let mut lines = match self.first.launch {
            Some(_) => self.first.lines(file, self.simulated),
            None => vec![format!("none: {nothing_found}")],
        };
        lines.extend(self.others.iter().map(|other| format!("also: {}", other.headline())));
        lines.extend(crate::replay::cut(&self.cut_short_because, self.last_launch));
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        text::lines(&lines)
    }

    /// The first launch in one line, and the notes.
    pub fn brief(&self) -> String {
        let headline = match self.first.launch {
            Some(_) => format!("found: {}", self.first.headline()),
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
    /// The tensor that holds the address.
    pub tensor: Option<TensorPlace>,
    /// The buffer that holds the address, or else the nearest on each side.
    pub buffers: Vec<NearbyBuffer>,
    pub arguments: Vec<Argument>,
    /// The innermost around the launch.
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

impl LaunchDetails<'_> {
    fn headline(&self) -> String {
        let [kernel, what] = [&self.kernel, &self.what].map(|text| text.as_deref().unwrap_or_default());
        format!("launch {}, of {}, {what}", self.launch.unwrap_or(0), names::shorten(kernel, 100))
    }

    fn operator_line(&self) -> Option<String> {
        let mut line = format!("operator: {}", self.operator.as_ref()?);
        line.extend(self.shapes.iter().map(|shapes| format!(" {shapes}")));
        line.extend(self.forward.iter().map(|forward| format!(", in the backward of {forward}")));
        line.extend(self.module.iter().map(|module| format!(", in {module}")));
        Some(line)
    }

    fn lines(&self, file: &Path, sim: bool) -> Vec<String> {
        let mut lines = vec![format!("found: {}", self.headline())];
        let address = self.address.unwrap_or(0);
        let places = match &self.tensor {
            Some(tensor) => vec![tensor.to_string()],
            None => self.buffers.iter().map(place).collect(),
        };
        lines.extend(places.iter().map(|place| format!("where: {address:#x}, {place}")));
        if let Some((expected, actual)) = self.expected.as_ref().zip(self.actual.as_ref()) {
            lines.push(format!("value: {expected} in one run, and {actual} in another"));
        }
        lines.extend(self.operator_line());
        lines.push(format!(
            "shape: grid {:?}, block {:?}",
            self.grid.unwrap_or_default(),
            self.block.unwrap_or_default()
        ));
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
        if !self.ranges.is_empty() {
            lines.push(format!("range: {}", self.ranges.join(" > ")));
        }
        // Beneath Python, the native frames are those of its libraries.
        let has_python = self.stack.iter().any(|frame| frame.kind == "python");
        let frames = self.stack.iter().filter(|frame| !has_python || frame.kind == "python");
        let frames =
            frames.map(|frame| format!("from: {frame}")).filter(|line| !line.starts_with("from: std::"));
        lines.extend(frames.take(FRAMES_SHOWN));
        let file = shell_word(&file.to_string_lossy());
        let launch = self.launch.unwrap_or(0);
        let flag = if sim { " --sim" } else { "" };
        let before = launch.checked_sub(1).filter(|&previous| previous > 0);
        lines.extend(before.map(|previous| {
            format!("next: to see its input, `gpureel replay{flag} --step {file}`, `continue {previous}` and `print ADDRESS`")
        }));
        lines
    }
}
