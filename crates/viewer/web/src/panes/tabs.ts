// The tabs below the timeline. Each pane is made when it is first shown.

import { button, div, drag, fill } from "../dom";
import { clamp } from "../numbers";
import type { Session } from "../session";
import { advice } from "./advice";
import { diff } from "./diff";
import { finding } from "./finding";
import { flames } from "./flames";
import { kernels } from "./kernels";
import { efficiency, modules, tensors } from "./operators";
import { collectives, ranks } from "./ranks";
import { steps } from "./steps";
import { selection } from "./selection";

interface Tab {
  id: string;
  name: string;
  make: (session: Session) => HTMLElement;
  pane?: HTMLElement;
}

export function tabs(session: Session): HTMLElement {
  const {
    contents: { diff: changes },
    overview,
  } = session.source;
  const { tables } = overview;
  const ifAny = (rows: unknown[], name: string, make: Tab["make"]) =>
    rows.length > 0 ? [{ id: name.toLowerCase(), name, make }] : [];
  const all: Tab[] = [
    ...(overview.finding ? [{ id: "finding", name: "Finding", make: finding }] : []),
    ...(changes ? [{ id: "diff", name: "Diff", make: () => diff(session, changes) }] : []),
    { id: "advice", name: overview.advice.length > 0 ? `Advice (${overview.advice.length})` : "Advice", make: advice },
    { id: "kernels", name: "Kernels", make: kernels },
    ...ifAny(tables.by_step, "Steps", steps),
    ...ifAny(tables.by_efficiency, "Efficiency", efficiency),
    ...ifAny(tables.by_module, "Modules", modules),
    ...ifAny(tables.tensor_peaks, "Memory", tensors),
    ...ifAny(tables.by_process.slice(1), "Ranks", ranks),
    ...ifAny(tables.by_collective, "Collectives", collectives),
    { id: "flames", name: "Flame graph", make: flames },
    { id: "selection", name: "Selection", make: selection },
  ];
  const first = all[overview.finding || changes || overview.advice.length > 0 ? 0 : 1];
  const buttons = all.map(({ id, name }) =>
    Object.assign(
      button("", () => session.set({ tab: id }), name),
      { role: "tab" },
    ),
  );
  const [list, body, grip] = [div("tabs", ...buttons), div("pane"), div("grip")];
  [list.role, body.role] = ["tablist", "tabpanel"];
  session.on(["tab"], () => {
    const tab = all.find((it) => it.id === session.state.tab) ?? first;
    buttons.forEach((it, at) => (it.ariaSelected = String(all[at] === tab)));
    fill(body, (tab.pane ??= tab.make(session)));
  });

  const drawer = div("drawer", grip, list, body);
  const resize = (event: PointerEvent) =>
    (drawer.style.height = `${clamp(innerHeight - event.clientY, 34, innerHeight - 180)}px`);
  grip.addEventListener("pointerdown", (event) => drag(event, resize));
  return drawer;
}
