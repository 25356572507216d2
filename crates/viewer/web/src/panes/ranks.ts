// Each rank's figures, and the collectives between them.

import { type Collective, ownerName, type Tables } from "../data";
import { div, note } from "../dom";
import { bandwidth, bytes, count, duration, share } from "../numbers";
import type { Session } from "../session";
import { type Column, numeric, sparse, table, words } from "./table";

type Row = Tables["by_process"][number];

export function ranks(session: Session): HTMLElement {
  const { ranks: job, files, tables } = session.source.overview;
  const waits = (row: Row) => job?.by_rank.find((it) => it.process === row.process);
  const columns = [
    words<Row>("Rank", (row) => ownerName(row) + (row.process === job?.straggler ? " (the straggler)" : "")),
    sparse<Row>(
      "Median step",
      (row) => tables.steps_by_rank.find((it) => it.process === row.process)?.median_ns ?? null,
      duration,
    ),
    numeric<Row>(
      "Busy",
      (row) => row.busy_ns / (row.span_ns || 1),
      (part) => share(part, 1),
    ),
    numeric<Row>("Compute", (row) => row.compute_ns, duration),
    numeric<Row>("Exposed communication", (row) => row.exposed_communication_ns, duration),
    sparse<Row>("Waited", (row) => waits(row)?.waited_ns ?? null, duration),
    sparse<Row>("Arrived last", (row) => waits(row)?.arrived_last ?? null, count),
    sparse<Row>("Held others", (row) => waits(row)?.delayed_ns ?? null, duration),
  ];
  const error = Math.max(0, ...files.map((it) => it.error_ns));
  return div(
    "",
    table(session, "ranks", columns, tables.by_process, "Held others"),
    error > 0 &&
      note(
        `The ranks' clocks were set by their collectives, to within ±${duration(error)}. A shorter wait may be that error.`,
      ),
  );
}

export function collectives(session: Session): HTMLElement {
  const rows = session.source.overview.tables.by_collective;
  const columns: Column<Collective>[] = [
    words("Collective", (row) => [row.name, row.dtype, row.group && `in group ${row.group}`].filter(Boolean).join(" ")),
    numeric("Total", (row) => row.total_ns, duration),
    numeric("Calls", (row) => row.calls, count),
    sparse("Size", (row) => row.bytes, bytes),
    sparse("Ranks", (row) => row.ranks, count),
    sparse("Bus bandwidth", (row) => row.bus_bytes_per_second, bandwidth),
  ];
  const isAssumed = rows.some((row) => row.ranks_assumed);
  return div(
    "",
    table(session, "collectives", columns, rows, "Total"),
    isAssumed && note("Where the file does not name a group, the whole job is assumed."),
  );
}
