// Watching and steering operations.

import assert from 'node:assert/strict';
import { scenario } from './scenario.js';
import { assertAccessible, press, row, waitForText, visit } from './sandbox.js';

const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);

scenario('the overview follows a run, says what waits for what, and keeps the focus', async (sandbox, context) => {
  const page = await sandbox.signIn(context);
  const [printing, ending] = [await sandbox.latch('printing'), await sandbox.latch('ending')];
  sandbox.write('build', `echo compiling; ${printing.wait}; printf '\\033[32m10%%\\r\\033[32m99%%'; ${ending.wait}`);
  await sandbox.coyard(['run', '--detach', '--', 'sh', 'build']);
  await sandbox.detach('exit 3');
  await row(page, 'running', 'compiling').waitFor();
  await row(page, 'queued', 'Waiting for sh build').waitFor();
  assert.equal(await page.title(), '(1) Overview · coyard');
  await assertAccessible(page);

  await page.keyboard.press('j');
  await printing.release();
  await page.getByText('99%', { exact: true }).waitFor();
  await ending.release();
  await row(page, 'failed', 'exit 3').waitFor();
  assert.equal(await focused(page), 'sh build');
  await page.keyboard.press('Enter');
  await page.locator('.log').getByText('compiling').waitFor();
  await waitForText(page, 'by operator, through the CLI');
  await assertAccessible(page);

  await page.keyboard.type('gl');
  await page.getByRole('link', { name: /exit 3.*failed; waited .*, ran/ }).waitFor();
  await assertAccessible(page);
  await page.keyboard.press('?');
  await page.getByRole('dialog', { name: 'Keyboard shortcuts' }).waitFor();
});

scenario('a double click cancels once and retries once', async (sandbox, context) => {
  const id = await sandbox.detach('echo ran >> runs; echo started-$$; sleep 600');
  const page = await sandbox.signIn(context);
  await visit(page, `operations/${id}`);
  await waitForText(page, /started-\d/);
  await page.getByRole('button', { name: 'Cancel' }).dblclick({ delay: 100 });
  await waitForText(page, 'by operator, through the browser');
  await page.getByRole('button', { name: 'Retry' }).dblclick({ delay: 100 });
  await page.getByRole('heading', { name: 'Attempts' }).waitFor();
  await waitForText(page, /started-\d/);
  assert(!page.url().includes(id));
  const outcomes = (await sandbox.operations()).filter(({ record }) => !record).map(({ state }) => state);
  assert.deepEqual([outcomes, sandbox.read('runs')], [['running', 'cancelled'], 'ran\nran\n']);
  assert.equal(
    (await sandbox.coyard(['audit'])).items.filter((it) => it.kind === 'operation.cancel' && it.action === 'succeeded')
      .length,
    1,
  );
});

scenario('a lost reply causes one operation', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  const id = await sandbox.finish('echo ran >> runs; false');
  const page = await sandbox.signIn(context);
  await visit(page, `operations/${id}`);
  const keys = [];
  await page.route('**/api/v1/operations', async (route) => {
    keys.push(route.request().headers()['idempotency-key']);
    if (keys.length > 1) return route.continue();
    // The attempt fails before the request is repeated, so only its key keeps that from making another.
    await route.fetch({ url: `${route.request().url()}?wait=50` });
    await route.abort();
  });
  await press(page, 'Retry');
  await page.waitForURL((url) => !url.hash.includes(id));
  assert.deepEqual([keys, sandbox.read('runs')], [[keys[0], keys[0]], 'ran\nran\n']);
});

scenario('queues and gates can be paused, reordered, cleared and resumed', async (sandbox, context) => {
  await sandbox.coyard(['queue', 'pause', '--gate', 'gpu']);
  for (const name of ['one', 'two', 'three']) await sandbox.detach(`echo ${name} >> order`, ['--gate', 'gpu']);
  const page = await sandbox.signIn(context);
  await row(page, 'queued', 'gate gpu, which is paused').first().waitFor();
  await page.getByRole('button', { name: /^Promote.*three/ }).click();
  // The row stays under the pointer until that leaves.
  await waitForText(page, 'Moved to the front of the queue');
  await page.mouse.move(0, 0);
  await page.locator('.row:first-child', { hasText: 'three' }).waitFor();
  await page.getByRole('button', { name: /^Cancel.*two/ }).click();
  await press(page, 'Resume gate gpu');
  await row(page, 'succeeded', 'echo one').waitFor();
  assert.equal(sandbox.read('order'), 'three\none\n');

  await visit(page, `project?project=${sandbox.project}`);
  await page.getByRole('heading', { name: 'Queue' }).waitFor();
  await press(page, 'Pause the queue of app');
  await page.getByRole('button', { name: 'Resume' }).waitFor();
  await sandbox.shell('yes true | head -25 | coyard batch --detach -');
  await waitForText(page, '5 more queued');
  await press(page, 'Cancel queued');
  await press(page, 'Cancel them');
  await row(page, 'queued').first().waitFor({ state: 'detached' });
  assert.equal((await sandbox.coyard(['status'])).queued, 0);
});

scenario('history filters and pages, in an address that survives a reload', async (sandbox, context) => {
  await sandbox.finish('false', ['--label', 'a&b=c']);
  await sandbox.shell('coyard queue pause; seq 110 | sed "s/^/echo job-/" | coyard batch --detach -', {
    cwd: sandbox.directory('other'),
  });
  const page = await sandbox.signIn(context);
  await visit(page, 'history');
  await waitForText(page, 'job-110');
  await assertAccessible(page);
  await page.getByRole('link', { name: 'job-65' }).first().click();
  await page.getByRole('heading', { name: 'job-65' }).waitFor();
  await page.goBack();
  await page.waitForFunction(() => scrollY > 1000);
  for (const [turn, first] of [
    ['Older', 'job-60'],
    ['Older', 'job-10'],
    ['Newer', 'job-60'],
  ]) {
    await page.getByRole('link', { name: turn }).click();
    await page.locator('.row:first-child .command', { hasText: first }).waitFor();
  }
  await page.getByLabel('State', { exact: true }).selectOption('failed');
  await row(page, 'failed').waitFor();
  await page.keyboard.press('/');
  await page.keyboard.type('a&b=c\n');
  await page.waitForURL(/label=/);
  assert.equal(await focused(page), 'Label');
  await page.reload();
  await row(page, 'failed', 'a&b=c').waitFor();
  assert.equal(await page.locator('.row').count(), 1);
  await page.getByLabel('Project', { exact: true }).selectOption({ label: 'other' });
  await waitForText(page, 'No operation matches');

  await visit(page, `operations/${(await sandbox.operations()).find(({ kind }) => kind === 'command.batch').id}`);
  await page.locator('.card', { hasText: 'Accepted 110 operations' }).locator('p a').nth(6).click();
  await page.getByRole('heading', { name: 'job-7' }).waitFor();
});

scenario('a project whose path is not UTF-8 works, and a wrong address says so', async (sandbox, context) => {
  await sandbox.shell('mkdir "$(printf "caf\\351")"; cd caf*; coyard run -- echo served');
  const page = await sandbox.signIn(context);
  await page.getByRole('navigation', { name: 'Projects' }).getByRole('link', { name: 'caf' }).click();
  await page.getByRole('heading', { name: 'Queue' }).waitFor();
  await row(page, 'succeeded', 'echo served').waitFor();
  await page.getByRole('button', { name: 'Pause' }).click();
  await page.getByRole('button', { name: 'Resume' }).waitFor();

  sandbox.expectsFailedRequests = true;
  await visit(page, 'operations/ZZZZZZZZ');
  await waitForText(page, 'There is no operation ZZZZZZZZ');
  await visit(page, 'nowhere');
  await waitForText(page, 'There is no such page');
});

scenario('the keyboard keeps its place in a row, and a filter can be left or cleared', async (sandbox, context) => {
  await sandbox.coyard(['run', '--', 'echo', 'unlabelled']);
  await sandbox.coyard(['queue', 'pause']);
  await sandbox.detach('sleep 600', ['--label', 'slow']);
  const page = await sandbox.signIn(context);
  await page.getByRole('button', { name: 'Promote' }).focus();
  await sandbox.coyard(['queue', 'resume']);
  await page.locator('.row[data-state=running] [aria-label^=Promote][aria-disabled]:focus').waitFor();

  await visit(page, 'history');
  await page.getByRole('searchbox').pressSequentially('slow');
  await waitForText(page, 'unlabelled');
  await page.keyboard.press('Escape');
  await page.getByText('unlabelled').waitFor({ state: 'detached' });
  await page.locator('.row').waitFor();
  await page.keyboard.press('j');
  await page.locator('.command:focus').waitFor();

  const { width } = await page.getByRole('searchbox').boundingBox();
  await page.getByRole('searchbox').click({ position: { x: width - 16, y: 14 } });
  await waitForText(page, 'unlabelled');

  await page.getByRole('searchbox').pressSequentially('half');
  await visit(page, 'inbox');
  await waitForText(page, 'No unread messages');
  assert.match(page.url(), /#\/inbox$/);
});

scenario(
  'a failure stays in view until it is mended or dismissed, and is counted as the CLI does',
  async (sandbox, context) => {
    const latch = await sandbox.latch('go');
    const early = await sandbox.detach(`test -e mended || { ${latch.wait}; false; }`, [
      '--parallel',
      '--label',
      'early',
    ]);
    await sandbox.shell('{ yes false | head -7; yes true | head -6; } | coyard batch --parallel --wait 1m - || true');
    await latch.release();
    await sandbox.coyard(['op', 'wait', early]).catch(() => {});
    const failures = async () => (await sandbox.coyard(['op', 'list', '--state', 'failed', '--unmended'])).items.length;
    assert.equal((await sandbox.coyard(['status'])).projects[0].recent[0].id, early);
    await sandbox.shell('yes true | head -6 | coyard batch --wait 1m -');

    const page = await sandbox.signIn(context);
    await page.getByRole('link', { name: `${await failures()} failed`, exact: true }).waitFor();
    await page.locator('.row:first-child', { hasText: 'early' }).waitFor();
    await waitForText(page, '5 more failed');
    sandbox.write('mended', '');
    await row(page, 'failed', 'early').getByRole('button', { name: 'Retry' }).click();
    await page.getByRole('link', { name: '7 failed', exact: true }).click();
    await page.getByRole('heading', { name: 'History' }).waitFor();
    await row(page, 'failed').nth(6).waitFor();
    assert.deepEqual([await page.locator('.row').count(), await failures()], [7, 7]);

    await visit(page, '');
    await press(page, 'Dismiss failures');
    await row(page, 'failed', 'false').filter({ hasNotText: 'early' }).first().waitFor({ state: 'detached' });
    await sandbox.finish('exit 9');
    await page.reload();
    await page.getByRole('link', { name: '1 failed', exact: true }).waitFor();
  },
);

scenario('every wait and blocker on a crowded timeline can be reached', async (sandbox, context) => {
  await sandbox.detach('sleep 600');
  await sandbox.shell('seq 30 | sed "s/^/echo job-/" | coyard batch --detach -');
  const page = await sandbox.signIn(context);
  await visit(page, 'timeline');
  await press(page, 'Show 19 more');
  await page.getByRole('link', { name: /job-30.*queued; waited/ }).waitFor();
  const tops = await page.locator('.bar').evaluateAll((bars) => bars.map((bar) => bar.offsetTop));
  assert.equal(new Set(tops).size, 31);
});

scenario('scheduled work says when it is due', async (sandbox, context) => {
  await sandbox.detach('true', ['--at', '+3h']);
  const page = await sandbox.signIn(context);
  await row(page, 'queued', /Due at .*, in (2h 59m|3h 00m)/).waitFor();
  await visit(page, 'timeline');
  await page.locator('.bar', { hasText: 'Due at' }).click();
  await page.locator('.callout', { hasText: 'Due at' }).waitFor();
});

scenario(
  'a command at a prompt shows its last line and how to attach, and so does its retry',
  async (sandbox, context) => {
    await context.grantPermissions(['clipboard-read', 'clipboard-write']);
    const id = await sandbox.detach('printf "Proceed? [Y/n] "; read answer', ['--terminal']);
    const page = await sandbox.signIn(context);
    await row(page, 'running').locator('samp', { hasText: 'Proceed? [Y/n]' }).waitFor();
    await page.getByRole('button', { name: 'Copy' }).click();
    await waitForText(page, 'Copied');
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), `coyard attach ${id.slice(-8)}`);
    await assertAccessible(page);

    sandbox.expectsFailedRequests = true;
    await sandbox.shell('coyard daemon restart');
    await sandbox.coyard(['op', 'cancel', id]);
    await row(page, 'cancelled').getByRole('button', { name: 'Retry' }).click();
    await row(page, 'running', 'coyard attach').locator('samp', { hasText: 'Proceed? [Y/n]' }).waitFor();
  },
);
