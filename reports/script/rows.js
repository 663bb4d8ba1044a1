// A row of the table, and the details that open below it.

import { addressOf } from "./address.js";
import { command } from "./copy.js";
import { element, prose } from "./dom.js";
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

const TRENDS_AT_ONCE = 24;

/** @param {string} cause */
export function causeTitle(cause) {
  return document.getElementById(`cause-${cause}`)?.querySelector("h2")?.textContent ?? "";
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
 * Those of a row, and then those of each of its hosts, with a link to the case on that host.
 * @param {Row} row
 * @returns {(() => Element)[]} What draws each.
 */
function trendsOf({ id, trends = [], hosts = [] }) {
  const ofHosts = hosts.flatMap(({ id: host, trends: own = [] }) => {
    const link = () => element("a", { href: addressOf({ only: id, host }) }, "Only this host");
    return own.map((trend) => () => trendFigure(trend, link()));
  });
  // A single transfer stands among those of its host.
  const means = trends.filter((trend) => !trend.first || hosts.length === 0);
  return [...means.map((trend) => () => trendFigure(trend)), ...ofHosts];
}

/**
 * Draws the first few into `plots`, and returns the button that draws more.
 * @param {(() => Element)[]} waiting
 * @param {Element} plots
 */
function moreTrends(waiting, plots) {
  const button = element("button", { type: "button", class: "more-plots" });
  const draw = () => {
    plots.append(...waiting.splice(0, TRENDS_AT_ONCE).map((figure) => figure()));
    button.textContent = `Show more plots (${waiting.length} left)`;
    button.hidden = waiting.length === 0;
  };
  button.addEventListener("click", draw);
  draw();
  return button;
}

/**
 * @param {Row} row
 * @param {View} view
 */
export function detailsRow(row, view) {
  const { id, cells, marks = [], causes = [], lines = [], rerun, plots = [] } = row;
  const [trends, isHost] = [trendsOf(row), marks.includes("host")];
  const kind = trends.length > 0 ? "Change: " : "Cause: ";
  const causeLine = (/** @type {string} */ cause) =>
    element("p", {}, kind, element("a", { href: `#cause-${cause}` }, causeTitle(cause)));
  const figures = element("div", { class: "plots" }, ...plotFigures(plots, view));
  const links = [element("a", { class: "permalink", href: addressOf({ only: id, host: view.host }) }, "Link to these details")];
  if (isHost) links.push(element("a", { class: "its-cases", href: addressOf({ host: id }) }, "Show its cases"));
  else if (view.host) links.push(element("a", { href: addressOf({ only: id }) }, "Show it on all hosts"));
  const cell = element(
    "td",
    { colspan: cells.length + 3 },
    ...lines.map((line) => element("p", {}, ...prose(line))),
    ...causes.map(causeLine),
    ...(rerun ? [command(rerun)] : []),
    figures,
    element("p", { class: "actions" }, moreTrends(trends, figures), ...links),
  );
  return element("tr", { class: "details" }, cell);
}

/**
 * What follows a figure in brackets is set small.
 * @param {string} text
 */
function withAside(text) {
  const [, figure, aside] = /^(\d.*) (\(.*\))$/.exec(text) ?? [];
  return aside ? [`${figure} `, element("small", {}, aside)] : [text].filter(Boolean);
}

/**
 * @param {Row} row
 * @param {string[]} titles Of the row's own cells. A phone shows them beside the values.
 * @returns {[HTMLElement, HTMLElement]} The row, and its button that opens the details.
 */
export function summaryRow({ id, verdict, red, marks = [], cells, page, plots = [], hosts = [], trends = hosts[0]?.trends ?? [] }, titles) {
  const sign = red ? "✗" : (SIGN_OF_VERDICT[verdict] ?? "!");
  const opener = element("button", { type: "button", "aria-expanded": "false" }, id);
  const tags = marks.map((mark) => element("span", { class: "tag" }, mark));
  const report = page ? [element("a", { class: "report", href: page }, "Open its report")] : [];
  const line = element(
    "tr",
    { class: `row ${red ? "red" : verdict}` },
    element("td", { class: "verdict" }, `${sign} ${verdict}`),
    element("td", { class: "name" }, opener, ...tags, ...report),
    ...cells.map(([text], at) => element("td", { class: "value", "data-title": titles[at] }, ...withAside(text))),
    element("td", { class: "spread" }, ...plots.slice(0, 1).map(smallStrip), ...trends.slice(0, 1).map(smallTrend)),
  );
  return [line, opener];
}
