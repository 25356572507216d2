// A trace that `gpureel open` serves.

import { chooseTrace, type Contents, type Source } from "./data";

/** The server's times have 64 bits, and a view's margin can reach past that. */
const LATEST_NS = 1.8e19;

async function ask<T>(path: string, parameters: Record<string, string | number | number[]>): Promise<T> {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(parameters))
    query.set(name, String(typeof value === "number" ? Math.min(value, LATEST_NS) : value));
  const response = await fetch(`${path}?${query.toString()}`).catch(() => {
    throw new Error("The server does not answer. Run `gpureel open` again, or check the SSH tunnel.");
  });
  if (!response.ok) throw new Error(`The server says: ${await response.text()}`);
  dispatchEvent(new Event("answered"));
  return (await response.json()) as T;
}

export async function connect(asked: number | null): Promise<Source> {
  const contents = await ask<Contents>("contents", {});
  const trace = chooseTrace(contents, asked);
  return {
    contents,
    trace,
    overview: await ask("overview", { trace }),
    grain: 0,
    view: (window) => ask("view", { trace, ...window }),
    search: (text, from, direction) => ask("search", { trace, text, direction, ...from }),
    statistics: ([from, to]) => ask("statistics", { trace, from, to }),
    details: ({ row, index }) => ask("details", { trace, row, index }),
  };
}
