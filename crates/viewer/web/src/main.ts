// Puts the page together, from the data that it carries or else from its server.

import { div, element, fill } from "./dom";
import { bar, caveats, headline } from "./header";
import { details } from "./panes/details";
import { tabs } from "./panes/tabs";
import { load } from "./saved";
import { connect } from "./served";
import { parameter, Session } from "./session";
import { listen } from "./timeline/gestures";
import { Timeline } from "./timeline/timeline";

const alert = div("alert");
alert.role = "alert";

function fail(error: unknown) {
  if (error instanceof Error) document.body.prepend(fill(alert, error.message));
}

async function start() {
  const [data, asked] = [document.getElementById("data")?.textContent ?? "", parameter("trace", 1)?.[0] ?? null];
  const source = await (data.startsWith("<") ? connect(asked) : load(data, asked));
  const session = new Session(source);
  const timeline = new Timeline(session);
  const hasEvents = source.overview.groups.length > 0;

  document.title = `${source.overview.name} · gpureel`;
  const middle = div(
    "middle",
    headline(session),
    timeline.element,
    (hasEvents || source.contents.diff) && tabs(session),
  );
  fill(document.body, bar(session), caveats(source), element("main", "", middle, hasEvents && details(session)));
  timeline.start();
  listen(timeline);
  const named = source.overview.finding?.links.find((link) => link.is_named)?.hit;
  if (named && !parameter("view", 2)) session.go(named);
}

addEventListener("error", (event) => fail(event.error));
addEventListener("unhandledrejection", (event) => fail(event.reason));
addEventListener("answered", () => alert.textContent?.startsWith("The server does not answer") && alert.remove());
void start();
