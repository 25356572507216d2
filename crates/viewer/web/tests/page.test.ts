// Each test runs on the served page and on the saved one. `crates/gpureel/tests/viewer/files.rs` has the traces.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import { launch } from "./browser";
import { gpureel, type Screen, soon, visit } from "./screen";

const US = 1000;
const MARKUP = "</script><img src=x onerror=document.title='broken'>";
const [WHITE, AMBER] = ["255,255,255", "224,138,0"];
/** How far below a stream's top, and a thread's, the critical path is marked. */
const [UNDER_WORK, UNDER_CALL] = [21, 16];

interface Listed {
  name: string;
  start_ns: number;
  duration_ns: number;
  stream: number;
  launch: number;
  grid: number[];
}

const browser = await launch();
after(() => browser.close());
const width = ([from, to]: number[]) => to - from;
const holds = ([from, to]: number[], time: number) => from < time && time < to;

for (const form of ["served", "saved"] as const) {
  const on = (files: string, name: string, use: (screen: Screen) => Promise<void>) =>
    void test(name, () => visit(browser, form, files.split(" "), use));

  describe(`the ${form} page`, () => {
    on("real.reel", "zooms, searches and describes a kernel of a real capture", async (screen) => {
      const { page } = screen;
      const { events } = JSON.parse(gpureel("view", "real.reel", "--json", "--kind", "kernel")) as { events: Listed[] };
      const slow = events.filter((it) => it.name.includes("add_slowly"));
      const [track, middle] = [`Stream ${slow[2].stream}`, slow[2].start_ns + slow[2].duration_ns / 2];

      const whole = await screen.moves(() => page.getByRole("button", { name: /^Span/ }).click());
      await page.mouse.move(...(await screen.at(track, middle)));
      const near = await screen.moves(() => page.mouse.wheel(0, -400));
      assert.ok(width(near) < width(whole) / 2 && holds(near, middle));

      await screen.click(track, middle);
      const command = `gpureel extract real.reel --launch ${slow[2].launch} -o launch-${slow[2].launch}.reel`;
      await screen.shows("aside", slow[2].name, `Grid ${slow[2].grid.join(" × ")}`, "Call cuLaunchKernel", command);
      // A capture's arguments are its program's data.
      assert.equal(/Arguments\s+1\s+0x/.test(await page.locator("aside").innerText()), form === "served");

      await screen.look(whole[0], whole[1]);
      await page.keyboard.type("/ADD_slow");
      await screen.shows(".tally", `${slow.length} matches`);
      for (const [key, kernel] of [
        ["Enter", 0],
        ["Enter", 1],
        ["Shift+Enter", 0],
        ["Shift+Enter", slow.length - 1],
      ] as const) {
        await page.keyboard.press(key);
        await screen.shows("aside", `Launch ${slow[kernel].launch} `);
      }
    });

    on("sample.reel", "moves by keys and mouse, and keeps its state in the address", async (screen) => {
      const { page } = screen;
      const press = (key: string) => screen.moves(() => page.keyboard.press(key));
      await screen.look(2000 * US, 3000 * US);
      const near = await press("w");
      const right = await press("d");
      const left = await press("a");
      assert.ok(width(near) < 1000 * US && right[0] > near[0] && left[0] < right[0]);
      assert.ok(width(await press("s")) > width(near));

      await screen.look(2000 * US, 3000 * US);
      await page.mouse.move(...(await screen.at("Stream 2", 2300 * US)));
      await page.mouse.down();
      const [from] = await screen.moves(async () => page.mouse.move(...(await screen.at("Stream 2", 2100 * US))));
      await page.mouse.up();
      assert.ok(Math.abs(from - 2200 * US) < 5 * US);

      await screen.click("Stream 1", 2600 * US);
      await screen.tab("Flame graph");
      await soon(() => assert.match(page.url(), /event=.*tab=flames/));
      await page.reload();
      await screen.shows("aside h2", "gemm");
      await screen.shows(".pane", "All GPU work");
      await screen.click("Stream 2", 2500 * US);
      await screen.shows("aside", "Launch 42");
    });

    on("sample.reel", "has all of an event's details, and shows markup as text", async (screen) => {
      const { page } = screen;
      await screen.look(0, 4000 * US);
      await screen.click("Stream 1", 2600 * US);
      await screen.shows("aside", "on the critical path", "Duration 790 µs", "Grid 64 × 2 × 1", "Block 128 × 1 × 1");
      await screen.shows(
        "aside",
        "sharedMemBytes 4096",
        "dram_reads (by instrumentation) 1,234",
        "aten::mm [[8, 16]] step",
      );
      await screen.shows("aside", "Loads 2 Stores 0", "Coalescing 50.0%", "load gemm.cu:12, 8 B, 50.0% coalesced");
      await screen.shows("aside", "forward train.py:40 main train.py:9", "--launch 41");

      await screen.click("Stream 2", 2500 * US);
      await soon(async () => assert.equal(await page.locator("aside h2").innerText(), MARKUP));
      await screen.shows(".tip", MARKUP);
      for (const tab of ["Kernels", "Flame graph"]) {
        await screen.tab(tab);
        await screen.shows(".pane", MARKUP);
        assert.equal(await page.locator("img").count(), 0);
      }
      assert.equal(await page.title(), "sample.reel · gpureel");

      await page.getByRole("button", { name: "cuLaunchKernel" }).click();
      await screen.shows("aside", `Issued ${MARKUP}`);
    });

    on("sample.reel", "draws the critical path, memory, arrows and matches, in light and dark", async (screen) => {
      const colour = async (track: string, us: number, down?: number) =>
        (await screen.colours(track, us * US, down))[0];
      await screen.look(0, 4000 * US);
      assert.equal(await colour("Stream 1", 2650, UNDER_WORK), AMBER);
      assert.equal(await colour("calls", 2650, UNDER_CALL), AMBER);
      const aside = await colour("Stream 2", 2650, UNDER_WORK);
      assert.ok(aside !== AMBER && aside !== WHITE);
      const memory = await Promise.all([800, 2750, 3300].map((us) => colour("Memory in use", us, 25)));
      assert.deepEqual(
        memory.map((it) => it !== WHITE),
        [false, true, false],
      );
      assert.notEqual(await colour("ranges", 2750), WHITE);

      const gemm = await colour("Stream 1", 2900);
      await screen.page.keyboard.press("c");
      await soon(async () => assert.notEqual(await colour("Stream 2", 2650, UNDER_WORK), aside));
      assert.equal(await colour("Stream 1", 2900), gemm);
      await screen.page.getByRole("searchbox").fill("reduce");
      await soon(async () => assert.notEqual(await colour("Stream 1", 2900), gemm));

      // The last launch's arrow crosses the idle stream, and the path was waiting for that call.
      await screen.look(3090 * US, 3490 * US);
      assert.ok((await screen.colours("Stream 2", 3108 * US, 10, 12)).some((it) => it !== WHITE));
      assert.equal(await colour("calls", 3103, UNDER_CALL), AMBER);
      await screen.page.emulateMedia({ colorScheme: "dark" });
      await soon(async () => assert.equal(await colour("Stream 2", 3333), "21,24,29"));
    });

    on("sample.reel", "leads from figures and advice to their places, and sums a span", async (screen) => {
      const { page } = screen;
      const follow = (name: RegExp) => screen.moves(() => page.getByRole("button", { name }).click());
      await screen.shows(".figures", "Span 3.38 ms", "1.68 ms 43 kernels", "Peak memory 3.00 MiB");
      await screen.shows(".pane", "The GPU finishes work faster than the host issues it.");
      const loop = await follow(/train.py:40 in warm/);
      assert.ok(loop[1] < 2200 * US && width(loop) < 1000 * US);
      assert.ok(holds(await follow(/^Peak memory/), 1000 * US));
      assert.deepEqual(await follow(/^Idle/), [2007.5 * US, 2277.5 * US]);
      await follow(/^Kernel time/);
      await screen.shows("aside h2", "gemm");

      await screen.look(0, 4000 * US);
      await page.keyboard.down("Shift");
      await page.mouse.move(...(await screen.at("Stream 1", 2150 * US)));
      await page.mouse.down();
      await page.mouse.move(...(await screen.at("Stream 1", 3700 * US)));
      await page.mouse.up();
      await screen.shows(".pane", "busy for 1.18 ms", "3 kernels in 1.48 ms", "390 µs 1 390 µs");
    });

    on("sample.reel", "sorts kernels, and divides GPU time by stack and by range", async (screen) => {
      const { page } = screen;
      const names = () => page.locator("td .name").allInnerTexts();
      await screen.tab("Kernels");
      assert.deepEqual(await names(), ["gemm", "reduce", MARKUP, "tiny"]);
      await page.getByRole("button", { name: "Calls" }).click();
      assert.equal((await names())[0], "tiny");
      assert.equal(await page.locator(".histogram span").first().getAttribute("title"), "4.61 µs to 5.12 µs: 40 calls");
      await page.getByRole("button", { name: "Calls" }).click();
      assert.equal((await names())[3], "tiny");

      await screen.tab("Flame graph");
      const part = async (name: string) => {
        const boxes = [name, "All GPU work"].map((it) => page.locator(".flames button", { hasText: it }).boundingBox());
        const [own, all] = await Promise.all(boxes);
        return Math.round((100 * own!.width) / all!.width);
      };
      assert.deepEqual([await part("forward"), await part("warm")], [47, 12]);
      await page.getByRole("button", { name: "warm" }).click();
      assert.equal(await part("tiny"), 100);
      await page.getByRole("button", { name: "By range" }).click();
      assert.equal(await part("aten::mm"), 47);
    });

    on("sample.reel faster.reel", "compares two files, and shows either", async (screen) => {
      await screen.shows(".pane", "1.68 ms → 1.48 ms −11.9%", "gemm 790 µs 590 µs −200 µs −25.3%");
      await screen.shows(".figures", "1.48 ms 43 kernels");
      await screen.page.locator("header").getByRole("button", { name: "Before" }).click();
      await screen.shows(".figures", "1.68 ms 43 kernels");
    });

    on("rank-0.reel rank-1.reel", "lays ranks side by side", (screen) =>
      screen.shows(".tracks", "Rank 0 · GPU 0 Stream 1", "Rank 1 · GPU 1 Stream 1", "Rank 1 · Host"),
    );

    on("flawed.reel", "says what a file lacks", (screen) =>
      screen.shows(
        ".caveats",
        "Simulated.",
        "Incomplete:",
        "Left out: 7 earlier events (--last)",
        "(--host-only)",
        "Lost: 3 events (a ring was full)",
      ),
    );

    on("empty.reel", "says that a trace is empty", (screen) => screen.shows("main", "There are no events"));
  });
}

test("a coarsened page says so, and keeps its long kernels and exact figures", () =>
  visit(browser, "saved", ["many.reel", "--max-size", "105kB"], async (screen) => {
    await screen.shows(".caveats", "Coarsened.");
    await screen.shows(".figures", "20,000 kernels");
    await screen.page.keyboard.type("/rare\n");
    await screen.shows("aside", "Duration 50.0 ms", "Launch 9001");
    await screen.page.getByRole("button", { name: /^Busy/ }).click();
    await screen.shows(".pane", "busy for about", "merged events cannot be counted");
  }));

test("the served page is refused without its token", () =>
  visit(browser, "served", ["sample.reel"], async ({ page }) => {
    const other = await browser.newPage();
    assert.equal((await other.goto(page.url().split("?")[0]))?.status(), 403);
    await other.close();
  }));
