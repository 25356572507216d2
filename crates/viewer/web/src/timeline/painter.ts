// Draws one frame of the timeline.

import { colour } from "../colours";
import { CRITICAL, type Hit, MATCHES, type Point, type Span, type Track, type View } from "../data";
import { bytes, count, duration, instant } from "../numbers";
import type { Session } from "../session";
import { type Lane, RULER, type Tracks } from "./tracks";

const FONT = "11px Inter, system-ui, sans-serif";
/** More arrows than this would hide what they join. */
const MOST_ARROWS = 60;
const FADED = 0.18;
const INKS = ["page", "panel", "line", "text", "quiet", "accent", "critical"] as const;

export const measured = (track: Track, value: number) => (track.kind === "memory" ? bytes(value) : count(value));

export class Painter {
  private readonly ink: Record<(typeof INKS)[number], string>;
  private readonly theme = document.documentElement.dataset.theme === "dark" ? "dark" : "light";
  private readonly fills = new Map<number, string>();
  private readonly from: number;
  private readonly scale: number;

  constructor(
    private readonly pen: CanvasRenderingContext2D,
    private readonly width: number,
    private readonly height: number,
    private readonly session: Session,
    private readonly tracks: Tracks,
    private readonly view: View,
  ) {
    const style = getComputedStyle(document.documentElement);
    this.ink = Object.fromEntries(INKS.map((it) => [it, style.getPropertyValue(`--${it}`)])) as typeof this.ink;
    this.from = session.state.view[0];
    this.scale = width / (session.state.view[1] - this.from);
  }

  /** Canvases lose precision far outside their bounds. */
  private x(time: number): number {
    return Math.max(-1e5, Math.min(1e5, (time - this.from) * this.scale));
  }

  private box(fill: string, alpha: number, x: number, y: number, width: number, height: number) {
    this.pen.fillStyle = fill;
    this.pen.globalAlpha = alpha;
    this.pen.fillRect(x, y, width, height);
    this.pen.globalAlpha = 1;
  }

  private text(fill: string, text: string, x: number, y: number) {
    this.pen.fillStyle = fill;
    this.pen.fillText(text, x, y);
  }

  paint() {
    const { pen, ink, tracks, width, height } = this;
    [pen.font, pen.textBaseline] = [FONT, "middle"];
    this.box(ink.page, 1, 0, 0, width, height);
    const ticks = this.ticks();
    for (const [time] of ticks) this.box(ink.line, 0.5, Math.round(this.x(time)), 0, 1, height);
    for (const band of tracks.bands.filter((it) => tracks.inSight(it))) {
      const y = tracks.y(band.top);
      if (!band.track) this.box(ink.panel, 1, 0, y, width, band.height);
      else if (band.track.series) this.series(band.track, this.view.series[band.track.series[0]] ?? [], y, band.height);
      this.box(ink.line, 0.6, 0, y + band.height - 1, width, 1);
    }
    const lanes = [...tracks.lanes].filter(([, lane]) => tracks.inSight(lane));
    for (const [row, lane] of lanes) for (const span of this.view.rows[row] ?? []) this.span(span, lane);
    this.arrows(lanes);
    this.selected();

    this.box(ink.page, 1, 0, 0, width, RULER);
    this.box(ink.line, 1, 0, RULER - 1, width, 1);
    for (const [time, label] of ticks) {
      this.box(ink.line, 1, Math.round(this.x(time)), 6, 1, RULER - 6);
      this.text(ink.quiet, label, Math.round(this.x(time)) + 5, RULER / 2 + 1);
    }
    this.overlays();
  }

  private ticks(): [number, string][] {
    const least = Math.max(1, 125 / this.scale);
    const power = 10 ** Math.floor(Math.log10(least));
    const [step, to] = [power * ([1, 2, 5].find((it) => it * power >= least) ?? 10), this.session.state.view[1]];
    const first = Math.max(0, Math.floor(this.from / step));
    const times = Array.from({ length: Math.min(100, to / step - first + 1) }, (_, at) => (first + at) * step);
    return times.map((time) => [time, instant(time, step, to)]);
  }

  private span([start, length, label, index, events, busy, flags]: Span, lane: Lane) {
    const [left, right] = [Math.max(this.x(start), -2), Math.min(this.x(start + length), this.width + 2)];
    if (right < 0 || left > this.width) return;
    const { search, critical } = this.session.state;
    const [[name, kind], y, height] = [this.view.labels[label], this.tracks.y(lane.top), lane.height - 1];
    const call = this.session.details?.call;
    const hasSelectedCall =
      call && this.tracks.lanes.get(call.row) === lane && index <= call.index && call.index < index + events;
    const fade = (search && !(flags & MATCHES) && !hasSelectedCall) || (critical && !(flags & CRITICAL)) ? FADED : 1;
    const [x, whole] = [Math.round(left), Math.max(1, Math.round(right) - Math.round(left))];
    const width = events === 1 && whole > 4 ? whole - 1 : whole;
    if (!this.fills.has(label)) this.fills.set(label, colour(name, kind)[this.theme]);
    // A run is as pale as it is idle, so that busy and starved stretches differ at any zoom.
    const palest = events === 1 ? 0.75 : 0.45;
    const density = search ? 1 : palest + (1 - palest) * Math.min(1, (busy * this.scale) / whole);
    this.box(this.fills.get(label) ?? "", fade * density, x, y, width, height);
    if (flags & CRITICAL) this.box(this.ink.critical, fade, x, y + height - 3, width, 3);

    const room = Math.floor((width - 8) / 6.2);
    if (room < 3) return;
    const text = events > 1 ? `${count(events)} merged` : name;
    this.pen.globalAlpha = Math.max(fade, 0.4);
    this.pen.fillStyle = this.ink.text;
    this.pen.fillText(
      text.length > room ? `${text.slice(0, room - 1)}…` : text,
      Math.max(x, 0) + 4,
      y + height / 2,
      width - 6,
    );
    this.pen.globalAlpha = 1;
  }

  private series(track: Track, points: Point[], top: number, height: number) {
    const [pen, [, least, most]] = [this.pen, track.series ?? [0, 0, 0]];
    const y = (value: number) => top + height - 2 - ((value - least) / (most - least || 1)) * (height - 6);
    pen.beginPath();
    let level = y(0);
    for (const [time, value] of points) {
      pen.lineTo(this.x(time), level);
      pen.lineTo(this.x(time), (level = y(value)));
    }
    const end = Math.min(this.width, this.x(this.session.extent[1]));
    pen.lineTo(Math.max(end, this.x(points.at(-1)?.[0] ?? 0)), level);
    pen.lineTo(end, y(0));
    [pen.fillStyle, pen.globalAlpha] = [this.ink.accent, 0.22];
    pen.fill();
    pen.globalAlpha = 1;
    this.text(this.ink.quiet, `peak ${measured(track, most)}`, 6, top + height / 2 + 2);
  }

  private arrows(lanes: [number, Lane][]) {
    const isShown = (time: number) => this.x(time) >= 0 && this.x(time) <= this.width;
    const work = lanes.flatMap(([row]) =>
      (this.view.rows[row] ?? []).filter((span) => span[7] >= 0 && isShown(span[0])).map((span) => ({ row, span })),
    );
    const near = work.filter(({ span }) => isShown(span[8]) && span[1] * this.scale > 2);
    if (work.length > MOST_ARROWS) return;
    for (const { row, span } of near) this.arrow({ row: span[7], start: span[8] }, { row, start: span[0] }, false);
  }

  private arrow(call: Pick<Hit, "row" | "start">, work: Pick<Hit, "row" | "start">, isSelected: boolean) {
    const [pen, from, to] = [this.pen, this.tracks.lanes.get(call.row), this.tracks.lanes.get(work.row)];
    if (!from || !to || !(isSelected || this.tracks.inSight(from))) return;
    const up = from.top > to.top ? 1 : -1;
    const [x0, y0] = [this.x(call.start), this.tracks.y(from.top) + (up > 0 ? 0 : from.height)];
    const [x1, y1] = [this.x(work.start), this.tracks.y(to.top) + (up > 0 ? to.height : 0)];
    pen.strokeStyle = pen.fillStyle = isSelected ? this.ink.text : this.ink.quiet;
    [pen.globalAlpha, pen.lineWidth] = isSelected ? [1, 1.25] : [0.35, 1];
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1 + 5 * up);
    pen.stroke();
    pen.beginPath();
    for (const [dx, dy] of [
      [0, 0],
      [-3, 6],
      [3, 6],
    ])
      pen.lineTo(x1 + dx, y1 + dy * up);
    pen.fill();
    pen.globalAlpha = 1;
  }

  private selected() {
    if (!this.session.details) return;
    const { hit, call, work } = this.session.details;
    if (call) this.arrow(call, hit, true);
    for (const issued of work) this.arrow(hit, issued, true);
    const lane = this.tracks.lanes.get(hit.row);
    if (!lane) return;
    const [left, right] = [Math.round(this.x(hit.start)), Math.round(this.x(hit.start + hit.duration))];
    [this.pen.strokeStyle, this.pen.lineWidth] = [this.ink.text, 2];
    this.pen.strokeRect(left, this.tracks.y(lane.top), Math.max(1, right - left - 1), lane.height - 1);
  }

  private overlays() {
    const [{ span, mark }, ink] = [this.session.state, this.ink];
    if (mark !== null) {
      this.box(ink.accent, 1, Math.round(this.x(mark)), 0, 1, this.height);
      this.box(ink.accent, 1, Math.round(this.x(mark)) - 3, RULER - 7, 7, 7);
    }
    if (!span) return;
    const [left, right] = span.map((time) => Math.round(this.x(time)));
    this.box(ink.accent, 0.09, left, 0, right - left, this.height);
    for (const edge of [left, right]) this.box(ink.accent, 0.8, edge, 0, 1, this.height);
    if (right < 0 || left > this.width) return;
    const label = duration(span[1] - span[0]);
    const [middle, half] = [
      (Math.max(left, 0) + Math.min(right, this.width)) / 2,
      this.pen.measureText(label).width / 2,
    ];
    this.box(ink.accent, 1, middle - half - 6, 3, 2 * half + 12, RULER - 7);
    this.text(ink.page, label, middle - half, RULER / 2);
  }
}
