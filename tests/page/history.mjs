// The page of a history of three hosts. ROCm 7.2 slowed the DMA transfers of all, and one link of `n1` is drifting.

import assert from "node:assert/strict";

import { MARKUP_IN_PROSE, readJson } from "./reader.mjs";

const ONE = "s/pair[exe=G,a=0,b=1]";
const { changes } = readJson("history/history.json");
const [STEP, DRIFT] = changes.map((change) => `#cause-${change.id}`);

export const tests = {
  async "the changes come first, each with its plot and what else changed"(reader) {
    await reader.open("history");
    assert.equal(await reader.text(".counts"), "2 changes (2 red)");
    assert.ok(await reader.isOnScreen(".change h2"));
    assert.match(await reader.text(`${STEP} h2`), /^Peer pushes by DMA.* slower from 2026-02-10 \(3 hosts\)$/);
    assert.match(await reader.text(`${DRIFT} h2`), /drifted .* \(n1\)$/);
    assert.equal(await reader.text(`${STEP} .facts li`), `Then rocm went from 7.1 to ${MARKUP_IN_PROSE}`);
    assert.equal((await reader.visibleTexts(".change .trend")).length, 2);
    await reader.tab.click(`${STEP} .copy`);
    assert.equal(await reader.paste(), `tb-suite history accept ${changes[0].id} --db h.db --reason WHY`);
  },

  async "the level falls where the software is marked, and each night can be read"(reader) {
    await reader.open("history");
    const { mark, top } = await reader.tab.$eval(`${STEP} .trend`, (figure) => {
      figure.scrollIntoView({ block: "center" });
      const { left, right, top: above } = figure.querySelector(".update").getBoundingClientRect();
      return { mark: (left + right) / 2, top: above };
    });
    await reader.tab.mouse.click(mark, top - 30);
    assert.match(await reader.text(`${STEP} .readout`), /^2026-02-10: -[5-7][.\d]*%; rocm went from 7.1 to .* on 3 hosts$/);
    await reader.tab.keyboard.press("ArrowLeft");
    assert.match(await reader.text(`${STEP} .readout`), /^2026-02-09: [+-]?0[.\d]*%$/);
    const corners = await reader.tab.$eval(`${STEP} .level`, (line) => line.getAttribute("d").slice(1).split("L").map((corner) => corner.split(" ").map(Number)));
    assert.deepEqual(corners.map(([x]) => Math.round(x * 0.59)), [0, 39, 40, 59]);
    assert.ok(corners[2][1] > corners[1][1] + 50);
  },

  async "a link to a change, or to its cases, can be sent"(reader) {
    await reader.open("history");
    await reader.follow(`${DRIFT} .actions a:last-child`);
    await reader.sendAddress();
    assert.ok(await reader.isOnScreen(`${DRIFT} h2`));
    await reader.follow(`${DRIFT} .actions a:first-child`);
    await reader.sendAddress();
    assert.deepEqual(await reader.names(), ["n1", ONE]);
  },

  async "any host or case is plotted on demand"(reader) {
    await reader.open("history");
    assert.deepEqual(await reader.filter("n2"), ["n2"]);
    assert.deepEqual(await reader.texts(".details figcaption"), ["✗ The mean speed of the 12 transfers that are red", "The mean speed of its 24 transfers"]);
    assert.equal((await reader.filter("G2->G3")).length, 2);
    await reader.filter("exe=G,a=2,b=3");
    await reader.follow(".permalink");
    await reader.sendAddress();
    const single = ["n0", "n1", "n2"].map((host) => `G2->G2->G3 on ${host}`);
    assert.deepEqual(await reader.texts(".details figcaption b"), ["The mean speed of 3 transfers on 3 hosts", ...single]);
    assert.match((await reader.texts(".details .readout"))[1], /^2026-03-01 01:00: 4[6-9][.\d]* GB\/s$/);
    assert.deepEqual(await reader.firstRow(), { Nights: "60", "Largest change": "" });
  },
};
