// What the framework says of the work: its operators' efficiency, its modules, and the tensors that hold its memory.

import { type Efficiency, exactly, type Holder, ownerName, type Tables } from "../data";
import { button, choice, div, fill, note, span } from "../dom";
import { bandwidth, bytes, count, duration, share } from "../numbers";
import type { Session } from "../session";
import { named, numeric, sparse, table, words } from "./table";

const part = (rate: number | null, peak: number | null) => (rate === null || peak === null ? null : rate / peak);
const percent = (fraction: number) => share(fraction, 1);

export function efficiency(session: Session): HTMLElement {
  const { by_efficiency: rows, work_ns: whole } = session.source.overview.tables;
  const label = (row: Efficiency) =>
    [row.name, row.dtype, row.shapes.replace(/(, \[\])+\]$/, "]")].filter(Boolean).join(" ");
  const columns = [
    named<Efficiency>(
      "Operator",
      (row) => [label(row), "range"],
      (row) => session.set({ search: exactly(row.name) }),
    ),
    numeric<Efficiency>(
      "Share",
      (row) => row.total_ns,
      (ns) => share(ns, whole),
    ),
    numeric<Efficiency>("Calls", (row) => row.calls, count),
    numeric<Efficiency>("Mean", (row) => row.total_ns / row.calls, duration),
    sparse<Efficiency>(
      "TFLOP/s",
      (row) => row.flops_per_second,
      (rate) => (rate / 1e12).toPrecision(3),
    ),
    sparse<Efficiency>("Of compute", (row) => part(row.flops_per_second, row.peak_flops_per_second), percent),
    sparse<Efficiency>("Bandwidth", (row) => row.bytes_per_second, bandwidth),
    sparse<Efficiency>("Of memory", (row) => part(row.bytes_per_second, row.peak_bytes_per_second), percent),
  ];
  const rated = rows.reduce((sum, row) => sum + row.total_ns, 0);
  return div(
    "",
    table(session, "efficiency", columns, rows, "Share"),
    note(`These are ${share(rated, whole)} of the work's time.`),
  );
}

export function modules(session: Session): HTMLElement {
  type Row = Tables["by_module"][number];
  const { by_module: rows, work_ns: whole } = session.source.overview.tables;
  const columns = [
    words<Row>("Module", (row) => row.name),
    numeric<Row>(
      "Share",
      (row) => row.total_ns,
      (ns) => share(ns, whole),
    ),
    numeric<Row>("Forward", (row) => row.total_ns - row.backward_ns, duration),
    numeric<Row>("Backward", (row) => row.backward_ns, duration),
    numeric<Row>("Work", (row) => row.calls, count),
  ];
  return table(session, "modules", columns, rows, "Share");
}

function maker({ name, operator, module, file, line }: Holder): string {
  return (
    [name, operator, module && `in ${module}`, file && `at ${file}:${line ?? "?"}`].filter(Boolean).join(" ") ||
    "Of unknown origin"
  );
}

export function tensors(session: Session): HTMLElement {
  const { overview } = session.source;
  const peaks = overview.tables.tensor_peaks.toSorted((a, b) => Number(a.device === null) - Number(b.device === null));
  const holder = div("");
  const list = (chosen: number) => {
    const { allocated_bytes: whole, at_ns: at, holders } = peaks[chosen];
    const columns = [
      words("Tensors that hold the peak", maker),
      numeric<Holder>(
        "Share",
        (row) => row.bytes,
        (held) => share(held, whole),
      ),
      numeric<Holder>("Size", (row) => row.bytes, bytes),
      numeric<Holder>("Count", (row) => row.tensors, count),
    ];
    const link = button("link", () => session.point(at, overview.occupancy.span_ns / 30), "Go to the peak");
    return fill(
      holder,
      div("tools", span("", `The peak is ${bytes(whole)}.`), link),
      table(session, "tensors", columns, holders, "Size"),
    );
  };
  const names = peaks.map((it) => `${it.device === null ? "Host" : `GPU ${it.device}`}, ${ownerName(it)}`);
  return div("", peaks.length > 1 && div("tools", choice(names, 0, list)), list(0));
}
