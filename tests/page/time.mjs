// node time.mjs PAGE: prints the seconds from asking for the page until its table is painted.

import { pathToFileURL } from "node:url";

import { DESKTOP, withBrowser } from "./browser.mjs";

await withBrowser(async (browser) => {
  const tab = await browser.newPage();
  await tab.setViewport(DESKTOP);
  const began = performance.now();
  await tab.goto(pathToFileURL(process.argv[2]).href);
  await tab.waitForSelector("#rows tr");
  await tab.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
  console.log(String((performance.now() - began) / 1000));
});
