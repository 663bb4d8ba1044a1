// The page of a history in which much has happened. `eventful_history` in tests/e2e/browser/hosts.rs says what.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { trends } from "./drawn.mjs";
import { logOf, readJson } from "./reader.mjs";

const changeOf = (folder, name) => readJson(`${folder}/history.json`).changes.find((change) => change.cases[0] === name);

export const tests = {
  async "one case on one host has a view, an address and a verdict of its own"(reader) {
    await reader.open("events");
    await reader.show({ only: "s/alone" });
    await reader.follow(".details figcaption a[href*='host=n0']");
    await reader.sendAddress();
    assert.deepEqual(await reader.allRows(), { "s/alone": { verdict: "pass", Nights: "40", "Largest change": "" } });
    assert.deepEqual(await reader.texts(".details figcaption"), ["G1->G1->G7 on n0"]);
    await reader.show({ only: "n1" });
    await reader.follow(".its-cases");
    const red = Object.entries(await reader.allRows()).filter(([, row]) => row.verdict === "fail");
    assert.deepEqual(red.map(([name]) => name), ["n1", "s/alone"]);
  },

  async "every transfer of a large case can be plotted"(reader) {
    await reader.open("events");
    await reader.show({ only: "s/many" });
    await reader.tab.$eval(".more-plots", (button) => {
      while (!button.hidden) button.click();
    });
    assert.equal(new Set(await reader.texts(".details figcaption b")).size, 1 + 3 * 44);
  },

  async "the address of a change leads to the same change in a later report, or says that it is gone"(reader) {
    await reader.open("unaccepted");
    const { id } = changeOf("unaccepted", "s/alone");
    await reader.follow(`#cause-${id} .actions a`);
    const address = new URL(reader.tab.url()).hash;
    assert.equal(address, `#cause=${id}`);
    await reader.open("events");
    await reader.show({ cause: id });
    assert.deepEqual(await reader.names(), ["n1", "s/alone"]);
    await reader.show({ cause: "1" });
    assert.equal(await reader.text("#shown"), "1 is not on this page");
  },

  async "a change says where it was accepted, and plots the host on which it is red"(reader) {
    await reader.open("events");
    const section = `#cause-${changeOf("events", "s/shared").id}`;
    assert.match(await reader.text(`${section} .lead`), /^it lasts on n2, where (9\.\d|10|10\.\d)% is lost and 2% is allowed; it was accepted on n0, n1: cables$/);
    assert.equal(await reader.text(`${section} figcaption`), "✗ G0->G0->G7 on n2");
  },

  async "a loss on one host is not averaged with the others"(reader) {
    await reader.open("events");
    const [rows, { drop }] = [await reader.allRows(), changeOf("events", "s/alone")];
    assert.ok(Math.abs(drop - 0.056) < 0.002);
    for (const name of ["n1", "s/alone"]) assert.equal(rows[name]["Largest change"], `${(drop * 100).toFixed(1)}% slower`);
  },

  async "a night off the scale is an arrow with its figure"(reader) {
    await reader.open("events");
    await reader.show({ only: "s/steady", host: "n0" });
    assert.equal((await reader.texts(".details .beyond")).length, 1);
    assert.match(await reader.text(".details .far"), /^33\.\d+ GB\/s$/);
    assert.equal(await reader.tab.$eval(".details .nights", (dots) => dots.getAttribute("d").split("M").length - 1), 39);
  },

  async "two slow last nights are named, although they are no change yet"(reader) {
    await reader.open("events");
    const note = await reader.text(".warning");
    assert.match(note, /^⚠ G3->G3->G7 of n0 is (39\.\d|40|40\.\d)% slower in its last 2 results, which is too recent to be a change \(s\/late\)$/);
    assert.ok(logOf("events").includes(note.slice(2)));
    const { verdict, "Largest change": change } = (await reader.allRows())["s/late"];
    assert.ok(verdict === "inconclusive" && note.includes(change), change);
  },

  async "a host whose red change --since leaves out does not pass"(reader) {
    await reader.open("since");
    assert.match(await reader.text(".warning"), /--since leaves out 3 red changes, of n1, n2/);
    await reader.show({ only: "n1" });
    assert.equal(await reader.text(".verdict"), "✗ fail");
    assert.match(await reader.text(".details"), /--since leaves out: .*s\/alone/);
    assert.match(readFileSync("since/junit.xml", "utf8"), /name="n1"[^>]*>\s*<skipped/);
  },

  async "a latency that rises is drawn rising"(reader) {
    await reader.open("events");
    await reader.show({ only: "s/lap" });
    const [own, mean] = await trends(reader, ".details").then((all) => [all.find((plot) => plot.name.startsWith("✗")), all[0]]);
    assert.ok(own.fall < -50 && mean.fall < 0, JSON.stringify([own, mean]));
    assert.equal(mean.name, "The mean latency of 3 transfers on 3 hosts");
    assert.match((await reader.firstRow())["Largest change"], /^2[45][.\d]*% higher$/);
  },
};
