// The mouse and the keys of the timeline.

import type { Interval } from "../data";
import { drag } from "../dom";
import type { Timeline } from "./timeline";
import { RULER } from "./tracks";

/** What each key does in a second: doublings of the zoom, and widths of the view. Keys go by their places. */
const MOVES: Record<string, [zoom: number, pan: number] | undefined> = {
  KeyW: [-5, 0],
  KeyS: [5, 0],
  KeyA: [0, -1.2],
  KeyD: [0, 1.2],
};
/** A key that is only tapped acts for this long. */
const TAP_SECONDS = 0.06;
const LINE_PIXELS = 30;

export function listen(timeline: Timeline) {
  let pivot = 0.5;
  const { canvas } = timeline;
  canvas.addEventListener("pointermove", (event) => {
    pivot = event.offsetX / canvas.clientWidth;
    timeline.hover(event.buttons ? null : [event.offsetX, event.offsetY]);
  });
  canvas.addEventListener("pointerleave", () => {
    pivot = 0.5;
    timeline.hover(null);
  });
  canvas.addEventListener("wheel", (event) => wheel(timeline, event), { passive: false });
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button === 0) (event.shiftKey || event.offsetY < RULER ? select : grab)(timeline, event);
  });
  keys(timeline, () => pivot);
}

function wheel({ session, canvas }: Timeline, event: WheelEvent) {
  event.preventDefault();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PIXELS;
  const [across, down] = [event.deltaX * unit, event.deltaY * unit];
  // A pinch comes as small turns of the wheel with Ctrl held.
  const rate = event.ctrlKey && Math.abs(down) < 50 ? 60 : 250;
  if (event.shiftKey || Math.abs(across) > Math.abs(down)) session.pan((across || down) / canvas.clientWidth);
  else session.zoom(2 ** (down / rate), event.offsetX / canvas.clientWidth);
}

function select(timeline: Timeline, down: PointerEvent) {
  const { session } = timeline;
  const time = (event: PointerEvent) => Math.max(0, Math.round(timeline.time(event.offsetX)));
  const anchor = time(down);
  drag(
    down,
    (event) => session.set({ event: null, span: [Math.min(anchor, time(event)), Math.max(anchor, time(event))] }),
    (moved) => session.set(moved ? { tab: "selection" } : { span: null }),
  );
}

function grab(timeline: Timeline, down: PointerEvent) {
  const { session, tracks, canvas } = timeline;
  const found = timeline.spanAt(down.offsetX, down.offsetY);
  let last = down;
  const move = (event: PointerEvent) => {
    tracks.element.scrollTop += last.clientY - event.clientY;
    session.pan((last.clientX - event.clientX) / canvas.clientWidth);
    last = event;
  };
  drag(down, move, (moved) => {
    if (moved) return;
    if (!found) return session.set({ event: null, mark: null });
    const [start, length, , index, count] = found.span;
    if (count === 1) session.set({ event: { row: found.row, index } });
    else session.set({ view: session.around([start, start + length], 8) });
  });
}

function keys({ session }: Timeline, pivot: () => number) {
  const held = new Set<string>();
  const move = (code: string, seconds: number) => {
    const [zoom, pan] = MOVES[code] ?? [0, 0];
    if (zoom) session.zoom(2 ** (zoom * seconds), pivot());
    else session.pan(pan * seconds);
  };
  const glide = (before: number) =>
    requestAnimationFrame((now) => {
      for (const code of held) move(code, Math.min(Math.max(now - before, 0), 100) / 1000);
      if (held.size > 0) glide(now);
    });
  const frame = () => {
    const hit = session.details?.hit;
    const target: Interval | null = hit ? [hit.start, hit.start + hit.duration] : session.state.span;
    if (target) session.set({ view: session.around(target, 1.5) });
  };
  const actions: Record<string, (() => void) | undefined> = {
    f: frame,
    c: () => session.set({ critical: !session.state.critical }),
    0: () => session.set({ view: session.around(session.extent, 1.04) }),
    Escape: () => session.set({ event: null, span: null, mark: null }),
  };
  addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!MOVES[event.code]) return actions[event.key.length === 1 ? event.key.toLowerCase() : event.key]?.();
    if (held.has(event.code)) return;
    move(event.code, TAP_SECONDS);
    if (held.add(event.code).size === 1) glide(performance.now());
  });
  addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());
}
