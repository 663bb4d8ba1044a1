// Which rows a view shows, and in which order.

/**
 * As `Row` in src/report/html.rs. A cell is its text, and the number by which it is sorted.
 * @typedef {{ id: string, verdict: string, red: boolean, cells: [string, number | null][], marks?: string[],
 *   file?: string, causes?: string[], links?: string[], lines?: string[], rerun?: string, page?: string, hosts?: Row[],
 *   plots?: import("./strip.js").Plot[], trends?: import("./trend.js").Trend[] }} Row
 * @typedef {import("./address.js").View} View
 */

const TYPED_LINK = /^(R\d+)?([CGIS]\d+)(?:->|→)(R\d+)?([CGIS]\d+)$/i;
const GRAVEST_FIRST = ["fail", "error", "inconclusive", "flaky", "waived", "changed", "pass", "skipped"];
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });

/**
 * Finds the link that a filter such as `G2->G5` names, if it names one. An end without a rank is on any rank.
 * The name of a transfer has its executor between the ends.
 * @param {string} filter
 */
export function linkPattern(filter) {
  const typed = TYPED_LINK.exec(filter.replace(/\s/g, ""));
  if (!typed) return null;
  const [, fromRank = "(R\\d+)?", from, toRank = "(R\\d+)?", to] = typed;
  return new RegExp(`(^|[^\\w>])${fromRank}${from}->(\\w+->)?${toRank}${to}($|[^\\w-])`, "i");
}

/**
 * Whether `text` holds the pieces in their order.
 * @param {string} text
 * @param {string[]} pieces
 */
function holds(text, pieces) {
  let from = 0;
  return pieces.every((piece) => {
    const at = text.indexOf(piece, from);
    from = at + piece.length;
    return at >= 0;
  });
}

/**
 * A page says "below target" as well as "below_target", and prints no backticks.
 * @param {string} text
 */
function plain(text) {
  return text.toLowerCase().replaceAll("_", " ").replaceAll("`", "");
}

/**
 * @param {string} filter
 * @returns {(row: Row) => boolean}
 */
function matcher(filter) {
  const link = linkPattern(filter);
  // A host has no list of links, but its reasons name the slow ones.
  if (link) return ({ links, lines = [] }) => (links ?? lines).some((text) => link.test(text));
  const pieces = plain(filter.trim()).split("*");
  return ({ id, file = "", verdict, marks = [], cells, lines = [], plots = [] }) => {
    const texts = [id, file, verdict, ...marks, ...cells.map(([text]) => text), ...lines, ...plots.map((plot) => plot.name)];
    return texts.some((text) => holds(plain(text), pieces));
  };
}

/**
 * A host's own row, or a case as it is on that host alone.
 * @param {Row} row
 * @param {string} host
 * @returns {Row[]}
 */
function onHost(row, host) {
  if (row.id === host && !row.hosts) return [row];
  const own = row.hosts?.filter((part) => part.id === host) ?? [];
  return own.map((part) => ({ ...part, id: row.id, marks: row.marks, links: row.links }));
}

/**
 * What a row is sorted by in a column. The verdict and the name come before the row's own cells.
 * @param {Row} row
 * @param {number} column
 */
function sortKey(row, column) {
  if (column === 0) return GRAVEST_FIRST.indexOf(row.verdict) + (row.red ? 0 : GRAVEST_FIRST.length);
  if (column === 1) return row.id;
  const [text, number] = row.cells[column - 2];
  return number ?? text;
}

/**
 * Empty cells come last in either direction.
 * @param {number} column
 * @param {number} direction
 * @returns {(a: Row, b: Row) => number}
 */
function comparer(column, direction) {
  return (a, b) => {
    const [first, second] = [sortKey(a, column), sortKey(b, column)];
    if (first === "" || second === "") return Number(first === "") - Number(second === "");
    if (typeof first === "number" && typeof second === "number") return direction * (first - second);
    return direction * NATURAL_ORDER.compare(String(first), String(second));
  };
}

/**
 * @param {Row[]} rows
 * @param {View} view
 * @param {string[]} columns The name that the address has for each column.
 */
export function selected(rows, { filter, verdict, cause, only, host, sort = "", order }, columns) {
  const wanted = (host ? rows.flatMap((row) => onHost(row, host)) : rows).filter(
    (row) =>
      (!only || row.id === only) &&
      (!cause || row.causes?.includes(cause)) &&
      (!verdict || row.verdict === verdict || (verdict === "red" && row.red)),
  );
  const matching = filter ? wanted.filter(matcher(filter)) : wanted;
  const column = columns.indexOf(sort);
  return column < 0 ? matching : matching.sort(comparer(column, order === "descending" ? -1 : 1));
}
