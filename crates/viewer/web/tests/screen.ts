// The page as a user meets it. `cargo test -p gpureel --test viewer` writes the files, and names them and the binary.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";

import type { Browser, Page } from "playwright-core";

import { drawn, LAPTOP, serve } from "./browser";

const { GPUREEL = "", GPUREEL_FILES = "" } = process.env;
assert.ok(GPUREEL && GPUREEL_FILES, "run these tests with `cargo test -p gpureel --test viewer`");

export type Form = "served" | "saved";

export const gpureel = (...words: string[]) =>
  execFileSync(GPUREEL, words, { cwd: GPUREEL_FILES, encoding: "utf8", stdio: "pipe" });

/** Tries a check until it passes, since the page answers in its own time. */
export async function soon(check: () => Promise<void> | void) {
  for (const limit = Date.now() + 10_000; ; await setTimeout(25)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > limit) throw error;
    }
  }
}

export class Screen {
  constructor(readonly page: Page) {}

  /** Waits until a part of the page has each of these texts, in which any white space counts as one space. */
  async shows(selector: string, ...texts: string[]) {
    await soon(async () => {
      const shown = (await this.page.locator(selector).innerText()).replace(/\s+/g, " ");
      for (const text of texts) assert.ok(shown.includes(text), `${selector} lacks "${text}" in "${shown}"`);
    });
  }

  /** The view that the address holds. */
  view(): number[] {
    return new URLSearchParams(new URL(this.page.url()).hash.slice(1)).get("view")?.split("_").map(Number) ?? [];
  }

  /** Does something, and gives the view that it has led to. */
  async moves(act: () => Promise<unknown>): Promise<number[]> {
    const before = this.view();
    await act();
    await soon(() => assert.notDeepEqual(this.view(), before));
    await drawn(this.page);
    return this.view();
  }

  /** Sets the view through the address. */
  async look(from: number, to: number) {
    await this.page.evaluate(
      (hash) =>
        new Promise((resolve) => {
          addEventListener("hashchange", () => resolve(null));
          location.hash = hash;
        }),
      `view=${from}_${to}&set`,
    );
    await soon(() => assert.equal(new URL(this.page.url()).hash, `#view=${from}_${to}`));
    await drawn(this.page);
  }

  /** Where a time lies in a track, this many pixels below the track's top. */
  async at(track: string, time: number, down = 10): Promise<[number, number]> {
    const canvas = await this.page.locator("canvas").boundingBox();
    const label = await this.page.locator(".track", { hasText: track }).first().boundingBox();
    const [from, to] = this.view();
    assert.ok(canvas && label);
    return [canvas.x + (canvas.width * (time - from)) / (to - from), label.y + down];
  }

  async click(track: string, time: number) {
    await this.page.mouse.click(...(await this.at(track, time)));
  }

  /** The colours of a row of the canvas's pixels that is centred there. */
  async colours(track: string, time: number, down?: number, width = 1): Promise<string[]> {
    return this.page.locator("canvas").evaluate(
      (canvas: HTMLCanvasElement, [x, y, width]) => {
        const { left, top } = canvas.getBoundingClientRect();
        const { data } = canvas.getContext("2d")!.getImageData(x - left - (width >> 1), y - top, width, 1);
        return Array.from({ length: width }, (_, at) => data.slice(4 * at, 4 * at + 3).join());
      },
      [...(await this.at(track, time, down)), width],
    );
  }

  async tab(name: string) {
    await this.page.getByRole("tab", { name }).click();
  }
}

/** Opens some files in one form. The page may ask nothing of anyone else, and may raise no error. */
export async function visit(browser: Browser, form: Form, words: string[], use: (screen: Screen) => Promise<void>) {
  // Each file of tests has a process of its own, and they may run at once.
  const name = `saved-${process.pid}.html`;
  const saved = pathToFileURL(join(GPUREEL_FILES, name)).href;
  const [server, address] = form === "served" ? await serve(GPUREEL, ["open", ...words], GPUREEL_FILES) : [null, saved];
  const faults: string[] = [];
  try {
    if (!server) gpureel("report", ...words, "-o", name, "--force");
    const page = await browser.newPage({ viewport: LAPTOP });
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(address.split("?")[0]) || faults.push(request.url()));
    await page.goto(address);
    await page.waitForSelector("header");
    await use(new Screen(page)).finally(() => page.close());
    assert.deepEqual(faults, []);
  } finally {
    server?.kill();
  }
}
