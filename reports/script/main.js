// Starts a page. src/report/html.rs joins the files of this folder into one module, so no two may declare one name.

import { startCharts } from "./charts.js";
import { startCopyButtons } from "./copy.js";
import { byId } from "./dom.js";
import { Table } from "./table.js";
import { startThemeButton } from "./theme.js";
import { startTrends } from "./trend.js";

document.documentElement.classList.add("scripted");
startThemeButton();
startCopyButtons();
startCharts();
startTrends();
new Table(JSON.parse(byId("data", HTMLScriptElement).text)).start();
