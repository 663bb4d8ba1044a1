// Runs every test of the pages on a desktop and on a phone, in the folder where tests/e2e/browser.rs made them.
// One browser serves all, since starting it takes longer than any test.

import { DESKTOP, PHONE, withBrowser } from "./browser.mjs";
import { tests as cluster } from "./cluster.mjs";
import { tests as fleet } from "./fleet.mjs";
import { tests as history } from "./history.mjs";
import { tests as outcomes } from "./outcomes.mjs";
import { tests as paired } from "./paired.mjs";
import { Reader } from "./reader.mjs";
import { tests as red } from "./red.mjs";
import { tests as signoff } from "./signoff.mjs";
import { tests as timeline } from "./timeline.mjs";

const PAGES = [red, paired, timeline, outcomes, fleet, history, signoff, cluster];

await withBrowser(async (browser) => {
  for (const [screen, viewport] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
    const reader = new Reader(await browser.newPage());
    await reader.tab.setViewport(viewport);
    for (const [name, test] of PAGES.flatMap(Object.entries)) {
      try {
        await test(reader);
        await reader.assertSound();
      } catch (error) {
        console.error(`FAILED on a ${screen}: ${name}\n`, error);
        process.exitCode = 1;
      }
    }
  }
});
