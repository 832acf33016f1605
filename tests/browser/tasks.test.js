// The task board, a task's page, and the inbox.

import assert from 'node:assert/strict';
import { scenario } from './scenario.js';
import { answer, assertAccessible, press, waitForText, visit } from './sandbox.js';

const hasState = (page, state) => page.locator('.heading .badge', { hasText: state }).waitFor();

scenario('a task is created, handed back, integrated and closed', async (sandbox, context) => {
  sandbox.write('greeting', 'hello\nworld\n');
  await sandbox.repository();
  const page = await sandbox.signIn(context);
  await visit(page, 'tasks');
  await press(page, 'New task');
  await page.getByLabel('Title').fill('Greet the moon');
  await assertAccessible(page);
  await answer(page, 'Create');
  await page.locator('.task[data-state=open]').waitFor();

  const ada = await sandbox.agent('ada');
  const { task_id: id, worktree } = await sandbox.coyard(['task', 'claim'], ada);
  const submit = (greeting) => {
    sandbox.write('greeting', greeting, worktree);
    return sandbox.coyard(['task', 'submit', id, '--commit', '--summary', 'Greeted it'], ada);
  };
  await submit('hello\n-- mon\n');
  await page.locator('.task[data-state=submitted]', { hasText: '@ada' }).waitFor();
  await assertAccessible(page);
  await page.getByRole('link', { name: 'Greet the moon' }).click();
  await page.locator('[data-kind=removed][data-before="2"]', { hasText: 'world' }).waitFor();
  await page.locator('[data-kind=added][data-after="2"]', { hasText: '-- mon' }).waitFor();
  await assertAccessible(page);

  await press(page, 'Reject');
  await page.getByLabel('What should change').fill('Check the spelling');
  await answer(page, 'Reject');
  await page.locator('.callout', { hasText: 'Check the spelling' }).waitFor();
  await page.getByText('This is work in progress').waitFor();
  await submit('hello\nmoon\n');
  await page.locator('[data-kind=added]', { hasText: 'moon' }).waitFor();
  await press(page, 'Integrate');
  await page.getByLabel('Strategy').selectOption('squash');
  await answer(page, 'Integrate');
  await hasState(page, 'integrated');
  await press(page, 'Close');
  await answer(page, 'Close task');
  await hasState(page, 'closed');
  assert.equal(sandbox.read('greeting'), 'hello\nmoon\n');
});

scenario(
  'a task shows its files, its queued integration, why that failed, and each transcript',
  async (sandbox, context) => {
    sandbox.write('old name', 'moved\n');
    sandbox.write(
      'agent',
      'echo "run $(ls | wc -l)"; mkdir -p "a b"; echo $$ > "a b/c"; touch ran; mv "old name" "new name"',
      sandbox.root,
    );
    sandbox.write(
      'coyard.toml',
      `tasks.verify = "check"\nactions.check.run = "test ! -e ran || { echo not good; false; }"
    providers.script.command = ["sh", "${sandbox.root}/agent", "{prompt}"]`,
    );
    await sandbox.repository();
    const { task_id: id } = await sandbox.coyard(['task', 'create', 'Tidy']);
    const spawn = () => sandbox.coyard(['spawn', 'script', '--task', id]).catch(() => {});
    await spawn();
    await sandbox.coyard(['task', 'submit', id, '--commit', '--summary', 'Tidied']);
    await sandbox.shell(`coyard queue pause; coyard integrate --detach ${id}`);
    const page = await sandbox.signIn(context);
    await visit(page, `tasks/${id}`);
    await page.locator('.row[data-state=queued]', { hasText: 'integrate' }).waitFor();
    await page.locator('.diff').waitFor();
    assert.deepEqual(await page.locator('.diff summary code').allTextContents(), ['a b/c', 'new name', 'ran']);

    await sandbox.coyard(['queue', 'resume']);
    await page.locator('.callout', { hasText: 'Sent back' }).getByRole('link').click();
    await page.locator('.log').getByText('not good').waitFor();
    await page.goBack();
    await spawn();
    await page.getByRole('link', { name: 'Transcript' }).click();
    await page.locator('.log').getByText('run 4').waitFor();
    await page.getByText('Earlier transcripts').getByRole('link').click();
    await page.locator('.log').getByText('run 2').waitFor();
  },
);

scenario('a cancelled task can be closed, which releases those after it', async (sandbox, context) => {
  await sandbox.repository();
  const { task_id: first } = await sandbox.coyard(['task', 'create', 'First']);
  const { task_id: second } = await sandbox.coyard(['task', 'create', 'Second', '--after', first]);
  await sandbox.coyard(['task', 'claim', first]);
  const page = await sandbox.signIn(context);
  await visit(page, 'tasks');
  await page.getByRole('link', { name: 'Second' }).waitFor();
  assert.deepEqual(await page.getByLabel('Project', { exact: true }).locator('option').allTextContents(), [
    'All projects',
    'app',
  ]);
  await visit(page, `tasks/${second}`);
  await waitForText(page, 'It is not ready');
  await page.getByRole('link', { name: 'First' }).click();
  await hasState(page, 'assigned');
  await press(page, 'Cancel');
  await answer(page, 'Cancel task');
  await press(page, 'Close');
  await page.getByLabel('Summary').fill('Dropped');
  await page.getByLabel('Why close it anyway?').fill('Not needed');
  await answer(page, 'Close task');
  await hasState(page, 'closed');
  await visit(page, `tasks/${second}`);
  await waitForText(page, 'No one has claimed it');
});

scenario(
  'a spawned agent’s transcript is live, and its message can be answered and acknowledged',
  async (sandbox, context) => {
    const latch = await sandbox.latch('go');
    sandbox.write(
      'agent',
      `echo thinking hard; ${latch.wait}; coyard send operator 'Which moon?'; echo asked; sleep 600`,
      sandbox.root,
    );
    sandbox.write('coyard.toml', `[providers.script]\ncommand = ["sh", "${sandbox.root}/agent", "{prompt}"]`);
    await sandbox.repository();
    const { task_id: id } = await sandbox.coyard(['task', 'create', 'Greet the moon']);
    await sandbox.coyard(['spawn', 'script', '--task', id, '--detach']);
    const page = await sandbox.signIn(context);
    await visit(page, `tasks/${id}`);
    await page.getByRole('link', { name: 'Transcript' }).click();
    await waitForText(page, 'thinking hard');
    await latch.release();
    await page.locator('.log').getByText('asked').waitFor();

    await page.getByRole('link', { name: 'Inbox 1 unread' }).click();
    await waitForText(page, 'Which moon?');
    await assertAccessible(page);
    await page.getByRole('button', { name: 'Reply' }).click();
    await page.getByRole('textbox').fill('Ours');
    await answer(page, 'Send');
    await waitForText(page, 'Sent to');
    assert.equal((await sandbox.coyard(['agent', 'list'])).items[0].unread, 1);
    await press(page, 'Acknowledge');
    await waitForText(page, 'No unread messages');
  },
);
