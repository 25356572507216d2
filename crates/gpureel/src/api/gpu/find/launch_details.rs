//! All that a capture says of a launch that has been found.

use std::cmp::Reverse;

use gpureel_analysis::model::{innermost_operator, stack_within};
use gpureel_analysis::{FrameInfo, Labels, Moment, Tensors};
use gpureel_format::event::{Call, Event, Range, RangeKind, Role};
use gpureel_format::{Class, ProcessId, Reel, Select, StackId};
use gpureel_replay::searches::FoundLaunch;
use gpureel_replay::{Link, LinkKind, Outline, Plan};
use gpureel_reports::find::{LaunchDetails, LinkDetails, Origin};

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

/// Where in the program some work came from.
fn origin_of<'r>(
    reel: &'r Reel,
    process: ProcessId,
    Calls { issuer, origin }: Calls,
) -> gpureel_format::Result<Origin<'r>> {
    let mut ranges = Vec::new();
    for call in issuer.into_iter().chain(origin) {
        ranges.extend(ranges_around(reel, process, call)?);
    }
    let operator = innermost_operator(ranges.iter());
    let stack = stack_within(operator.as_ref(), origin.or(issuer).unwrap_or_default().stack);
    let Range { name, detail, forward, module, .. } = operator.unwrap_or_default();
    let [operator, shapes, forward, module] = [name, detail, forward, module]
        .map(|text| Some(reel.text(text).into_owned()).filter(|text| !text.is_empty()));
    ranges.retain(|range| range.kind != RangeKind::Operator);
    Ok(Origin {
        operator,
        shapes,
        forward,
        module,
        ranges: ranges.iter().map(|range| reel.text(range.name).into()).collect(),
        stack: FrameInfo::of_stack(reel, stack),
    })
}

pub fn describe<'r>(reel: &'r Reel, plan: &Plan, found: FoundLaunch) -> anyhow::Result<LaunchDetails<'r>> {
    let FoundLaunch { launch, what, address, element, expected, actual, access } = found;
    let outline = Outline::of(reel, plan, launch)?;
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
        access,
        tensor: address.and_then(|address| outline.tensors.place_of(address)),
        origin: origin_of(reel, plan.process, calls(reel, plan.process, launch)?)?,
        arguments: outline.arguments,
    })
}

pub fn describe_link<'r>(reel: &'r Reel, plan: &Plan, link: Link) -> anyhow::Result<LinkDetails<'r>> {
    let process = plan.process;
    let mut tensors = Tensors::new(reel, process);
    tensors.go_to(link.launch.map_or(Moment::Operation(link.order), Moment::Launch))?;
    let launch = link.launch.filter(|_| link.kind == LinkKind::Launch);
    let kernel =
        launch.map(|launch| Outline::of(reel, plan, launch)).transpose()?.map(|outline| outline.kernel);
    let calls = match launch {
        Some(launch) => calls(reel, process, launch)?,
        None => Calls { issuer: transfer_call(reel, process, &link)?, origin: None },
    };
    Ok(LinkDetails {
        kind: link.kind,
        launch,
        after_launch: link.after_launch,
        kernel: kernel.map(|kernel| Labels::new(reel).demangled(kernel).into()),
        address: link.address,
        tensor: tensors.place_of(link.address),
        origin: origin_of(reel, process, calls)?,
        what: link.what,
    })
}

/// The call behind a copy or a memset. An operation does not name its call, so this is the only one of that size between
/// the same two launches. If there are several, it is any of them if all have one stack, and else none.
fn transfer_call(reel: &Reel, process: ProcessId, link: &Link) -> gpureel_format::Result<Option<Call>> {
    let role = if link.kind == LinkKind::Fill { Role::Fill } else { Role::Copy };
    let mut candidates = Vec::new();
    let mut last_launch = 0;
    for event in reel.events(Select { class: Some(Class::Host), process: Some(process), ..Select::default() })
    {
        let Event::Call(call) = event?.1 else { continue };
        if call.launches > 0 {
            last_launch = call.launch.saturating_add(u64::from(call.launches) - 1);
        }
        if last_launch > link.after_launch || link.bytes == 0 {
            break;
        }
        if last_launch == link.after_launch && call.role == role && call.bytes == link.bytes {
            candidates.push(call);
        }
    }
    let are_alike =
        candidates.windows(2).all(|pair| pair[0].stack == pair[1].stack && pair[0].stack != StackId::NONE);
    Ok(candidates.pop().filter(|_| are_alike))
}
