// Every kernel, with a histogram of its durations.

import { tinted } from "../colours";
import { exactly, type Kernel } from "../data";
import { div, note, span, titled } from "../dom";
import { count, counted, duration, share } from "../numbers";
import type { Session } from "../session";
import { named, numeric, table } from "./table";

/** The axis is logarithmic, and at least this many doublings wide, so that a steady kernel looks steady. */
const LEAST_OCTAVES = 2;

function histogram({ histogram: bins, short, kind }: Kernel): HTMLElement {
  const [low, high] = [bins[0][0], bins[bins.length - 1][1]].map((ns) => Math.log2(ns + 1));
  const octaves = Math.max(high - low, LEAST_OCTAVES);
  const across = (ns: number) => (100 * (Math.log2(ns + 1) - (low + high - octaves) / 2)) / octaves;
  const most = Math.max(...bins.map((bin) => bin[2]));
  const bars = bins.map(([from, to, calls]) => {
    const bar = titled(`${duration(from)} to ${duration(to)}: ${counted(calls, "call")}`, span(""));
    const [left, width, height] = [across(from), across(to) - across(from), 12 + (88 * calls) / most].map(
      (it) => `${it}%`,
    );
    Object.assign(bar.style, { left, width, height });
    return bar;
  });
  return tinted(div("histogram", ...bars), short, kind);
}

export function kernels(session: Session): HTMLElement {
  const { kernels: rows, kernel_time_ns: whole } = session.source.overview;
  if (rows.length === 0) return note("There are no kernels.");
  const find = (row: Kernel) => {
    const isShared = rows.some((other) => other !== row && other.short === row.short);
    session.set({ search: exactly(isShared ? row.name : row.short) });
    session.go(row.longest);
  };
  return table<Kernel>(
    session,
    "kernels",
    [
      named("Kernel", (row) => [row.short, row.kind, row.name], find),
      numeric(
        "Share",
        (row) => row.total_ns,
        (ns) => share(ns, whole),
      ),
      numeric("Total", (row) => row.total_ns, duration),
      numeric("Calls", (row) => row.calls, count),
      numeric("Mean", (row) => Math.floor(row.total_ns / row.calls), duration),
      numeric("Min", (row) => row.min_ns, duration),
      { name: "Durations", cell: histogram, className: "middle" },
      numeric("Max", (row) => row.max_ns, duration),
    ],
    rows,
    "Total",
  );
}
