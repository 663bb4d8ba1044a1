// The page of a red run: a slow link and corrupt memory, against a baseline.

import assert from "node:assert/strict";

import { MARKUP, MARKUP_IN_PROSE, readJson } from "./reader.mjs";

const { causes } = readJson("red/results.json");
const bySize = (test) => ["1M", "4M", "16M", "64M"].map((size) => `s/${test}[size=${size}]`);
const SLOW_PAIR = "s/pair[a=2,b=5]";
const OVER_SLOW_LINK = [SLOW_PAIR, "s/dma", "s/pull", "s/relay", "s/lap", ...bySize("all"), ...bySize("curve")].sort();
const RED_POINT = ".curve a.missed[href*='s/curve']";

export const tests = {
  async "the first screen has the verdict, the software, what changed in it and the first cause"(reader) {
    await reader.open("red");
    assert.equal(await reader.text("h1"), "✗ FAILED SIMULATED");
    assert.match(await reader.text("#software"), /rocm 7\.2/);
    assert.match(await reader.text("#changes"), /rocm .*7\.1 to 7\.2/);
    for (const part of ["#software", "#changes", "#cause-1 h2"]) assert.ok(await reader.isOnScreen(part), part);
  },

  async "each of several causes has an address, and so have its cases"(reader) {
    await reader.open("red");
    assert.equal(causes.length, 2);
    assert.deepEqual(await reader.texts(".cause h2"), causes.map((cause) => cause.title));
    await reader.follow("#cause-2 a[href='#cause-2']");
    await reader.sendAddress();
    assert.ok(await reader.isOnScreen("#cause-2:target"));
    await reader.follow("#cause-2 a[href^='#cause=']");
    await reader.sendAddress();
    assert.deepEqual((await reader.names()).sort(), OVER_SLOW_LINK);
    assert.ok((await reader.text("#shown")).includes(causes[1].title));
    assert.ok(await reader.isOnScreen(".row"));
  },

  async "a filter and an open case have an address, and Back returns to them"(reader) {
    await reader.open("red");
    await reader.tab.select("#verdict", "pass");
    const names = await reader.filter("S/<script>*4M]");
    assert.deepEqual(names, [`s/${MARKUP}[size=4M]`, `s/${MARKUP}[size=64M]`]);
    await reader.tab.click(".row:last-child button");
    await reader.sendAddress();
    assert.deepEqual(await reader.names(), names);
    assert.deepEqual(await reader.texts("[aria-expanded=true]"), [names[1]]);
    await reader.follow(".permalink");
    assert.deepEqual(await reader.names(), [names[1]]);
    await reader.navigate(() => reader.tab.evaluate(() => history.back()));
    assert.deepEqual(await reader.names(), names);
  },

  async "an address that names nothing on the page says so"(reader) {
    await reader.open("red");
    await reader.navigate(() => reader.tab.evaluate(() => (location.hash = "only=<img src=x>%&sort=none&transfer=x")));
    assert.equal(await reader.text("#shown"), "<img src=x>% is not on this page");
    await reader.tab.click("#clear");
    assert.ok((await reader.names()).includes("s/never"));
  },

  async "the cases nearest to their limits are listed, and the table sorts"(reader) {
    await reader.open("red");
    assert.match((await reader.texts("#nearest li"))[0], /^s\/tight 48\.00 GB\/s is 1\.1% above .*47\.50/);
    await reader.follow("#nearest a[href='#sort=margin']");
    const margins = async () => (await reader.texts(".row [data-title=Margin]")).map(parseFloat);
    const rising = (await margins()).filter(Number.isFinite);
    assert.ok(rising[0] < -40 && rising.at(-1) > 100);
    assert.deepEqual(rising, [...rising].sort((a, b) => a - b));
    await reader.tab.click("[data-column=margin] button");
    await reader.sendAddress();
    assert.deepEqual((await margins()).slice(0, rising.length), rising.reverse());
    await reader.tab.click("[data-column=name] button");
    assert.deepEqual((await reader.filter("s/curve")), bySize("curve"));
  },

  async "a link in the filter finds every case that crosses it, and no other"(reader) {
    await reader.open("red");
    for (const typed of ["G2->G5", " g2 → g5 "]) assert.deepEqual((await reader.filter(typed)).sort(), OVER_SLOW_LINK);
    assert.deepEqual(await reader.filter("G2->G2"), []);
    assert.deepEqual(await reader.filter("G2->D2->G5"), ["s/dma"]);
  },

  async "the table says which rule was missed"(reader) {
    await reader.open("red");
    const missed = { [SLOW_PAIR]: /^min\b/, "s/dma": /^max_regression$/, "s/memory": /^corrupt data$/, "s/tight": /^$/ };
    for (const [name, rule] of Object.entries(missed)) {
      assert.deepEqual(await reader.filter(name), [name]);
      assert.match((await reader.firstRow())["Rule missed"], rule);
    }
  },

  async "a rate is slower, and a latency rises"(reader) {
    await reader.open("red");
    await reader.filter(SLOW_PAIR);
    assert.equal((await reader.firstRow())["Against the baseline"], "50% slower");
    assert.ok((await reader.text(".details")).includes(MARKUP_IN_PROSE));
    await reader.filter("s/lap");
    assert.equal((await reader.firstRow())["Against the baseline"], "latency rose 100%");
    assert.doesNotMatch(await reader.text("#rows"), /drop/);
  },

  async "the keyboard copies a rerun command, from a cause and from a case"(reader) {
    await reader.open("red");
    await reader.tabTo("#cause-2 .copy");
    await reader.tab.keyboard.press("Enter");
    assert.equal(await reader.text("#cause-2 .copy"), "Copied");
    assert.equal(await reader.paste(), causes[1].rerun);
    await reader.filter("s/dma");
    await reader.tabTo(".details .copy");
    await reader.tab.keyboard.press("Enter");
    assert.match(await reader.paste(), /^tb-suite run s\.toml --filter s\/dma /);
  },

  async "the keyboard reaches a cell, which opens its own transfer however fast that was"(reader) {
    await reader.open("red");
    await reader.tab.focus("#nearest a[href='#sort=margin']");
    await reader.tabTo(".matrix a[href*='s/all']");
    assert.match(await reader.text(".chart:focus-within .readout"), /^G2->G5: 24\.00 GB\/s \(fastest tenth\); limit 45\.60 GB\/s/);
    for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft"]) await reader.tab.keyboard.press(key);
    // It is the 24th of 30 transfers, and no slower than those before it.
    assert.match(await reader.text(".chart:focus-within .readout"), /^G4->G3: 48\.0 GB\/s, 100% of the median/);
    await reader.navigate(() => reader.tab.keyboard.press("Enter"));
    assert.deepEqual(await reader.texts(".plots figure.chosen:first-child b"), ["G4->G4->G3"]);
    assert.ok(await reader.isOnScreen(":focus[aria-expanded=true]"));
  },

  async "no red heat map is folded away"(reader) {
    await reader.open("red");
    assert.deepEqual(await reader.visibleTexts(".matrix .missed"), Array(5).fill("✗24.0"));
    assert.deepEqual(await reader.texts("#links details .missed"), []);
    assert.equal((await reader.texts("#links details .matrix")).length, 4);
  },

  async "the causes and the charts need no script"(reader) {
    await reader.tab.setJavaScriptEnabled(false);
    await reader.open("red");
    await reader.tab.setJavaScriptEnabled(true);
    const parts = ["#cause-1 code", ".matrix .missed", RED_POINT, ".copy", "#search"];
    const seen = await Promise.all(parts.map(async (part) => (await reader.visibleTexts(part)).length));
    assert.deepEqual(seen, [1, 5, 4, 0, 0]);
  },

  async "a point of a red curve shows its limit and its baseline, and opens its case"(reader) {
    await reader.open("red");
    assert.ok((await reader.texts("#curves > .gallery figcaption")).includes("✗ s/curve"));
    assert.equal((await reader.texts(`${RED_POINT} .cross`)).length, 4);
    await reader.tab.focus("#links summary");
    await reader.tabTo(RED_POINT);
    await reader.tab.keyboard.press("ArrowRight");
    assert.equal(await reader.text(".chart:focus-within .readout"), "4M: 24.00 GB/s (fastest tenth); limit 45.60 GB/s (max_regression); baseline 48.00 GB/s");
    await reader.follow(`${RED_POINT}:focus`);
    assert.deepEqual(await reader.names(), ["s/curve[size=4M]"]);
    const labels = await reader.texts(".details svg text");
    assert.ok(labels.includes("min 40") && labels.includes("baseline 48"), String(labels));
  },
};
