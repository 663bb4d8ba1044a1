// A speed or a latency over time: a dot for each night, a line for the level, and a mark on the axis where the software changed.

import { element, shape } from "./dom.js";

/**
 * As `TrendPlot` in src/report/html.rs, and `TimeAxis` in src/report/trend/plots.rs.
 * @typedef {{ name: string, axis: number, values: (number | null)[], level: [number, number][],
 *   limit?: number, first?: [number, string] }} Trend
 * @typedef {{ seconds: number[], labels: Record<number, string | undefined>,
 *   marks: Record<number, string[] | undefined> }} TimeAxis
 */

/** A trend counts in hundredths of a percent, and its plot spans at least so many. */
const STEPS_PER_WHOLE = 1e4;
const LEAST_STEPS = 200;
const TREND_HEIGHT = 130;
const SMALL_TREND_HEIGHT = 18;
const SECONDS_PER_HOUR = 3600;
/** @type {Record<string, number | undefined>} */
const NIGHTS_OF_KEY = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/** @type {TimeAxis[]} */
let timeAxes = [];

/**
 * Places in percent, so that a plot fits any width. Results that are only moments apart are spaced evenly.
 * @param {Trend} trend
 */
function frameOf({ axis, values, level, limit }) {
  const { seconds } = timeAxes[axis];
  const nights = values.flatMap((value, at) => (value === null ? [] : [at]));
  const [last, span] = [seconds.length - 1, seconds[seconds.length - 1] - seconds[0]];
  const x = (/** @type {number} */ at) =>
    100 * (span > last * SECONDS_PER_HOUR ? (seconds[at] - seconds[0]) / span : last > 0 ? at / last : 0.5);
  // A few wild nights stay off the scale, or they would flatten the rest.
  const sorted = nights.map((at) => values[at] ?? 0).sort((a, b) => a - b);
  const wild = Math.floor(sorted.length / 20);
  const usual = [sorted[wild], sorted[sorted.length - 1 - wild], ...level.map(([, steps]) => steps), limit ?? level[0]?.[1] ?? 0];
  const [least, most] = [Math.min(...usual), Math.max(...usual)];
  const room = Math.max(most - least, LEAST_STEPS);
  const latest = sorted.length > 0 ? (values[nights[nights.length - 1]] ?? 0) : 0;
  const low = Math.min(Math.max(sorted[0], least - room), latest, (least + most - room) / 2);
  const high = Math.max(Math.min(sorted[sorted.length - 1], most + room), latest, (least + most + room) / 2);
  const y = (/** @type {number} */ steps) => Math.min(100, Math.max(0, (100 * (high - steps)) / (high - low)));
  const isBeyond = (/** @type {number} */ at) => (values[at] ?? 0) < low || (values[at] ?? 0) > high;
  return { nights, low, high, x, y, isBeyond };
}

/**
 * @param {Trend} trend
 * @param {number} steps
 */
function figureInWords({ first }, steps) {
  const share = steps / STEPS_PER_WHOLE;
  if (!first) return `${share > 0 ? "+" : ""}${Number((share * 100).toFixed(1))}%`;
  const [figure, unit] = first;
  return `${Number((figure * (1 + share)).toPrecision(4))} ${unit}`;
}

/** @param {number} seconds */
function timeInWords(seconds) {
  return new Date(seconds * 1000).toISOString().slice(0, "YYYY-MM-DDTHH:MM".length).replace("T", " ").replace(" 00:00", "");
}

/**
 * @param {Trend} trend
 * @param {ReturnType<typeof frameOf>} frame
 * @param {number} height
 */
function dotsAndLevel({ values, level }, { nights, x, y, isBeyond }, height) {
  const place = (/** @type {number} */ at, /** @type {number} */ steps) => `${x(at).toFixed(2)} ${y(steps).toFixed(1)}`;
  const dots = nights.filter((at) => !isBeyond(at)).map((at) => `M${place(at, values[at] ?? 0)}h0`).join("");
  const line = level.map(([at, steps], index) => `${index > 0 ? "L" : "M"}${place(at, steps)}`).join("");
  const stretched = { height, viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  const arrows = nights.filter(isBeyond).map((at) => {
    const isAbove = y(values[at] ?? 0) === 0;
    const arrow = shape("path", { class: "beyond", d: isAbove ? "M0 0l4 7h-8z" : "M0 0l4-7h-8z" });
    return shape("svg", { x: `${x(at)}%`, y: isAbove ? 0 : height }, arrow);
  });
  return [shape("svg", stretched, shape("path", { class: "nights", d: dots }), shape("path", { class: "level", d: line })), ...arrows];
}

/**
 * The figures of the farthest nights above and below the scale.
 * @param {Trend} trend
 * @param {ReturnType<typeof frameOf>} frame
 */
function labelsBeyond(trend, { nights, x, y, isBeyond }) {
  const value = (/** @type {number} */ at) => trend.values[at] ?? 0;
  const sorted = [...nights].sort((a, b) => value(a) - value(b));
  return [sorted[0], sorted[sorted.length - 1]].filter(isBeyond).map((at) => {
    const [isLate, top] = [x(at) > 50, y(value(at)) === 0 ? 9 : TREND_HEIGHT - 2];
    const place = { class: "far", x: `${x(at)}%`, dx: isLate ? -7 : 7, y: top, "text-anchor": isLate ? "end" : "start" };
    return shape("text", place, figureInWords(trend, value(at)));
  });
}

/**
 * For a cell of a table.
 * @param {Trend} trend
 */
export function smallTrend(trend) {
  const picture = { class: `strip small-trend${trend.limit === undefined ? "" : " is-red"}`, height: SMALL_TREND_HEIGHT, "aria-hidden": "true" };
  return shape("svg", picture, ...dotsAndLevel(trend, frameOf(trend), SMALL_TREND_HEIGHT));
}

/**
 * Lets the pointer and the arrow keys choose a night, which the readout then describes.
 * @param {Trend} trend
 * @param {ReturnType<typeof frameOf>} frame
 * @param {Element} picture
 * @param {Element} readout
 */
function followNights(trend, { nights, x }, picture, readout) {
  const { seconds, labels, marks } = timeAxes[trend.axis];
  const stops = [...new Set([...nights, ...Object.keys(marks).map(Number)])].sort((a, b) => a - b);
  const cursor = shape("line", { class: "baseline", y2: TREND_HEIGHT });
  let current = 0;
  const choose = (/** @type {number} */ stop) => {
    current = Math.min(stops.length - 1, Math.max(0, stop));
    const at = stops[current];
    const value = trend.values[at];
    const when = timeInWords(seconds[at]) + (labels[at] ? ` (${labels[at]})` : "");
    const speed = value === null ? "not measured" : figureInWords(trend, value);
    readout.replaceChildren([`${when}: ${speed}`, ...(marks[at] ?? [])].join("; "));
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, `${x(at)}%`);
  };
  const point = (/** @type {Event} */ event) => {
    if (!(event instanceof PointerEvent)) return;
    const { left, width } = picture.getBoundingClientRect();
    const distances = stops.map((at) => Math.abs(left + (width * x(at)) / 100 - event.clientX));
    choose(distances.indexOf(Math.min(...distances)));
  };
  picture.append(cursor);
  picture.addEventListener("pointermove", point);
  picture.addEventListener("pointerdown", point);
  picture.addEventListener("keydown", (event) => {
    const by = event instanceof KeyboardEvent && !event.altKey && !event.metaKey && NIGHTS_OF_KEY[event.key];
    if (!by) return;
    event.preventDefault();
    choose(current + by);
  });
  choose(Infinity);
}

/**
 * @param {Trend} trend
 * @param {...Element} links
 */
export function trendFigure(trend, ...links) {
  const [frame, { seconds, marks }] = [frameOf(trend), timeAxes[trend.axis]];
  const { low, high, x, y } = frame;
  const label = (/** @type {string} */ text, /** @type {number} */ percent, /** @type {number} */ top, anchor = "end") =>
    shape("text", { x: `${percent}%`, y: top, "text-anchor": anchor }, text);
  const scale = [low, (low + high) / 2, high].flatMap((steps) => {
    const top = (y(steps) * TREND_HEIGHT) / 100;
    return [shape("line", { class: "grid", x2: "100%", y1: top, y2: top }), label(figureInWords(trend, steps), -1.5, top + 4)];
  });
  const updates = Object.entries(marks).map(([at, lines = []]) =>
    shape("svg", { x: `${x(Number(at))}%`, y: TREND_HEIGHT + 2 }, shape("path", { class: "update", d: "M-5 8l5-8 5 8z" }, shape("title", {}, lines.join("\n")))),
  );
  const dates = [
    label(timeInWords(seconds[0]).split(" ")[0], 0, TREND_HEIGHT + 23, "start"),
    label(timeInWords(seconds[seconds.length - 1]).split(" ")[0], 100, TREND_HEIGHT + 23),
  ];
  const attributes = { class: "strip", height: TREND_HEIGHT + 26, tabindex: 0, role: "img", "aria-label": trend.name };
  const limit = (trend.limit === undefined ? [] : [trend.limit]).flatMap((steps) => {
    const top = (y(steps) * TREND_HEIGHT) / 100;
    const text = label(`limit ${figureInWords(trend, steps)}`, 100, top + (y(steps) > y(trend.level.at(-1)?.[1] ?? 0) ? 13 : -5));
    return [shape("line", { class: "limit", x2: "100%", y1: top, y2: top }), text];
  });
  const drawn = [...dotsAndLevel(trend, frame, TREND_HEIGHT), ...limit, ...labelsBeyond(trend, frame)];
  const picture = shape("svg", attributes, ...scale, ...drawn, ...updates, ...dates);
  const readout = element("p", { class: "readout", "aria-live": "polite" });
  followNights(trend, frame, picture, readout);
  const isRed = limit.length > 0;
  const caption = element("figcaption", {}, element("b", {}, isRed ? `✗ ${trend.name}` : trend.name), ...links);
  return element("figure", { class: isRed ? "trend is-red" : "trend" }, caption, element("div", {}, picture), readout);
}

/** Only the page of a history has trends. */
export function startTrends() {
  const data = document.getElementById("trends")?.textContent;
  if (!data) return;
  /** @type {{ axes: TimeAxis[], changes: Trend[] }} */
  const { axes, changes } = JSON.parse(data);
  timeAxes = axes;
  document.querySelectorAll(".change-plot").forEach((place, number) => place.append(trendFigure(changes[number])));
}
