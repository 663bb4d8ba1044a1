// Reads figures back from the pictures of a page, by their own scales.

/**
 * The points of each curve, by its title. A point has the figures that its lines have there, and the figure that one
 * pixel stands for as `grain`.
 */
export function curves(reader) {
  return reader.tab.$$eval("svg.curve", (pictures) => {
    const read = (picture) => {
      const isTime = picture.ariaLabel.endsWith(", in us");
      const labels = [...picture.querySelectorAll("text[text-anchor=end]")];
      const [low, high] = [labels[0], labels.at(-1)].map((label) => [label.y.baseVal[0].value - 4, Number(label.textContent)]);
      const figure = (y) => {
        const share = (y - low[0]) / (high[0] - low[0]);
        return isTime ? low[1] * (high[1] / low[1]) ** share : low[1] + (high[1] - low[1]) * share;
      };
      return [...picture.querySelectorAll("a")].map((point) => {
        const [x, y] = ["cx", "cy"].map((name) => Number(point.querySelector(".reach").getAttribute(name)));
        const on = (line) => {
          const corners = [...(picture.querySelector(`polyline.${line}`)?.points ?? [])];
          // A line of one point is a dash across it.
          const isDash = corners.length === 2 && corners[0].x + corners[1].x === 2 * x;
          const corner = isDash ? corners[0] : corners.find((one) => one.x === x);
          return corner && figure(corner.y);
        };
        const lines = { figure: figure(y), limit: on("limit"), target: on("target"), baseline: on("baseline") };
        const isMarked = picture.querySelector(".beyond")?.getAttribute("d").includes(`M${x.toFixed(1)} `);
        const facts = { href: point.getAttribute("href"), text: point.ariaLabel, isRed: point.matches(".missed"), isMarked, isTime };
        return { ...lines, ...facts, grain: figure(y - 1) - figure(y) };
      });
    };
    return Object.fromEntries(pictures.map((picture) => [picture.ariaLabel, read(picture)]));
  });
}

/** How many pixels the dot of each red strip plot lies to the right of its first limit, which is the one that decided. */
export function redStrips(reader) {
  return reader.tab.$$eval(".details figure:has(.is-red) svg.strip", (pictures) =>
    pictures.map((picture) => {
      const [dot, limit] = ["circle", "line:is(.limit, .target)"].map((part) => picture.querySelector(part).getBoundingClientRect());
      return (dot.left + dot.right - limit.left - limit.right) / 2;
    }),
  );
}

/** The caption of each trend, and the pixels by which its last level lies under its first level and under its limit. */
export function trends(reader, within) {
  return reader.tab.$$eval(`${within} .trend`, (figures) =>
    figures.map((figure) => {
      const level = figure.querySelector(".level");
      const [first, last] = [0, level.getTotalLength()].map((at) => level.getPointAtLength(at).matrixTransform(level.getScreenCTM()).y);
      const limit = figure.querySelector(".limit")?.getBoundingClientRect();
      return { name: figure.querySelector("b").textContent, fall: last - first, underLimit: limit && last - (limit.top + limit.bottom) / 2 };
    }),
  );
}
