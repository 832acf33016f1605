// A project's actions and services.

import assert from 'node:assert/strict';
import { scenario } from './scenario.js';
import { assertAccessible, isLive, press, row, waitForText, visit } from './sandbox.js';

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
  await page.getByRole('link', { name: '1 service failing' }).click();
  await press(page, 'Stop web');
  await page.locator('.service .badge', { hasText: 'stopped' }).waitFor();
});

scenario('an action lists the steps that it has not reached', async (sandbox, context) => {
  sandbox.write(
    'coyard.toml',
    `actions.ship.steps = [{ action = ["lint", "test"] }, { name = "tag", run = "true" }, { action = "publish" }]
    actions.lint.run = "true"
    actions.test.run = "false"
    actions.publish.steps = [{ name = "upload", run = "true" }]`,
  );
  const { operation } = await sandbox.coyard(['do', '--detach', 'ship']);
  const page = await sandbox.signIn(context);
  await visit(page, `operations/${operation.id}`);
  // The overview's heading counts failures too.
  await page.getByRole('heading', { name: 'do ship' }).waitFor();
  await page.locator('.heading .badge', { hasText: 'failed' }).waitFor();
  assert.deepEqual(await page.locator('li:has([aria-label="not started"])').allTextContents(), [
    'tag',
    'publish/upload',
  ]);
});

const badge = (page, name, state) =>
  page.locator('.service', { has: page.getByRole('heading', { name }) }).locator('.badge', { hasText: state });

async function openProject(sandbox, context) {
  const page = await sandbox.signIn(context);
  await visit(page, `project?project=${sandbox.project}`);
  return page;
}

scenario('a service that dies under a broken file shows its true state, and the mistake', async (sandbox, context) => {
  sandbox.expectsFailedRequests = true;
  const latch = await sandbox.latch('go');
  sandbox.write(
    'coyard.toml',
    `services.web = { run = "echo up; ${latch.wait}; exit 3", restart = "never", ready.output = "up" }`,
  );
  await sandbox.coyard(['up']);
  const page = await openProject(sandbox, context);
  await badge(page, 'web', 'running').waitFor();
  sandbox.write('coyard.toml', 'services.web.rnu = "true"');
  await latch.release();
  await badge(page, 'web', 'failed').waitFor();
  await waitForText(page, /coyard\.toml.*rnu/s);
  await press(page, 'Stop web');
  await badge(page, 'web', 'stopped').waitFor();
});

scenario('a service’s buttons wait for no build, and for no `up`', async (sandbox, context) => {
  sandbox.write(
    'coyard.toml',
    `services.slow = { run = "sleep 600", ready.output = "never" }
    services.seed = { run = "echo seeded >> seeds", oneshot = true }`,
  );
  await sandbox.coyard(['up', 'seed']);
  await sandbox.detach('sleep 600');
  const page = await openProject(sandbox, context);
  await badge(page, 'seed', 'exited').waitFor();
  await press(page, 'Start seed');
  await row(page, 'succeeded', 'up').nth(1).waitFor();
  assert.equal(sandbox.read('seeds'), 'seeded\nseeded\n');

  await press(page, 'Start slow');
  await badge(page, 'slow', 'starting').waitFor();
  await press(page, 'Stop slow');
  await badge(page, 'slow', 'stopped').waitFor();
});

scenario(
  'services show current reasons in colour, health, usage and changed declarations',
  async (sandbox, context) => {
    const declare = (db) =>
      sandbox.write(
        'coyard.toml',
        `services.db = { run = '${db}', ready.output = "listening", restart = "never" }
      services.api = { run = "sleep 600", needs = ["db"], health = { command = "false", every = "100ms" } }`,
      );
    declare(String.raw`printf "\033[31mno disk\033[0m"; exit 1`);
    await assert.rejects(sandbox.coyard(['up']));
    const page = await openProject(sandbox, context);
    await badge(page, 'db', 'failed').waitFor();
    await row(page, 'failed', 'up').getByRole('link').click();
    const reason = page.locator('.log').getByText('no disk', { exact: true });
    assert.equal(await reason.evaluate((span) => getComputedStyle(span).color), 'rgb(255, 128, 128)');
    assert(!(await page.innerText('main')).includes('[31m'));
    await page.goBack();

    declare('echo listening; sleep 600');
    await waitForText(page, 'Start all');
    await sandbox.coyard(['up', 'db']);
    await page.locator('.service', { hasText: /running.*% CPU · .*iB/ }).waitFor();
    await page.locator('.service .reason', { hasText: 'db' }).waitFor({ state: 'detached' });
    await sandbox.coyard(['up', 'api']).catch(() => {});
    await badge(page, 'api', 'unhealthy').waitFor();
    declare('echo listening again; sleep 600');
    await waitForText(page, 'Its declaration has changed');
    await assertAccessible(page);

    await page.getByRole('link', { name: 'Log of db' }).click();
    await page.locator('.log-lines').getByText('listening', { exact: true }).waitFor();
    assert.equal(await page.locator('.log-block > div').first().textContent(), 'no disk');
    await page.locator('.log-lines').getByText('coyard: started again').waitFor();
  },
);
