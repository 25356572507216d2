// The search box. Typing fades what does not match, and Enter steps through what does.

import type { Cursor, Direction } from "./data";
import { button, div, element, span, titled } from "./dom";
import { counted } from "./numbers";
import type { Session } from "./session";

export function searchBox(session: Session): HTMLElement {
  const [input, tally] = [element("input", ""), span("tally")];
  Object.assign(input, { type: "search", placeholder: "Search names  /", ariaLabel: "Search", spellcheck: false });
  tally.role = "status";

  let last: Cursor | null = null;
  // Steps are taken in turn, so that each goes on from the one before, however fast the keys come.
  let steps = Promise.resolve();
  const advance = async (direction: Direction) => {
    const { search, view } = session.state;
    const edge = {
      start: Math.max(0, Math.floor(view[direction === "forward" ? 0 : 1]) - 1),
      row: 2 ** 32 - 1,
      index: 0,
    };
    const { hit } = await session.source.search(search, last ?? edge, direction);
    if (!hit || search !== session.state.search) return;
    last = { start: hit.start, row: hit.row, index: hit.index };
    session.go(hit);
  };
  const step = (direction: Direction) => {
    steps = steps.then(() => advance(direction)).catch(reportError);
  };
  const count = async (text: string) => {
    const found = text ? await session.source.search(text, null, "forward") : null;
    if (text === session.state.search) tally.textContent = found && counted(found.matches, "match", "matches");
  };

  session.on(["search"], () => {
    [input.value, last] = [session.state.search, null];
    void count(session.state.search);
  });
  input.addEventListener("input", () => session.set({ search: input.value }));
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") step(event.shiftKey ? "backward" : "forward");
    if (event.key !== "Escape") return;
    session.set({ search: "" });
    input.blur();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input) return;
    event.preventDefault();
    input.select();
    input.focus();
  });
  return div(
    "search",
    tally,
    input,
    titled(
      "Previous match (Shift+Enter)",
      button("plain", () => step("backward"), "‹"),
    ),
    titled(
      "Next match (Enter)",
      button("plain", () => step("forward"), "›"),
    ),
  );
}
