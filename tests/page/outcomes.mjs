// The pages of a green run with waived and flaky cases, and of runs that did not finish.

import assert from "node:assert/strict";

import { MARKUP } from "./reader.mjs";

export const tests = {
  async "waived and flaky cases lead a green table, and say why"(reader) {
    await reader.open("green");
    assert.match(await reader.text("header"), /✓ PASSED.*1 flaky, 1 waived, 130 pass/s);
    assert.match(await reader.text("#software"), /No software versions were recorded/);
    assert.deepEqual((await reader.texts(".verdict")).slice(0, 3), ["! flaky", "! waived", "✓ pass"]);
    assert.deepEqual(await reader.texts("a.missed, .row.red, .cause"), []);
    await reader.tab.select("#verdict", "flaky");
    assert.deepEqual(await reader.names(), ["s/pair[a=1,b=11]"]);
    assert.match(await reader.text(".details"), /retry/);
    await reader.assertSound();
    await reader.tab.select("#verdict", "waived");
    assert.match(await reader.text(".details"), /cable on order/);
    assert.equal((await reader.firstRow())["Rule missed"], "min");
  },

  async "a long table grows on request, and a link is not the start of a longer one"(reader) {
    await reader.open("green");
    assert.equal((await reader.names()).length, 100);
    await reader.tab.click("#more");
    assert.equal((await reader.names()).length, 132);
    assert.deepEqual(await reader.filter("G2->G1"), ["s/pair[a=2,b=1]"]);
  },

  async "the theme follows the system, and then the button"(reader) {
    const paperIn = async (theme) => {
      await reader.tab.emulateMediaFeatures([{ name: "prefers-color-scheme", value: theme }]);
      return reader.tab.evaluate(() => getComputedStyle(document.body).backgroundColor);
    };
    await reader.open("stopped");
    const light = await paperIn("light");
    assert.notEqual(await paperIn("dark"), light);
    await reader.tab.click("#theme");
    assert.equal(await paperIn("dark"), light);
  },

  async "a run that was stopped says why, and keeps what it measured"(reader) {
    await reader.open("stopped");
    assert.match(await reader.text("h1"), /✗ INCOMPLETE/);
    assert.match(await reader.text("pre.cause"), /interrupted/);
    assert.ok(await reader.isOnScreen("pre.cause"));
    assert.deepEqual(await reader.texts(".verdict"), [...Array(4).fill("✗ error"), "✓ pass", "✓ pass"]);
  },

  async "a run that never began shows the error in its input"(reader) {
    await reader.open("refused");
    assert.match(await reader.text("h1"), /✗ INCOMPLETE/);
    assert.ok((await reader.text("pre.cause")).includes(MARKUP));
  },
};
