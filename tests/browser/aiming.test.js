// A press does what the user was looking at, or nothing.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { scenario } from './scenario.js';
import { answer, assertAccessible, button, press, row, visit, waitForText } from './sandbox.js';

/** The kinds of the mutations that the page sends from now on. */
function recordMutations(page) {
  const kinds = [];
  page.on('request', (request) => request.method() === 'POST' && kinds.push(request.postDataJSON().kind));
  return kinds;
}

/** Presses a button, and again at the same point once `changed` is in the page. The pointer does not move between. */
async function pressTwice(page, locator, changed) {
  await locator.click({ trial: true });
  const { x, y, width, height } = await locator.boundingBox();
  const point = [x + width / 2, y + height / 2];
  await page.mouse.click(...point);
  await changed.waitFor();
  await page.mouse.click(...point);
}

/** Holds the page's queries back, so that it goes on showing what it has. Mutations still go through. */
async function freeze(page) {
  const { promise, resolve } = Promise.withResolvers();
  await page.route('**/api/v1/**', async (route) => {
    if (route.request().method() === 'POST') {
      await route.fulfill({ response: await route.fetch() });
      return resolve();
    }
    await promise;
    await route.continue();
  });
}

scenario('a second press of Cancel does nothing, by pointer or by Enter', async (sandbox, context) => {
  const script = 'echo ran >> runs; sleep 600';
  const page = await sandbox.signIn(context);
  const sent = recordMutations(page);
  await visit(page, `operations/${await sandbox.detach(script)}`);
  await page.locator('.heading .badge', { hasText: 'running' }).waitFor();
  await pressTwice(page, button(page, 'Cancel'), button(page, 'Retry'));
  // However long the pointer rests there.
  await sleep(1100);
  await page.mouse.down();
  await page.mouse.up();

  await page.mouse.move(0, 0);
  await button(page, 'Cancel').waitFor({ state: 'detached' });
  await visit(page, '');
  await sandbox.detach(script, ['--label', 'second']);
  await page.keyboard.press('Tab');
  await row(page, 'running').getByRole('button', { name: 'Cancel' }).press('Enter');
  await row(page, 'cancelled', 'second').getByRole('button', { name: 'Retry' }).waitFor();
  await page.keyboard.press('Enter');
  assert.deepEqual(sent, ['operation.cancel', 'operation.cancel']);
});

scenario('a second press of Start all, Pause or Acknowledge does no more than the first', async (sandbox, context) => {
  sandbox.write('coyard.toml', 'services.web.run = "sleep 600"');
  const page = await sandbox.signIn(context);
  const sent = recordMutations(page);
  await visit(page, `project?project=${sandbox.project}`);
  await pressTwice(page, button(page, 'Start all'), button(page, 'Stop all'));
  await pressTwice(page, button(page, 'Pause the queue of app'), button(page, 'Resume the queue of app'));
  assert.deepEqual(new Set(sent), new Set(['service.up', 'queue.pause']));

  await sandbox.coyard(['send', 'operator', 'Read me']);
  await visit(page, 'inbox');
  await waitForText(page, 'Read me');
  await freeze(page);
  await sandbox.coyard(['send', 'operator', 'Not yet read']);
  await pressTwice(page, button(page, 'Acknowledge'), page.locator('[data-gone]'));
  await waitForText(page, 'Not yet read');
  const unread = (await sandbox.coyard(['inbox'])).items.map(({ text }) => text);
  assert.deepEqual(unread, ['Not yet read']);
});

scenario('a button keeps its place while rows come, go and move around it', async (sandbox, context) => {
  const latch = await sandbox.latch('go');
  await sandbox.detach(latch.wait);
  await sandbox.detach('sleep 600', ['--label', 'next']);
  const aimedAt = await sandbox.detach('true', ['--label', 'aimed']);
  const page = await sandbox.signIn(context);
  const cancel = row(page, 'queued', 'aimed').getByRole('button', { name: 'Cancel' });
  await cancel.hover();
  const before = await cancel.boundingBox();

  await latch.release();
  await sandbox.detach('sleep 600', ['--parallel', '--gate', 'gpu']);
  await row(page, 'running', 'next').waitFor();
  await page.getByRole('list', { name: 'Gates' }).waitFor();
  assert.deepEqual(await cancel.boundingBox(), before);
  await page.mouse.down();
  await page.mouse.up();
  await row(page, 'cancelled', 'aimed').waitFor();
  const cancelled = (await sandbox.operations()).filter(({ state }) => state === 'cancelled');
  assert.deepEqual(
    cancelled.map(({ id }) => id),
    [aimedAt],
  );
});

scenario('work that was shown as queued is not cancelled once it runs', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  await sandbox.coyard(['queue', 'pause']);
  await sandbox.detach('echo started; sleep 600');
  const page = await sandbox.signIn(context);
  await row(page, 'queued').waitFor();
  await freeze(page);
  await sandbox.shell('coyard queue resume; until coyard logs last | grep -q started; do :; done');
  await page.getByRole('button', { name: 'Cancel' }).click();
  await waitForText(page, /Nothing was done, because .* is no longer queued/);
  await row(page, 'running').waitFor();
  assert.equal((await sandbox.coyard(['status'])).running, 1);
});

scenario('an edited action is shown before it runs, and a retry offers the current one', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  const declare = (command) => sandbox.write('coyard.toml', `actions.ship.run = "${command}"`);
  declare('echo first >> ran');
  const page = await sandbox.signIn(context);
  await visit(page, `project?project=${sandbox.project}`);
  await waitForText(page, 'echo first');
  await freeze(page);
  declare('echo second >> ran; false');
  await press(page, 'ship');
  await waitForText(page, 'the project file has changed since it was shown');
  await waitForText(page, 'echo second');
  await press(page, 'ship');
  await row(page, 'failed').waitFor();

  declare('echo mended >> ran');
  await page.getByRole('button', { name: 'Retry' }).click();
  await page.locator('dialog pre').first().waitFor();
  assert.deepEqual(await page.locator('dialog pre').allTextContents(), [
    'ship: echo second >> ran; false',
    'ship: echo mended >> ran',
  ]);
  await assertAccessible(page);
  await answer(page, 'Run the current one');
  await row(page, 'succeeded').waitFor();
  assert.equal(sandbox.read('ran'), 'second\nmended\n');
});

scenario('only the commit that is on screen is integrated', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  await sandbox.repository();
  const { task_id: id } = await sandbox.coyard(['task', 'create', 'Greet']);
  const { worktree } = await sandbox.coyard(['task', 'claim']);
  const submit = (text) => {
    sandbox.write('greeting', text, worktree);
    return sandbox.coyard(['task', 'submit', id, '--commit', '--summary', 'Greeted']);
  };
  const page = await sandbox.signIn(context);
  const added = (text) => page.locator('[data-kind=added]', { hasText: text });
  await submit('mars');
  await visit(page, `tasks/${id}`);
  await added('mars').waitFor();

  await submit('venus');
  await waitForText(page, 'It was submitted again');
  assert.deepEqual([await added('mars').count(), await button(page, 'Integrate').count()], [1, 0]);
  await press(page, 'Show the new changes');
  await added('venus').waitFor();

  await press(page, 'Integrate');
  await page.getByRole('dialog').waitFor();
  await submit('moon');
  await answer(page, 'Integrate');
  await waitForText(page, 'has changed since it was shown');
  await answer(page, 'Back');
  await press(page, 'Show the new changes');
  await added('moon').waitFor();
  // So that what lands is a rebased commit, which is no new submission.
  await sandbox.shell('git commit -q --allow-empty -m Meanwhile');
  await press(page, 'Integrate');
  const head = () => sandbox.shell('git rev-parse HEAD');
  const rebased = page.waitForResponse(
    async (reply) => reply.url().endsWith('/changes') && (await reply.json()).data.to_commit === (await head()),
  );
  await answer(page, 'Integrate');
  await rebased;
  await page.locator('.heading .badge', { hasText: 'integrated' }).waitFor();
  assert.equal(await page.getByText('It was submitted again').count(), 0);
  assert.equal(sandbox.read('greeting'), 'moon');
  assert.equal((await sandbox.operations()).filter(({ kind }) => kind === 'task.integrate').length, 1);
});
