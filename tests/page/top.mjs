// The first screen of a run's page, and what a small screen must not hide.

import assert from "node:assert/strict";

export const tests = {
  async "the top has the GPUs and the waivers in use, and many versions leave room for the cause"(reader) {
    await reader.open("slowed");
    assert.match(await reader.text("#hardware"), /^3 x GPU/);
    assert.equal(await reader.text("#software summary"), "rocm 7.2, and 12 more versions and settings");
    assert.match(await reader.text("#waivers"), /waived in 1 case: G1->G0.*cable on order/);
    assert.match((await reader.visibleTexts("#changes li")).join(), /^since the baseline, rocm went from 7\.1 to 7\.2$/);
    for (const part of ["#hardware", "#software", "#waivers", "#changes", "#cause-1 .lead"]) assert.ok(await reader.isOnScreen(part), part);
    await reader.tab.click("#software summary");
    assert.equal((await reader.visibleTexts(".versions span")).length, 13);
  },

  async "the top says that no GPU was found"(reader) {
    await reader.open("no-gpu");
    assert.match(await reader.text("#hardware"), /^no GPU;/);
    assert.match((await reader.visibleTexts("#skips li"))[0], /^no GPU was found: \d+ tests skipped$/);
    assert.ok(await reader.isOnScreen("#skips li"));
  },

  async "a table that is scrolled sideways keeps the names of its rows"(reader) {
    for (const [folder, table] of [["green", ".matrix"], ["paired", ".families"], ["burn-in", ".sensors"], ["signoff", ".by-model"]]) {
      await reader.open(folder);
      const isInSight = await reader.tab.$eval(`${table} [scope=row]`, (name) => {
        name.scrollIntoView({ block: "center" });
        name.closest(".scroll").scrollLeft = 1e4;
        const { left, top, width, height } = name.getBoundingClientRect();
        return document.elementFromPoint(left + 2, top + height / 2) === name && width < innerWidth / 2;
      });
      assert.ok(isInSight, table);
    }
  },

  async "filtering far down the table shows its first rows"(reader) {
    await reader.open("green");
    await reader.tab.$eval(".row:nth-child(60)", (row) => row.scrollIntoView());
    for (const typed of ["a=1", "a=3,b=4"]) {
      await reader.filter(typed);
      assert.ok(await reader.isOnScreen(".row"), typed);
    }
  },
};
