// Signing in, live updates and the main controls, in Firefox.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Firefox, KEYS } from './firefox.js';
import { Sandbox } from './sandbox.js';

async function operations(sandbox, firefox) {
  const latch = await sandbox.latch('go');
  await sandbox.detach(`echo ran >> runs; echo first-$$; ${latch.wait}; echo second-$$; sleep 600`);
  await firefox.waitFor('.row[data-state=running] samp', 'first-');
  await firefox.click('.row .command');
  await firefox.waitFor('.log-lines', 'first-');
  await latch.release();
  await firefox.waitFor('.log-lines', 'second-');
  await firefox.type(`/second${KEYS.Enter}`);
  await firefox.waitFor('.found');

  const point = await firefox.click('button', 'Cancel');
  await firefox.waitFor('button', 'Retry');
  // Apart, so that it is no double click.
  await sleep(500);
  await firefox.clickAt(point);
  assert.equal(sandbox.read('runs'), 'ran\n');
  await firefox.click('button', 'Retry');
  await firefox.waitFor('h2', 'Attempts');
  await firefox.click('button', 'Cancel');
  await firefox.waitFor('.heading .badge', 'cancelled');
}

async function project(sandbox, firefox) {
  await firefox.click('.projects a', 'app');
  await firefox.click('button', 'greet');
  await firefox.waitFor('.row[data-state=succeeded]', 'do greet');
  assert.equal(sandbox.read('said'), 'hello Ada\n');
  await firefox.click('button', 'Start all');
  await firefox.waitFor('.service .badge', 'running');
  await firefox.click('button', 'Stop web');
  await firefox.waitFor('.service .badge', 'stopped');
}

async function tasks(sandbox, firefox) {
  await firefox.type('gt');
  await firefox.click('button', 'New task');
  await firefox.waitFor('dialog input:focus');
  await firefox.type(`Greet the moon${KEYS.Enter}`);
  await firefox.click('.task a', 'Greet the moon');
  const { task_id, worktree } = await sandbox.coyard(['task', 'claim']);
  sandbox.write('moon', 'hello moon\n', worktree);
  await sandbox.coyard(['task', 'submit', task_id, '--commit', '--summary', 'Greeted it']);
  await firefox.waitFor('.heading button', 'Integrate');
  await firefox.waitFor('[data-kind=added]', 'hello moon');
  await firefox.click('.heading button', 'Integrate');
  await firefox.click('dialog button', 'Integrate');
  await firefox.waitFor('.heading .badge', 'integrated');
  assert.equal(sandbox.read('moon'), 'hello moon\n');
}

test('Firefox signs in, follows output, and works the main controls', async (context) => {
  const sandbox = new Sandbox();
  sandbox.write('coyard.toml', 'actions.greet.run = "echo hello $NAME > said"\nservices.web.run = "sleep 600"');
  await sandbox.repository();
  const firefox = await Firefox.launch(sandbox);
  context.after(async () => {
    await firefox.close();
    await sandbox.remove();
  });
  await firefox.goto((await sandbox.coyard(['ui'], { env: { NAME: 'Ada' } })).url);
  await firefox.waitFor('[data-connection=live]');
  assert.deepEqual(await firefox.evaluate(() => [location.hash, document.cookie]), ['#/', '']);
  for (const part of [operations, project, tasks]) await part(sandbox, firefox);
  assert.deepEqual(firefox.problems, []);
});
