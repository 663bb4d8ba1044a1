// The page of a burn-in: G1 fades and throttles from half-time, and data is corrupt once, at three quarters.

import assert from "node:assert/strict";

export const tests = {
  async "the timeline has rates, temperatures, clocks and errors, and names the GPU that strays"(reader) {
    await reader.open("burn-in");
    await reader.follow("a[href='#timeline']");
    assert.ok(await reader.isOnScreen("#timeline h2"));
    const titles = (await reader.texts("#timeline figcaption")).map((title) => title.split(/[ ,]/)[0]);
    assert.deepEqual(titles, ["Rate", "Slowest", "Temperature", "Core", "Errors"]);
    assert.deepEqual((await reader.texts("#timeline text.stray")).slice(-2), ["G1", "G1"]);
  },

  async "all panels share one time axis"(reader) {
    await reader.open("burn-in");
    const found = await reader.tab.evaluate(() => {
      const share = (x) => (x - 48) / (640 - 48);
      const points = [...document.querySelectorAll(".along-time:nth-of-type(3) polyline.stray")[0].points];
      const cross = document.querySelector(".errors .cross").getBBox();
      return {
        heated: share(points.find((point) => point.y < points[0].y).x),
        corrupt: share(cross.x + cross.width / 2),
        widths: new Set([...document.querySelectorAll("#timeline svg")].map((one) => one.clientWidth)).size,
      };
    });
    assert.ok(Math.abs(found.heated - 0.5) < 0.02 && Math.abs(found.corrupt - 0.75) < 0.02, JSON.stringify(found));
    assert.equal(found.widths, 1);
  },

  async "what no sensor showed is unknown"(reader) {
    await reader.open("burn-in");
    assert.deepEqual((await reader.texts(".sensors tr:nth-child(3) > *")).slice(0, 3), ["G1", "101 °C", "unknown"]);
  },
};
