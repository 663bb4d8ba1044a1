// Commands with a Copy button.

import { element } from "./dom.js";

const COPIED_MILLISECONDS = 2000;

/**
 * The same as the macro `command` in parts.html.
 * @param {string} text
 */
export function command(text) {
  const button = element("button", { type: "button", class: "copy", "aria-live": "polite" }, "Copy");
  return element("div", { class: "command" }, element("code", {}, text), button);
}

export function startCopyButtons() {
  document.addEventListener("click", ({ target: button }) => {
    if (!(button instanceof HTMLButtonElement && button.matches(".copy") && button.previousElementSibling)) return;
    getSelection()?.selectAllChildren(button.previousElementSibling);
    // Many CI servers use plain HTTP, where `navigator.clipboard` does not exist.
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    setTimeout(() => (button.textContent = "Copy"), COPIED_MILLISECONDS);
  });
}
