// What the operator can do to a task, and say to an agent.

import { mutate } from '../core/mutations.js';
import { h } from '../core/dom.js';
import { pathText } from '../core/format.js';
import { session } from '../core/session.js';
import { projectName, projectsWithTasks } from '../core/shared.js';
import { button } from './controls.js';
import { showForm, field } from './dialog.js';
import { notify } from './notices.js';

/** @import { Assignment, Path, Receipt, TaskDocument } from '../types.js' */

/**
 * @param {string} label
 * @param {string} name
 * @param {string} [value]
 */
const text = (label, name, value = '') => field(label, 'textarea', { name, required: true, rows: 4, value });

/** @param {Path | null} [preferred] */
export function askForTask(preferred = session().project) {
  const projects = new Map(
    [...projectsWithTasks(), ...(preferred ? [preferred] : [])].map((path) => [pathText(path), path]),
  );
  const options = [...projects].map(([value, path]) => h('option', { value }, projectName(path)));
  const fields = [
    field('Title', 'input', { name: 'title', required: true, autocomplete: 'off' }),
    field('Description', 'textarea', { name: 'description', rows: 6 }),
    field('Project', 'select', { name: 'project', required: true, value: pathText(preferred ?? '') }, options),
  ];
  showForm('New task', fields, 'Create', ({ project, ...request }) =>
    mutate('task.create', projects.get(project) ?? '', request),
  );
}

/**
 * @param {Path} project
 * @param {string} to
 */
export function askForMessage(project, to) {
  showForm(`Message to ${to}`, text('Message', 'text'), 'Send', async ({ text }) => {
    await mutate('message.send', project, { to, text });
    notify(`Sent to ${to}`);
  });
}

/** @param {TaskDocument} task */
const submittedAt = ({ assignments }) => assignments.at(-1)?.submission?.submitted_at;

/**
 * @param {TaskDocument} task
 * @param {Assignment | undefined} assignment Its current one.
 * @param {() => Promise<TaskDocument>} fetchAgain
 * @param {(receipt: Receipt) => void} onAccepted
 */
export function taskButtons(task, assignment, fetchAgain, onAccepted) {
  const { id, project, state, base } = task;
  const submit = (/** @type {string} */ verb) => async (/** @type {Record<string, unknown>} */ request) => {
    // An agent may submit again while a dialog is open.
    if (submittedAt(await fetchAgain()) !== submittedAt(task))
      throw new Error('The work has been submitted anew meanwhile. Go back and look at it first.');
    onAccepted(await mutate(`task.${verb}`, project, { task_id: id, ...request }));
  };
  const commit = assignment?.submission?.commit;
  const hasCommits = state === 'submitted' && !!commit;

  const integrate = () =>
    showForm(
      `Integrate into ${base}`,
      [
        h(
          'p.muted',
          {},
          'It takes its turn in the project’s queue. If coyard.toml names a check as “verify”, the branch moves only once the result passes it.',
        ),
        field(
          'Strategy',
          'select',
          { name: 'strategy' },
          h('option', { value: 'rebase' }, 'Rebase: replay its commits'),
          h('option', { value: 'merge' }, 'Merge: add a merge commit'),
          h('option', { value: 'squash' }, 'Squash: make one commit'),
        ),
        h('label.check', {}, h('input', { type: 'checkbox', name: 'close' }), 'Close the task afterwards'),
      ],
      'Integrate',
      ({ strategy, close }) => submit('integrate')({ strategy, close: !!close, expected_commit: commit }),
    );
  const reject = () =>
    showForm('Hand the work back', text('What should change', 'message'), 'Reject', submit('reject'));
  const warning =
    state === 'cancelled'
      ? 'It was cancelled, and closing it releases the tasks that come after it.'
      : hasCommits && 'Its commits are not integrated.';
  const close = () =>
    showForm(
      'Close this task',
      [
        text('Summary', 'summary', assignment?.submission?.summary),
        warning && field(`${warning} Why close it anyway?`, 'input', { name: 'override_reason', required: true }),
      ],
      'Close task',
      submit('close'),
    );
  const recover = () =>
    showForm(
      'Reopen this task?',
      h('p', {}, 'Do this when its agent is gone. Work in its worktree is kept.'),
      'Reopen',
      submit('recover'),
    );
  const cancel = () =>
    showForm(
      'Give up on this task?',
      field('Reason (optional)', 'input', { name: 'reason' }),
      'Cancel task',
      ({ reason }) => submit('cancel')({ reason: reason || null }),
    );

  return [
    state === 'assigned' && button('Recover', recover),
    ['open', 'assigned', 'submitted'].includes(state) && button('Cancel', cancel),
    state === 'submitted' && button('Reject', reject),
    ['submitted', 'integrated', 'cancelled'].includes(state) &&
      button('Close', close, { tone: warning ? undefined : 'primary' }),
    hasCommits && button('Integrate', integrate, { tone: 'primary' }),
  ];
}
