//! What several files add up to.

use gpureel_analysis::{Coverage, LossByCause, Totals};

use crate::page::{Fit, Layout, Page};
use crate::summary::tables::timings;
use crate::table::{Column, Table};
use crate::units::{count, counted, duration, share};

/// The kernels of all the files, and a row for each file.
pub fn report(layout: Layout, totals: &Totals) -> String {
    let mut page = Page::new(layout);
    let incomplete = totals.by_file.iter().filter(|file| !file.complete);
    let lost = totals.lost_events.filter(|&lost| lost > 0);
    page.caveats(&Coverage {
        complete: totals.complete,
        incomplete_because: incomplete.map(|row| row.file.clone()).collect(),
        lost_events: totals.lost_events,
        losses: Vec::from_iter(lost.map(|events| LossByCause { cause: "in all files".into(), events })),
        earlier_events: totals.earlier_events,
        host_only: totals.host_only,
        dropped_calls: totals.dropped_calls,
        cut: totals.cut,
        windowed: totals.windowed,
        instrumented: totals.instrumented,
        simulated: totals.simulated,
        partial_job: None,
    });
    let files = counted(totals.by_file.len() as u64, "file", "files");
    let kernels = counted(totals.kernels, "kernel", "kernels");
    let time = duration(totals.kernel_time_ns);
    let busy = share(totals.busy_ns, totals.span_ns);
    page.sentence("", &format!("{files}: {kernels} in {time}, and busy for {busy} of their spans."));
    if totals.by_file.is_empty() {
        return page.finish();
    }
    let kernels = totals.by_kernel.iter().map(|row| (row.timing, row.name.clone()));
    timings(&mut page, "Kernel", Fit::Kernel, totals.kernel_time_ns, kernels, |_| false);

    let mut table = Table::new([
        Column::right("Busy"),
        Column::right("Busy time"),
        Column::right("Kernels"),
        Column::right("Ranks"),
        Column::left("Host").optional(),
        Column::left("File"),
    ]);
    for row in totals.by_file.iter().take(page.top) {
        let ranks = Vec::from_iter(row.ranks.iter().map(u32::to_string)).join(",");
        table.row([
            share(row.busy_ns, row.span_ns),
            duration(row.busy_ns),
            count(row.kernels),
            ranks,
            row.host.clone(),
            row.file.clone(),
        ]);
    }
    page.table(table, Fit::Text);
    page.more(totals.by_file.len());
    page.finish()
}
