// Attention, fleets, and integrating several tasks at once.

import assert from 'node:assert/strict';
import { scenario } from './scenario.js';
import { answer, assertAccessible, press, row, visit } from './sandbox.js';

/** Declares the provider `script`, in a repository. */
async function withProvider(sandbox, script) {
  sandbox.write('agent', script, sandbox.root);
  sandbox.write('coyard.toml', `providers.script.command = ["sh", "${sandbox.root}/agent", "{prompt}"]`);
  await sandbox.repository();
}

scenario('a fleet is started and watched, and a worker that dies needs attention', async (sandbox, context) => {
  const latch = await sandbox.latch('go');
  const event = { type: 'assistant', session_id: 's', message: { content: [{ text: "reading as '$NAME'" }] } };
  await withProvider(sandbox, `echo '${JSON.stringify(event)}'; ${latch.wait}; echo out of tokens; exit 1`);
  await sandbox.coyard(['task', 'create', 'Greet the moon']);
  const page = await sandbox.signIn(context, { env: { NAME: 'Ada' } });
  await visit(page, 'tasks');
  await press(page, 'Start fleet');
  await page.getByLabel('Provider').selectOption('script');
  await page.getByLabel('Attempts at each task').fill('1');
  await assertAccessible(page);
  await answer(page, 'Start fleet');
  const latestLine = page.locator('.row samp', { hasText: /^reading as Ada$/ });
  await latestLine.waitFor();
  await assertAccessible(page);
  await visit(page, '');
  await latestLine.waitFor();
  await visit(page, 'tasks');

  await latch.release();
  await row(page, 'attention', 'out of tokens').waitFor();
  await page.getByRole('link', { name: 'Tasks 1 to attend to' }).waitFor();
  await page.locator('.fleet .row').waitFor({ state: 'detached' });
  await press(page, 'Stop fleet');
  await page.locator('.fleet .badge', { hasText: 'stopped' }).waitFor();
  sandbox.expectsFailedRequests = true;
  sandbox.write('coyard.toml', 'providers.script.comand = []');
  await press(page, 'Start fleet');
  await page.locator('.notice', { hasText: /coyard\.toml.*comand/s }).waitFor();
  await sandbox.shell('git checkout coyard.toml');

  await row(page, 'attention').getByRole('link', { name: 'Greet the moon' }).click();
  await page.locator('.callout', { hasText: 'out of tokens' }).waitFor();
  await press(page, 'Edit');
  await page.getByLabel('Title').fill('Greet the moon briefly');
  await page.getByLabel('Priority').fill('5');
  await answer(page, 'Save');
  await page.getByRole('heading', { name: 'Greet the moon briefly' }).waitFor();
  const [{ priority, attention }] = (await sandbox.coyard(['task', 'list'])).items;
  // The edit gave it new attempts, but there is no fleet to use them.
  assert.deepEqual([priority, attention.code], [5, 'worker_gone']);
});

scenario('a rejection reaches a worker that is waiting', async (sandbox, context) => {
  await sandbox.repository();
  const ada = await sandbox.agent('ada');
  const id = await sandbox.submittedTask('Greet', 'echo helo > greeting', ada);
  const waiting = sandbox.shell('coyard inbox --wait 50s', ada);
  const page = await sandbox.signIn(context);
  await visit(page, `tasks/${id}`);
  await press(page, 'Reject');
  await page.getByLabel('What should change').fill('Check the spelling');
  await answer(page, 'Reject');
  assert.match(await waiting, /Check the spelling/);
});

scenario('several tasks are integrated at once, each with its result', async (sandbox, context) => {
  sandbox.write('coyard.toml', `tasks.verify = "check"\nactions.check.run = "! ls broken"`);
  await sandbox.repository();
  const ids = {};
  for (const name of ['one', 'broken', 'two', 'left'])
    ids[name] = await sandbox.submittedTask(`Add ${name}`, `touch ${name}`);
  const page = await sandbox.signIn(context);
  await visit(page, 'tasks');
  for (const name of ['one', 'broken', 'two']) await page.getByLabel(`Select Add ${name}`).check();
  await press(page, 'Integrate 3 tasks');
  await page.getByLabel('Close those that land').check();
  await assertAccessible(page);
  await answer(page, 'Integrate');
  await page.locator('.heading .badge', { hasText: 'partially succeeded' }).waitFor();
  const titles = (outcome) => page.locator(`[data-outcome=${outcome}] > div > a`).allTextContents();
  assert.deepEqual([await titles('integrated'), await titles('handed_back')], [['Add one', 'Add two'], ['Add broken']]);
  await assertAccessible(page);
  assert.equal(await sandbox.shell('git ls-files'), 'coyard.toml\none\ntwo');

  await visit(page, 'tasks');
  await row(page, 'partially_succeeded', 'integrate').waitFor();
  await sandbox.coyard(['task', 'cancel', ids.broken]);
  await row(page, 'partially_succeeded').waitFor({ state: 'detached' });
});

scenario('a column counts the tasks that it does not list', async (sandbox, context) => {
  await sandbox.repository();
  await sandbox.shell('for n in $(seq 32); do coyard task create "Task $n"; done');
  const page = await sandbox.signIn(context);
  await visit(page, `tasks?project=${sandbox.project}`);
  await page.getByRole('heading', { name: /Open\s*32$/ }).waitFor();
  assert.equal(await page.locator('.task').count(), 30);
  await press(page, 'Show more');
  await page.locator('.task').nth(31).waitFor();
});

scenario('a worker that dies outside a fleet is not shown as working', async (sandbox, context) => {
  const latch = await sandbox.latch('go');
  await withProvider(sandbox, `${latch.wait}; echo out of tokens; exit 1`);
  const { task_id: id } = await sandbox.coyard(['task', 'create', 'Greet the moon']);
  await sandbox.coyard(['spawn', 'script', '--task', id, '--detach']);
  const page = await sandbox.signIn(context);
  await visit(page, `tasks/${id}`);
  await row(page, 'running').waitFor();
  await latch.release();
  await page.locator('.heading .badge', { hasText: 'needs attention' }).waitFor();
  await page.locator('.callout', { hasText: 'out of tokens' }).waitFor();
  await row(page, 'failed').getByRole('button', { name: 'Retry' }).click();
  await row(page, 'running').waitFor();
  await page.locator('.callout', { hasText: 'out of tokens' }).waitFor({ state: 'detached' });
});

scenario('an integration that fails stays on its task, whoever asked for it', async (sandbox, context) => {
  await sandbox.repository();
  const id = await sandbox.submittedTask('Greet', 'echo hello > greeting');
  sandbox.write('greeting', 'mine, and not committed');
  await assert.rejects(sandbox.coyard(['integrate', id]));
  const page = await sandbox.signIn(context);
  await visit(page, `tasks/${id}`);
  await page
    .locator('.callout', { hasText: /Not integrated.*greeting/s })
    .getByRole('link')
    .click();
  await page.locator('[data-outcome=not_integrated]').waitFor();
});
