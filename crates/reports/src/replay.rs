//! A replay's report, for people.

use gpureel_analysis::{Labels, names};
use gpureel_format::Reel;
use gpureel_replay::{
    Difference, DifferingValue, LargestError, Outline, Part, Plan, RecordedKernels, Report, Restorations,
    ResultError, Verdict,
};

use crate::units::{self, counted};

const KERNELS_SHOWN: usize = 5;
const NAME_CHARACTERS: usize = 100;

/// All that is said of one process's replay.
pub fn lines(reel: &Reel, plan: &Plan, report: &Report) -> Vec<String> {
    let mut lines = vec![verdict(report)];
    lines.extend(cut(&report.cut_short_because, plan.launch_numbers.map(|(_, last)| last)));
    lines.extend(report.part.map(|Part { first_launch, last_launch, stream }| {
        let launches =
            (first_launch <= last_launch).then(|| format!("launches {first_launch}..{last_launch}"));
        let words =
            Vec::from_iter(launches.into_iter().chain(stream.map(|stream| format!("stream {stream}"))))
                .join(" of ");
        format!("part: {words}; what it depends on runs first, and is not compared")
    }));
    lines.extend(report.recorded_fault.as_ref().map(|fault| match report.verdict {
        Verdict::Faulted => format!("the recording faulted too: {fault}"),
        _ => format!("the recording faulted: {fault}"),
    }));
    if let Some(first) = report.first_difference {
        lines.extend(difference(reel, plan, first, report.differing_value.as_ref()));
    }
    lines.extend(report.largest_error.map(error));
    lines.extend(restorations(reel, plan, &report.restorations));
    if let Some(launch) = report.nondeterministic_launch {
        lines.push(format!(
            "nondeterministic: {} gives different bytes from the same input",
            launch_of(reel, plan, launch)
        ));
        lines.push(
            "next: `gpureel capture --exact` stores the results of such kernels, so that the program replays"
                .into(),
        );
    }
    lines.extend(times(report));
    if !report.executed {
        lines.extend(report.gpus.iter().map(|gpu| {
            let bytes = units::bytes(gpu.memory_bytes);
            format!(
                "needs: a GPU of architecture {} with {bytes} free, such as the {}",
                gpu.architecture, gpu.name
            )
        }));
    }
    lines.extend(report.notes.iter().map(|note| format!("note: {note}")));
    lines
}

/// The line on where a capture ends, and why, if that is before its program did.
pub fn cut(reasons: &[String], last_launch: Option<u64>) -> Option<String> {
    let place =
        last_launch.map_or("before its first launch".into(), |launch| format!("after launch {launch}"));
    (!reasons.is_empty()).then(|| format!("cut: the capture ends {place}, since {}", reasons.join("; and ")))
}

/// The first line, which begins with the verdict.
pub fn verdict(report: &Report) -> String {
    let launches = counted(report.launches, "launch", "launches");
    let checks = counted(report.checks, "check", "checks");
    let on = if report.simulated { " on a simulated GPU" } else { "" };
    let ran = format!("{launches} in {}{on}", units::duration(report.elapsed_ns));
    let extent = if report.cut_short_because.is_empty() { "" } else { " up to a cut" };
    let fault = report.fault.as_deref().unwrap_or_default();
    match (report.verdict, report.checks_within_tolerance) {
        (Verdict::Identical, 0) => format!("identical{extent}: {ran}, and {checks} matched"),
        (Verdict::Identical, close) => {
            format!(
                "identical within the tolerance{extent}: {ran}, and {checks} matched, {} not exactly",
                units::count(close)
            )
        }
        (Verdict::Differs, _)
            if report.checks_differing == 0 && report.restorations.wrong_result.is_some() =>
        {
            format!("differs: {ran}, and a launch's result is far from the stored one")
        }
        (Verdict::Differs, _) if report.checks_differing == 0 => format!("differs: {ran}, with no fault"),
        (Verdict::Differs, _) => {
            format!("differs: {ran}, and {} of {checks} did not match", units::count(report.checks_differing))
        }
        (Verdict::Faulted, _) if report.stuck_launch.is_some() => format!("faulted: {fault}"),
        (Verdict::Faulted, _) => format!("faulted: {fault}, within the first {launches}"),
        _ if !report.executed => {
            format!("unverified: a dry run executes nothing; a replay has {launches} and {checks}")
        }
        _ if report.launches == 0 => format!("unverified: no kernel ran, though {checks} matched"),
        _ if report.checks > 0 => format!("unverified: {ran}, but no check comes after the swapped kernel"),
        _ => format!("unverified: {ran}, but there was no copy to the host that could be checked"),
    }
}

fn difference(reel: &Reel, plan: &Plan, first: Difference, value: Option<&DifferingValue>) -> Vec<String> {
    let Difference { check, address, bytes, offset, since_launch, after_launch } = first;
    let bytes = units::bytes(bytes);
    let at = if plan.kept_outputs || value.is_some_and(|value| value.expected.is_some()) {
        "at"
    } else {
        "in the piece at"
    };
    let mut lines = vec![format!(
        "first: check {check}, a copy of {bytes} from {address:#x} after launch {after_launch}, {at} offset {offset}"
    )];
    lines.extend(value.map(differing_value).unwrap_or_default());
    if since_launch < after_launch {
        let part = Part { first_launch: since_launch + 1, last_launch: after_launch, stream: None };
        let range = format!("{}..{after_launch}", part.first_launch);
        lines.push(format!(
            "since the last good check: launches {range}, which `gpureel view --launch {range}` lists"
        ));
        let kernels = RecordedKernels::of(reel, plan.process, part, None).unwrap_or_default().kernels;
        let labels = Labels::new(reel);
        lines.extend(kernels.iter().take(KERNELS_SHOWN).map(|&(name, count)| {
            format!(
                "  {count:>6} of {}",
                String::from_iter(labels.demangled(name).chars().take(NAME_CHARACTERS))
            )
        }));
        let more = kernels.len().saturating_sub(KERNELS_SHOWN) as u64;
        lines.extend(
            (more > 0)
                .then(|| format!("  and {} before those", counted(more, "other kernel", "other kernels"))),
        );
    }
    lines
}

/// A launch's number and kernel.
fn launch_of(reel: &Reel, plan: &Plan, launch: u64) -> String {
    let Ok(outline) = Outline::of(reel, plan, launch) else { return format!("launch {launch}") };
    let labels = Labels::new(reel);
    let kernel = labels.demangled(outline.kernel);
    format!("launch {launch}, of {},", names::shorten(kernel, NAME_CHARACTERS))
}

fn restorations(reel: &Reel, plan: &Plan, found: &Restorations) -> Vec<String> {
    if found.restored_launches == 0 {
        return Vec::new();
    }
    let size = |error: &ResultError| match error.relative {
        Some(f64::MAX) => "by a value that is finite on one side only".into(),
        Some(relative) => format!("by {relative:.1e} relative"),
        None => format!("at {:#x}", error.address),
    };
    let off =
        |error: &ResultError| format!("{} was off {}", launch_of(reel, plan, error.launch), size(error));
    let mut lines = Vec::new();
    if let Some(wrong) = &found.wrong_result {
        lines.push(format!("wrong result: {}, which is beyond rounding", off(wrong)));
        lines.extend(differing_value(&wrong.value));
    }
    lines.push(format!(
        "restored: the stored results of {} that can vary; {} had given other bytes",
        counted(found.restored_launches, "launch", "launches"),
        units::count(found.restored_differing)
    ));
    lines.extend(found.largest_rounding.iter().map(|largest| format!("largest rounding: {}", off(largest))));
    lines.extend(found.unjudged_result.iter().map(|first| {
        format!(
            "not judged: {}, which a clock, the order of atomics or later kernels of its graph can explain",
            off(first)
        )
    }));
    lines
}

fn differing_value(
    DifferingValue { tensor, element, dtype, expected, actual }: &DifferingValue,
) -> Vec<String> {
    let index =
        element.as_ref().filter(|index| !index.is_empty()).map(|index| format!(", element {index:?}"));
    let place = tensor.as_ref().map(|tensor| format!("where: {tensor}{}", index.unwrap_or_default()));
    let is_tensors_type = tensor.as_ref().is_some_and(|tensor| tensor.dtype == *dtype);
    let value = match (expected, actual, dtype) {
        (Some(expected), Some(actual), Some(dtype)) => {
            let read_as = if is_tensors_type { String::new() } else { format!(", read as {dtype}") };
            Some(format!("value: expected {expected}, and got {actual}{read_as}"))
        }
        _ if element.is_none() && tensor.as_ref().is_some_and(|tensor| tensor.dtype.is_some()) => Some(
            "value: the file has only a hash of it; capture with --keep-outputs to see which element".into(),
        ),
        _ => None,
    };
    place.into_iter().chain(value).collect()
}

fn error(LargestError { check, offset, element, absolute, relative }: LargestError) -> String {
    let size = match absolute {
        f64::MAX => "a value is finite on one side only".to_owned(),
        _ => format!("{absolute:.3e}, or {relative:.3e} relative"),
    };
    format!("largest error: {size}, in check {check} at offset {offset}, read as {element}")
}

/// The least, the median and the most.
fn spread(times: &[u64]) -> Option<[u64; 3]> {
    let mut times = times.to_vec();
    times.sort_unstable();
    Some([*times.first()?, times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]), *times.last()?])
}

/// The line on how long a timed replay took.
pub fn times(report: &Report) -> Option<String> {
    let [least, median, most] = spread(&report.times_ns)?;
    let beside = |(what, time): (&str, Option<u64>)| {
        time.map(|other_ns| {
            format!("; {:.2} times the {} {what}", median as f64 / other_ns as f64, units::duration(other_ns))
        })
    };
    let others = [
        ("of the recorded code", spread(&report.baseline_ns).map(|[_, median, _]| median)),
        ("in the recording", report.recorded_ns),
    ];
    let [least, median, most] = [least, median, most].map(units::duration);
    let others = String::from_iter(others.into_iter().filter_map(beside));
    let runs = counted(report.times_ns.len() as u64, "run", "runs");
    Some(format!("time: {median}, the median of {runs} from {least} to {most}{others}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(
            [&[][..], &[30, 2], &[9, 1, 4]].map(super::spread),
            [None, Some([2, 16, 30]), Some([1, 4, 9])]
        );
    }
}
