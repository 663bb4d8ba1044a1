// A strip plot: a tick for each value, and a dot at the figure that decided.

import { shape } from "./dom.js";

/**
 * As `Plot` in src/report/html.rs.
 * @typedef {{ name: string, number: number, unit: string, figure: number, kind?: string, values: number[],
 *   marks?: [string, number][], links?: string[], red?: boolean }} Plot
 */

/** A plot spans at least this share of its figure, so that steady samples look steady. */
const LEAST_SPAN = 0.2;
/** A mark that is this many times off the figure would squeeze the values into one tick. */
const FARTHEST_MARK = 4;
const TICK_HEIGHT = 14;
const LABEL_HEIGHT = 13;

/** @param {number} value */
function inFourDigits(value) {
  return Number(value.toPrecision(4));
}

/**
 * The ends of the axis, and a value's place between them in percent, so that a plot fits any width.
 * @param {Plot} plot
 * @param {number[]} extras Other values that must fit.
 */
function axisOf({ figure, values, marks = [] }, extras) {
  const centre = marks.find(([name]) => name === "median")?.[1] ?? figure;
  const low = Math.min(figure, ...values, ...extras, centre * (1 - LEAST_SPAN / 2));
  const high = Math.max(figure, ...values, ...extras, centre * (1 + LEAST_SPAN / 2));
  return { low, high, place: (/** @type {number} */ value) => (100 * (value - low)) / (high - low || 1) };
}

/**
 * @param {Plot} plot
 * @param {(value: number) => number} place
 * @param {number} top
 */
function ticks({ figure, values }, place, top) {
  const stretched = { y: top, height: TICK_HEIGHT, viewBox: "0 0 100 2", preserveAspectRatio: "none" };
  const samples = shape("path", { class: "sample", d: values.map((value) => `M${place(value)} 0v2`).join("") });
  return [
    shape("svg", stretched, shape("path", { class: "grid", d: "M0 1H100" }), samples),
    shape("circle", { cx: `${place(figure)}%`, cy: top + TICK_HEIGHT / 2, r: 3 }),
  ];
}

/**
 * A label near an end grows inwards.
 * @param {string} text
 * @param {number} percent
 * @param {number} y
 */
function axisLabel(text, percent, y) {
  const anchor = percent < 20 ? "start" : percent > 80 ? "end" : "middle";
  return shape("text", { x: `${percent}%`, y, "text-anchor": anchor }, text);
}

/** @param {Plot} plot */
export function rangeInWords({ figure, kind = "median", values, unit }) {
  return `${kind} ${inFourDigits(figure)} ${unit}, from ${values[0]} to ${values[values.length - 1]}`;
}

/**
 * For a cell of a table.
 * @param {Plot} plot
 */
export function smallStrip(plot) {
  const picture = { class: "strip", height: TICK_HEIGHT, role: "img" };
  return shape("svg", picture, shape("title", {}, rangeInWords(plot)), ...ticks(plot, axisOf(plot, []).place, 0));
}

/**
 * With a scale, and a line for each mark. A mark that is off the scale has only its label, at the nearer end.
 * @param {Plot} plot
 */
export function largeStrip(plot) {
  const { figure, marks = [] } = plot;
  const isNear = (/** @type {number} */ value) => value > figure / FARTHEST_MARK && value < figure * FARTHEST_MARK;
  const { low, high, place } = axisOf(plot, marks.map(([, value]) => value).filter(isNear));
  const top = marks.length * LABEL_HEIGHT + 4;
  const bottom = top + TICK_HEIGHT + 3;
  const marked = marks.flatMap(([name, value], index) => {
    const [text, y] = [`${name} ${inFourDigits(value)}`, (index + 1) * LABEL_HEIGHT - 3];
    if (!isNear(value)) return [value < figure ? axisLabel(`← ${text}`, 0, y) : axisLabel(`${text} →`, 100, y)];
    const kind = ["baseline", "reference", "median"].includes(name) ? "baseline" : name === "target" ? name : "limit";
    const x = `${place(value)}%`;
    return [shape("line", { class: kind, x1: x, x2: x, y1: y + 2, y2: bottom }), axisLabel(text, place(value), y)];
  });
  const scale = [low, (low + high) / 2, high].map((value) =>
    axisLabel(String(Number(value.toPrecision(3))), place(value), bottom + LABEL_HEIGHT),
  );
  const picture = { class: "strip", height: bottom + LABEL_HEIGHT + 2, role: "img", "aria-label": rangeInWords(plot) };
  return shape("svg", picture, ...ticks(plot, place, top), ...marked, ...scale);
}
