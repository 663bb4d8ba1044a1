// Uses a page as a reader would.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

/** A name that would run a script if a page took it for markup. */
export const MARKUP = process.env.MARKUP;
/** In a sentence, what stands between backticks is shown as code. */
export const MARKUP_IN_PROSE = MARKUP.replaceAll("`", "");

export function readJson(path) {
  return JSON.parse(readFileSync(path, "utf8"));
}

/** What the command printed that wrote this folder, as a page would spell it. */
export function logOf(folder) {
  return readFileSync(`${folder}/log.txt`, "utf8").replaceAll("`", "");
}

export class Reader {
  /** Errors, and requests for anything but a report. */
  #troubles = [];

  constructor(tab) {
    this.tab = tab;
    tab.on("console", (message) => this.#troubles.push(message.text()));
    tab.on("pageerror", (error) => this.#troubles.push(String(error)));
    tab.on("request", (request) => {
      if (!/^(data:|file:[^#]*\/report\.html)/.test(request.url())) this.#troubles.push(request.url());
    });
  }

  /** Opens the report in this folder, at its top and with nothing chosen. */
  async open(folder) {
    await this.tab.goto(pathToFileURL(`${folder}/report.html`).href);
  }

  /** Loads the present address afresh, as a colleague who got it would. */
  async sendAddress() {
    const address = this.tab.url();
    await this.tab.goto("about:blank");
    await this.tab.goto(address);
  }

  /** Does something that changes the address after its `#`, and waits until the page has followed. */
  async navigate(action) {
    await this.tab.evaluate(() => {
      window.followed = new Promise((done) => addEventListener("hashchange", () => done(), { once: true }));
    });
    await action();
    await this.tab.evaluate(() => window.followed);
  }

  follow(selector) {
    return this.navigate(() => this.tab.click(selector));
  }

  texts(selector) {
    return this.tab.evaluate((wanted) => [...document.querySelectorAll(wanted)].map((one) => one.textContent), selector);
  }

  /** The texts of those that are neither hidden nor folded away. */
  visibleTexts(selector) {
    const read = (wanted) => [...document.querySelectorAll(wanted)].filter((one) => one.checkVisibility()).map((one) => one.textContent);
    return this.tab.evaluate(read, selector);
  }

  async text(selector) {
    return (await this.texts(selector)).join("\n");
  }

  /** The names in the table. */
  names() {
    return this.texts(".row .name button");
  }

  /** The verdict and the cells of every row, by its name. */
  allRows() {
    return this.tab.evaluate(() => {
      for (const more = document.getElementById("more"); !more.hidden; ) more.click();
      const cellsOf = (row) => [...row.querySelectorAll(".value")].map((cell) => [cell.dataset.title, cell.textContent]);
      const rows = [...document.querySelectorAll(".row")].map((row) => {
        const cells = { verdict: row.querySelector(".verdict").textContent.slice(2), ...Object.fromEntries(cellsOf(row)) };
        return [row.querySelector(".name button").textContent, cells];
      });
      return Object.fromEntries(rows);
    });
  }

  /** Goes to a view of the present page. */
  show(view) {
    return this.navigate(() => this.tab.evaluate((wanted) => (location.hash = String(new URLSearchParams(wanted))), view));
  }

  /** The texts of the first row, by the titles of their columns. */
  firstRow() {
    return this.tab.evaluate(() => {
      const cells = [...document.querySelectorAll(".row:first-child .value")];
      return Object.fromEntries(cells.map((cell) => [cell.dataset.title, cell.textContent]));
    });
  }

  #selectFilterText() {
    return this.tab.evaluate(() => {
      document.getElementById("search").focus();
      document.getElementById("search").select();
    });
  }

  /** Replaces the text of the filter, and returns the names that are left. */
  async filter(text) {
    await this.#selectFilterText();
    await this.tab.keyboard.sendCharacter(text);
    return this.names();
  }

  /** Presses Tab until the focus is on such an element. */
  async tabTo(selector) {
    for (let presses = 0; presses < 40; presses += 1) {
      await this.tab.keyboard.press("Tab");
      if (await this.tab.evaluate((wanted) => document.activeElement.matches(wanted), selector)) return;
    }
    assert.fail(`40 presses of Tab do not reach ${selector}`);
  }

  /** What the clipboard holds, found by pasting it into the filter. */
  async paste() {
    await this.#selectFilterText();
    await this.tab.keyboard.press("Insert", { commands: ["Paste"] });
    return this.tab.$eval("#search", (input) => input.value);
  }

  /** Whether the element's top edge can be seen without scrolling. */
  isOnScreen(selector) {
    return this.tab.$eval(selector, (one) => {
      const { top, left, right } = one.getBoundingClientRect();
      return one.checkVisibility() && top >= 0 && top < innerHeight && left >= 0 && right <= innerWidth;
    });
  }

  /** What must hold after every test. Only a heat map may be wider than the screen, and it scrolls by itself. */
  async assertSound() {
    const found = await this.tab.evaluate((width, markup) => {
      const sticksOut = (one) => {
        const { left, right } = one.getBoundingClientRect();
        return (left < 0 || right > width + 1) && !one.closest(".scroll > *");
      };
      const parts = [document.title, ...[...document.querySelectorAll("header, nav, main")].map((one) => one.textContent)];
      // A history's plots are data within `main`, and a name keeps its own backticks.
      const printed = parts.join("\n").replace(document.getElementById("trends")?.textContent, "").replaceAll(markup, "");
      return {
        backticks: printed.match(/.{0,40}`.{0,40}/g),
        cutOff: [...document.body.querySelectorAll("*")].filter(sticksOut).map((one) => one.outerHTML.slice(0, 80)),
        scrollsSideways: document.documentElement.scrollWidth > width,
        tookTextForMarkup: "hit" in window || document.images.length > 0,
      };
    }, this.tab.viewport().width, MARKUP);
    const troubles = this.#troubles.splice(0);
    assert.deepEqual({ ...found, troubles }, { backticks: null, cutOff: [], scrollsSideways: false, tookTextForMarkup: false, troubles: [] });
  }
}
