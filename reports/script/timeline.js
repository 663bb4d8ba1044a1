// Each panel of a burn-in has a list of its lines, which highlights the one that is chosen.

export function startTimeline() {
  for (const panel of document.querySelectorAll(".along-time")) {
    const list = panel.querySelector("select");
    // The first in the list is drawn last. The list starts with its own title.
    const lines = [...panel.querySelectorAll("polyline")].reverse();
    list?.addEventListener("change", () => {
      lines.forEach((line, at) => line.classList.toggle("chosen", at + 1 === list.selectedIndex));
    });
  }
}
