// What to change. Each place leads to its most costly occurrence.

import type { Occurrences, Overview } from "../data";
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

function straggler({ ranks }: Overview): HTMLElement | null {
  const row = ranks?.by_rank.find((it) => it.process === ranks.straggler);
  if (!ranks || !row) return null;
  const who = row.rank === null ? `process ${row.pid ?? row.process}` : `rank ${row.rank}`;
  const how = ` It arrived last at ${count(row.arrived_last)} of ${counted(ranks.collectives, "collective")}.`;
  const cost = div("cost", element("b", "", duration(row.delayed_ns)), span("quiet", "of delay"));
  return div("finding", cost, div("", element("strong", "", `The straggler is ${who}.`), how));
}

export function advice(session: Session): HTMLElement {
  const { overview } = session.source;
  const link = (place: Occurrences) =>
    titled(
      "Go to the most costly occurrence",
      button(
        "link place",
        () => session.point(place.worst_at_ns, (2 * place.time_ns) / place.count),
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
  const late = straggler(overview);
  return findings.length > 0 || late
    ? div("", ...findings, late)
    : note("None of the faults that gpureel looks for costs 1% of the span.");
}
