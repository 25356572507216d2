// The chain of a finding, from its symptom back to its origin. Each link leads to its launch.

import type { Link } from "../data";
import { button, div, element, note, span } from "../dom";
import type { Session } from "../session";

const SUBJECTS: Record<string, string | undefined> = {
  upload: "The host's upload",
  download: "A copy to the host",
  copy: "A copy",
  fill: "A memset",
  snapshot: "The window's snapshot",
};

function subject({ kind, launch, after_launch, hit }: Link): string {
  if (launch !== null) return `Launch ${launch}${hit?.kind === "call" ? "" : `, of ${hit?.name ?? "a kernel"},`}`;
  const name = SUBJECTS[kind];
  return name ? `${name} ${after_launch ? `after launch ${after_launch}` : "before the first launch"}` : "The memory";
}

export function finding(session: Session): HTMLElement {
  const { symptom, links } = session.source.overview.finding ?? { symptom: null, links: [] };
  if (links.length === 0) return note("The search found nothing.");
  const line = (link: Link) => {
    const { hit } = link;
    const name = hit ? button("link", () => session.go(hit), subject(link)) : subject(link);
    const sentence = element(link.is_named ? "strong" : "span", "", name, ` ${link.what ?? ""}`);
    return div("tools", sentence, link.operator && span("quiet", link.operator));
  };
  return div("", symptom && note(`The symptom: ${symptom}. Going back from there:`), ...links.map(line));
}
