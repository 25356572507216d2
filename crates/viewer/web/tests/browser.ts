// Headless Chromium, and a server for it to look at.

import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { type Browser, chromium, type Page } from "playwright-core";

export const LAPTOP = { width: 1366, height: 768 };

function executable(): string {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  const paths = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    folders.map((it) => join(it, name)),
  );
  const found = process.env.GPUREEL_CHROMIUM ?? paths.find(existsSync);
  if (!found) throw new Error("there is no chromium on PATH; run `cargo xtask setup`, or set GPUREEL_CHROMIUM");
  return found;
}

export function launch(): Promise<Browser> {
  const chromiumSandbox = process.getuid?.() !== 0;
  return chromium.launch({ executablePath: executable(), chromiumSandbox, args: ["--disable-gpu", "--disable-quic"] });
}

/** Starts a server, and gives the address that it prints. */
export function serve(program: string, words: string[], cwd?: string): Promise<[ChildProcess, string]> {
  const server = spawn(program, words, { cwd });
  let said = "";
  server.stderr.on("data", (text) => (said += String(text)));
  return new Promise((resolve, reject) => {
    server.stdout.once("data", (line) => resolve([server, String(line).trim()]));
    server.once("close", () => reject(new Error(`the server ended: ${said}`)));
  });
}

/** Waits until the timeline has drawn the answer to its latest question. */
export async function drawn(page: Page) {
  await page.waitForFunction(() => document.querySelector("canvas")?.ariaBusy === "false");
}
