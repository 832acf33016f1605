// Declares a test that has a daemon and a browser profile of its own. Any error in a page fails it.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Yard, launch } from './yard.js';

const browser = await launch();
after(() => browser.close());

export function scenario(name, body) {
  test(name, async () => {
    const yard = new Yard();
    const context = await yard.profile(browser);
    try {
      await body(yard, context);
      assert.deepEqual(yard.problems, []);
    } catch (error) {
      for (const page of context.pages())
        console.error(page.url(), (await page.innerText('body')).replaceAll('\n', ' | ').slice(0, 2000));
      console.error(yard.problems);
      throw error;
    } finally {
      await context.close();
      await yard.remove();
    }
  });
}
