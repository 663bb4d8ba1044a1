// Starts a page. src/report/html.rs joins the files of this folder into one module, so no two may declare one name.

import { startCharts } from "./charts.js";
import { startCopyButtons } from "./copy.js";
import { byId } from "./dom.js";
import { Table } from "./table.js";
import { startThemeButton } from "./theme.js";
import { startTimeline } from "./timeline.js";
import { startTrends } from "./trend.js";

for (const notice of document.querySelectorAll(".unscripted")) notice.remove();
for (const control of document.querySelectorAll(".needs-script")) control.removeAttribute("hidden");
startThemeButton();
startCopyButtons();
startCharts();
startTimeline();
startTrends();
new Table(JSON.parse(byId("data", HTMLScriptElement).text)).start();
