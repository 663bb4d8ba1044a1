// The page of a fleet of 1,000 hosts.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { MARKUP } from "./reader.mjs";

export const tests = {
  async "the red hosts of a thousand come first, and their names can be copied"(reader) {
    await reader.open("fleet");
    assert.equal(await reader.text(".counts"), "2 fail, 998 pass");
    assert.ok(await reader.isOnScreen(".cause h2"));
    assert.deepEqual((await reader.names()).slice(0, 3), ["n617", MARKUP, "n1"]);
    const tiles = await reader.visibleTexts(".tiles a");
    assert.deepEqual([tiles[0], tiles.length, (await reader.texts(".tiles a")).length], ["✗n617 70%", 33, 999]);
    await reader.tab.click("#drain .copy");
    assert.equal(await reader.paste(), readFileSync("fleet/drain.txt", "utf8").trim().replace("\n", " "));
  },

  async "a corrupt host gets the first card and the slowest the next, each with its command"(reader) {
    await reader.open("sick-fleet");
    const [titles, commands] = [await reader.texts(".cause h2"), await reader.texts(".cause .command code")];
    assert.deepEqual([titles.length, commands.length], [20, 20]);
    assert.match(titles[0], /^z0: .*corrupt data/);
    assert.match(titles[1], /^y0: /);
    for (const command of commands) assert.match(command, /^tb-suite run s\.toml --filter 's\/pair\[a=0,b=1\]'/);
    assert.deepEqual((await reader.names()).slice(0, 2), ["z0", "y0"]);
    assert.deepEqual((await reader.texts(".tiles a")).slice(0, 2), ["✗z0 fault", "✗y0 60%"]);
  },

  async "a host is found by its name, its slow link or its tile"(reader) {
    await reader.open("fleet");
    assert.deepEqual(await reader.filter("n1000"), ["n1000"]);
    assert.deepEqual(await reader.filter("G0->G1"), ["n617"]);
    await reader.follow(".tiles a:nth-child(2)");
    await reader.sendAddress();
    assert.deepEqual(await reader.names(), ["n1"]);
  },

  async "a host links to its own report, if it has one"(reader) {
    await reader.open("fleet");
    assert.deepEqual(await reader.texts(".name:has(.report) button"), ["n617", "n1"]);
    const target = (selector) => reader.tab.$eval(selector, (link) => link.getAttribute("href"));
    assert.equal(await target(".cause .own-report"), await target(".row .report"));
    await Promise.all([reader.tab.waitForNavigation(), reader.tab.click(".row .report")]);
    assert.equal(await reader.text(".subject b"), "n617");
  },
};
