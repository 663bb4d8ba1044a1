// Starts headless Chromium, with the tools that .ci/install-browser names.

import { createRequire } from "node:module";

const { TB_TEST_BROWSER, TB_TEST_NODE_MODULES } = process.env;
if (!TB_TEST_BROWSER || !TB_TEST_NODE_MODULES) throw new Error('run: eval "$(.ci/install-browser)"');
const puppeteer = createRequire(`${TB_TEST_NODE_MODULES}/`)("puppeteer-core");

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 360, height: 740, isMobile: true, hasTouch: true };

export async function withBrowser(use) {
  // Chromium's sandbox refuses to run as root, which CI containers are.
  const args = process.getuid?.() === 0 ? ["--no-sandbox"] : [];
  const browser = await puppeteer.launch({ executablePath: TB_TEST_BROWSER, args });
  try {
    await use(browser);
  } finally {
    await browser.close();
  }
}
