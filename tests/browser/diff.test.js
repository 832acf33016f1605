// A task's changes are listed as git has them.

import assert from 'node:assert/strict';
import { scenario } from './scenario.js';
import { assertAccessible, visit, waitForText } from './sandbox.js';

scenario('every kind of change is listed, and a large file is loaded on request', async (sandbox, context) => {
  await sandbox.shell('seq 20 > old; echo a > script; echo b > target; echo c > deleted; echo d > retyped');
  await sandbox.repository();
  const id = await sandbox.submittedTask(
    'Change everything',
    String.raw`seq 300000 > a-large; printf '\0\1' > binary; mv old renamed; chmod +x script; ln -s target link
    rm deleted retyped; ln -s target retyped; echo q > 'say "é"'; echo t > "$(printf 'tab\there')"; echo z > z-last`,
  );
  const page = await sandbox.signIn(context);
  await visit(page, `tasks/${id}`);
  await waitForText(page, '10 files changed +300005−2');
  const summaries = await page
    .locator('.diff summary')
    .evaluateAll((all) => all.map((summary) => [...summary.children].map((part) => part.textContent).join(' | ')));
  assert.deepEqual(summaries, [
    'a-large | added | +300000−0',
    'binary | added | binary',
    'deleted | deleted | +0−1',
    'link | added | symbolic link | +1−0',
    'renamed | renamed from old | +0−0',
    'retyped | file → symbolic link | +1−1',
    'say "é" | added | +1−0',
    'script | file → executable | +0−0',
    '"tab\\there" | added | +1−0',
    'z-last | added | +1−0',
  ]);
  const lines = (name) => page.locator('details', { hasText: name }).locator('[data-kind=added], [data-kind=removed]');
  for (const name of ['retyped', 'say "é"', 'z-last']) await lines(name).first().waitFor();
  assert.deepEqual(await lines('retyped').allTextContents(), ['-d', '+target']);
  await assertAccessible(page);

  assert.equal(await lines('a-large').count(), 0);
  await page.getByText('a-large').click();
  await page.getByText('Show more of the last').click();
  await page.locator('[data-after="5000"]').waitFor();
});

scenario('a long list of files is whole', async (sandbox, context) => {
  await sandbox.repository();
  const id = await sandbox.submittedTask('Add many', 'touch $(seq -w 250)');
  const page = await sandbox.signIn(context);
  await visit(page, `tasks/${id}`);
  const names = page.locator('.diff summary code');
  await names.nth(249).waitFor({ state: 'attached' });
  assert.equal((await names.allTextContents()).join('\n'), await sandbox.shell('seq -w 250'));
});
