// What the table shows is kept in the page's address, after the `#`, so that any view can be sent to a colleague.

const VIEW_KEYS = /** @type {const} */ (["filter", "verdict", "cause", "only", "host", "transfer", "open", "sort", "order"]);

/**
 * `only` and `open` hold the name of a row, and `transfer` the number of one of its plots. `cause` is the number
 * of a cause or the id of a change. In a history, `host` narrows every case to that host.
 * @typedef {Partial<Record<(typeof VIEW_KEYS)[number], string>>} View
 */

/** @returns {View} */
export function viewInAddress() {
  const found = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(VIEW_KEYS.filter((key) => found.get(key)).map((key) => [key, found.get(key)]));
}

/** @param {View} view */
export function addressOf(view) {
  return `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
}

/**
 * Typing and sorting add no steps to the Back button.
 * @param {View} view
 */
export function putInAddress(view) {
  history.replaceState(null, "", addressOf(view));
}
