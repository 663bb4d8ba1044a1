// The table of cases or hosts, and its controls. It always shows the view that the address names.

import { putInAddress, viewInAddress } from "./address.js";
import { byId } from "./dom.js";
import { causeTitle, detailsRow, summaryRow } from "./rows.js";
import { linkPattern, selected } from "./select.js";

/**
 * @typedef {import("./address.js").View} View
 * @typedef {import("./select.js").Row} Row
 */

const ROWS_AT_ONCE = 100;

export class Table {
  #section = byId("table", HTMLElement);
  #body = byId("rows", HTMLTableSectionElement);
  #search = byId("search", HTMLInputElement);
  #verdict = byId("verdict", HTMLSelectElement);
  #status = byId("shown", HTMLElement);
  #more = byId("more", HTMLButtonElement);
  #headers = [...byId("columns", HTMLTableRowElement).cells].filter((header) => header.dataset.column);
  #rows;
  /** @type {View} */
  #view = {};
  /** @type {Row[]} */
  #matching = [];
  #drawn = 0;

  /** @param {Row[]} rows */
  constructor(rows) {
    this.#rows = rows;
    const verdicts = new Set(rows.flatMap((row) => (row.red ? ["red", row.verdict] : [row.verdict])));
    this.#verdict.append(...[...verdicts].map((name) => new Option(name === "red" ? "all that are red" : name, name)));
  }

  start() {
    const narrow = () => {
      const { cause, host, sort, order } = this.#view;
      this.#change({ filter: this.#search.value, verdict: this.#verdict.value, cause, host, sort, order });
    };
    this.#search.addEventListener("input", narrow);
    this.#verdict.addEventListener("change", narrow);
    this.#more.addEventListener("click", () => this.#draw(ROWS_AT_ONCE)[0].focus());
    byId("clear", HTMLButtonElement).addEventListener("click", () => this.#change({}));
    for (const header of this.#headers) header.addEventListener("click", () => this.#sortBy(header));
    addEventListener("hashchange", () => this.#followAddress());
    // A link to the present address fires no `hashchange`, but it should still lead to the table.
    document.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("a")?.getAttribute("href") === location.hash) this.#followAddress();
    });
    this.#followAddress();
  }

  #followAddress() {
    const opener = this.#show(viewInAddress());
    if (Object.keys(this.#view).length === 0) {
      // The table has changed its height since the browser scrolled.
      document.getElementById(location.hash.slice(1))?.scrollIntoView();
      return;
    }
    this.#section.scrollIntoView();
    if (this.#view.open) opener?.scrollIntoView();
    (opener ?? this.#section).focus({ preventScroll: true });
  }

  /** @param {HTMLElement} header */
  #sortBy({ dataset, ariaSort }) {
    const order = ariaSort === "ascending" ? "descending" : "";
    this.#change({ ...this.#view, sort: dataset.column, order, open: "" });
  }

  /** @param {View} view */
  #change(view) {
    this.#show(view);
    putInAddress(view);
    // The filters stay on the screen, while the first rows may lie far above it.
    if (this.#section.getBoundingClientRect().top < 0) this.#section.scrollIntoView();
  }

  /**
   * @param {View} view
   * @returns {HTMLElement | undefined} The button of the row that is open.
   */
  #show(view) {
    const columns = this.#headers.map((header) => header.dataset.column ?? "");
    this.#view = view;
    this.#matching = selected(this.#rows, view, columns);
    this.#search.value = view.filter ?? "";
    this.#verdict.value = view.verdict ?? "";
    this.#status.textContent = this.#describe();
    const direction = view.order === "descending" ? "descending" : "ascending";
    for (const header of this.#headers) header.ariaSort = header.dataset.column === view.sort ? direction : null;

    const open = this.#matching.length === 1 ? 0 : this.#matching.findIndex((row) => row.id === view.open);
    this.#body.replaceChildren();
    this.#drawn = 0;
    const openers = this.#draw(Math.max(ROWS_AT_ONCE, open + 1));
    if (open >= 0) this.#toggle(this.#matching[open], openers[open]);
    return openers[open];
  }

  #describe() {
    const { only, cause, host, filter = "" } = this.#view;
    const where = host ? ` on ${host}` : "";
    const count = `${this.#matching.length} of ${this.#rows.length}${where}`;
    if (only && this.#matching.length === 0) return `${only}${where} is not on this page`;
    if (cause) return causeTitle(cause) ? `${count}, with the cause “${causeTitle(cause)}”` : `${cause} is not on this page`;
    return linkPattern(filter) ? `${count}, on this link` : count;
  }

  /**
   * Adds rows to the table, and returns their buttons.
   * @param {number} count
   */
  #draw(count) {
    const titles = this.#headers.slice(2).map((header) => header.textContent ?? "");
    const openers = this.#matching.slice(this.#drawn, this.#drawn + count).map((row) => {
      const [line, opener] = summaryRow(row, titles);
      opener.addEventListener("click", () => {
        this.#view.open = this.#toggle(row, opener) ? row.id : "";
        putInAddress(this.#view);
      });
      this.#body.append(line);
      return opener;
    });
    this.#drawn += openers.length;
    this.#more.hidden = this.#drawn === this.#matching.length;
    return openers;
  }

  /**
   * @param {Row} row
   * @param {HTMLElement} opener
   * @returns {boolean} Whether the details are open now.
   */
  #toggle(row, opener) {
    const [line, opens] = [opener.closest("tr"), opener.ariaExpanded !== "true"];
    if (opens) line?.after(detailsRow(row, this.#view));
    else line?.nextElementSibling?.remove();
    opener.ariaExpanded = String(opens);
    return opens;
  }
}
