// What changed between two traces.

import { type Change, type Diff, exactly, type Kind } from "../data";
import { choice, div, fill, note, span } from "../dom";
import { caveat, lacks } from "../header";
import { change, count, counted, duration } from "../numbers";
import type { Session } from "../session";
import { type Column, named, numeric, table } from "./table";

const LISTS = [
  ["Kernels", "by_kernel", "kernel"],
  ["Copies", "by_memcpy", "copy"],
  ["Ranges", "by_range", "range"],
  ["Calls", "by_call", "call"],
] as const;
const TOTALS: Record<string, string | undefined> = { kernel_time_ns: "Kernel time", span_ns: "Span", idle_ns: "Idle" };

const trend = (row: Change, text: string) =>
  span(row.change_ns > 0 ? "slower" : row.change_ns < 0 ? "faster" : "", text);

function proportion(row: Change): string {
  if (row.trend === "appeared" || row.trend === "gone") return row.trend;
  const percent = (100 * row.change_ns) / row.before_ns;
  return row.before_ns ? `${percent < 0 ? "−" : "+"}${Math.abs(percent).toFixed(1)}%` : "–";
}

function step({ steps }: Diff["changes"]): HTMLElement | null {
  if (!steps) return null;
  const { median, interval_ns: interval } = steps;
  const certainty = interval
    ? `, with a 95% interval from ${interval.map(change).join(" to ")}`
    : ", from too few steps to tell that from noise";
  return div(
    "tools",
    span(
      "",
      `The median step went from ${duration(median.before_ns)} to ${duration(median.after_ns)}: `,
      trend(median, change(median.change_ns)),
      `${certainty}.`,
    ),
  );
}

/** Totals mislead when the two traces hold different numbers of iterations. */
function unlike({ iterations }: Diff["changes"]): HTMLElement | null {
  if (!iterations) return null;
  const figures = iterations.totals.flatMap((row) => {
    const title = TOTALS[row.name]?.toLowerCase();
    return title ? [`${title} ${duration(row.before_ns)} → ${duration(row.after_ns)} (${proportion(row)})`] : [];
  });
  const counts = `${count(iterations.before)} iterations before, and ${count(iterations.after)} after`;
  return caveat("Unlike totals:", `${counts}. For each: ${figures.join(", ")}.`);
}

export function diff(session: Session, { changes, short_names, left_out }: Diff): HTMLElement {
  const short = new Map(changes.by_kernel.map((row, at) => [row, short_names[at]]));
  const name = (row: Change) => short.get(row) ?? row.name;
  const columns = (kind: Kind): Column<Change>[] => [
    named(
      "Name",
      (row) => [name(row), kind, row.name],
      (row) => session.set({ search: exactly(row.name) }),
    ),
    numeric("Before", (row) => row.before_ns, duration),
    numeric("After", (row) => row.after_ns, duration),
    { name: "Change", key: (row) => Math.abs(row.change_ns), cell: (row) => trend(row, change(row.change_ns)) },
    { name: "By", key: (row) => row.change_ns / (row.before_ns || 1), cell: (row) => trend(row, proportion(row)) },
    {
      name: "Calls",
      key: (row) => row.after_calls ?? 0,
      cell: (row) => [...new Set([row.before_calls, row.after_calls])].map((it) => count(it ?? 0)).join(" → "),
    },
  ];
  const holder = div("");
  const list = (chosen: number) => {
    const [, key, kind] = LISTS[chosen];
    return fill(
      holder,
      changes[key].length > 0
        ? table(session, "diff", columns(kind), changes[key], "Change")
        : note("Neither trace has any."),
    );
  };
  const totals = changes.totals
    .filter((row) => TOTALS[row.name])
    .map((row) =>
      span(
        "",
        span("quiet", `${TOTALS[row.name]} `),
        `${duration(row.before_ns)} → ${duration(row.after_ns)} `,
        trend(row, proportion(row)),
      ),
    );
  return div(
    "",
    ...lacks(changes.before, "Before: "),
    ...lacks(changes.after, "After: "),
    step(changes),
    unlike(changes),
    div(
      "tools",
      choice(
        LISTS.map(([title]) => title),
        0,
        list,
      ),
      ...totals,
    ),
    list(0),
    left_out > 0 && note(`Left out: ${counted(left_out, "smaller change")}. gpureel diff --json lists all.`),
  );
}
