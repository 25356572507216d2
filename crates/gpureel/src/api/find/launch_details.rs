//! All that a capture says of a launch that has been found.

use std::cmp::Reverse;

use gpureel_analysis::model::{innermost_operator, stack_within};
use gpureel_analysis::{FrameInfo, Labels};
use gpureel_format::event::{Call, Event, Range, RangeKind};
use gpureel_format::{Class, ProcessId, Reel, Select};
use gpureel_replay::searches::FoundLaunch;
use gpureel_replay::{Outline, Plan};
use gpureel_reports::find::LaunchDetails;

/// The calls behind a launch.
struct Calls {
    /// The one that issued it.
    issuer: Option<Call>,
    /// For a launch in a graph, the one that recorded it there.
    origin: Option<Call>,
}

fn calls(reel: &Reel, process: ProcessId, launch: u64) -> gpureel_format::Result<Calls> {
    let select = Select { process: Some(process), ..Select::default() };
    let mut issuer = None;
    let mut origin_id = 0;
    for event in reel.events(Select { launches: Some((launch, launch)), ..select }) {
        match event?.1 {
            Event::Call(call) if call.launch <= launch && launch - call.launch < call.launches.into() => {
                issuer = Some(call)
            }
            Event::Kernel(kernel) if kernel.launch == launch => origin_id = kernel.origin,
            _ => {}
        }
    }
    if origin_id != 0 {
        for event in reel.events(Select { class: Some(Class::Host), ..select }) {
            if let Event::Call(call) = event?.1
                && call.id == origin_id
            {
                return Ok(Calls { issuer, origin: Some(call) });
            }
        }
    }
    Ok(Calls { issuer, origin: None })
}

/// The outermost first.
fn ranges_around(reel: &Reel, process: ProcessId, call: Call) -> gpureel_format::Result<Vec<Range>> {
    let select = Select {
        class: Some(Class::Host),
        process: Some(process),
        time: Some((call.start, call.start)),
        ..Select::default()
    };
    let mut ranges = Vec::new();
    for event in reel.events(select) {
        if let Event::Range(range) = event?.1
            && (range.thread == call.thread || range.kind == RangeKind::Spanning)
            && (range.start..range.start.after(range.duration)).contains(&call.start)
        {
            ranges.push(range);
        }
    }
    ranges.sort_by_key(|range| (range.start, Reverse(range.duration)));
    Ok(ranges)
}

pub fn describe<'r>(reel: &'r Reel, plan: &Plan, found: FoundLaunch) -> anyhow::Result<LaunchDetails<'r>> {
    let FoundLaunch { launch, what, address, element, expected, actual } = found;
    let outline = Outline::of(reel, plan, launch)?;
    let Calls { issuer, origin } = calls(reel, plan.process, launch)?;
    let mut ranges = Vec::new();
    for call in issuer.into_iter().chain(origin) {
        ranges.extend(ranges_around(reel, plan.process, call)?);
    }
    let operator = innermost_operator(ranges.iter());
    let stack = stack_within(operator.as_ref(), origin.or(issuer).unwrap_or_default().stack);
    let Range { name, detail, forward, module, .. } = operator.unwrap_or_default();
    let [operator, shapes, forward, module] = [name, detail, forward, module]
        .map(|text| Some(reel.text(text).into_owned()).filter(|it| !it.is_empty()));
    ranges.retain(|range| range.kind != RangeKind::Operator);
    let buffers_around =
        |address| outline.buffer_at(address).map_or_else(|| outline.nearest(address), |holder| vec![holder]);
    Ok(LaunchDetails {
        launch: Some(launch),
        kernel: Some(Labels::new(reel).demangled(outline.kernel).into()),
        mangled_kernel: Some(reel.text(outline.kernel).into()),
        what: Some(what),
        grid: Some(outline.grid),
        block: Some(outline.block),
        address,
        element,
        buffers: address.map(buffers_around).unwrap_or_default(),
        expected,
        actual,
        tensor: address.and_then(|address| outline.tensors.place_of(address)),
        operator,
        shapes,
        forward,
        module,
        ranges: ranges.iter().map(|range| reel.text(range.name).into()).collect(),
        stack: FrameInfo::of_stack(reel, stack),
        arguments: outline.arguments,
    })
}
