// The task board, a task's page, and the inbox.

import assert from 'node:assert/strict';
import { scenario } from './scenario.js';
import { assertAccessible, press, sees, visit } from './yard.js';

const answer = (page, verb) => page.getByRole('dialog').getByRole('button', { name: verb, exact: true }).click();
const hasState = (page, state) => page.locator('.heading .badge', { hasText: state }).waitFor();

scenario('a task is created, handed back, integrated and closed', async (yard, context) => {
  yard.write('greeting', 'hello\nworld\n');
  await yard.repository();
  const page = await yard.signIn(context);
  await visit(page, 'tasks');
  await press(page, 'New task');
  await page.getByLabel('Title').fill('Greet the moon');
  await assertAccessible(page);
  await answer(page, 'Create');
  await page.locator('.task[data-state=open]').waitFor();

  const ada = await yard.agent('ada');
  const { task_id: id, worktree } = await yard.coyard(['task', 'claim'], ada);
  const submit = (greeting) => {
    yard.write('greeting', greeting, worktree);
    return yard.coyard(['task', 'submit', id, '--commit', '--summary', 'Greeted it'], ada);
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
  await submit('hello\nmoon\n');
  await page.locator('[data-kind=added]', { hasText: 'moon' }).waitFor();
  await press(page, 'Integrate');
  await page.getByLabel('Strategy').selectOption('squash');
  await answer(page, 'Integrate');
  await hasState(page, 'integrated');
  await press(page, 'Close');
  await answer(page, 'Close task');
  await hasState(page, 'closed');
  assert.equal(yard.read('greeting'), 'hello\nmoon\n');
});

scenario(
  'a spawned agent’s transcript is live, and its message can be answered and acknowledged',
  async (yard, context) => {
    const latch = await yard.latch('go');
    yard.write(
      'agent',
      `echo thinking hard; ${latch.wait}; coyard send operator 'Which moon?'; echo asked; sleep 600`,
      yard.root,
    );
    yard.write('coyard.toml', `[providers.script]\ncommand = ["sh", "${yard.root}/agent", "{prompt}"]`);
    await yard.repository();
    const { task_id: id } = await yard.coyard(['task', 'create', 'Greet the moon']);
    await yard.coyard(['spawn', 'script', '--task', id, '--detach']);
    const page = await yard.signIn(context);
    await visit(page, `tasks/${id}`);
    await page.getByRole('link', { name: 'Transcript' }).click();
    await sees(page, 'thinking hard');
    await latch.release();
    await page.locator('.log').getByText('asked').waitFor();

    await page.getByRole('link', { name: 'Inbox 1 unread' }).click();
    await sees(page, 'Which moon?');
    await assertAccessible(page);
    await page.getByRole('button', { name: 'Reply' }).click();
    await page.getByRole('textbox').fill('Ours');
    await answer(page, 'Send');
    await sees(page, 'Sent to');
    assert.equal((await yard.coyard(['agent', 'list'])).items[0].unread, 1);
    await press(page, 'Acknowledge');
    await sees(page, 'No unread messages');
  },
);
