// Runs the tests of the pages, in the folder where tests/e2e/browser.rs made them.
// One browser serves all, since starting it takes longer than any test.

import { DESKTOP, PHONE, withBrowser } from "./browser.mjs";
import { tests as cluster } from "./cluster.mjs";
import { tests as events } from "./events.mjs";
import { tests as faults } from "./faults.mjs";
import { tests as fleet } from "./fleet.mjs";
import { tests as history } from "./history.mjs";
import { tests as numbers } from "./numbers.mjs";
import { tests as outcomes } from "./outcomes.mjs";
import { tests as paired } from "./paired.mjs";
import { tests as policy } from "./policy.mjs";
import { Reader } from "./reader.mjs";
import { tests as red } from "./red.mjs";
import { tests as signoff } from "./signoff.mjs";
import { tests as timeline } from "./timeline.mjs";
import { tests as top } from "./top.mjs";

const ON_EVERY_SCREEN = [red, top, paired, timeline, outcomes, fleet, history, signoff, cluster];
/** What these tests read is the same at any width. */
const ON_ONE_SCREEN = [numbers, faults, events, policy];

await withBrowser(async (browser) => {
  for (const [screen, viewport, pages] of [["desktop", DESKTOP, [...ON_EVERY_SCREEN, ...ON_ONE_SCREEN]], ["phone", PHONE, ON_EVERY_SCREEN]]) {
    const reader = new Reader(await browser.newPage());
    await reader.tab.setViewport(viewport);
    for (const [name, test] of pages.flatMap(Object.entries)) {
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
