// The column of tracks' names. It decides where each row lies, and its scrolling is the timeline's.

import type { Group, Track } from "../data";
import { button, div, fill, span, titled } from "../dom";

export const RULER = 24;
const HEADING = 22;
const SERIES = 30;
const PADDING = 2;
/** A track with more rows than this can be folded to so many. */
const FOLDED_ROWS = 3;

/** A strip of the timeline. `top` counts from the first strip. */
export interface Band {
  top: number;
  height: number;
  /** Null for a group's heading. */
  track: Track | null;
}

export interface Lane {
  top: number;
  height: number;
}

const rowHeight = (track: Track) => (track.kind === "stream" ? 22 : 17);

export class Tracks {
  readonly element = div("tracks");
  bands: Band[] = [];
  lanes = new Map<number, Lane>();
  private readonly folded = new Set<Group | Track>();
  private height = 0;

  constructor(
    private readonly groups: Group[],
    private readonly changed: () => void,
  ) {
    this.element.addEventListener("scroll", changed);
  }

  /** Lays everything out, with deep tracks folded if the whole would not fit. */
  fit() {
    this.lay();
    if (this.height <= this.element.clientHeight) return;
    for (const group of this.groups) for (const track of group.tracks) this.folded.add(track);
    this.lay();
  }

  private toggle(part: Group | Track) {
    if (!this.folded.delete(part)) this.folded.add(part);
    this.lay();
    this.changed();
  }

  private add(track: Track | null, height: number, label: HTMLElement): HTMLElement {
    this.bands.push({ top: this.height, height, track });
    this.height += height;
    label.style.height = `${height}px`;
    return label;
  }

  private lay() {
    [this.bands, this.lanes, this.height] = [[], new Map<number, Lane>(), 0];
    const isJob = this.groups.some((group) => group.process !== this.groups[0].process);
    const labels = this.groups.flatMap((group) => {
      const name = isJob ? `${group.process.split(" · ")[0]} · ${group.name}` : group.name;
      const heading = titled(
        `${group.process} · ${group.name}`,
        button("group", () => this.toggle(group), name),
      );
      heading.ariaExpanded = String(!this.folded.has(group));
      this.add(null, HEADING, heading);
      return [heading, ...(this.folded.has(group) ? [] : group.tracks.map((track) => this.layTrack(track)))];
    });
    const { scrollTop } = this.element;
    fill(this.element, ...labels).scrollTop = scrollTop;
  }

  private layTrack(track: Track): HTMLElement {
    const [isFolded, height] = [this.folded.has(track), rowHeight(track)];
    const rows = isFolded ? track.rows.slice(0, FOLDED_ROWS) : track.rows;
    rows.forEach((row, depth) => this.lanes.set(row, { top: this.height + PADDING + depth * height, height }));
    const hidden = track.rows.length - FOLDED_ROWS;
    const label = div(
      "track",
      div(
        "line",
        titled(track.name, span("name", track.name)),
        ["calls", "ranges"].includes(track.kind) && span("kind", track.kind),
      ),
      hidden > 0 && button("link", () => this.toggle(track), isFolded ? `${hidden} deeper` : "fold"),
    );
    return this.add(track, (track.series ? SERIES : rows.length * height) + 2 * PADDING, label);
  }

  /** Unfolds and scrolls as far as it takes to show a row. */
  reveal(row: number) {
    for (const group of this.groups) {
      const track = group.tracks.find((it) => it.rows.includes(row));
      if (!track || this.lanes.has(row)) continue;
      this.folded.delete(group);
      if (track.rows.indexOf(row) >= FOLDED_ROWS) this.folded.delete(track);
      this.lay();
    }
    const [lane, { scrollTop, clientHeight }] = [this.lanes.get(row), this.element];
    if (lane && (lane.top < scrollTop || lane.top + lane.height > scrollTop + clientHeight)) {
      this.element.scrollTop = lane.top - clientHeight / 3;
    }
    this.changed();
  }

  inSight({ top, height }: Lane): boolean {
    return top + height > this.element.scrollTop && top < this.element.scrollTop + this.element.clientHeight;
  }

  /** Where something lies on the canvas. */
  y(top: number): number {
    return RULER + top - Math.round(this.element.scrollTop);
  }
}
