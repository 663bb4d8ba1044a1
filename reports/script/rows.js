// A row of the table, and the details that open below it.

import { addressOf } from "./address.js";
import { command } from "./copy.js";
import { element } from "./dom.js";
import { linkPattern } from "./select.js";
import { largeStrip, rangeInWords, smallStrip } from "./strip.js";
import { smallTrend, trendFigure } from "./trend.js";

/**
 * @typedef {import("./address.js").View} View
 * @typedef {import("./select.js").Row} Row
 * @typedef {import("./strip.js").Plot} Plot
 */

/** @type {Record<string, string | undefined>} */
const SIGN_OF_VERDICT = { pass: "✓", skipped: "–" };

/** @param {number | string} number */
export function causeTitle(number) {
  return document.getElementById(`cause-${number}`)?.querySelector("h2")?.textContent ?? `number ${number}`;
}

/**
 * The transfers that the reader came for stand first: that of a cell, or those over the link in the filter.
 * @param {Plot[]} plots
 * @param {View} view
 */
function plotFigures(plots, { transfer, filter = "" }) {
  const link = linkPattern(filter);
  const isChosen = (/** @type {Plot} */ { number, links = [] }) =>
    String(number) === transfer || links.some((own) => link?.test(own));
  return [...plots.filter(isChosen), ...plots.filter((plot) => !isChosen(plot))].map((plot) => {
    const name = element("b", plot.red ? { class: "is-red" } : {}, plot.red ? `✗ ${plot.name}` : plot.name);
    const caption = element("figcaption", {}, name, " ", rangeInWords(plot));
    return element("figure", isChosen(plot) ? { class: "chosen" } : {}, caption, largeStrip(plot));
  });
}

/**
 * @param {Row} row
 * @param {View} view
 */
export function detailsRow({ id, cells, causes = [], lines = [], rerun, plots = [], trends = [] }, view) {
  const kind = trends.length > 0 ? "Change: " : "Cause: ";
  const causeLine = (/** @type {number} */ number) =>
    element("p", {}, kind, element("a", { href: `#cause-${number}` }, causeTitle(number)));
  const cell = element(
    "td",
    { colspan: cells.length + 3 },
    ...lines.map((line) => element("p", {}, line)),
    ...causes.map(causeLine),
    ...(rerun ? [command(rerun)] : []),
    element("div", { class: "plots" }, ...plotFigures(plots, view), ...trends.map(trendFigure)),
    element("a", { class: "permalink", href: addressOf({ only: id }) }, "Link to these details"),
  );
  return element("tr", { class: "details" }, cell);
}

/**
 * @param {Row} row
 * @param {string[]} titles Of the row's own cells. A phone shows them beside the values.
 * @returns {[HTMLElement, HTMLElement]} The row, and its button that opens the details.
 */
export function summaryRow({ id, verdict, red, marks = [], cells, page, plots = [], trends = [] }, titles) {
  const sign = red ? "✗" : (SIGN_OF_VERDICT[verdict] ?? "!");
  const opener = element("button", { type: "button", "aria-expanded": "false" }, id);
  const tags = marks.map((mark) => element("span", { class: "tag" }, mark));
  const report = page ? [element("a", { class: "report", href: page }, "Open its report")] : [];
  const line = element(
    "tr",
    { class: `row ${red ? "red" : verdict}` },
    element("td", { class: "verdict" }, `${sign} ${verdict}`),
    element("td", { class: "name" }, opener, ...tags, ...report),
    ...cells.map(([text], at) => element("td", { class: "value", "data-title": titles[at] }, ...(text ? [text] : []))),
    element("td", { class: "spread" }, ...plots.slice(0, 1).map(smallStrip), ...trends.slice(0, 1).map(smallTrend)),
  );
  return [line, opener];
}
