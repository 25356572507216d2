//! All that a capture says of a launch that has been found.

use std::path::Path;

use gpureel_analysis::{FrameInfo, Labels, names};
use gpureel_format::event::{Call, Event, RangeKind};
use gpureel_format::{Class, Dim3, ProcessId, Reel, Select};
use gpureel_replay::{Argument, Element, Near, Outline, Plan};
use serde::Serialize;

use crate::recording::shell_word;
use crate::units;

const FRAMES_SHOWN: usize = 12;
const VALUE_CHARACTERS: usize = 32;

#[derive(Default, Serialize)]
pub struct Culprit<'r> {
    pub launch: Option<u64>,
    /// Demangled.
    pub kernel: Option<String>,
    pub mangled_kernel: Option<String>,
    pub what: Option<String>,
    pub grid: Option<Dim3>,
    pub block: Option<Dim3>,
    pub address: Option<u64>,
    pub element: Option<Element>,
    /// The buffer that holds the address, or else the nearest on each side.
    pub buffers: Vec<Near>,
    pub arguments: Vec<Argument>,
    /// The outermost first.
    pub ranges: Vec<String>,
    /// The innermost first.
    pub stack: Vec<FrameInfo<'r>>,
}

/// The call that made a launch and, for one in a graph, the call that recorded it there.
fn calls(reel: &Reel, process: ProcessId, launch: u64) -> gpureel_format::Result<[Option<Call>; 2]> {
    let (select, mut issuer, mut origin) = (Select { process: Some(process), ..Select::default() }, None, 0);
    for event in reel.events(Select { launches: Some((launch, launch)), ..select }) {
        match event?.1 {
            Event::Call(it) if it.launch <= launch && launch - it.launch < it.launches.into() => {
                issuer = Some(it)
            }
            Event::Kernel(it) if it.launch == launch => origin = it.origin,
            _ => {}
        }
    }
    for event in reel.events(Select { class: Some(Class::Host), ..select }).take_while(|_| origin != 0) {
        if let Event::Call(it) = event?.1
            && it.id == origin
        {
            return Ok([issuer, Some(it)]);
        }
    }
    Ok([issuer, None])
}

fn ranges_around(reel: &Reel, process: ProcessId, call: Call) -> gpureel_format::Result<Vec<String>> {
    let select = Select {
        class: Some(Class::Host),
        process: Some(process),
        time: Some((call.start, call.start)),
        ..Select::default()
    };
    let mut names = Vec::new();
    for event in reel.events(select) {
        if let Event::Range(it) = event?.1
            && (it.thread == call.thread || it.kind == RangeKind::Spanning)
            && (it.start..it.start.after(it.duration)).contains(&call.start)
        {
            names.push(reel.text(it.name).into());
        }
    }
    Ok(names)
}

fn place(Near { address, bytes, kind, name, offset }: &Near) -> String {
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

impl<'r> Culprit<'r> {
    pub fn new(
        reel: &'r Reel,
        plan: &Plan,
        launch: u64,
        what: String,
        address: Option<u64>,
    ) -> anyhow::Result<Self> {
        let (outline, [issuer, origin]) =
            (Outline::of(reel, plan, launch)?, calls(reel, plan.process, launch)?);
        let ranges = issuer.into_iter().chain(origin).map(|call| ranges_around(reel, plan.process, call));
        let around =
            |address| outline.buffer_at(address).map_or_else(|| outline.nearest(address), |it| vec![it]);
        Ok(Culprit {
            launch: Some(launch),
            kernel: Some(Labels::new(reel).demangled(outline.kernel).into()),
            mangled_kernel: Some(reel.text(outline.kernel).into()),
            what: Some(what),
            grid: Some(outline.grid),
            block: Some(outline.block),
            address,
            element: None,
            buffers: address.map(around).unwrap_or_default(),
            ranges: ranges.collect::<Result<Vec<_>, _>>()?.concat(),
            stack: origin.or(issuer).map(|call| FrameInfo::of_stack(reel, call.stack)).unwrap_or_default(),
            arguments: outline.arguments,
        })
    }

    pub fn headline(&self) -> String {
        let [kernel, what] = [&self.kernel, &self.what].map(|it| it.as_deref().unwrap_or_default());
        format!("launch {}, of {}, {what}", self.launch.unwrap_or(0), names::shorten(kernel, 100))
    }

    pub fn lines(&self, file: &Path, sim: bool) -> Vec<String> {
        let mut lines = vec![format!("found: {}", self.headline())];
        let address = self.address.unwrap_or(0);
        lines.extend(self.buffers.iter().map(|it| format!("where: {address:#x}, {}", place(it))));
        lines.push(format!(
            "shape: grid {:?}, block {:?}",
            self.grid.unwrap_or_default(),
            self.block.unwrap_or_default()
        ));
        for (number, Argument { value, buffers }) in (1..).zip(&self.arguments) {
            let places = String::from_iter(buffers.iter().map(|it| format!(", {}", place(it))));
            lines.push(format!("argument {number}: {}{places}", names::clip(value, VALUE_CHARACTERS)));
        }
        lines.extend((!self.ranges.is_empty()).then(|| format!("range: {}", self.ranges.join(" > "))));
        // Beneath Python, the native frames are those of its libraries.
        let has_python = self.stack.iter().any(|it| it.kind == "python");
        let frames = self.stack.iter().filter(|it| !has_python || it.kind == "python");
        let frames = frames.map(|frame| format!("from: {frame}")).filter(|it| !it.starts_with("from: std::"));
        lines.extend(frames.take(FRAMES_SHOWN));
        let (file, launch) = (shell_word(&file.to_string_lossy()), self.launch.unwrap_or(0));
        let flag = if sim { " --sim" } else { "" };
        let before = launch.checked_sub(1).filter(|&it| it > 0);
        lines.extend(before.map(|it| {
            format!("next: to see its input, `gpureel replay{flag} --step {file}`, `continue {it}` and `print ADDRESS`")
        }));
        lines
    }
}
