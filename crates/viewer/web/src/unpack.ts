// The copy of the index that a saved page carries.

import type { Contents, Kind, Overview, Point } from "./data";

/** A row's spans. `gap` is from the start before, and `call_index` and `launch` are as `absolute` reads them. */
type Columns = Record<
  | "gap"
  | "duration"
  | "label"
  | "count"
  | "idle"
  | "flags"
  | "call_row"
  | "call_index"
  | "shape"
  | "launch"
  | "stack"
  | "nest",
  number[]
>;

/** `index` is the place that a span's first event has in the whole row. `call_index` is one more than its call's. */
export type Row = Columns & { start: number[]; index: number[] };

export interface Copy<R = Row> {
  overview: Overview;
  grain_ns: number;
  rows: R[];
  series: Point[][];
  labels: [short: string, kind: Kind, full: string][];
  shapes: string[];
  stacks: Record<number, string[]>;
  nests: Record<number, [string, string][]>;
}

interface Data {
  contents: Contents;
  traces: Copy<Columns>[];
}

export async function unpack(base64: string): Promise<Data> {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(stream).json()) as Data;
}

/** Each is a step from the one before, with 1 added unless it is negative. A zero stands for none. */
function absolute(steps: number[]): number[] {
  let value = 0;
  return steps.map((step) => step && (value += step > 0 ? step - 1 : step));
}

export function expand(copy: Copy<Columns>): Copy {
  const rows = copy.rows.map((columns) => {
    let [start, index] = [0, 0];
    return {
      ...columns,
      start: columns.gap.map((gap) => (start += gap)),
      index: columns.count.map((count) => (index += count) - count),
      call_index: absolute(columns.call_index),
      launch: absolute(columns.launch),
    };
  });
  return { ...copy, rows };
}
