// Whatever users write stays text, on every page.

import assert from 'node:assert/strict';
import { scenario } from './scenario.js';
import { assertAccessible, waitForText, visit } from './sandbox.js';

const markup = (field) => `"><img src=x onerror=alert(1)><b>${field}`;

scenario('markup in every displayed field is shown as it was written', async (sandbox, context) => {
  const cwd = (sandbox.project = sandbox.directory(markup('project')));
  const toml = (field) => `'${markup(field)}'`;
  sandbox.write(
    'coyard.toml',
    `
    [actions.a]
    description = ${toml('action')}
    steps = [{ name = ${toml('step')}, run = ["echo", ${toml('step output')}] }]
    [services.s]
    description = ${toml('service')}
    run = '''echo ${toml('service output')}; sleep 600'''`,
  );
  await sandbox.repository();
  await sandbox.coyard(['up']);
  const action = (await sandbox.coyard(['do', 'a'])).operation.id;

  const { task_id: task } = await sandbox.coyard([
    'task',
    'create',
    markup('title'),
    '--description',
    markup('description'),
  ]);
  const ada = await sandbox.agent('ada', cwd);
  sandbox.write(markup('file'), markup('line'), (await sandbox.coyard(['task', 'claim'], ada)).worktree);
  await sandbox.coyard(['task', 'submit', task, '--commit', '--summary', markup('summary')], ada);
  await sandbox.coyard(['task', 'reject', task, '--message', markup('feedback')]);
  await sandbox.coyard(['send', 'operator', markup('message')], ada);

  const failed = (await sandbox.coyard(['run', '--detach', '--key', markup('key'), '--', markup('program')])).operation
    .id;
  sandbox.write('print', `echo '${markup('output')}'; sleep 600`);
  const running = (await sandbox.coyard(['run', '--detach', '--label', markup('label'), '--', 'sh', 'print'])).operation
    .id;
  await sandbox.detach('true');

  const page = await sandbox.signIn(context);
  const project = `project=${encodeURIComponent(cwd)}`;
  const fields = {
    '': ['project', 'program', 'label', 'output'],
    history: ['project', 'program', 'label'],
    timeline: ['project'],
    [`project?${project}`]: ['action', 'service', 'output'],
    [`service?${project}&name=s`]: ['service output'],
    [`operations/${action}`]: ['step', 'step output'],
    [`operations/${failed}`]: ['program', 'key', 'project'],
    [`operations/${running}`]: ['label', 'output'],
    tasks: ['title'],
    [`tasks/${task}`]: ['title', 'description', 'summary', 'feedback', 'line'],
    inbox: ['message'],
  };
  for (const [place, shown] of Object.entries(fields)) {
    await visit(page, place);
    for (const field of shown) await waitForText(page.locator('main'), markup(field));
    assert.equal(await page.locator('b, img[src=x]').count(), 0, place);
    await assertAccessible(page);
  }
});
