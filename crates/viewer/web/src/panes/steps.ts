// Each step of the busiest process and GPU, as a bar and as a row.

import type { Step } from "../data";
import { button, div, note, span, titled } from "../dom";
import { count, counted, duration } from "../numbers";
import type { Session } from "../session";
import { type Column, numeric, table } from "./table";

const PARTS = ["Compute", "Exposed communication", "Exposed copies", "Idle"];
/** A bar is cut at this many times the median, so that the first step does not flatten the rest. */
const TALLEST = 3;

const name = ([number, , , , warmup, slow]: Step) =>
  `Step ${count(number)}${warmup ? " (warm-up)" : slow ? " (slow)" : ""}`;

export function steps(session: Session): HTMLElement {
  const { steps: all, by_step: rows } = session.source.overview.tables;
  if (!all) return note("Nothing repeats.");
  const show = ([, start, length]: Step) =>
    session.set({ span: [start, start + length], event: null, view: session.around([start, start + length], 1.2) });
  const tallest = Math.min(TALLEST * all.median_ns, Math.max(...rows.map((row) => row[2])));
  const bar = (row: Step) => {
    const [, , length, parts] = row;
    const pieces = parts.map((ns, at) => {
      const piece = span(`part-${at}`);
      piece.style.height = `${(100 * ns) / Math.max(length, tallest)}%`;
      return piece;
    });
    return Object.assign(
      titled(
        `${name(row)}: ${duration(length)}`,
        button("", () => show(row), ...pieces),
      ),
      { tabIndex: -1 },
    );
  };
  const columns: Column<Step>[] = [
    {
      name: "Step",
      key: (row) => -row[0],
      cell: (row) => button("name", () => show(row), name(row)),
      className: "wide",
    },
    numeric("Duration", (row) => row[2], duration),
    ...PARTS.map((part, at) => numeric<Step>(part, (row) => row[3][at], duration)),
  ];
  const left = all.count + all.warmup_steps - rows.length;
  return div(
    "",
    div(
      "tools",
      `The median of ${counted(all.count, "steady step")} is ${duration(all.median_ns)}.`,
      ...PARTS.map((part, at) => span("quiet", span(`swatch part-${at}`), part)),
    ),
    div("bars", ...rows.map(bar)),
    table(session, "steps", columns, rows, "Step"),
    left > 0 && note(`Left out: ${counted(left, "later step")}. gpureel summary --by step lists more.`),
  );
}
