// What the user is looking at. The address holds all of it, so a link or a reload shows the same.

import type { Details, Hit, Id, Interval, Source } from "./data";
import { clamp } from "./numbers";

const LEAST_WIDTH_NS = 20;
/** Browsers limit how often the address may change. */
const ADDRESS_DELAY_MS = 120;

export interface State {
  view: Interval;
  /** A span that is selected. */
  span: Interval | null;
  /** A moment that a link has pointed to. */
  mark: number | null;
  event: Id | null;
  search: string;
  /** Whether all that is off the critical path is faded. */
  critical: boolean;
  tab: string;
  /** The table that was last sorted, its column, and 1 or -1, with commas between. */
  sort: string;
  /** Empty, to follow the system. */
  theme: string;
}

/** `details` changes when those of the event have come, and `reveal` when its row should be brought into sight. */
type Topic = keyof State | "details" | "reveal";

const address = () => new URLSearchParams(location.hash.slice(1));

/** The address's parameter, if it is this many whole numbers. */
export function parameter(name: string, length: number): number[] | null {
  const words = address().get(name)?.split("_") ?? [];
  return words.length === length && words.every((it) => /^-?\d{1,20}$/.test(it)) ? words.map(Number) : null;
}

export class Session {
  state: State;
  /** Those of `state.event`: undefined until they come, and null if there are none. */
  details: Details | null | undefined;
  private readonly listeners: [Topic[], () => void][] = [];
  private timer = 0;

  constructor(readonly source: Source) {
    this.state = this.read();
    this.on(["event"], () => void this.describe());
    addEventListener("hashchange", () => {
      if ((parameter("trace", 1)?.[0] ?? source.trace) === source.trace) this.set(this.read());
      else location.reload();
    });
  }

  private read(): State {
    const interval = (name: string) => {
      const ends = parameter(name, 2);
      return ends && ends[0] < ends[1] ? (ends as Interval) : null;
    };
    const [event, span] = [parameter("event", 2), interval("span")];
    return {
      view: this.bounded(interval("view") ?? this.around(this.source.overview.work_extent ?? this.extent, 1.04)),
      span: span && span[0] >= 0 ? span : null,
      mark: parameter("mark", 1)?.[0] ?? null,
      event: event?.every((it) => it >= 0 && it < 2 ** 32) ? { row: event[0], index: event[1] } : null,
      search: address().get("search") ?? "",
      critical: address().has("critical"),
      tab: address().get("tab") ?? "",
      sort: address().get("sort") ?? "",
      theme: address().get("theme") ?? "",
    };
  }

  private write() {
    const { view, span, mark, event, search, critical, tab, sort, theme } = this.state;
    const parts = {
      trace: this.source.contents.diff && String(this.source.trace),
      view: view.map(Math.round).join("_"),
      span: span?.join("_"),
      mark: mark?.toString(),
      event: event && `${event.row}_${event.index}`,
      search,
      critical: critical && "1",
      tab,
      sort,
      theme,
    };
    const given = Object.entries(parts).filter((part): part is [string, string] => Boolean(part[1]));
    history.replaceState(null, "", `#${new URLSearchParams(given).toString()}`);
  }

  private async describe() {
    const { event } = this.state;
    this.details = undefined;
    const details = event && (await this.source.details(event));
    if (event !== this.state.event) return;
    this.details = details;
    this.tell(["details"]);
  }

  private tell(changed: string[]) {
    for (const [topics, listener] of this.listeners) if (topics.some((it) => changed.includes(it))) listener();
  }

  /** Calls the listener now, and whenever one of these changes. */
  on(topics: Topic[], listener: () => void) {
    this.listeners.push([topics, listener]);
    listener();
  }

  set(changes: Partial<State>) {
    this.state = { ...this.state, ...changes, view: this.bounded(changes.view ?? this.state.view) };
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => this.write(), ADDRESS_DELAY_MS);
    this.tell(Object.keys(changes));
  }

  get extent(): Interval {
    return this.source.overview.extent ?? [0, 1000];
  }

  /** An interval, widened about its middle. */
  around([from, to]: Interval, times: number): Interval {
    const margin = (Math.max(to - from, LEAST_WIDTH_NS) * times - (to - from)) / 2;
    return [from - margin, to + margin];
  }

  private bounded([from, to]: Interval): Interval {
    const [least, most] = this.around(this.extent, 1.1);
    const width = clamp(to - from, LEAST_WIDTH_NS, most - least);
    const start = clamp((from + to - width) / 2, least, most - width);
    return [start, start + width];
  }

  /** Multiplies the view's width, and keeps still the time that is this part of the way across it. */
  zoom(factor: number, pivot: number) {
    const [from, to] = this.state.view;
    const [time, width] = [from + (to - from) * pivot, Math.max((to - from) * factor, LEAST_WIDTH_NS)];
    this.set({ view: [time - width * pivot, time + width * (1 - pivot)] });
  }

  /** Moves the view by a part of its width. */
  pan(part: number) {
    const [from, to] = this.state.view;
    this.set({ view: [from + (to - from) * part, to + (to - from) * part] });
  }

  /** Selects an event and brings it into sight. The zoom stays if the event is legible at it. */
  go({ row, index, start, duration }: Hit) {
    const [from, to] = this.state.view;
    const [length, width, middle] = [Math.max(duration, 100), to - from, start + duration / 2];
    const isLegible = length > width / 60 && length < width;
    const half = (isLegible ? width : length * 8) / 2;
    const stays = isLegible && start >= from && start + duration <= to;
    this.set({ event: { row, index }, mark: null, view: stays ? [from, to] : [middle - half, middle + half] });
    this.tell(["reveal"]);
  }

  /** Shows the other of two traces. Its times and events are its own, and the rest stays. */
  turnTo(trace: number) {
    const { search, tab, sort, theme } = this.state;
    clearTimeout(this.timer);
    location.hash = new URLSearchParams({ trace: String(trace), search, tab, sort, theme }).toString();
  }

  /** Marks a moment, and shows what lies around a thing of this length that begins then. */
  point(mark: number, length: number) {
    this.set({ mark, view: this.around([mark, mark + Math.max(length, 5000)], 6) });
  }
}
