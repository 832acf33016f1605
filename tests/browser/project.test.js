// A project's actions and services.

import assert from 'node:assert/strict';
import { scenario } from './scenario.js';
import { assertAccessible, isLive, press, waitForText, visit } from './sandbox.js';

scenario('an action runs with the environment of coyard ui, and never in another', async (sandbox, context) => {
  sandbox.write(
    'coyard.toml',
    `
    [actions.greet]
    description = "Say hello"
    steps = [{ name = "think", run = "echo hmm" }, { name = "speak", run = "echo hello $NAME | tee -a said" }]`,
  );
  const page = await sandbox.signIn(context, { env: { NAME: 'Ada' } });
  await page.getByRole('heading', { name: 'app' }).getByRole('link').click();
  await page.getByRole('button', { name: 'greet' }).dblclick({ delay: 100 });
  await assertAccessible(page);
  await page.locator('.row[data-state=succeeded] .command').click();
  await page.locator('.log').getByText('hello Ada').waitFor();
  await press(page, 'speak');
  await page.goBack();

  sandbox.expectsFailedRequests = true;
  await sandbox.shell('coyard daemon restart');
  await isLive(page);
  await press(page, 'greet');
  await waitForText(page, 'run coyard ui again');
  await sandbox.signIn(context, { env: { NAME: 'Grace' } });
  await press(page, 'greet');
  await page.locator('.row[data-state=succeeded]').nth(1).waitFor();
  assert.equal(sandbox.read('said'), 'hello Ada\nhello Grace\n');

  sandbox.write('coyard.toml', '[actions.greet]\nrnu = "true"');
  await page.reload();
  await waitForText(page, /coyard\.toml.*rnu/s);
});

scenario('a service is started, linked to, read, searched and stopped', async (sandbox, context) => {
  sandbox.write(
    'serve.cjs',
    `require('http').createServer((_, reply) => reply.end('served'))
    .listen(process.env.PORT, '127.0.0.1', () => console.log('listening as', process.pid))`,
  );
  sandbox.write('coyard.toml', '[services.web]\nrun = "node serve.cjs"\nport = "auto"\nready = { http = "/" }');
  const page = await sandbox.signIn(context);
  await visit(page, `project?project=${sandbox.project}`);
  await press(page, 'Start all');
  await page.locator('.service .badge', { hasText: 'running' }).waitFor();
  assert.equal(await (await fetch(await page.locator('a.external').getAttribute('href'))).text(), 'served');
  await assertAccessible(page);

  await page.getByRole('link', { name: 'Log of web' }).click();
  await waitForText(page, 'listening as');
  await press(page, 'Restart');
  await page.getByText('listening as').nth(1).waitFor();
  await page.getByRole('searchbox').fill('LISTENING');
  await press(page, 'Previous match');
  await page.locator('.found').waitFor();
  await assertAccessible(page);
  await press(page, 'Stop');
  await page.locator('.badge', { hasText: 'stopped' }).waitFor();
});

scenario('a failed service shows on the overview until it is stopped', async (sandbox, context) => {
  sandbox.write('coyard.toml', '[services.web]\nrun = "exit 3"\nready = { output = "never" }');
  await sandbox.coyard(['up', '--detach']);
  const page = await sandbox.signIn(context);
  await page.getByRole('link', { name: '1 service failed' }).click();
  await press(page, 'Stop web');
  await page.locator('.service .badge', { hasText: 'stopped' }).waitFor();
});

scenario('an action lists the steps that it has not reached', async (sandbox, context) => {
  sandbox.write(
    'coyard.toml',
    'actions.ship.steps = [{ name = "test", run = "false" }, { name = "tag", run = "true" }]',
  );
  const { operation } = await sandbox.coyard(['do', '--detach', 'ship']);
  const page = await sandbox.signIn(context);
  await visit(page, `operations/${operation.id}`);
  // The overview's heading counts failures too.
  await page.getByRole('heading', { name: 'do ship' }).waitFor();
  await page.locator('.heading .badge', { hasText: 'failed' }).waitFor();
  assert.deepEqual(await page.locator('li:has([aria-label="not started"])').allTextContents(), ['tag']);
});
