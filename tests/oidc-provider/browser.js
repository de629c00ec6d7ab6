// Drives one headless Chromium page. Each line of input is a command in JSON, and each line of output
// says what the page then shows.
// usage: node browser.js CHROMIUM
import { createInterface } from 'node:readline';

import { chromium } from 'playwright-core';

/** @typedef {{open?: string, fill?: Record<string, string>, press?: string}} Command */

const browser = await chromium.launch({ executablePath: process.argv[2], args: ['--no-proxy-server'] });
const context = await browser.newContext({ ignoreHTTPSErrors: true });
context.setDefaultTimeout(40_000);
// The provider's pages ask for a font from the internet.
await context.route(
  (url) => url.hostname !== '127.0.0.1',
  (route) => route.fulfill({ contentType: 'text/css', body: '' }),
);
const page = await context.newPage();

/** @type {string[]} */
const violations = [];
page.on('console', (message) => {
  if (message.text().includes('Content Security Policy') && !message.text().includes('favicon')) {
    violations.push(message.text());
  }
});

for await (const line of createInterface({ input: process.stdin })) {
  const { open, fill = {}, press } = /** @type {Command} */ (JSON.parse(line));
  if (open) {
    await page.goto(open);
  }
  for (const [name, value] of Object.entries(fill)) {
    await page.locator(`[name="${name}"]`).fill(value);
  }
  if (press) {
    await Promise.all([page.waitForEvent('load'), page.getByRole('button', { name: press, exact: true }).click()]);
  }
  console.log(JSON.stringify({ url: page.url(), text: await page.innerText('body'), violations }));
}
await browser.close();
