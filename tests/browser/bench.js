// The browser's half of tests/bench/ui.rs, which gives it a sign-in link and then the name of a measurement on each
// line of input. It answers each with a line that holds the milliseconds.

import { execFile } from 'node:child_process';
import readline from 'node:readline';
import { promisify } from 'node:util';
import { isLive, launch } from './sandbox.js';

const browser = await launch();
const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
await context.addInitScript(() => {
  /** The time at which the first frame that has such an element has been drawn. */
  globalThis.painted = (selector, text = '') =>
    new Promise((resolve) => {
      const observer = new MutationObserver(look);
      function look() {
        if (![...document.querySelectorAll(selector)].some((element) => element.textContent.includes(text))) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
      }
      observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
      look();
    });
  globalThis.usable = globalThis.painted(
    '[data-connection=live] main :is(.page:not(:has(.loading)) :is(.row, .bar, .task), .log-block > div, .diff summary)',
  );
});
const page = await context.newPage();
await page.goto(process.argv[2]);
await isLive(page);

/** From the start of navigation, with nothing of the page in memory. */
async function load(place) {
  const address = new URL(`#/${place}`, process.argv[2]).href;
  await page.goto('about:blank');
  await page.goto(address);
  return page.evaluate(() => globalThis.usable);
}

const MEASUREMENTS = {
  load,

  /** From the time that the operation was given in its transaction, so the fsync is included. */
  async event() {
    const mark = `mark-${Date.now()}`;
    await page.evaluate((mark) => void (globalThis.seen = globalThis.painted('.row', mark)), mark);
    const { stdout } = await promisify(execFile)('coyard', ['--json', 'run', '--detach', '--', 'echo', mark]);
    const seen = await page.evaluate(async () => Date.now() - performance.now() + (await globalThis.seen));
    await page.locator('.row[data-state=succeeded]', { hasText: mark }).waitFor();
    return seen - Date.parse(JSON.parse(stdout).data.operation.created_at);
  },

  /** The longest time between frames, over 100 frames that each scroll up by a screen. */
  scroll: () =>
    page.evaluate(async () => {
      const log = document.querySelector('.log-lines');
      let longest = 0;
      for (let frame = 0; frame < 100; frame++) {
        const start = performance.now();
        log.scrollTop -= log.clientHeight;
        await new Promise(requestAnimationFrame);
        longest = Math.max(longest, performance.now() - start);
      }
      return longest;
    }),

  async search(text) {
    await page.getByRole('searchbox').fill('');
    await page.getByRole('searchbox').fill(text);
    return page.evaluate(async () => {
      const start = performance.now();
      document.querySelector('[aria-label="Next match"]').click();
      return (await globalThis.painted('.found')) - start;
    });
  },
};

for await (const line of readline.createInterface({ input: process.stdin })) {
  const [name, argument = ''] = line.split(' ');
  console.log(`took ${await MEASUREMENTS[name](argument)}`);
}
await browser.close();
