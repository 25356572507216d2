// Everything about the selected event.

import { tinted } from "../colours";
import type { Details, Fields, Hit, Kind, Overview, Shape, Site, Traffic } from "../data";
import { button, type Child, div, element, fill, note, span, titled } from "../dom";
import { bandwidth, bytes, count, duration, instant } from "../numbers";
import type { Session } from "../session";

type Fact = [name: string, value: Child | 0];

const KEYS: Fact[] = [
  ["W S, wheel", "Zoom"],
  ["A D, drag", "Pan"],
  ["Shift+drag", "Select a span"],
  ["F", "Frame the selection"],
  ["0", "Show everything"],
  ["C", "Critical path alone"],
  ["/", "Search"],
  ["Esc", "Clear the selection"],
];

function section(title: string, ...children: Child[]): HTMLElement | null {
  return children.some(Boolean) ? element("section", "", title && element("h3", "", title), ...children) : null;
}

function facts(title: string, all: Fact[]): HTMLElement | null {
  const rows = all.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : []));
  return section(title, rows.length > 0 && element("dl", "", ...rows));
}

const lines = (title: string, items: Child[]) =>
  section(title, items.length > 0 && element("ol", "", ...items.map((item) => element("li", "", item))));

const KINDS: [Kind, string][] = [
  ["kernel", "Kernel"],
  ["collective", "Collective"],
  ["copy", "Copy"],
  ["fill", "Fill"],
  ["call", "Call on the host"],
  ["wait", "The host waits"],
];

const legend = () =>
  section("Colours", ...KINDS.map(([kind, name]) => div("", tinted(span("swatch"), name, kind), name)));

/** A frame comes as `function (place)`. */
function frame(text: string): HTMLElement {
  const at = text.endsWith(")") ? text.lastIndexOf(" (") : -1;
  return at < 0 ? span("", text) : span("", text.slice(0, at), " ", span("quiet where", text.slice(at + 2, -1)));
}

/** Importers give zeros for a shape that their format lacks. */
const dimensions = (sizes?: number[] | null) => sizes?.some(Boolean) && sizes.join(" × ");
const given = (value?: number | null) => value?.toString();

function shape(fields: Fields, { duration: ns, kind }: Hit): Fact[] {
  const shared = (fields.static_shared_bytes ?? 0) + (fields.dynamic_shared_bytes ?? 0);
  return [
    ["Grid", dimensions(fields.grid)],
    ["Block", dimensions(fields.block)],
    ["Cluster", dimensions(fields.cluster)],
    ["Registers", fields.registers && `${fields.registers} a thread`],
    ["Shared memory", shared && `${bytes(shared)} a block`],
    ["Local memory", fields.local_bytes && `${bytes(fields.local_bytes)} a thread`],
    ["Graph", fields.graph && `${fields.graph}${fields.node ? `, node ${fields.node}` : ""}`],
    ["Size", fields.bytes && bytes(fields.bytes)],
    ["Bandwidth", ["copy", "fill"].includes(kind) && ns && fields.bytes && bandwidth((fields.bytes * 1e9) / ns)],
    ["Value", given(fields.value)],
    ["Memory", fields.memory],
    ["Address", fields.address && `0x${fields.address.toString(16)}`],
    ["Result", fields.error],
    ["Domain", fields.domain],
    ["Inputs", fields.detail],
    ["Types", fields.types],
    ["Module", fields.module],
    ["Backward of", fields.forward],
  ];
}

const coalesced = ({ coalescing }: Traffic) => coalescing !== null && `${(100 * coalescing).toFixed(1)}%`;

function site(it: Site): HTMLElement {
  const place = it.file && it.line ? `${it.file.split("/").pop()}:${it.line}` : `0x${it.pc.toString(16)}`;
  const words = [place, bytes(it.bytes), coalesced(it) && `${coalesced(it)} coalesced`].filter(Boolean);
  return span("", it.instruction?.split(" ")[0] ?? it.kind, " ", span("quiet where", words.join(", ")));
}

function memory({ accesses: it }: Shape): Child[] {
  if (!it) return [];
  return [
    facts("Global memory", [
      ["Loads", count(it.loads)],
      ["Stores", count(it.stores)],
      ["Atomics", it.atomics && count(it.atomics)],
      ["Scalar loads", it.scalar_loads && count(it.scalar_loads)],
      ["Bytes", bytes(it.bytes)],
      ["Coalescing", coalesced(it)],
      ["Instructions", it.instructions && count(it.instructions)],
    ]),
    lines("Costliest accesses, in all launches", it.sites.map(site)),
  ];
}

/** A word that a shell reads as this path, and that a command does not take for a flag. */
function quoted(path: string): string {
  const word = path.startsWith("-") ? `./${path}` : path;
  return /^[\w./+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function extract(overview: Overview, { hit, launch }: Details): HTMLElement | null {
  if (!launch || !["kernel", "collective"].includes(hit.kind)) return null;
  if (overview.imported || overview.files.length > 0) {
    return section(
      "Extract",
      note(
        "gpureel extract takes a kernel out of one capture, which ",
        element("code", "", "gpureel capture"),
        " records.",
      ),
    );
  }
  const pid = overview.groups.find((group) => group.tracks.some((track) => track.rows.includes(hit.row)))?.pid;
  const flags = [
    ...(overview.processes > 1 && pid ? [`--pid ${pid}`] : []),
    `--launch ${launch}`,
    `-o launch-${launch}.reel`,
  ];
  const command = element(
    "code",
    "command",
    `gpureel extract ${quoted(overview.name)}`,
    ...flags.flatMap((flag) => [" ", span("", flag)]),
  );
  const copy = button(
    "link",
    () => {
      getSelection()?.selectAllChildren(command);
      navigator.clipboard.writeText(command.textContent).then(
        () => (copy.textContent = "Copied"),
        () => (copy.textContent = "Selected"),
      );
    },
    "Copy",
  );
  const [obstacle] = overview.not_replayable_because;
  return section("Extract", command, copy, obstacle && note(`This file cannot be replayed: ${obstacle}.`));
}

/** `issuer` is the call of some work, which has its arguments. */
function describe(session: Session, details: Details, issuer: Details | null): Child[] {
  const {
    hit,
    call,
    shape: { event, counters },
  } = details;
  const [fields, { overview }] = [event ?? {}, session.source];
  const link = (other: Hit) => button("link", () => session.go(other), other.name);
  const parameters = (issuer ?? details).shape.event?.arguments ?? [];
  return [
    Object.assign(
      button("plain close", () => session.set({ event: null }), "×"),
      { ariaLabel: "Close the details" },
    ),
    element("h2", "", tinted(span("swatch"), hit.name, hit.kind), span("", hit.name)),
    div("quiet", hit.kind, details.critical && span("on-path", "on the critical path")),
    facts("", [
      ["Duration", duration(hit.duration) + (overview.coverage.simulated ? " (simulated)" : "")],
      ["Start", instant(hit.start)],
      ["Launch", details.launch && String(details.launch)],
      ["Call", call && link(call)],
      ["Since the call", call && hit.start >= call.start && duration(hit.start - call.start)],
      ["GPU", given(fields.device)],
      ["Stream", given(fields.stream)],
      ["Thread", given(fields.thread)],
      ...shape(fields, hit),
    ]),
    facts(
      "Arguments",
      (details.parameters ?? []).map((value, at) => [String(at + 1), value]),
    ),
    facts(
      issuer ? "Arguments of the call" : "Arguments",
      parameters.map(({ name, value }) => [name, value]),
    ),
    facts(
      "Counters",
      counters.map(([name, value]) => [name, value === null ? "not a number" : count(value)]),
    ),
    ...memory(details.shape),
    extract(overview, details),
    lines("Issued", details.work.map(link)),
    lines(
      "Ranges, from the innermost",
      details.ranges.map(([name, inputs]) => span("", name, inputs && span("quiet", ` ${inputs}`))),
    ),
    lines("Stack, from the innermost", details.stack.map(frame)),
    details.name !== hit.name &&
      section("Full name", titled(fields.mangled_name ?? "", element("code", "", details.name))),
  ];
}

export function details(session: Session): HTMLElement {
  const pane = element("aside", "");
  pane.ariaLabel = "Details";
  const show = async () => {
    const { details: shown, state, source } = session;
    pane.classList.toggle("unused", !state.event);
    if (shown) {
      const issuer = shown.call && (await source.details(shown.call));
      if (shown === session.details) fill(pane, ...describe(session, shown, issuer)).scrollTop = 0;
    } else if (state.event && shown === null) {
      fill(
        pane,
        note(source.grain ? "This event was merged with its neighbours to fit this page." : "There is no such event."),
      );
    } else {
      fill(pane, note("Click an event to see its details."), facts("Keys", KEYS), legend());
    }
  };
  session.on(["details"], () => void show());
  return pane;
}
