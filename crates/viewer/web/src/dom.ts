// Elements. A string only ever becomes a text node.

export type Child = Node | string | null | undefined | false;
type Tag = keyof HTMLElementTagNameMap;

export function fill<E extends Element>(parent: E, ...children: Child[]): E {
  parent.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
  return parent;
}

export function element<T extends Tag>(tag: T, className: string, ...children: Child[]): HTMLElementTagNameMap[T] {
  const made = fill(document.createElement(tag), ...children);
  if (className) made.className = className;
  return made;
}

export const div = (className: string, ...children: Child[]) => element("div", className, ...children);
export const span = (className: string, ...children: Child[]) => element("span", className, ...children);
export const note = (...children: Child[]) => element("p", "note", ...children);

export function button(className: string, act: () => void, ...children: Child[]): HTMLButtonElement {
  const made = element("button", className, ...children);
  made.addEventListener("click", act);
  return made;
}

export function titled<E extends HTMLElement>(title: string, made: E): E {
  made.title = title;
  return made;
}

/** Buttons of which one is pressed. */
export function choice(names: string[], first: number, choose: (chosen: number) => void): HTMLElement {
  const press = (chosen: number) => buttons.forEach((it, at) => (it.ariaPressed = String(at === chosen)));
  const buttons = names.map((name, at) =>
    button(
      "",
      () => {
        press(at);
        choose(at);
      },
      name,
    ),
  );
  press(first);
  return div("choice", ...buttons);
}

/** Follows a drag from a pointer's going down. `end` is told whether it moved, or was only a click. */
export function drag(down: PointerEvent, move: (event: PointerEvent) => void, end?: (moved: boolean) => void) {
  const [target, listeners] = [down.currentTarget as HTMLElement, new AbortController()];
  let moved = false;
  const follow = (event: PointerEvent) => {
    moved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 3;
    if (moved) move(event);
  };
  const finish = (event: PointerEvent) => {
    listeners.abort();
    end?.(moved || event.type === "pointercancel");
  };
  target.setPointerCapture(down.pointerId);
  target.addEventListener("pointermove", follow, listeners);
  target.addEventListener("pointerup", finish, listeners);
  target.addEventListener("pointercancel", finish, listeners);
}
