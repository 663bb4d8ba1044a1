// A `.chart` is a heat map, a curve or a set of tiles, whose points are links. It is one stop for the Tab key, the
// arrow keys move within it, and its `.readout` describes the point that has the focus or the pointer.

/** @typedef {HTMLElement | SVGElement} ChartPoint */

/** @type {Record<string, number | undefined>} */
const STEP_OF_KEY = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

/**
 * The point that an arrow key leads to. Up and down stay in the column, if the chart has columns.
 * @param {ChartPoint[]} points
 * @param {ChartPoint} from
 * @param {string} key
 * @returns {ChartPoint | undefined}
 */
function neighbour(points, from, key) {
  const column = (/** @type {ChartPoint} */ point) => point.closest("td")?.cellIndex;
  const isVertical = key === "ArrowUp" || key === "ArrowDown";
  const line = isVertical ? points.filter((point) => column(point) === column(from)) : points;
  return line[line.indexOf(from) + (STEP_OF_KEY[key] ?? 0)];
}

/**
 * A heat map that is wider than the screen starts at its red cell.
 * @param {ChartPoint} point
 */
function scrollSidewaysTo(point) {
  const frame = point.closest(".scroll");
  if (frame) frame.scrollLeft += point.getBoundingClientRect().right - frame.getBoundingClientRect().right;
}

/** @param {HTMLElement} chart */
function startChart(chart) {
  /** @type {ChartPoint[]} */
  const points = [...chart.querySelectorAll("a")];
  const readout = chart.querySelector(".readout");
  const red = points.find((point) => point.matches(".missed"));
  let current = red ?? points[0];
  if (!current) return;
  const pointOf = (/** @type {Event} */ { target }) => (target instanceof Element ? target.closest("a") : null);
  const describe = (/** @type {ChartPoint | null} */ point) => point && readout?.replaceChildren(point.ariaLabel ?? "");

  for (const point of points) point.tabIndex = point === current ? 0 : -1;
  describe(current);
  if (red) scrollSidewaysTo(red);
  chart.addEventListener("pointerover", (event) => describe(pointOf(event)));
  chart.addEventListener("focusin", (event) => {
    current.tabIndex = -1;
    current = pointOf(event) ?? current;
    current.tabIndex = 0;
    describe(current);
  });
  chart.addEventListener("keydown", (event) => {
    // Alt and an arrow is the browser's Back or Forward.
    if (!STEP_OF_KEY[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    neighbour(points, current, event.key)?.focus();
  });
}

export function startCharts() {
  for (const chart of document.querySelectorAll(".chart")) if (chart instanceof HTMLElement) startChart(chart);
}
