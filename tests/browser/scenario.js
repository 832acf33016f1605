// Declares a test that has a daemon and a browser profile of its own. Any error in a page fails it.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Sandbox, launch } from './sandbox.js';

const browser = await launch();
after(() => browser.close());

export function scenario(name, body) {
  test(name, async () => {
    const sandbox = new Sandbox();
    const context = await sandbox.profile(browser);
    try {
      await body(sandbox, context);
      assert.deepEqual(sandbox.problems, []);
    } catch (error) {
      for (const page of context.pages())
        console.error(page.url(), (await page.innerText('body')).replaceAll('\n', ' | ').slice(0, 2000));
      console.error(sandbox.problems);
      throw error;
    } finally {
      await context.close();
      await sandbox.remove();
    }
  });
}
