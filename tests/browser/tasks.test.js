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
  await submit('hello\nmars\n');
  await page.locator('[data-kind=added]', { hasText: 'mars' }).waitFor();
  await press(page, 'Integrate');
  await submit('hello\nmoon\n');
  await answer(page, 'Integrate');
  await sees(page, 'submitted anew');
  await answer(page, 'Back');
  await page.locator('[data-kind=added]', { hasText: 'moon' }).waitFor();
  assert.deepEqual(
    (await yard.operations()).filter(({ kind }) => kind === 'task.integrate'),
    [],
  );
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
  'a task shows its files, its queued integration, why that failed, and each transcript',
  async (yard, context) => {
    yard.write('old name', 'moved\n');
    yard.write(
      'agent',
      'echo "run $(ls | wc -l)"; mkdir -p "a b"; echo $$ > "a b/c"; touch ran; mv "old name" "new name"',
      yard.root,
    );
    yard.write(
      'coyard.toml',
      `tasks.verify = "check"\nactions.check.run = "echo not good; false"
    providers.script.command = ["sh", "${yard.root}/agent", "{prompt}"]`,
    );
    await yard.repository();
    const { task_id: id } = await yard.coyard(['task', 'create', 'Tidy']);
    const spawn = () => yard.coyard(['spawn', 'script', '--task', id]).catch(() => {});
    await spawn();
    await yard.coyard(['task', 'submit', id, '--commit', '--summary', 'Tidied']);
    await yard.shell(`coyard queue pause; coyard integrate --detach ${id}`);
    const page = await yard.signIn(context);
    await visit(page, `tasks/${id}`);
    await page.locator('.row[data-state=queued]', { hasText: 'integrate' }).waitFor();
    await page.locator('.diff').waitFor();
    assert.deepEqual(await page.locator('.diff summary code').allTextContents(), ['a b/c', 'new name', 'ran']);

    await yard.coyard(['queue', 'resume']);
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

scenario('a cancelled task can be closed, which releases those after it', async (yard, context) => {
  await yard.repository();
  const { task_id: first } = await yard.coyard(['task', 'create', 'First']);
  const { task_id: second } = await yard.coyard(['task', 'create', 'Second', '--after', first]);
  await yard.coyard(['task', 'claim', first]);
  const page = await yard.signIn(context);
  await visit(page, 'tasks');
  await page.getByRole('link', { name: 'Second' }).waitFor();
  assert.deepEqual(await page.getByLabel('Project', { exact: true }).locator('option').allTextContents(), [
    'All projects',
    'app',
  ]);
  await visit(page, `tasks/${second}`);
  await sees(page, 'It is not ready');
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
  await sees(page, 'No one has claimed it');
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
