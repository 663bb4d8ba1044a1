// The pages of burn-ins. In `burn-in`, G1 fades and throttles from half-time, and data is corrupt once, at three quarters.

import assert from "node:assert/strict";

import { readJson } from "./reader.mjs";

/** The panel with this title. */
const panel = (title) => `.along-time:has(> svg[aria-label^='${title}'])`;

/** For each red transfer's panel: its title, and the pixels by which this line goes under the limit. */
function underLimits(reader, line) {
  return reader.tab.$$eval(".along-time:has(line.limit)", (panels, name) =>
    panels.map((one) => {
      const drawn = [...one.querySelectorAll("polyline")].find((other) => other.textContent === name);
      const lowest = Math.max(...[...drawn.points].map((point) => point.y));
      return [one.querySelector("figcaption").textContent, lowest - one.querySelector("line.limit").y1.baseVal.value];
    }), line);
}

export const tests = {
  async "the timeline has errors, red transfers, rates, temperatures and clocks, and names every line that strays"(reader) {
    await reader.open("burn-in");
    await reader.follow("a[href='#timeline']");
    assert.ok(await reader.isOnScreen("#timeline h2"));
    const titles = (await reader.texts("#timeline figcaption")).map((title) => title.split(/[ ,]/)[0]);
    assert.deepEqual(titles, ["Errors", "✗", "✗", "Rate", "Slowest", "Temperature", "Core"]);
    assert.deepEqual((await reader.visibleTexts(`${panel("Slowest")} .names b`)).sort(), ["G0->G1", "G1->G2"]);
    assert.deepEqual(await reader.visibleTexts(`${panel("Temperature")} .names b`), ["G1"]);
  },

  async "the keyboard picks out any other line"(reader) {
    await reader.open("burn-in");
    await reader.tab.focus(`${panel("Slowest")} select`);
    await reader.tab.keyboard.type("G2");
    assert.deepEqual(await reader.texts("polyline.chosen"), ["G2->G0"]);
  },

  async "a fade and recurring dips go under their limits"(reader) {
    for (const [folder, line, rule] of [["burn-in", "mean", "fade"], ["eight-hours", "slowest attempt", "dips"]]) {
      await reader.open(folder);
      const [[title, depth]] = await underLimits(reader, line);
      const { figure, limit } = readJson(`${folder}/results.json`).runs.find((run) => run.margin).margin;
      assert.ok(depth > 10 && title.includes(`: ${figure.toFixed(2)} GB/s`) && title.endsWith(`limit ${limit.toFixed(2)} GB/s (${rule})`), title);
    }
  },

  async "all panels share one time axis"(reader) {
    await reader.open("burn-in");
    const found = await reader.tab.evaluate((heat) => {
      const line = document.querySelector(`${heat} polyline.named0`);
      const { left, right } = document.querySelector(`${heat} line.grid[y1]`).getBoundingClientRect();
      const [points, cross] = [[...line.points], document.querySelector(".errors .cross").getBoundingClientRect()];
      const heated = points.find((point) => point.y < points[0].y).matrixTransform(line.getScreenCTM()).x;
      return [heated, (cross.left + cross.right) / 2].map((x) => (x - left) / (right - left));
    }, panel("Temperature"));
    assert.ok(Math.abs(found[0] - 0.5) < 0.02 && Math.abs(found[1] - 0.75) < 0.02, String(found));
  },

  async "all eight hours fit the screen, and a recurring fault has its count and its span"(reader) {
    await reader.open("eight-hours");
    await reader.follow("a[href='#timeline']");
    assert.deepEqual(await reader.texts(".errors text"), ["0s", "2h", "4h", "6h", "8h"]);
    assert.ok(await reader.isOnScreen(".errors text:last-of-type"));
    const { attempts, faults: [{ count }] } = readJson("eight-hours/results.json").runs[0].timeline;
    assert.ok(count > 40 && (await reader.text(".errors p")).includes(`in ${count} of ${attempts} attempts, from`));
    const share = await reader.tab.$eval(".recurring", (bar) => bar.getBoundingClientRect().width / bar.parentElement.clientWidth);
    assert.ok(share > 0.6, String(share));
  },

  async "what no sensor showed is unknown"(reader) {
    await reader.open("burn-in");
    assert.deepEqual((await reader.texts(".sensors tr:nth-child(3) > *")).slice(0, 3), ["G1", "101 °C", "unknown"]);
  },
};
