// What stands above the timeline: the trace's name, what it lacks, and the headline figures.

import { type Coverage, type Hit, ownerName, type Source } from "./data";
import { button, choice, div, element, span, titled } from "./dom";
import { bytes, counted, duration, share } from "./numbers";
import { searchBox } from "./search";
import type { Session } from "./session";

function themeButton(session: Session): HTMLElement {
  const [{ dataset }, system] = [document.documentElement, matchMedia("(prefers-color-scheme: dark)")];
  const follow = () =>
    (dataset.theme = (session.state.theme ? session.state.theme === "dark" : system.matches) ? "dark" : "light");
  system.addEventListener("change", follow);
  session.on(["theme"], follow);
  const flip = () => session.set({ theme: dataset.theme === "dark" ? "light" : "dark" });
  return titled("Light or dark", button("plain theme", flip));
}

export function bar(session: Session): HTMLElement {
  const { overview, contents, trace } = session.source;
  const critical = button("plain path", () => session.set({ critical: !session.state.critical }), "Critical path");
  session.on(["critical"], () => (critical.ariaPressed = String(session.state.critical)));
  const files = overview.files.length > 0 && `${counted(overview.files.length, "file")} as one job`;
  const about = files || overview.command || (overview.imported ?? "");
  const turn = (chosen: number) => session.turnTo(chosen);
  return element(
    "header",
    "",
    span("brand", "gpureel"),
    contents.diff && choice(["Before", "After"], trace, turn),
    titled(overview.name, element("h1", "", overview.name.replace(/[^,]*\/(?=[^,/])/g, " ").trim())),
    titled(about, span("about", about)),
    overview.extent && searchBox(session),
    overview.work_extent && titled("Fade all that is off the critical path (C)", critical),
    themeButton(session),
  );
}

export const caveat = (word: string, text: string) => div("caveat", element("strong", "", word), ` ${text}`);

export function lacks(coverage: Coverage, whose = ""): HTMLElement[] {
  const { simulated, incomplete_because, losses, earlier_events, host_only, instrumented } = coverage;
  const job = coverage.partial_job;
  const leftOut = [
    ...(earlier_events > 0 ? [`${counted(earlier_events, "earlier event")} (--last).`] : []),
    ...(host_only ? ["kernels, copies and fills on the GPU (--host-only)."] : []),
    ...(coverage.dropped_calls ? ["some calls, whose work is then in no range (--keep-calls, --drop-calls)."] : []),
    ...(coverage.windowed ? ["the rest of the run, outside the window that was recorded."] : []),
    ...(coverage.cut ? ["all but a stretch of time (--from, --to)."] : []),
    ...(job ? [`the rest of the job: these are ${job.ranks} of ${job.world_size} ranks.`] : []),
  ];
  return [
    ...(simulated
      ? [caveat(`${whose}Simulated.`, "These times come from a simulated GPU, and say nothing about hardware.")]
      : []),
    ...(instrumented ? [caveat(`${whose}Instrumented.`, "--memtrace slowed these kernels down.")] : []),
    ...incomplete_because.map((reason) => caveat(`${whose}Incomplete:`, `${reason}.`)),
    ...leftOut.map((what) => caveat(`${whose}Left out:`, what)),
    ...losses.map(({ cause, events }) => caveat(`${whose}Lost:`, `${counted(events, "event")} (${cause}).`)),
  ];
}

export function caveats({ overview, grain }: Source): HTMLElement {
  const adrift = overview.files.filter((it) => it.aligned_on === "wall_clock").map((it) => it.file);
  const merged = `To fit this page's size, neighbouring events under ${duration(grain)} are merged, and search passes over them.`;
  return div(
    "caveats",
    ...lacks(overview.coverage),
    adrift.length > 0 &&
      caveat("Unaligned:", `with no shared collectives, the machine's clock is believed for ${adrift.join(", ")}.`),
    grain > 0 && caveat("Coarsened.", `${merged} Figures and tables are exact, and gpureel open shows every event.`),
  );
}

export function headline(session: Session): HTMLElement | null {
  const { overview } = session.source;
  const { work_extent: whole, longest_gap: gap, occupancy, split, counts } = overview;
  if (!whole)
    return overview.extent && div("figures", element("p", "note", "No kernel, copy or fill is in this trace."));

  const figure = (name: string, value: string, aside: string, where: string, go: () => void) =>
    titled(
      `Go to ${where}`,
      button("figure", go, span("quiet", name), div("", element("b", "", value), " ", span("quiet", aside))),
    );
  const part = (name: string, ns: number, where: string, go: () => void) =>
    figure(name, share(ns, occupancy.span_ns), duration(ns), where, go);
  const longest = (name: string, ns: number, what: string, hit: Hit | null) =>
    ns > 0 && hit && part(name, ns, `the longest ${what}`, () => session.go(hit));
  const all = () => session.set({ view: session.around(whole, 1.04) });
  const [kernel, [peak]] = [
    overview.longest_kernel ?? overview.longest_collective,
    overview.memory.toSorted((a, b) => b[1] - a[1]),
  ];

  const {
    ranks,
    tables: { steps },
  } = overview;
  const straggler = ranks?.by_rank.find((it) => it.process === ranks.straggler);

  return div(
    "figures",
    steps &&
      figure("Median step", duration(steps.median_ns), `of ${steps.count}`, "the steps", () =>
        session.set({ tab: "steps" }),
      ),
    straggler &&
      figure("Straggler", ownerName(straggler), duration(straggler.delayed_ns), "each rank's figures", () =>
        session.set({ tab: "ranks" }),
      ),
    figure("Span", duration(occupancy.span_ns), "", "all of the GPU's work", all),
    part("Busy", occupancy.busy_ns, "all of the work, and select it", () => {
      all();
      session.set({ span: whole, tab: "selection" });
    }),
    kernel &&
      figure(
        "Kernel time",
        duration(overview.kernel_time_ns),
        counted(counts.kernels, "kernel"),
        "the longest kernel",
        () => session.go(kernel),
      ),
    gap &&
      part("Idle", occupancy.idle_ns, "the longest gap", () =>
        session.set({ span: gap, view: session.around(gap, 2) }),
      ),
    longest("Exposed communication", split.exposed_communication_ns, "collective", overview.longest_collective),
    longest("Exposed copies", split.exposed_copy_ns, "copy", overview.longest_copy),
    peak &&
      figure("Peak memory", bytes(peak[1]), `GPU ${peak[0]}`, "when it was reached", () =>
        session.point(peak[2], occupancy.span_ns / 30),
      ),
  );
}
