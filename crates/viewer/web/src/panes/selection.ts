// The statistics of the selected span.

import { exactly, isWork, type Interval, type Kind, type Statistics } from "../data";
import { choice, div, element, fill, note, span } from "../dom";
import { count, counted, duration, instant, share } from "../numbers";
import type { Session } from "../session";
import { named, numeric, table } from "./table";

type Row = Statistics["names"][number];

const LISTS: [string, (kind: Kind) => boolean][] = [
  ["GPU work", isWork],
  ["Calls", (kind) => kind === "call" || kind === "wait"],
  ["Ranges", (kind) => kind === "range"],
];

function show(
  session: Session,
  [from, to]: Interval,
  { busy_ns, span_ns, merged, kinds, names }: Statistics,
): HTMLElement {
  const holder = div("");
  const columns = [
    named<Row>(
      "Name",
      ([name, kind]) => [name, kind],
      ([name]) => session.set({ search: exactly(name) }),
    ),
    numeric<Row>(
      "Of span",
      (row) => row[3],
      (ns) => share(ns, to - from),
    ),
    numeric<Row>("Total", (row) => row[3], duration),
    numeric<Row>("Count", (row) => row[2], count),
    numeric<Row>("Mean", (row) => row[3] / row[2], duration),
  ];
  const list = (chosen: number) => {
    const rows = names.filter((row) => LISTS[chosen][1](row[1]));
    return fill(
      holder,
      rows.length > 0 ? table(session, "selection", columns, rows, "Total") : note("There is none in this span."),
    );
  };
  const work = kinds.filter(([kind]) => isWork(kind));
  const parts = work.map(
    ([kind, events, ns]) => `${counted(events, kind, kind === "copy" ? "copies" : undefined)} in ${duration(ns)}`,
  );
  const busy = `busy for ${merged > 0 ? "about " : ""}${duration(busy_ns)} (${share(busy_ns, span_ns)} of the ${duration(span_ns)} from the first work to the last)`;
  const sentence = span(
    "",
    element("b", "", duration(to - from)),
    ` from ${instant(from)}: ${[busy, ...parts].join(", ")}.`,
  );
  const caveat = merged > 0 && note(`${counted(merged, "merged event")} cannot be counted by name.`);
  return div(
    "",
    div(
      "tools",
      choice(
        LISTS.map(([name]) => name),
        0,
        list,
      ),
      sentence,
    ),
    caveat,
    list(0),
  );
}

export function selection(session: Session): HTMLElement {
  const holder = div("");
  let isAsking = false;
  // A drag changes the span faster than a large trace can be summed, so only the latest is asked about.
  const ask = async () => {
    const chosen = session.state.span;
    if (!chosen) fill(holder, note("Drag along the ruler, or hold Shift and drag, to see where a span's time went."));
    if (!chosen || isAsking) return;
    isAsking = true;
    const statistics = await session.source.statistics(chosen).finally(() => (isAsking = false));
    if (chosen === session.state.span) fill(holder, show(session, chosen, statistics));
    else await ask();
  };
  session.on(["span"], () => void ask());
  return holder;
}
