// A flame graph of GPU time. A click widens a node to the whole width.

import { tinted } from "../colours";
import type { Flame } from "../data";
import { button, choice, div, element, fill, note, titled } from "../dom";
import { counted, duration, share } from "../numbers";
import type { Session } from "../session";

const ROW = 19;
/** Narrower nodes, as a part of the width, are not drawn. */
const LEAST_WIDTH = 0.001;

function graph(nodes: Flame[]): HTMLElement {
  const next = [0];
  const offsets = nodes.map(({ depth, total_ns }) => {
    const offset = (next[depth + 1] = next[depth]);
    next[depth] += total_ns;
    return offset;
  });
  const holder = div("flames");
  const draw = (focus: number) => {
    const [origin, whole] = [offsets[focus], nodes[focus].total_ns || 1];
    let deepest = 0;
    const boxes = nodes.flatMap(({ name, kind, depth, count, total_ns }, at) => {
      const [left, right] = [
        Math.max(0, (offsets[at] - origin) / whole),
        Math.min(1, (offsets[at] + total_ns - origin) / whole),
      ];
      if (right - left < LEAST_WIDTH) return [];
      const figures = `${duration(total_ns)}, ${share(total_ns, nodes[0].total_ns)} of GPU time, ${counted(count, "event")}`;
      const box = titled(
        `${name}\n${figures}`,
        tinted(
          button("", () => draw(at), name),
          name,
          kind ?? "range",
        ),
      );
      Object.assign(box.style, { left: `${left * 100}%`, width: `${(right - left) * 100}%`, top: `${depth * ROW}px` });
      deepest = Math.max(deepest, depth);
      return [box];
    });
    fill(holder, ...boxes).style.height = `${(deepest + 1) * ROW}px`;
  };
  draw(0);
  return holder;
}

export function flames(session: Session): HTMLElement {
  const { by_stack, by_range } = session.source.overview;
  const absent = [
    note("No work has a stack. Record with ", element("code", "", "--stacks"), "."),
    note("No work was issued in a range. Mark the program with NVTX or ROCTx."),
  ];
  const [trees, holder] = [[by_stack, by_range], div("")];
  const show = (chosen: number) => fill(holder, trees[chosen].length > 0 ? graph(trees[chosen]) : absent[chosen]);
  const first = by_stack.length === 0 && by_range.length > 0 ? 1 : 0;
  return div("", div("tools", choice(["By stack", "By range"], first, show)), show(first));
}
