// The pages as CI servers send them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

import { Reader } from "./reader.mjs";

/** `DEFAULT_CSP_VALUE` in Jenkins's `DirectoryBrowserSupport`. */
const JENKINS = "sandbox allow-same-origin; default-src 'none'; img-src 'self'; style-src 'self';";
const FOLDERS = ["red", "paired", "burn-in", "history", "sick-fleet", "signoff", "cluster-16"];

/** Calls `check` on each kind of page, served with these headers, in a tab whose complaints of the policy are expected. */
async function served(reader, headers, check) {
  const server = createServer((request, response) => {
    const folder = FOLDERS.find((name) => request.url === `/${name}/report.html`);
    response.writeHead(folder ? 200 : 404, { "Content-Type": "text/html", ...headers }).end(folder && readFileSync(`${folder}/report.html`));
  });
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  const visitor = new Reader(await reader.tab.browser().newPage());
  try {
    for (const folder of FOLDERS) {
      await visitor.tab.goto(`http://127.0.0.1:${server.address().port}/${folder}/report.html`);
      assert.match((await visitor.visibleTexts("h1"))[0], /FAILED/);
      for (const part of [".cause h2", ".cause .lead", ".cause .command code"]) assert.ok((await visitor.visibleTexts(part)).length > 0, part);
      await check(visitor, folder);
    }
  } finally {
    await visitor.tab.close();
    server.close();
  }
}

export const tests = {
  "under Jenkins's policy a page has its verdict and causes, says what is missing, and has no dead control": (reader) =>
    served(reader, { "Content-Security-Policy": JENKINS }, async (visitor, folder) => {
      assert.ok(await visitor.isOnScreen(".unstyled"), folder);
      assert.match((await visitor.visibleTexts("#table .unscripted"))[0], /needs scripts/);
      assert.deepEqual(await visitor.visibleTexts("button, input, select"), []);
      const isUnreadable = (line) => getComputedStyle(line).fill !== "none" || getComputedStyle(line).stroke === "none";
      assert.equal(await visitor.tab.evaluate(`[...document.querySelectorAll("polyline")].some(${isUnreadable})`), false);
    }),

  // GitLab shows an artefact through GitLab Pages, which passes on its type and adds no policy.
  "served as GitLab does, a page lacks nothing": (reader) =>
    served(reader, {}, async (visitor) => {
      assert.deepEqual(await visitor.visibleTexts(".unstyled, .unscripted"), []);
      assert.ok((await visitor.names()).length > 0);
    }),
};
