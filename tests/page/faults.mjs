// What the page of a run shows of each kind of fault.

import assert from "node:assert/strict";

import { curves } from "./drawn.mjs";
import { logOf, readJson } from "./reader.mjs";

export const tests = {
  async "against a baseline made from itself the curves coincide, and each figure says what it is"(reader) {
    await reader.open("itself");
    const [drawn, rows] = [await curves(reader), await reader.allRows()];
    assert.deepEqual(Object.keys(drawn), ["s/wide", "s/floored"]);
    for (const point of Object.values(drawn).flat()) assert.ok(Math.abs(point.figure - point.baseline) < point.grain / 4, point.text);
    assert.equal(rows["s/wide[size=4M]"].Measured, "48.00 GB/s (fastest tenth)");
    assert.equal(rows["s/floored[size=4M]"].Measured, "38.40 GB/s");
    await reader.show({ only: "s/floored[size=4M]" });
    assert.match(await reader.text(".details figure"), /median 38\.4 GB\/s.*baseline 38\.4/);
  },

  async "the members of a family that is a little slower are nearest to a limit"(reader) {
    await reader.open("allowed");
    const nearest = await reader.texts("#nearest li");
    assert.equal(nearest.length, 5);
    for (const line of nearest) assert.match(line, /exe=D.* that the reference allows, with its family [34]\.?\d?% slower$/);
    assert.ok(logOf("allowed").includes(nearest[0].replace("] ", "]: ")));
  },

  async "the members of a family that failed have its margin, although some lost less than is allowed"(reader) {
    await reader.open("strict");
    const failed = Object.values(await reader.allRows()).filter((row) => row.verdict === "fail");
    assert.equal(failed.length, 16);
    assert.ok(readJson("strict/results.json").runs.some((run) => run.verdict === "fail" && run.transfers[0].against.drop < 0.03));
    assert.equal(new Set(failed.map((row) => row.Margin)).size, 1);
    for (const row of failed) assert.match(`${row.Limit} ${row.Margin}`, /\(max_regression of its family\) -[01]\.?\d*%$/);
  },

  async "a red point lies under the limit that failed it, and the target is drawn"(reader) {
    await reader.open("slowed");
    const drawn = await curves(reader);
    const red = (test) => drawn[`transfers/${test}`].filter((point) => point.isRed).map((point) => point.text);
    assert.equal(red("upload").length, 4);
    assert.equal(red("upload")[0], "1M: 48.75 GB/s (fastest tenth); limit 52.63 GB/s (max_regression); target 50.00 GB/s; baseline 55.40 GB/s");
    assert.match(red("twice")[0], /^1M: 24\.00 GB\/s \(rounds that missed\); limit 40\.00 GB\/s \(min\)/);
    assert.deepEqual(red("dip"), ["16M: 46.56 GB/s; limit 47.04 GB/s (max_dip); baseline 48.00 GB/s"]);
  },

  async "a limit or an interval that is off the scale is marked"(reader) {
    await reader.open("corrupt");
    const points = (await curves(reader))["s/call, in us"];
    assert.deepEqual(points.map((point) => [point.limit, point.isMarked]), Array(3).fill([undefined, true]));
    await reader.show({ only: "s/call[size=4]" });
    assert.ok((await reader.texts(".details svg text")).includes("latency_max 50000 →"));
    await reader.open("noisy");
    const reach = parseFloat(await reader.text(".families .scale")) / 100;
    const ends = readJson("noisy/results.json").paired.families.flatMap((family) => family.interval).filter((end) => Math.abs(end) > reach);
    assert.ok(ends.length > 0);
    assert.equal((await reader.texts(".families .beyond")).length, ends.length);
  },

  async "only the cell of a corrupt link says so, and the others keep their rates"(reader) {
    await reader.open("corrupt");
    const ofMap = ["✗corrupt", ...Array(5).fill("48.0")];
    assert.deepEqual(await reader.texts(".matrix a"), [...ofMap, ...ofMap]);
    assert.equal((await reader.texts(".readout"))[0], "G0->G1: corrupt, in s/pair[a=0,b=1]");
    const { verdict, Measured, Margin } = (await reader.allRows())["s/all"];
    assert.deepEqual([verdict, Measured, Margin], ["fail", "corrupt", ""]);
    await reader.open("burn-in");
    assert.deepEqual((await reader.texts(".matrix a")).map((text) => text.replace(/[\d.]+/, "rate")), ["✗rate", "✗rate", "✗corrupt"]);
  },

  async "a cause counts as many cases as its link and the filter find"(reader) {
    await reader.open("corrupt");
    assert.equal(await reader.text(".cause h2"), "G0->G1: corrupt data in all 4 cases through it");
    assert.equal((await reader.filter("G0->G1")).length, 4);
    await reader.follow(".cause a[href^='#cause=']");
    assert.equal((await reader.names()).length, 4);
  },

  async "a file's path and a mark are found as the page prints them"(reader) {
    await reader.open("slowed");
    assert.match(await reader.text(".cause"), /links\/transfers\.toml/);
    assert.equal((await reader.filter("links/transfers.toml")).length, 15);
    assert.match(await reader.text(".counts"), /; 4 below target/);
    for (const typed of ["below target", "below_target"]) assert.equal((await reader.filter(typed)).length, 4);
  },

  async "what a sentence quotes is code, and is found without its backticks"(reader) {
    await reader.open("slowed");
    assert.deepEqual(await reader.texts("#skips code"), ['when = "gpus > 9"']);
    assert.deepEqual(await reader.filter('"gpus > 9" is false'), ["transfers/never"]);
    assert.deepEqual(await reader.texts(".details p code"), ['when = "gpus > 9"']);
  },
};
