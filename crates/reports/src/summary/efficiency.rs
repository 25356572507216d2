//! The tables of operators' efficiency, and of collectives.

use gpureel_analysis::{EfficiencyRow, Summary};

use super::tables::{without_empty_ending, work_ns};
use crate::page::{Fit, Page};
use crate::table::{Column, Table};
use crate::units::{self, count, duration, real, share};

fn or_dash<T>(value: Option<T>, spell: impl FnOnce(T) -> String) -> String {
    value.map_or("-".into(), spell)
}

fn bandwidth(bytes_per_second: Option<f64>) -> String {
    or_dash(bytes_per_second, |rate| units::bandwidth(rate as u64))
}

/// Its share of whichever peak it is nearer to.
fn of_peak(row: &EfficiencyRow) -> String {
    let part = |rate: Option<f64>, peak: Option<f64>| Some(100.0 * rate? / peak?);
    let compute = part(row.flops_per_second, row.peak_flops_per_second);
    let memory = part(row.bytes_per_second, row.peak_bytes_per_second);
    match (compute, memory) {
        (Some(compute), _) if Some(compute) >= memory => format!("{compute:.0}% compute"),
        (_, Some(memory)) if compute.is_some() || row.flops.is_none() => format!("{memory:.0}%  memory"),
        _ => "-".into(),
    }
}

pub fn operators(page: &mut Page, summary: &Summary) {
    let [part, calls, mean, flops, bytes, peak] =
        ["Share", "Calls", "Mean", "TFLOP/s", "Bandwidth", "Of peak"].map(Column::right);
    let mut table = Table::new([part, calls.optional(), mean, flops, bytes, peak, Column::left("Operator")]);
    for row in summary.by_efficiency.iter().take(page.top) {
        let words = [
            Some(row.name.clone()),
            row.dtype.map(|it| it.label().into()),
            without_empty_ending(&row.shapes),
        ];
        table.row([
            share(row.total_ns, work_ns(summary)),
            count(row.calls),
            duration(row.total_ns / row.calls),
            or_dash(row.flops_per_second, |rate| real(rate / 1e12)),
            bandwidth(row.bytes_per_second),
            of_peak(row),
            Vec::from_iter(words.into_iter().flatten()).join(" "),
        ]);
    }
    page.table(table, Fit::Text);
    page.more(summary.by_efficiency.len());
    let rated_ns = summary.by_efficiency.iter().fold(0u64, |sum, row| sum.saturating_add(row.total_ns));
    if rated_ns < work_ns(summary) {
        let rated = share(rated_ns, work_ns(summary));
        page.sentence(
            "",
            &format!("These are {rated} of the work's time. The FLOPs and bytes of the rest are not known."),
        );
    }
}

pub fn collectives(page: &mut Page, summary: &Summary) {
    let [part, calls, mean, size, ranks, bus] =
        ["Share", "Calls", "Mean", "Size", "Ranks", "Bus bandwidth"].map(Column::right);
    let mut table = Table::new([part, calls, mean, size, ranks, bus, Column::left("Collective")]);
    for row in summary.by_collective.iter().take(page.top) {
        let words = [
            Some(row.name.clone()),
            row.dtype.map(|it| it.label().into()),
            row.group.as_ref().map(|it| format!("in group {it}")),
        ];
        table.row([
            share(row.total_ns, summary.communication_time_ns),
            count(row.calls),
            duration(row.total_ns / row.calls),
            or_dash(row.bytes, units::bytes),
            or_dash(row.ranks, |ranks| count(ranks) + if row.ranks_assumed { "?" } else { "" }),
            bandwidth(row.bus_bytes_per_second),
            Vec::from_iter(words.into_iter().flatten()).join(" "),
        ]);
    }
    page.table(table, Fit::Text);
    page.more(summary.by_collective.len());
    let listed_ns = summary.by_collective.iter().fold(0u64, |sum, row| sum.saturating_add(row.total_ns));
    if listed_ns < summary.communication_time_ns {
        let listed = share(listed_ns, summary.communication_time_ns);
        page.sentence(
            "",
            &format!(
                "These are {listed} of the communication kernels' time. The rest are in no known collective."
            ),
        );
    }
    if summary.by_collective.iter().any(|row| row.ranks_assumed) {
        page.sentence(
            "",
            "Where the ranks have a ?, the file does not name the group, and the whole job is assumed.",
        );
    }
}
