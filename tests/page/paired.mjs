// The page of a run against a reference: one family regressed, one gained, and one stayed as it was.

import assert from "node:assert/strict";

import { MARKUP_IN_PROSE } from "./reader.mjs";

/** Where a family's dot and the ends of its interval are drawn, in pixels to the right of "no change". */
function drawn(reader, row) {
  return reader.tab.$eval(`.families ${row} svg`, (plot) => {
    const [zero, interval, dot] = [".baseline", ".measured", "circle"].map((part) => plot.querySelector(part).getBBox());
    return { low: interval.x - zero.x, dot: dot.x + dot.width / 2 - zero.x, high: interval.x + interval.width - zero.x };
  });
}

export const tests = {
  async "the first screen has the finding, which leads to its cases"(reader) {
    await reader.open("paired");
    assert.match(await reader.text(".cause h2"), /^Device-to-host transfers by DMA: (19|20)(\.\d)?% slower .* all 16 transfers$/);
    assert.ok(await reader.isOnScreen("#cause-1 h2"));
    await reader.follow("#cause-1 a[href^='#cause=']");
    assert.equal((await reader.names()).filter((name) => name.startsWith("s/down[")).length, 16);
    assert.match((await reader.firstRow())["Against the reference"], /^(19|20)(\.\d)?% slower$/);
  },

  async "the reference's section says what differs, what gained and what could have been seen"(reader) {
    await reader.open("paired");
    await reader.follow("a[href='#against']");
    assert.ok(await reader.isOnScreen("#against h2"));
    const text = await reader.text("#against");
    assert.ok(text.includes(`rocm is 7.2 in the candidate, and ${MARKUP_IN_PROSE} in the reference`));
    assert.match(text, /Peer pushes by kernels .*faster than the reference, in all 12 transfers/);
    assert.match(text, /could have seen a drop of \d/);
  },

  async "each family is drawn on its side of no change, within its interval"(reader) {
    await reader.open("paired");
    const [lost, gained, level] = await Promise.all([".regressed", ".faster", ".level"].map((row) => drawn(reader, row)));
    assert.ok(lost.high < 0 && gained.low > 0 && Math.abs(level.dot) <= 2, JSON.stringify([lost, gained, level]));
    assert.ok(Math.abs(lost.dot / gained.dot + 2) < 0.2, "20% is twice as far as 10%");
    for (const { low, dot, high } of [lost, gained, level]) assert.ok(low <= dot && dot <= high);
  },

  async "a size curve has both sides"(reader) {
    await reader.open("paired");
    assert.match(await reader.text("#curves .legend"), /reference/);
    const top = (line) => reader.tab.$eval(`.curve ${line}`, (one) => one.getBBox().width > 0 && one.getBBox().y);
    const [reference, candidate] = [await top(".baseline"), await top(".measured")];
    assert.ok(reference > 0 && reference < candidate, "the faster reference is drawn above");
    await reader.tab.$eval(".curve a.missed", (point) => point.focus());
    assert.match(await reader.text(".chart:focus-within .readout"), /; reference \d/);
  },
};
