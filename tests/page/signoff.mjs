// The page of a sign-off.

import assert from "node:assert/strict";

import { MARKUP_IN_PROSE } from "./reader.mjs";

export const tests = {
  async "the first screen says whether the release may ship, and why not"(reader) {
    await reader.open("signoff");
    assert.match(await reader.text(".counts"), /^the release may not ship; 1 finding/);
    const [labels, answers] = [await reader.texts("#answers dt"), await reader.texts("#answers dd")];
    const answer = (label) => answers[labels.indexOf(label)];
    assert.deepEqual([answer("Candidate"), answer("Reference"), answer("Waivers")], ["rocm 7.2.0", "rocm 7.1.0", "none"]);
    assert.match(answer("Findings"), /^Peer pushes by DMA .* slower than the reference, on mi300x$/);
    assert.equal(answer("Not covered"), `${MARKUP_IN_PROSE.toLowerCase()}: it has no results`);
    assert.match(answer("Could see"), /in one transfer/);
    assert.ok(await reader.isOnScreen("#answers dt:last-of-type"));
  },

  async "the grid has the loss in the column of its model, which leads to its hosts"(reader) {
    await reader.open("signoff");
    const [slow, level, absent] = await reader.texts("#grid tbody tr:first-child td");
    assert.match(slow, /^✗-(9|10)\.\d% regressed$/);
    assert.match(level, /^[+-]0\.\d%$/);
    assert.equal(absent, "");
    await reader.follow("#grid thead th:nth-child(3) a");
    assert.deepEqual(await reader.names(), ["mi355x-1", "mi355x-2", "mi355x-3"]);
  },

  async "a finding offers its waiver, and each host links to its own report"(reader) {
    await reader.open("signoff");
    await reader.tab.click(".waiver summary");
    assert.match(await reader.text(".waiver pre"), /^\[\[waiver\]\]\s+cases = "s\/pair\[exe=D,\*\]"/);
    assert.equal((await reader.texts(".row .report")).length, 6);
    await Promise.all([reader.tab.waitForNavigation(), reader.tab.click(".cause .own-report")]);
    assert.equal(await reader.text(".subject b"), "mi300x-1");
  },
};
