// The timeline. It redraws at once from the spans that it has, and asks for those of the new view meanwhile.

import { CRITICAL, type Span, type View } from "../data";
import { div, element, fill, note, span } from "../dom";
import { clamp, counted, duration, partition, share } from "../numbers";
import type { Session } from "../session";
import { measured, Painter } from "./painter";
import { RULER, Tracks } from "./tracks";

/** Events that start within this many pixels come as one span. */
const GRAIN_PIXELS = 2;
/** This part of the view's width is fetched beyond each side, so that a pan has something to show. */
const MARGIN = 0.2;
/** How far from an event a pointer may be. */
const REACH_PIXELS = 3;

export class Timeline {
  readonly canvas = element("canvas", "");
  readonly element: HTMLElement;
  readonly tracks: Tracks;
  private readonly tip = div("tip");
  private view: View = { rows: {}, series: {}, labels: {} };
  private frame = 0;
  private isAsking = false;
  private isStale = false;

  constructor(readonly session: Session) {
    const { groups, coverage } = session.source.overview;
    this.tracks = new Tracks(groups, () => this.refresh());
    this.tip.hidden = true;
    this.canvas.role = "img";
    this.canvas.ariaLabel = "Timeline";
    const corner = div("corner", coverage.simulated ? "Simulated time" : "Time since the start");
    const parts = [corner, this.tracks.element, div("plot", this.canvas, this.tip)];
    this.element = groups.length > 0 ? div("timeline", ...parts) : this.nothing();
  }

  private nothing(): HTMLElement {
    const advice =
      this.session.source.overview.coverage.incomplete_because.length > 0
        ? note("None had reached the file when it was read.")
        : note(
            "The program made no call that was recorded. ",
            element("code", "", "gpureel doctor"),
            " says what a machine can record.",
          );
    return div("nothing", element("h2", "", "There are no events in this trace"), advice);
  }

  /** Once it is in the document, and so has a size. */
  start() {
    const { session } = this;
    if (!this.canvas.isConnected) return;
    this.tracks.fit();
    session.on(["view", "search"], () => this.refresh());
    session.on(["span", "mark", "critical", "details"], () => this.redraw());
    session.on(["reveal"], () => session.state.event && this.tracks.reveal(session.state.event.row));
    new ResizeObserver(() => this.refresh()).observe(this.canvas);
    new MutationObserver(() => this.redraw()).observe(document.documentElement, { attributeFilter: ["data-theme"] });
  }

  private refresh() {
    [this.isStale, this.tip.hidden, this.canvas.ariaBusy] = [true, true, "true"];
    this.redraw();
    if (!this.isAsking) void this.ask();
  }

  /** One question is under way at a time, and the next is about the latest view. */
  private async ask() {
    const { tracks, session } = this;
    this.isAsking = true;
    try {
      while (this.isStale) {
        this.isStale = false;
        const [start, end] = session.state.view;
        const from = Math.max(0, Math.floor(start - (end - start) * MARGIN));
        this.view = await session.source.view({
          from,
          to: from + Math.ceil((end - start) * (1 + 2 * MARGIN)),
          columns: Math.max(1, Math.round((this.canvas.clientWidth * (1 + 2 * MARGIN)) / GRAIN_PIXELS)),
          rows: [...tracks.lanes].filter(([, lane]) => tracks.inSight(lane)).map(([row]) => row),
          series: tracks.bands.flatMap((band) =>
            band.track?.series && tracks.inSight(band) ? [band.track.series[0]] : [],
          ),
          search: session.state.search,
        });
        this.redraw();
      }
    } finally {
      this.isAsking = false;
    }
  }

  private redraw() {
    this.frame ||= requestAnimationFrame(() => {
      const { canvas } = this;
      const [width, height, pen] = [canvas.clientWidth, canvas.clientHeight, canvas.getContext("2d")];
      this.frame = 0;
      if (!pen) return;
      const size = [width, height].map((it) => Math.round(it * devicePixelRatio));
      if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
      pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
      new Painter(pen, width, height, this.session, this.tracks, this.view).paint();
      canvas.ariaBusy = String(this.isAsking);
    });
  }

  time(x: number): number {
    const [from, to] = this.session.state.view;
    return from + ((to - from) * x) / this.canvas.clientWidth;
  }

  private isAt(y: number, { top, height }: { top: number; height: number }): boolean {
    return y >= Math.max(RULER, this.tracks.y(top)) && y < this.tracks.y(top + height);
  }

  /** The span under a point of the canvas, or nearly under it. */
  spanAt(x: number, y: number): { row: number; span: Span } | null {
    const row = [...this.tracks.lanes].find(([, lane]) => this.isAt(y, lane))?.[0] ?? -1;
    const [spans, time] = [this.view.rows[row] ?? [], this.time(x)];
    const next = partition(spans, ([start]) => start <= time);
    const distance = ([start, length]: Span) => Math.max(0, start - time, time - start - length);
    const [nearest] = spans.slice(Math.max(0, next - 1), next + 1).sort((a, b) => distance(a) - distance(b));
    return nearest && distance(nearest) <= this.time(x + REACH_PIXELS) - time ? { row, span: nearest } : null;
  }

  private describe(x: number, y: number): [string, string] | null {
    const found = this.spanAt(x, y);
    if (found) {
      const [, length, label, , events, busy, flags] = found.span;
      const [name] = this.view.labels[label];
      if (events === 1) return [name, duration(length) + (flags & CRITICAL ? " · on the critical path" : "")];
      return [
        `${counted(events, "event")}, such as ${name}`,
        `${share(busy, length)} of ${duration(length)} · click to zoom in`,
      ];
    }
    const track = this.tracks.bands.find((band) => this.isAt(y, band))?.track;
    const point = track?.series && this.view.series[track.series[0]]?.findLast(([time]) => time <= this.time(x));
    return track && point ? [track.name, measured(track, point[1])] : null;
  }

  /** Says what is under the pointer, or nothing once it has left. */
  hover(at: [x: number, y: number] | null) {
    const [{ tip, canvas }, lines] = [this, at && this.describe(...at)];
    tip.hidden = !lines;
    if (!at || !lines) return;
    fill(tip, div("", lines[0]), span("quiet", lines[1]));
    const below = at[1] + 18 + tip.offsetHeight < canvas.clientHeight;
    const x = clamp(at[0] + 12, 0, canvas.clientWidth - tip.offsetWidth);
    tip.style.translate = `${x}px ${below ? at[1] + 18 : at[1] - 10 - tip.offsetHeight}px`;
  }
}
