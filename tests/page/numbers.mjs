// On every kind of page, each number is that of the command's JSON and of its log.

import assert from "node:assert/strict";

import { curves, redStrips, trends } from "./drawn.mjs";
import { logOf, readJson } from "./reader.mjs";

const RUNS = ["red", "green", "itself", "slowed", "paired", "allowed", "strict", "calls", "corrupt", "burn-in", "eight-hours", "cluster-16"];
const OF_SHARES = ["max_dip", "min_share"];

/** Whether the first number in `text` is `value`, in as many digits as it has. */
function spells(text, value) {
  const [number, decimals = ""] = /[+-]?\d+(?:\.(\d+))?/.exec(text) ?? [];
  return Math.abs(Number(number) - value) <= 0.5001 * 10 ** -decimals.length;
}

function assertSpells(text, value, where) {
  assert.ok(spells(text, value), `${where}: ${text} is not ${value}`);
}

function failedOnSpeed(one) {
  return one.verdict === "fail" && one.missed?.length > 0;
}

async function assertLogHas(reader, folder, selector) {
  const [log, texts] = [logOf(folder), await reader.texts(selector)];
  assert.ok(texts.length > 0);
  for (const text of texts) assert.ok(log.includes(text.replaceAll("`", "")), `the log lacks: ${text}`);
}

function assertRows(rows, cases, log) {
  assert.equal(Object.keys(rows).length, cases.length);
  for (const one of cases) {
    const [{ id, margin }, { verdict, Measured, Limit, Margin }] = [one, rows[one.id]];
    assert.equal(verdict, one.verdict, id);
    assert.ok(!failedOnSpeed(one) || (margin.room < 0 && Margin.startsWith("-") && one.missed.includes(margin.key)), id);
    assert.equal(Margin === "", !margin, id);
    if (!margin) continue;
    const scale = OF_SHARES.includes(margin.key) ? 100 : 1;
    assertSpells(Measured, margin.figure * scale, id);
    assertSpells(Limit, margin.limit * scale, id);
    assertSpells(Margin, margin.room * 100, id);
    assert.ok(Limit.includes(margin.key), id);
    assert.equal(Measured.includes("fastest tenth"), margin.figure_kind === "fastest_tenth", id);
    const name = id.replaceAll("`", "");
    const logged = log.find((line) => /^[a-zA-Z]+ {2}/.test(line) && line.replace(/ \([a-z_, ]+\)$/, "").endsWith(`  ${name}`));
    const [figure, limit] = [Measured.replace(/ \(.*/, ""), Limit.split(" ")[0]];
    assert.ok(logged.includes(` ${figure} `) && logged.includes(` ${limit} `), `${logged} lacks ${figure} or ${limit}`);
    if (failedOnSpeed(one)) assert.ok(one.reasons.some((reason) => reason.includes(figure.replace(" dip", ""))), `${id}: ${figure}`);
  }
}

/** The transfer that a chart links to, with its own margin and those that checks give it. */
function linked({ runs, checks }, href) {
  const view = new URLSearchParams(href.slice(1));
  const [id, position] = [view.get("only"), Number(view.get("transfer"))];
  const transfer = runs.find((run) => run.id === id).transfers[position];
  const inChecks = checks.flatMap(({ members, member_margins = [] }) =>
    member_margins.filter((margin) => members[margin.transfer].run === id && members[margin.transfer].transfer === position),
  );
  return { transfer, margins: [...(transfer.margin ? [transfer.margin] : []), ...inChecks] };
}

async function assertCells(reader, results) {
  const read = (links) => links.map((link) => [link.getAttribute("href"), link.textContent, link.ariaLabel, link.matches(".missed")]);
  for (const [href, text, label, isRed] of await reader.tab.$$eval(".matrix a", read)) {
    const { transfer, margins } = linked(results, href);
    const figures = margins.filter((margin) => !isRed || margin.room < 0).map((margin) => margin.figure);
    const plain = isRed ? [] : [transfer.gb_per_s ?? transfer.latency_us];
    assert.ok(transfer.spoiled ? text === `✗${transfer.spoiled}` : [...figures, ...plain].some((one) => spells(text, one)), label);
  }
}

async function assertCurves(reader, results) {
  for (const point of Object.values(await curves(reader)).flat()) {
    const [{ transfer, margins }, words] = [linked(results, point.href), point.text.split(/: |; /)];
    for (const [line, text] of words.slice(1).map((part, at) => [at === 0 ? "figure" : part.split(" ")[0], part])) {
      const [drawn, said] = [point[line === "reference" ? "baseline" : line], parseFloat(text.replace(/^\D+/, ""))];
      if (Number.isNaN(said)) continue;
      const grain = point.isTime ? (point.grain * said) / point.figure : point.grain;
      assert.ok(drawn === undefined ? point.isMarked : Math.abs(drawn - said) <= grain / 4 + 0.005, `${point.text}: ${line} at ${drawn}`);
    }
    const margin = margins.find((one) => spells(words[1], one.figure) && spells(words[2], one.limit));
    assert.ok(margins.length > 0 ? margin : spells(words[1], transfer.gb_per_s), point.text);
    const isOnSlowSide = point.isTime ? point.figure > point.limit : point.figure < point.limit;
    assert.ok(!point.isRed || (margin.room < 0 && isOnSlowSide), point.text);
  }
}

async function runAgrees(reader, folder) {
  const results = readJson(`${folder}/results.json`);
  await reader.open(folder);
  await assertLogHas(reader, folder, ".counts, #hardware, .cause h2, .cause > p:not(.actions), .cause .command code");
  assertRows(await reader.allRows(), [...results.runs, ...results.checks], logOf(folder).split("\n"));
  await assertCells(reader, results);
  await assertCurves(reader, results);
  for (const run of results.runs.filter(failedOnSpeed).filter((_, at, all) => at < 2 || at >= all.length - 2)) {
    await reader.show({ only: run.id });
    const [first] = await redStrips(reader);
    assert.ok(run.transfers[run.margin.transfer].latency_us ? first > 0 : first < 0, `${run.id} is ${first} pixels from its limit`);
  }
}

export const tests = {
  ...Object.fromEntries(RUNS.map((folder) => [`the numbers of ${folder}`, (reader) => runAgrees(reader, folder)])),

  async "the families of a paired run have their figures, and lie beyond their limit if they regressed"(reader) {
    for (const folder of ["paired", "allowed", "strict"]) {
      await reader.open(folder);
      const rows = await reader.tab.$$eval(".families tr:has(td)", (all) =>
        all.map((row) => [row.cells[2].textContent, row.querySelector("circle").cx.baseVal.value < row.querySelector(".limit").getBBox().x]),
      );
      const { families } = readJson(`${folder}/results.json`).paired;
      families.forEach((family, at) => assertSpells(rows[at][0], -100 * family.drop, family.name));
      assert.deepEqual(rows.map(([, isBeyond]) => isBeyond), families.map((family) => family.change === "regressed"));
    }
  },

  async "the changes of a history are those of its log, and the red ones end beyond their limit"(reader) {
    for (const folder of ["history", "events"]) {
      await reader.open(folder);
      await assertLogHas(reader, folder, ".counts, .change h2, .change.fail .side-by-side > div > p:not(.actions)");
      const [{ changes }, plots] = [readJson(`${folder}/history.json`), await trends(reader, ".change")];
      assert.deepEqual(await reader.texts(".change h2"), changes.map((change) => change.title));
      changes.forEach(({ red, title }, at) => assert.ok(red && (title.includes("higher") ? -1 : 1) * plots[at].underLimit > 0, title));
    }
  },

  async "a fleet's figures are those of its log, and a slow host lies under its limit"(reader) {
    await reader.open("fleet");
    await assertLogHas(reader, "fleet", ".counts, .cause h2, .cause .lead, .cause .command code");
    assert.match(logOf("fleet"), /n617: G0->G0->G1 has 33\.60 GB\/s, which is 30% slower/);
    await reader.filter("n617");
    assert.deepEqual(await reader.firstRow(), { Typical: "85%", Slowest: "70%", Margin: "-22.2%" });
    assert.ok((await redStrips(reader))[0] < 0);
  },

  async "a sign-off's figures are those of its log and of signoff.json"(reader) {
    await reader.open("signoff");
    await assertLogHas(reader, "signoff", ".counts, #answers dd div, .cause h2, .cause > p:not(.actions)");
    const [cells, texts] = [readJson("signoff/signoff.json").families.flatMap((family) => family.models), await reader.texts("#grid td")];
    assert.equal(texts.length, cells.length);
    cells.forEach((cell, at) => assert.ok(cell ? spells(texts[at], -100 * cell.drop) : texts[at] === "", texts[at]));
    cells.forEach((cell, at) => assert.equal(texts[at].startsWith("✗-"), cell?.change === "regressed"));
  },
};
