//! A summary's tables.

use gpureel_analysis::{Activity, CounterRow, RangeRow, Summary, Timing, Traffic};

use super::{By, efficiency, steps, tensors};
use crate::page::{Fit, Page};
use crate::table::{Column, Table};
use crate::text;
use crate::units::{self, count, duration, share};

type WriteTable = fn(&mut Page, &Summary);

/// Writes a table, and gives whether it had any rows.
pub fn write(page: &mut Page, summary: &Summary, by: By) -> bool {
    let (rows, write): (usize, WriteTable) = match by {
        By::Step => (summary.by_step.len(), steps::table),
        By::Kernel => (summary.by_kernel.len(), kernels),
        By::Copy => (summary.by_memcpy.len() + summary.by_memset.len(), transfers),
        By::Call => (summary.by_call.len(), calls),
        By::Range => (summary.by_range.len(), |page, summary| ranges(page, summary, |_| true)),
        By::Operator => (summary.by_operator.len(), operators),
        By::Efficiency => (summary.by_efficiency.len(), efficiency::operators),
        By::Collective => (summary.by_collective.len(), efficiency::collectives),
        By::Module => (summary.by_module.len(), modules),
        By::Tensor => (summary.tensor_memory.len(), tensors::tables),
        By::Line => (summary.by_line.len(), lines),
        By::Stream => (summary.by_stream.len(), streams),
        By::Device => (summary.by_device.len(), |page, summary| devices(page, summary, usize::MAX)),
        By::Process => (summary.by_process.len(), processes),
        By::Gap => (summary.by_gap.len(), gaps),
        By::Counter => (summary.by_counter.len(), |page, summary| counters(page, &summary.by_counter)),
    };
    if rows > 0 {
        write(page, summary);
    }
    rows > 0
}

fn activity_table(subject: &'static str) -> Table<9> {
    Table::new([
        Column::right("Busy"),
        Column::right("Busy time"),
        Column::right("Idle time"),
        Column::right("Span").optional(),
        Column::right("Kernels").optional(),
        Column::right("Compute").optional(),
        Column::right("Exposed comm").optional(),
        Column::right("Exposed copy").optional(),
        Column::left(subject),
    ])
}

fn activity_row(Activity { kernels, occupancy: time, split, .. }: Activity, name: String) -> [String; 9] {
    [
        share(time.busy_ns, time.span_ns),
        duration(time.busy_ns),
        duration(time.idle_ns),
        duration(time.span_ns),
        count(kernels),
        duration(split.compute_ns),
        duration(split.exposed_communication_ns),
        duration(split.exposed_copy_ns),
        name,
    ]
}

pub fn devices(page: &mut Page, summary: &Summary, most: usize) {
    let mut table = activity_table("GPU");
    for row in summary.by_device.iter().take(most) {
        let simulated = if row.simulated { " (simulated)" } else { "" };
        table.row(activity_row(row.activity, format!("{}{simulated} {}", row.device, row.name)));
    }
    page.table(table, Fit::Text);
    if summary.by_device.len() > most {
        page.sentence("", &format!("and {} more", count((summary.by_device.len() - most) as u64)));
    }
}

fn processes(page: &mut Page, summary: &Summary) {
    let mut table = activity_table("Process");
    for row in &summary.by_process {
        table.row(activity_row(row.activity, text::process_name(row.process, row.pid, row.rank)));
    }
    page.table(table, Fit::Text);
}

fn streams(page: &mut Page, summary: &Summary) {
    let mut table = Table::new([
        Column::right("Busy"),
        Column::right("Running"),
        Column::right("Queued"),
        Column::right("Waiting"),
        Column::right("Empty"),
        Column::right("Launch latency").optional(),
        Column::right("Max queue").optional(),
        Column::right("Kernels").optional(),
        Column::left("Stream"),
    ]);
    for row in &summary.by_stream {
        let time = row.activity.occupancy;
        let process = text::process_name(row.process, row.pid, row.rank);
        table.row([
            share(time.busy_ns, time.span_ns),
            duration(time.busy_ns),
            duration(row.queued_ns),
            duration(row.waiting_ns),
            duration(row.empty_ns),
            if row.launch_latency.calls == 0 { "-".into() } else { duration(row.launch_latency.mean_ns()) },
            count(row.max_queue_depth.into()),
            count(row.activity.kernels),
            format!("GPU {} stream {}, {process}", row.device, row.stream),
        ]);
    }
    page.table(table, Fit::Text);
}

/// The longest rows, and any that are `kept`, then a line that accounts for the rest.
pub fn timings(
    page: &mut Page,
    subject: &'static str,
    fit: Fit,
    whole_ns: u64,
    rows: impl IntoIterator<Item = (Timing, String)>,
    kept: impl Fn(usize) -> bool,
) {
    let mut table = Table::new([
        Column::right("Share"),
        Column::right("Total"),
        Column::right("Calls"),
        Column::right("Mean"),
        Column::right("Min").optional(),
        Column::right("Max").optional(),
        Column::left(subject),
    ]);
    let mut hidden = 0;
    let mut hidden_ns = 0u64;
    for (index, (timing, name)) in rows.into_iter().enumerate() {
        if index < page.top || kept(index) {
            let [total, mean, min, max] =
                [timing.total_ns, timing.mean_ns(), timing.min_ns, timing.max_ns].map(duration);
            table.row([share(timing.total_ns, whole_ns), total, count(timing.calls), mean, min, max, name]);
        } else {
            hidden += 1;
            hidden_ns = hidden_ns.saturating_add(timing.total_ns);
        }
    }
    page.table(table, fit);
    if hidden == 0 {
        return;
    }
    let rows = count(hidden);
    let time = duration(hidden_ns);
    let share = share(hidden_ns, whole_ns);
    page.sentence("", &format!("and {rows} more, in {time} ({share}); --top 0 shows all"));
}

pub fn work_ns(summary: &Summary) -> u64 {
    summary.kernel_time_ns.saturating_add(summary.memcpy_time_ns).saturating_add(summary.memset_time_ns)
}

pub fn kernels(page: &mut Page, summary: &Summary) {
    let rows = summary.by_kernel.iter().map(|row| (row.timing, row.name.clone()));
    timings(page, "Kernel", Fit::Kernel, summary.kernel_time_ns, rows, |_| false)
}

fn calls(page: &mut Page, summary: &Summary) {
    let rows = summary.by_call.iter().map(|row| match row.failures {
        0 => (row.timing, row.name.clone()),
        failures => (row.timing, format!("{} ({} failed)", row.name, count(failures))),
    });
    // A failure matters however little time it took.
    let has_failed = |index: usize| summary.by_call[index].failures > 0;
    timings(page, "Call on the host", Fit::Text, summary.call_time_ns, rows, has_failed)
}

/// Shapes without the empty ones at their end, which are those of an operator's options. `None` if all are empty.
pub fn without_empty_ending(shapes: &str) -> Option<String> {
    let Some(list) = shapes.strip_suffix(']') else { return Some(shapes.into()) };
    Some(format!("{}]", list.trim_end_matches(", []"))).filter(|shortened| shortened != "[[]]")
}

fn operators(page: &mut Page, summary: &Summary) {
    let rows = summary.by_operator.iter().map(|row| {
        let shapes = row.shapes.as_deref().and_then(without_empty_ending);
        let words = [Some(&row.name), row.dtype.as_ref(), shapes.as_ref()].into_iter().flatten();
        (row.timing, Vec::from_iter(words.map(String::as_str)).join(" "))
    });
    timings(page, "Operator", Fit::Text, work_ns(summary), rows, |_| false)
}

fn modules(page: &mut Page, summary: &Summary) {
    let [part, total, forward, backward, work] =
        ["Share", "Total", "Forward", "Backward", "Work"].map(Column::right);
    let mut table = Table::new([part, total, forward, backward, work.optional(), Column::left("Module")]);
    for row in summary.by_module.iter().take(page.top) {
        let total_ns = row.timing.total_ns;
        let [total, forward, backward] =
            [total_ns, total_ns.saturating_sub(row.backward_ns), row.backward_ns].map(duration);
        table.row([
            share(total_ns, work_ns(summary)),
            total,
            forward,
            backward,
            count(row.timing.calls),
            row.name.clone(),
        ]);
    }
    page.table(table, Fit::Text);
    page.more(summary.by_module.len());
}

fn lines(page: &mut Page, summary: &Summary) {
    let rows = Vec::from_iter(summary.by_line.iter().map(|row| (row.timing, page.location(&row.location))));
    timings(page, "Source line, and its longest work", Fit::Location, work_ns(summary), rows, |_| false)
}

/// The program's own ranges. Operators would outnumber them, and have a table of their own.
pub fn own_ranges(page: &mut Page, summary: &Summary) {
    let is_own = |row: &RangeRow| summary.by_operator.is_empty() || row.kind != "operator";
    if summary.by_range.iter().any(is_own) {
        ranges(page, summary, is_own);
    }
}

fn ranges(page: &mut Page, summary: &Summary, is_wanted: impl Fn(&RangeRow) -> bool) {
    let rows = Vec::from_iter(summary.by_range.iter().filter(|row| is_wanted(row)));
    let mut table = Table::new([
        Column::right("Share"),
        Column::right("GPU time"),
        Column::right("Count"),
        Column::right("Host time"),
        Column::right("Own").optional(),
        Column::right("GPU span").optional(),
        Column::right("Work").optional(),
        Column::left("Range"),
    ]);
    for row in rows.iter().take(page.top) {
        let [gpu, host, own, span] =
            [row.gpu_ns, row.host_ns, row.self_gpu_ns, row.gpu_span_ns].map(duration);
        let part = share(row.gpu_ns, work_ns(summary));
        table.row([part, gpu, count(row.occurrences), host, own, span, count(row.work), row.name.clone()]);
    }
    page.table(table, Fit::Text);
    page.more(rows.len());
}

fn transfers(page: &mut Page, summary: &Summary) {
    let mut table = Table::new([
        Column::right("Total"),
        Column::right("Calls"),
        Column::right("Bytes"),
        Column::right("Bandwidth"),
        Column::right("Mean size").optional(),
        Column::left("Copy or fill"),
    ]);
    let mut add = |traffic: Traffic, what: String| {
        table.row([
            duration(traffic.timing.total_ns),
            count(traffic.timing.calls),
            units::bytes(traffic.bytes),
            traffic.bytes_per_second.map_or("-".into(), units::bandwidth),
            units::bytes(traffic.bytes / traffic.timing.calls),
            what,
        ]);
    };
    for row in &summary.by_memcpy {
        add(row.traffic, row.direction.describe(row.from, row.to));
    }
    for row in &summary.by_memset {
        add(row.traffic, format!("fill ({})", row.memory));
    }
    page.table(table, Fit::Text);
}

fn gaps(page: &mut Page, summary: &Summary) {
    let idle_ns = summary.by_cause.iter().fold(0u64, |sum, row| sum.saturating_add(row.timing.total_ns));
    let columns = ["Share", "Idle", "Gaps"].map(Column::right);
    let cells = |ns, gaps| [share(ns, idle_ns), duration(ns), count(gaps)];

    let mut table = Table::new([columns[0], columns[1], columns[2], Column::left("Length of gap")]);
    for bin in summary.gap_bins.iter().filter(|bin| bin.gaps > 0) {
        let edge = |ns| duration(ns).replace(".00", "").replace(".0", "");
        let length = match bin.to_ns {
            Some(to) if bin.from_ns == 0 => format!("under {}", edge(to)),
            Some(to) => format!("{} to {}", edge(bin.from_ns), edge(to)),
            None => format!("{} and over", edge(bin.from_ns)),
        };
        let [part, idle, gaps] = cells(bin.total_ns, bin.gaps);
        table.row([part, idle, gaps, length]);
    }
    page.table(table, Fit::Text);

    let mut table =
        Table::new([columns[0], columns[1], columns[2], Column::left("Cause"), Column::left("Before")]);
    let causes = summary.by_cause.iter().map(|row| (row.timing, row.cause, "(all)".into()));
    let sites = summary
        .by_gap
        .iter()
        .take(page.top)
        .map(|site| (site.timing, site.cause, page.location(&site.location)));
    for (timing, cause, place) in causes.chain(sites) {
        let [part, idle, gaps] = cells(timing.total_ns, timing.calls);
        table.row([part, idle, gaps, text::variant_in_words(cause), place]);
    }
    page.table(table, Fit::Location);
    page.more(summary.by_gap.len());
}

pub fn ranks(page: &mut Page, summary: &Summary) {
    let Some(ranks) = &summary.ranks else { return };
    let [collectives, waited, last, delayed] =
        ["In collectives", "Waited", "Last", "Held others"].map(Column::right);
    let mut table = Table::new([collectives, waited, last, delayed, Column::left("Rank")]);
    let mut rows = ranks.by_rank.clone();
    rows.sort_by_key(|row| std::cmp::Reverse(row.delayed_ns));
    for row in rows.iter().take(page.top) {
        let [time, waited, delayed] = [row.collective_time_ns, row.waited_ns, row.delayed_ns].map(duration);
        table.row([
            time,
            waited,
            count(row.arrived_last),
            delayed,
            text::process_name(row.process, row.pid, row.rank),
        ]);
    }
    page.table(table, Fit::Text);
    page.more(rows.len());
}

/// `--top` counts kernels here.
pub fn counters(page: &mut Page, rows: &[CounterRow]) {
    let [mean, min, max, launches] = ["Mean", "Min", "Max", "Launches"].map(Column::right);
    let mut table = Table::new([
        mean,
        min.optional(),
        max.optional(),
        launches,
        Column::left("Counter"),
        Column::left("Kernel"),
    ]);
    let kernels = || rows.chunk_by(|a, b| a.kernel == b.kernel);
    for (index, row) in kernels().take(page.top).flat_map(|rows| rows.iter().enumerate()) {
        let [mean, min, max] = [row.mean, row.min, row.max].map(units::real);
        let kernel = if index == 0 { row.kernel.clone() } else { String::new() };
        table.row([mean, min, max, count(row.launches), row.name.clone(), kernel]);
    }
    page.table(table, Fit::Kernel);
    page.more(kernels().count());
    if rows.iter().any(|row| row.by_instrumentation) {
        page.blank();
        page.sentence("", "Counted by instrumentation, not by the hardware.");
    }
}
