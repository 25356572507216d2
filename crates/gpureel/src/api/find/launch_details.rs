//! All that a capture says of a launch that has been found.

use gpureel_analysis::{FrameInfo, Labels};
use gpureel_format::event::{Call, Event, RangeKind};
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

fn ranges_around(reel: &Reel, process: ProcessId, call: Call) -> gpureel_format::Result<Vec<String>> {
    let select = Select {
        class: Some(Class::Host),
        process: Some(process),
        time: Some((call.start, call.start)),
        ..Select::default()
    };
    let mut names = Vec::new();
    for event in reel.events(select) {
        if let Event::Range(range) = event?.1
            && (range.thread == call.thread || range.kind == RangeKind::Spanning)
            && (range.start..range.start.after(range.duration)).contains(&call.start)
        {
            names.push(reel.text(range.name).into());
        }
    }
    Ok(names)
}

pub fn describe<'r>(reel: &'r Reel, plan: &Plan, found: FoundLaunch) -> anyhow::Result<LaunchDetails<'r>> {
    let FoundLaunch { launch, what, address, element } = found;
    let outline = Outline::of(reel, plan, launch)?;
    let Calls { issuer, origin } = calls(reel, plan.process, launch)?;
    let mut ranges = Vec::new();
    for call in issuer.into_iter().chain(origin) {
        ranges.extend(ranges_around(reel, plan.process, call)?);
    }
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
        ranges,
        stack: origin.or(issuer).map(|call| FrameInfo::of_stack(reel, call.stack)).unwrap_or_default(),
        arguments: outline.arguments,
    })
}
