// An event's colour: its kind gives the family, and its name a shade, which is the same in every trace.

import type { Kind } from "./data";

/** Each kind's first hue, the width of its hues, and its saturation. */
const FAMILIES: Record<Kind, [number, number, number]> = {
  kernel: [188, 42, 58],
  collective: [268, 22, 42],
  copy: [128, 30, 38],
  fill: [84, 0, 34],
  call: [215, 10, 14],
  wait: [354, 0, 46],
  range: [20, 190, 17],
  counted: [188, 52, 30],
};

export function colour(name: string, kind: Kind): { light: string; dark: string } {
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193) >>> 0;
  const [first, width, saturation] = FAMILIES[kind];
  const [hue, shade] = [first + ((hash >>> 8) % (width + 1)), ((hash >>> 20) % 9) + (kind === "range" ? 7 : 0)];
  return {
    light: `hsl(${hue} ${saturation + 8}% ${66 + shade}%)`,
    dark: `hsl(${hue} ${saturation - 6}% ${48 - shade}%)`,
  };
}

/** Gives an element the colour, as the style sheet's `--fill`. */
export function tinted<E extends HTMLElement>(made: E, name: string, kind: Kind): E {
  const { light, dark } = colour(name, kind);
  made.style.setProperty("--fill", `light-dark(${light}, ${dark})`);
  return made;
}
