// What to change. Each place leads to its most costly occurrence.

import { exactly, type Occurrences, type Overview, ownerName } from "../data";
import { button, div, element, note, span, titled } from "../dom";
import { count, counted, duration, share } from "../numbers";
import type { Session } from "../session";

const PLACES = 3;

function where(place: Occurrences, kernels: Overview["kernels"]): string {
  const file = place.file && (place.line ? `${place.file}:${place.line}` : place.file);
  const within = place.function ?? place.range;
  const name = kernels.find((it) => it.name === place.name)?.short ?? place.name;
  return (
    [[file, within && `in ${within}`].filter(Boolean).join(" "), name].filter(Boolean).join(": ") || "an unknown place"
  );
}

/** Shows a place's most costly occurrence, and selects the work or the call that it is about. */
async function visit(session: Session, { name, worst_at_ns: at, worst_ns: length }: Occurrences) {
  const before = { start: Math.max(0, at - 1), row: 2 ** 32 - 1, index: 0 };
  const hit = name ? (await session.source.search(exactly(name), before, "forward")).hit : null;
  // Past the last of that name, a search begins again from the first.
  if (!hit || hit.start < at) return session.point(at, length);
  session.go(hit);
  session.set({ mark: at, view: session.around([at, Math.max(at + length, hit.start + hit.duration)], 3) });
}

function straggler(session: Session): HTMLElement | null {
  const { ranks } = session.source.overview;
  const row = ranks?.by_rank.find((it) => it.process === ranks.straggler);
  if (!ranks || !row) return null;
  const link = button("link place", () => session.set({ tab: "ranks" }), "Each rank's figures");
  const how = ` It arrived last at ${count(row.arrived_last)} of ${counted(ranks.collectives, "collective")}.`;
  const cost = div("cost", element("b", "", duration(row.delayed_ns)), span("quiet", "of delay"));
  return div("finding", cost, div("", element("strong", "", `The straggler is ${ownerName(row)}.`), how, link));
}

export function advice(session: Session): HTMLElement {
  const { overview } = session.source;
  const link = (place: Occurrences) =>
    titled(
      "Go to the most costly occurrence",
      button(
        "link place",
        () => void visit(session, place),
        span("quiet", `${duration(place.time_ns)} · ${counted(place.count, "time")}`),
        where(place, overview.kernels),
      ),
    );
  const findings = overview.advice.map(({ problem, remedy, time_ns, places }) =>
    div(
      "finding",
      div(
        "cost",
        element("b", "", duration(time_ns)),
        span("quiet", `${share(time_ns, overview.occupancy.span_ns)} of span`),
      ),
      div("", element("strong", "", problem), ` ${remedy}`, ...places.slice(0, PLACES).map(link)),
    ),
  );
  const late = straggler(session);
  return findings.length > 0 || late
    ? div("", late, ...findings)
    : note("None of the faults that gpureel looks for costs 1% of the span.");
}
