// Drives one headless Chromium page. Each line of input is a command in JSON, and each line of output
// says what the page then shows. The line `reset` gets no answer, and replaces the page with a new one.
// usage: node browser.js CHROMIUM
import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';

import { chromium } from 'playwright-core';

/**
 * What to do, in this order.
 * @typedef {object} Command
 * @property {{width: number, dark: boolean}} [screen]
 * @property {string} [open]
 * @property {Record<string, string>} [fill] Fields by name.
 * @property {Record<string, string>} [choose] Options by the name of their list.
 * @property {string} [press] A button that loads another page.
 * @property {string} [pressTwice] The same, clicked again after the server has acted on the first click.
 * @property {string} [click] A button or a link.
 * @property {string} [download] A button. The file's text is the answer's `value`.
 * @property {string} [type]
 * @property {string[]} [keys]
 * @property {string} [evaluate] An expression, for the answer's `value`.
 * @property {string} [screenshot] A file to write.
 */

// This list replaces Playwright's own, so it starts with that. The address bar's popups take a second to load.
const DISABLED_FEATURES = `AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,DialMediaRouteProvider,
  GlobalMediaControls,HttpsUpgrades,LensOverlay,MediaRouter,PaintHolding,ThirdPartyStoragePartitioning,
  BlockOriginHeaderModificationOnRedirect,AvoidCorsURLLoaderRestartOnRedirect,Translate,OptimizationHints,
  NetworkTimeServiceQuerying,AimEnabled,WebUIOmniboxPopup,WebUIOmniboxAimPopup`.replace(/\s/g, '');

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ['--no-proxy-server', `--disable-features=${DISABLED_FEATURES}`],
});

/** Opens a page that shares no cookie, storage or cache with any before it, and notes what happens there. */
async function openPage() {
  const context = await browser.newContext({
    ignoreHTTPSErrors: true,
    permissions: ['clipboard-read', 'clipboard-write'],
  });
  context.setDefaultTimeout(40_000);
  // The provider's pages ask for a font from the internet.
  await context.route(
    (url) => url.hostname !== '127.0.0.1',
    (route) => route.fulfill({ contentType: 'text/css', body: '' }),
  );
  const page = await context.newPage();

  /** @type {string[]} */
  const violations = [];
  /** @type {string[]} */
  const errors = [];
  /** @type {Set<string>} */
  const origins = new Set();
  /** @type {string[]} */
  const sockets = [];
  page.on('console', (message) => {
    if (message.text().includes('Content Security Policy') && !message.text().includes('favicon')) {
      violations.push(message.text());
    }
    if (message.type() === 'error') {
      errors.push(`${message.text()} (${message.location().url})`);
    }
  });
  page.on('pageerror', (error) => errors.push(String(error.stack)));
  page.on('request', (request) => origins.add(new URL(request.url()).origin));
  page.on('websocket', (socket) => sockets.push(socket.url()));
  return { page, violations, errors, origins, sockets };
}

let { page, violations, errors, origins, sockets } = await openPage();

/**
 * The last, since a dialog comes after the page that it covers.
 * @param {string} name
 */
const control = (name) =>
  page.getByRole('button', { name, exact: true }).or(page.getByRole('link', { name, exact: true })).last();

/**
 * A double click on a slow network, where the reply to the first click never arrives.
 * @param {string} name
 */
async function doubleClick(name) {
  const box = await control(name).boundingBox();
  if (!box) {
    throw new Error(`${name} is not shown`);
  }
  const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
  /** @type {(reply: Promise<unknown>) => void} */
  let onFirst;
  const first = new Promise((resolve) => (onFirst = resolve));
  await page.route('**/*', (route) => onFirst(route.fetch({ maxRedirects: 0 })), { times: 1 });
  await page.mouse.click(x, y);
  await first;
  await Promise.all([page.waitForEvent('load'), page.mouse.click(x, y)]);
}

/** @param {Command} command */
async function carryOut({ screen, open, fill = {}, choose = {}, press, pressTwice, click, download, type, keys = [], evaluate, screenshot }) {
  if (screen) {
    await page.setViewportSize({ width: screen.width, height: 800 });
    await page.emulateMedia({ colorScheme: screen.dark ? 'dark' : 'light' });
  }
  if (open) {
    await page.goto(open);
  }
  for (const [name, value] of Object.entries(fill)) {
    await page.locator(`[name="${name}"]`).fill(value);
  }
  for (const [name, value] of Object.entries(choose)) {
    await page.locator(`[name="${name}"]`).selectOption(value);
  }
  if (press) {
    await Promise.all([page.waitForEvent('load'), control(press).click()]);
  }
  if (pressTwice) {
    await doubleClick(pressTwice);
  }
  if (click) {
    await control(click).click();
  }
  if (download) {
    const [file] = await Promise.all([page.waitForEvent('download'), control(download).click()]);
    return readFile(await file.path(), 'utf8');
  }
  if (type) {
    await page.keyboard.type(type);
  }
  for (const key of keys) {
    await page.keyboard.press(key);
  }
  if (screenshot) {
    await page.screenshot({ path: screenshot, animations: 'disabled' });
  }
  return evaluate && page.evaluate(evaluate);
}

for await (const line of createInterface({ input: process.stdin })) {
  if (line === 'reset') {
    await page.context().close();
    ({ page, violations, errors, origins, sockets } = await openPage());
    continue;
  }
  const value = await carryOut(JSON.parse(line));
  const text = await page.innerText('body');
  console.log(JSON.stringify({ url: page.url(), text, value, violations, errors, origins: [...origins], sockets }));
}
await browser.close();
