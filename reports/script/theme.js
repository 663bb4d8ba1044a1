// The theme follows the system until the reader changes it.

import { byId } from "./dom.js";

export function startThemeButton() {
  const root = document.documentElement;
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  byId("theme", HTMLButtonElement).addEventListener("click", () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches;
    root.dataset.theme = isDark ? "light" : "dark";
  });
}
