// The tables of a training run, and what the page keeps as its user moves about.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import { drawn, launch } from "./browser";
import { gpureel, type Screen, soon, visit } from "./screen";

const US = 1000;
const browser = await launch();
after(() => browser.close());

for (const form of ["served", "saved"] as const) {
  const on = (files: string, name: string, use: (screen: Screen) => Promise<void>) =>
    void test(name, () => visit(browser, form, files.split(" "), use));

  describe(`the ${form} page`, () => {
    on("training-0.reel", "has steps, efficiency, modules, memory and collectives", async (screen) => {
      const { page } = screen;
      await page.getByRole("button", { name: /^Median step/ }).click();
      await screen.shows(".pane", "is 1.00 ms", "Step 8 (slow) 6.00 ms");
      await soon(() => assert.match(page.url(), /tab=steps/));
      const [from, to] = await screen.moves(() => page.locator(".bars button").nth(7).click());
      assert.deepEqual([from, to], [6510 * US, 13710 * US]);
      await screen.tab("Efficiency");
      await screen.shows(".pane", "aten::mm bf16 [[1000, 2000], [2000, 4000]]", "12 100 µs 160 16.2%");
      await screen.tab("Modules");
      await screen.shows(".pane", "model.head", "1.20 ms");
      await screen.tab("Memory");
      await screen.shows(".pane", "The peak is 8.00 MiB", "aten::mm 100.0%");
      await screen.tab("Collectives");
      await screen.shows(".pane", "all_reduce bf16", "2.67 GB/s");
    });

    on("training-0.reel training-1.reel", "leads from the straggler to each rank's figures", async (screen) => {
      await screen.shows(".finding:first-child", "The straggler is rank 1");
      await screen.page.getByRole("button", { name: /^Straggler/ }).click();
      await screen.shows(".pane", "rank 1 (the straggler) 1.00 ms", "rank 0 1.00 ms", "to within ±");
    });

    on(
      "training-0.reel",
      "lights a row's own kernel, keeps its call bright, and selects what advice is about",
      async (screen) => {
        const { page } = screen;
        await page.locator(".place", { hasText: "gemm_epilogue" }).first().click();
        await screen.shows("aside", "gemm_epilogue", "Launch 23");
        await soon(() => assert.ok(screen.view()[0] < 7210 * US && screen.view()[1] > 12250 * US, page.url()));

        await screen.look(0, 300 * US);
        const [call] = await screen.colours("calls", 104 * US, 4);
        await screen.tab("Kernels");
        await page.getByRole("button", { name: "gemm", exact: true }).click();
        await screen.shows(".tally", "12 matches");
        await screen.shows("aside", "Launch 1 ");
        await soon(async () => assert.equal((await screen.colours("calls", 104 * US, 4))[0], call));
        assert.notEqual((await screen.colours("calls", 214 * US, 4))[0], call);
      },
    );

    on("sample.reel faster.reel", "keeps the search, the theme, the sort and the focus", async (screen) => {
      const { page } = screen;
      await page.getByRole("searchbox").fill("gemm");
      await page.locator(".theme").click();
      await screen.tab("Kernels");
      await page.getByRole("button", { name: "Calls" }).press("Enter");
      await page.keyboard.press("Enter");
      await page.locator("header").getByRole("button", { name: "Before" }).click();
      await screen.shows(".figures", "1.68 ms 43 kernels");
      assert.equal(await page.getByRole("searchbox").inputValue(), "gemm");
      assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
      assert.equal(await page.locator("th[aria-sort=ascending]").innerText(), "Calls");
    });

    on("sample.reel", "frames the latest selection, and divides its busy time as summary does", async (screen) => {
      const { page } = screen;
      await screen.look(0, 4000 * US);
      await screen.click("Stream 1", 3300 * US);
      await page.keyboard.down("Shift");
      await page.mouse.move(...(await screen.at("Stream 1", 2150 * US)));
      await page.mouse.down();
      await page.mouse.move(...(await screen.at("Stream 1", 3700 * US)));
      await page.mouse.up();
      await page.keyboard.press("C");
      await page.keyboard.up("Shift");
      assert.equal(await page.locator(".path").getAttribute("aria-pressed"), "true");
      const summary = gpureel("summary", "sample.reel", "--from", "2150us", "--to", "3700us", "--json");
      const { busy_ns, span_ns } = JSON.parse(summary) as Record<string, number>;
      await screen.shows(".pane", `(${((100 * busy_ns) / span_ns).toFixed(1)}% of the 1.29 ms`);
      await soon(() => assert.match(page.url(), /critical/));
      assert.ok((await screen.moves(() => page.keyboard.press("f")))[0] < 2150 * US);
    });

    on("sample.reel", "shows names in a narrow window, and lets the details be closed", async (screen) => {
      const { page } = screen;
      await page.setViewportSize({ width: 683, height: 768 });
      await screen.tab("Kernels");
      const name = page.getByRole("button", { name: "gemm", exact: true });
      assert.ok((await name.boundingBox())!.width > 40);
      await name.click();
      await page.getByRole("button", { name: "Close the details" }).click();
      await page.locator("aside").waitFor({ state: "hidden" });
    });

    on("sample.reel --finding finding.json", "opens at a finding's launch, and follows its chain", async (screen) => {
      await screen.shows("aside", "gemm", "Launch 41");
      await screen.shows(
        ".pane",
        "nan reached the host",
        "Launch 43, of reduce, </script>",
        "Launch 41, of gemm, turns inf into nan",
      );
      await screen.page.getByRole("button", { name: "The host's upload after launch 2" }).click();
      await screen.shows("aside", "tiny", "Launch 2 ");
    });

    on("golden.reel", "draws times that take all of 64 bits", async ({ page }) => {
      await drawn(page);
      assert.equal(await page.locator(".alert").count(), 0);
    });
  });
}

test("the served page stops saying that its server is gone once it is back", async () => {
  const check = visit(browser, "served", ["sample.reel"], async ({ page }) => {
    await drawn(page);
    await page.route(/\/view\?/, (route) => route.abort());
    await page.keyboard.press("0");
    await page.locator(".alert", { hasText: "The server does not answer" }).waitFor();
    await page.unrouteAll();
    await page.keyboard.press("0");
    await page.locator(".alert").waitFor({ state: "detached" });
  });
  // The request that failed is the only fault that the page may have had.
  await assert.rejects(
    check,
    ({ actual }: { actual?: string[] }) => actual?.every((it) => /not answer|ERR_FAILED/.test(it)) === true,
  );
});
