// The page of a cluster, of 16 hosts with a topology and of 1,024 without.

import assert from "node:assert/strict";

export const tests = {
  async "the first screen names the NIC and the host to drain"(reader) {
    await reader.open("cluster-16");
    assert.match(await reader.text(".cause h2"), /^nic3 of gpu06 \(R5I3\): slow/);
    assert.equal(await reader.text("#drain"), "Drain: gpu06");
    assert.ok(await reader.isOnScreen("#drain"));
  },

  async "hosts stand by rails under their switch, and only the slow NIC is red"(reader) {
    await reader.open("cluster-16");
    assert.deepEqual(await reader.texts("#fabric figcaption"), ["✗ Switch leaf2", "Switch leaf1"]);
    const [red, ...others] = await reader.texts("#fabric .matrix .missed");
    assert.match(red, /^✗3[12]\.\d$/);
    assert.deepEqual(others, []);
    assert.equal(await reader.text("#fabric tr:has(.missed) th"), "gpu06");
    assert.match(await reader.text("#fabric .readout"), /^nic3 of gpu06: 3[12]\.\d+ GB\/s; limit 3[89]\.\d+ .*siblings/);
  },

  async "of 1,024 hosts, the map with the slow NIC comes first, and all are on the page"(reader) {
    await reader.open("cluster-1024");
    assert.equal((await reader.texts("#fabric figcaption"))[0], "✗ n0609 to n0640");
    assert.equal(await reader.text("#fabric tr:has(.missed) th"), "n0617");
    assert.equal(await reader.tab.$$eval("#fabric .matrix a", (cells) => cells.length), 8192);
  },
};
