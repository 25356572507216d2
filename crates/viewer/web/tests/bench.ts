// Times the page in a browser that is already running. `cargo bench -p gpureel-viewer` runs this.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import type { Page } from "playwright-core";

import { drawn, LAPTOP, launch, serve } from "./browser";

const RUNS = 5;
/** Each doubles the zoom, from the whole trace down to a few kernels. As many lead out again. */
const STEPS = 20;
const TARGETS = { "First picture, s": 5, "Zoom, ms": 100, "Server's peak memory, MB": 1000 };

/** From a turn of the wheel to the end of the frame that shows the server's answer. */
function zoom(page: Page, deltaY: number, part: number): Promise<number> {
  return page.locator("canvas").evaluate(
    async (canvas, [deltaY, part]) => {
      const [box, began] = [canvas.getBoundingClientRect(), performance.now()];
      canvas.dispatchEvent(new WheelEvent("wheel", { deltaY, clientX: box.left + box.width * part }));
      if (canvas.ariaBusy !== "true") throw new Error("the wheel did nothing");
      await new Promise((resolve) => {
        const observer = new MutationObserver(() => {
          if (canvas.ariaBusy !== "false") return;
          observer.disconnect();
          setTimeout(resolve);
        });
        observer.observe(canvas, { attributes: true });
      });
      return performance.now() - began;
    },
    [deltaY, part],
  );
}

const [program, file, kernels] = process.argv.slice(2);
const [browser, pictures, zooms, peaks] = [await launch(), [] as number[], [] as number[], [] as number[]];
for (let run = 0; run < RUNS; run++) {
  const page = await browser.newPage({ viewport: LAPTOP });
  const began = performance.now();
  const [server, address] = await serve(program, ["--serve", file]);
  try {
    await page.goto(address);
    await drawn(page);
    pictures.push((performance.now() - began) / 1000);
    assert.ok(
      (await page.locator(".figures").innerText()).includes(`${Number(kernels).toLocaleString("en-US")} kernels`),
    );
    for (let step = 0; step < 2 * STEPS; step++)
      zooms.push(await zoom(page, step < STEPS ? -250 : 250, (run + 1) / (RUNS + 1)));
    const status = readFileSync(`/proc/${server.pid}/status`, "utf8");
    peaks.push((Number(/VmHWM:\s*(\d+)/.exec(status)?.[1]) * 1024) / 1e6);
  } finally {
    server.kill();
    await page.close();
  }
}
await browser.close();

Object.entries(TARGETS).forEach(([name, target], at) => {
  const figures = [pictures, zooms, peaks][at].sort((a, b) => a - b);
  const [least, median, most] = [0, figures.length >> 1, figures.length - 1].map((it) => figures[it].toPrecision(3));
  const isMet = figures.every((it) => it <= target);
  console.log(
    `${name}: median ${median} (${least}, ${most}) of ${figures.length}; at most ${target}: ${isMet ? "met" : "MISSED"}`,
  );
  if (!isMet) process.exitCode = 1;
});
