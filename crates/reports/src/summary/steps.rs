//! The step: how long it takes, where its time goes, and which ones were slow.

use gpureel_analysis::{
    Inefficiency, RankSteps, SlowStep, StepOwner, StepPart, StepTime, Steps, Summary, names,
};

use super::advice::{host_meanwhile, work_in_words};
use super::{NAME_WIDTH, name_in_words};
use crate::page::{Fit, Page};
use crate::table::{Column, Table};
use crate::text;
use crate::units::{count, counted, duration, real, share};

/// Fewer steps have no quartiles worth giving.
const STEPS_FOR_QUARTILES: u64 = 8;

fn owner_name(owner: StepOwner) -> String {
    format!("{} on GPU {}", text::process_name(owner.process, owner.pid, owner.rank), owner.device)
}

fn part_name(part: StepPart) -> &'static str {
    match part {
        StepPart::Compute => "compute",
        StepPart::ExposedCommunication => "exposed communication",
        StepPart::ExposedCopy => "exposed copies",
        StepPart::Idle => "idle",
    }
}

fn spread(steps: &RankSteps) -> String {
    if steps.count == 1 {
        return "only one follows the warm-up".into();
    }
    let [min, lower, upper, max] =
        [steps.min_ns, steps.lower_quartile_ns, steps.upper_quartile_ns, steps.max_ns].map(duration);
    let middle = format!(", with the middle half from {lower} to {upper}");
    let middle = if steps.count >= STEPS_FOR_QUARTILES { &middle } else { "" };
    format!("the median of {}, from {min} to {max}{middle}", count(steps.count))
}

/// The step and where it goes: in sentences, or with several ranks in a row for each.
pub fn headline(page: &mut Page, steps: &Steps) {
    let busiest = &steps.busiest;
    let is_alone = steps.by_rank.len() == 1;
    let whose =
        if is_alone { String::new() } else { format!(" in {}, the busiest", owner_name(busiest.owner)) };
    page.sentence("", &format!("A step takes {}{whose}: {}.", duration(busiest.median_ns), spread(busiest)));
    let source = match &busiest.range {
        Some(range) => format!("Steps are the ranges `{}`", name_in_words(range)),
        None => "Steps were found from the launches".into(),
    };
    let work = counted(
        busiest.total.work.div_ceil(busiest.count),
        "kernel, copy or fill",
        "kernels, copies and fills",
    );
    page.sentence("", &format!("{source}, and have {work} on average."));
    if !is_alone {
        return ranks(page, steps);
    }
    let total = busiest.total;
    let parts = total.parts().into_iter().filter(|&(_, ns)| ns > 0).map(|(part, ns)| {
        format!("{} {} ({})", part_name(part), duration(ns / busiest.count), share(ns, total.duration_ns))
    });
    let mean = duration(total.duration_ns / busiest.count);
    page.sentence("", &format!("The mean is {mean}: {}.", Vec::from_iter(parts).join(", ")));
}

fn ranks(page: &mut Page, steps: &Steps) {
    let [median, number, min, max, slow] = ["Median", "Steps", "Min", "Max", "Slow"].map(Column::right);
    let [compute, communication, copy, idle] =
        ["Compute", "Exposed comm", "Exposed copy", "Idle"].map(Column::right);
    let mut table = Table::new([
        median,
        number,
        min.optional(),
        max.optional(),
        slow.optional(),
        compute,
        communication,
        copy.optional(),
        idle,
        Column::left("Rank"),
    ]);
    for rank in steps.by_rank.iter().take(page.top) {
        let [median, min, max] = [rank.median_ns, rank.min_ns, rank.max_ns].map(duration);
        let [compute, communication, copy, idle] =
            rank.total.parts().map(|(_, ns)| share(ns, rank.total.duration_ns));
        let [number, slow] = [rank.count, rank.slow_steps].map(count);
        table.row([
            median,
            number,
            min,
            max,
            slow,
            compute,
            communication,
            copy,
            idle,
            owner_name(rank.owner),
        ]);
    }
    page.table(table, Fit::Text);
    page.more(steps.by_rank.len());
}

fn what_was_different(page: &Page, step: &SlowStep) -> String {
    let grew = if step.grew == StepPart::Idle { "idle time" } else { part_name(step.grew) };
    let mut differences = vec![format!("{} more {grew}", duration(step.grew_by_ns))];
    if step.extra_work > 0 {
        differences.push(counted(
            step.extra_work,
            "more kernel, copy or fill",
            "more kernels, copies and fills",
        ));
    }
    if let Some(kernel) = &step.kernel {
        let name = names::shorten(&text::plain(&kernel.name), NAME_WIDTH);
        differences.push(format!("{} more in {name}", duration(kernel.grew_by_ns)));
    }
    if let Some(gap) = &step.gap {
        let next = work_in_words(page, &gap.location);
        let host = host_meanwhile(gap.during.as_deref());
        differences.push(format!("a gap of {} before {next}{host}", duration(gap.length_ns)));
    }
    differences.join("; ")
}

/// A sentence for each of the slowest steps of any rank, up to `most`.
pub fn slow_steps(page: &Page, steps: &Steps, most: usize) -> Vec<String> {
    let slow = steps.by_rank.iter().flat_map(|rank| rank.slowest.iter().map(move |step| (rank, step)));
    let mut slow = Vec::from_iter(slow);
    slow.sort_by_key(|(rank, step)| std::cmp::Reverse(step.duration_ns.saturating_sub(rank.median_ns)));
    let sentences = slow.into_iter().take(most).map(|(rank, step)| {
        let name =
            step.name.as_deref().filter(|name| name.contains(|character: char| character.is_ascii_digit()));
        let name = name.map_or_else(|| format!("step {}", count(step.step)), name_in_words);
        let whose =
            if steps.by_rank.len() > 1 { format!(" of {}", owner_name(rank.owner)) } else { String::new() };
        let among =
            if rank.slow_steps > 1 { format!(" (one of {})", count(rank.slow_steps)) } else { String::new() };
        let [start, length] = [step.start_ns, step.duration_ns].map(duration);
        format!(
            "Slow{among}: {name}{whose}, {start} in, took {length}. It had {}.",
            what_was_different(page, step)
        )
    });
    sentences.collect()
}

/// What lies outside the steps, unless that is less than one of them and no warm-up.
pub fn start_up(page: &Page, summary: &Summary, steps: &Steps) -> Option<String> {
    let RankSteps { startup_ns, warmup_steps, after_ns, median_ns, .. } = steps.busiest;
    let lost = summary.advice.iter().find(|advice| advice.fault == Inefficiency::OutsideSteps);
    let mut sentences = Vec::new();
    if warmup_steps > 0 {
        let warmup = counted(warmup_steps, "warm-up step", "warm-up steps");
        sentences.push(format!("Start-up took {}, with {warmup}.", duration(startup_ns)));
    } else if startup_ns > median_ns {
        sentences.push(format!("Start-up took {}.", duration(startup_ns)));
    }
    if after_ns > median_ns {
        sentences.push(format!("Work went on for {} after the last step.", duration(after_ns)));
    }
    if let Some(lost) = lost
        && let Some(place) = lost.places.first()
    {
        let [all, most] = [lost.time_ns, place.time_ns].map(duration);
        let part = share(lost.time_ns, lost.of_ns);
        let work = work_in_words(page, &place.location);
        let host = host_meanwhile(place.during.as_deref());
        let whole = if summary.by_device.len() > 1 { "the GPUs' spans, summed" } else { "the span" };
        sentences.push(format!("Outside the steps, nothing was computed for {all} ({part} of {whole})."));
        sentences.push(format!("The most, {most}, was at {work}{host}."));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// All that is said of the steps, but for their table.
pub fn section(page: &mut Page, summary: &Summary) {
    let Some(steps) = &summary.steps else { return };
    page.blank();
    headline(page, steps);
    let mut notes = slow_steps(page, steps, page.top);
    notes.extend(start_up(page, summary, steps));
    if steps.by_rank.len() > 1 && !notes.is_empty() {
        page.blank();
    }
    for note in notes {
        page.sentence("", &note);
    }
}

/// The kernels of the steady state, for one step. Their shares are of its duration.
pub fn kernels(page: &mut Page, steps: &Steps) {
    let [part, time, calls, mean] = ["Share", "A step", "Calls", "Mean"].map(Column::right);
    let mut table = Table::new([part, time, calls, mean, Column::left("Kernel")]);
    let RankSteps { count: steps_count, total, .. } = steps.busiest;
    for kernel in steps.by_kernel.iter().take(page.top) {
        table.row([
            share(kernel.total_ns, total.duration_ns),
            duration(kernel.total_ns / steps_count),
            real(kernel.calls as f64 / steps_count as f64),
            duration(kernel.total_ns / kernel.calls),
            kernel.name.clone(),
        ]);
    }
    page.table(table, Fit::Kernel);
}

/// A row for each step.
pub fn table(page: &mut Page, summary: &Summary) {
    let [number, start, length, work] = ["Step", "Start", "Duration", "Work"].map(Column::right);
    let [compute, communication, copy, idle] =
        ["Compute", "Exposed comm", "Exposed copy", "Idle"].map(Column::right);
    let mut table = Table::new([
        number,
        start.optional(),
        length,
        compute,
        communication.optional(),
        copy.optional(),
        idle,
        work.optional(),
        Column::left("Which"),
    ]);
    let ranks = summary.steps.as_ref().map_or(&[][..], |steps| &steps.by_rank);
    for row in summary.by_step.iter().take(page.top) {
        let StepTime { duration_ns, work, .. } = row.time;
        let [compute, communication, copy, idle] = row.time.parts().map(|(_, ns)| duration(ns));
        let which = [
            (ranks.len() > 1).then(|| owner_name(row.owner)),
            row.name.clone(),
            row.warmup.then(|| "warm-up".into()),
            row.slow.then(|| "slow".into()),
        ];
        let which = Vec::from_iter(which.into_iter().flatten()).join(", ");
        let [start, length] = [row.start_ns, duration_ns].map(duration);
        table.row([count(row.step), start, length, compute, communication, copy, idle, count(work), which]);
    }
    page.table(table, Fit::Text);
    page.more(summary.by_step.len());
    let all_steps: u64 = ranks.iter().map(|rank| rank.count + rank.warmup_steps).sum();
    if all_steps > summary.by_step.len() as u64 {
        let [listed, all] = [summary.by_step.len() as u64, all_steps].map(count);
        page.sentence(
            "",
            &format!("Only the first {listed} of {all} steps have a row; --from chooses others."),
        );
    }
}
