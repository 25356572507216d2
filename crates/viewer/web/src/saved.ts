// A trace that `gpureel report` saved in the page. It gives the answers of `src/query` from its own copy.

import { chooseTrace, isWork, MATCHES } from "./data";
import type { Cursor, Details, Direction, Found, Hit, Id, Interval, Kind, Shape } from "./data";
import type { Source, Span, Statistics, View, Window } from "./data";
import { partition } from "./numbers";
import { type Copy, expand, type Row, unpack } from "./unpack";

const MOST_NAMES = 200;
const MOST_WORK = 200;

const end = (row: Row, at: number) => row.start[at] + row.duration[at];
const order = (a: Cursor, b: Cursor) => a.start - b.start || a.row - b.row || a.index - b.index;

/** The spans that reach into a time, or touch it. */
function within(row: Row, from: number, to: number): Interval {
  const first = partition(row.start, (start) => start < from);
  return [first > 0 && end(row, first - 1) >= from ? first - 1 : first, partition(row.start, (start) => start <= to)];
}

class Queries {
  constructor(private readonly copy: Copy) {}

  private hit(row: number, at: number): Hit {
    const { start, duration, label, index } = this.copy.rows[row];
    const [name, kind] = this.copy.labels[label[at]];
    return { row, index: index[at], start: start[at], duration: duration[at], name, kind };
  }

  /** The span that is this event alone, or -1 if it was merged. */
  private find({ row, index }: Id): number {
    if (!(row in this.copy.rows)) return -1;
    const spans = this.copy.rows[row];
    const at = partition(spans.index, (first) => first < index);
    return spans.index[at] === index && spans.count[at] === 1 ? at : -1;
  }

  private callOf(row: Row, at: number): Hit | null {
    const found = this.find({ row: row.call_row[at], index: row.call_index[at] - 1 });
    return found < 0 ? null : this.hit(row.call_row[at], found);
  }

  private matching(text: string): boolean[] {
    const whole = /^"(.*)"$/s.exec(text)?.[1];
    const holds = (name: string) =>
      whole === undefined ? text !== "" && name.toLowerCase().includes(text.toLowerCase()) : name === whole;
    return this.copy.labels.map(([short, , full]) => holds(full) || holds(short));
  }

  private spans(row: Row, { from, to, columns }: Window, matching: boolean[]): Span[] {
    const [grain, spans] = [Math.ceil((to - from) / columns), [] as Span[]];
    const [first, last] = within(row, from, to);
    for (let at = first; at < last;) {
      const head = at;
      const limit = (Math.floor(row.start[at] / grain) + 1) * grain;
      let [named, count, busy, flags] = [at, 0, 0, 0];
      do {
        const matches = matching[row.label[at]];
        if (!(flags & MATCHES) && (matches || row.duration[at] > row.duration[named])) named = at;
        count += row.count[at];
        busy += row.duration[at] - row.idle[at];
        flags |= row.flags[at] | (matches ? MATCHES : 0);
        at++;
      } while (at < last && row.start[at] < limit && Math.max(row.duration[head], row.duration[at]) < grain);
      const [start, call] = [row.start[head], count === 1 ? this.callOf(row, head) : null];
      const [duration, label, index] = [end(row, at - 1) - start, row.label[named], row.index[head]];
      spans.push([start, duration, label, index, count, busy, flags, call?.row ?? -1, call?.start ?? 0]);
    }
    return spans;
  }

  view(window: Window): View {
    const view: View = { rows: {}, series: {}, labels: this.copy.labels };
    const matching = this.matching(window.search);
    for (const row of window.rows) view.rows[row] = this.spans(this.copy.rows[row], window, matching);
    for (const number of window.series) {
      const points = this.copy.series[number];
      const first = Math.max(0, partition(points, ([time]) => time < window.from) - 1);
      view.series[number] = points.slice(
        first,
        partition(points, ([time]) => time <= window.to),
      );
    }
    return view;
  }

  search(text: string, from: Cursor | null, direction: Direction): Found {
    const [matching, sign] = [this.matching(text), direction === "forward" ? 1 : -1];
    let [matches, next, first] = [0, null as Hit | null, null as Hit | null];
    this.copy.rows.forEach((row, number) => {
      row.label.forEach((label, at) => {
        if (!matching[label] || row.count[at] > 1) return;
        const hit = this.hit(number, at);
        const precedes = (other: Hit | null) => !other || order(hit, other) * sign < 0;
        matches++;
        if (precedes(first)) first = hit;
        if (from && order(hit, from) * sign > 0 && precedes(next)) next = hit;
      });
    });
    return { matches, hit: next ?? first };
  }

  statistics([from, to]: Interval): Statistics {
    const [tallies, work] = [new Map<number, [number, number]>(), [] as [...Interval, number][]];
    let merged = 0;
    for (const row of this.copy.rows) {
      const [first, last] = within(row, from, to);
      for (let at = first; at < last; at++) {
        if (row.start[at] >= to || (end(row, at) <= from && row.start[at] < from)) continue;
        const cut: Interval = [Math.max(row.start[at], from), Math.min(end(row, at), to)];
        if (isWork(this.copy.labels[row.label[at]][1])) work.push([...cut, 1 - row.idle[at] / (row.duration[at] || 1)]);
        if (row.count[at] > 1) {
          merged += row.count[at];
        } else {
          const [count, total] = tallies.get(row.label[at]) ?? [0, 0];
          tallies.set(row.label[at], [count + 1, total + cut[1] - cut[0]]);
        }
      }
    }
    let [busy, reached] = [0, from];
    for (const [start, stop, density] of work.sort((a, b) => a[0] - b[0])) {
      busy += Math.max(0, stop - Math.max(start, reached)) * density;
      reached = Math.max(reached, stop);
    }
    const [kinds, names] = [new Map<Kind, number[]>(), [] as Statistics["names"]];
    for (const [label, [count, total]] of [...tallies].sort((a, b) => b[1][1] - a[1][1])) {
      const [name, kind] = this.copy.labels[label];
      const [events, time, listed] = kinds.get(kind) ?? [0, 0, 0];
      kinds.set(kind, [events + count, time + total, listed + 1]);
      if (listed < MOST_NAMES) names.push([name, kind, count, total]);
    }
    const span_ns = work.length > 0 ? reached - work[0][0] : 0;
    return {
      busy_ns: Math.round(busy),
      span_ns,
      merged,
      names,
      kinds: [...kinds].map(([kind, it]) => [kind, it[0], it[1]]),
    };
  }

  details(id: Id): Details | null {
    const [at, row] = [this.find(id), this.copy.rows[id.row]];
    if (at < 0 || row.shape[at] < 0) return null;
    const work: Hit[] = [];
    this.copy.rows.forEach((other, number) => {
      other.call_index.forEach((index, place) => {
        if (index === id.index + 1 && other.call_row[place] === id.row) work.push(this.hit(number, place));
      });
    });
    return {
      hit: this.hit(id.row, at),
      name: this.copy.labels[row.label[at]][2],
      critical: row.flags[at] !== 0,
      shape: JSON.parse(this.copy.shapes[row.shape[at]]) as Shape,
      launch: row.launch[at],
      stack: this.copy.stacks[row.stack[at]],
      ranges: this.copy.nests[row.nest[at]],
      call: this.callOf(row, at),
      work: work.sort(order).slice(0, MOST_WORK),
    };
  }
}

export async function load(base64: string, asked: number | null): Promise<Source> {
  const { contents, traces } = await unpack(base64);
  const trace = chooseTrace(contents, asked);
  const queries = new Queries(expand(traces[trace]));
  return {
    contents,
    trace,
    overview: traces[trace].overview,
    grain: traces[trace].grain_ns,
    view: (window) => Promise.resolve(queries.view(window)),
    search: (text, from, direction) => Promise.resolve(queries.search(text, from, direction)),
    statistics: (span) => Promise.resolve(queries.statistics(span)),
    details: (id) => Promise.resolve(queries.details(id)),
  };
}
