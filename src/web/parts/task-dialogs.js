// What the operator can do to a task, and say to an agent.

import { h } from '../core/dom.js';
import { expected } from '../core/expected.js';
import { pathText, shortId } from '../core/format.js';
import { link } from '../core/links.js';
import { mutate } from '../core/mutations.js';
import { session } from '../core/session.js';
import { projectName, projectsWithTasks } from '../core/shared.js';
import { button } from './controls.js';
import { field, showForm } from './dialog.js';
import { askToIntegrate } from './integration.js';
import { notify } from './notices.js';

/** @import { Assignment, Path, TaskDocument } from '../types.js' */

/**
 * @param {string} label
 * @param {string} name
 * @param {string} [value]
 */
const text = (label, name, value = '') => field(label, 'textarea', { name, required: true, rows: 4, value });

/** @param {TaskDocument} [task] */
const taskFields = (task) => [
  field('Title', 'input', { name: 'title', required: true, autocomplete: 'off', value: task?.title }),
  field('Description', 'textarea', { name: 'description', rows: 6, value: task?.description }),
  field('Priority (higher goes first)', 'input', { name: 'priority', type: 'number', value: task?.priority ?? 0 }),
];

/** @param {Path | null} [preferred] */
export function askForTask(preferred = session().project) {
  const projects = new Map(
    [...projectsWithTasks(), ...(preferred ? [preferred] : [])].map((path) => [pathText(path), path]),
  );
  const options = [...projects].map(([value, path]) => h('option', { value }, projectName(path)));
  const fields = [
    taskFields(),
    field('Project', 'select', { name: 'project', required: true, value: pathText(preferred ?? '') }, options),
  ];
  showForm('New task', fields, 'Create', ({ project, priority, ...request }) =>
    mutate('task.create', projects.get(project) ?? '', { ...request, priority: Number(priority) }),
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

/**
 * @param {TaskDocument} task As it was shown.
 * @param {string} verb
 * @returns {(request: Record<string, unknown>) => Promise<unknown>}
 */
const submitter = (task, verb) => (request) =>
  mutate(`task.${verb}`, task.project, { task_id: task.id, ...request }, [expected.task(task)]);

/** @param {TaskDocument} task */
function askToEdit(task) {
  const after = task.after.map(({ id }) => shortId(id)).join(' ');
  const fields = [
    taskFields(task),
    task.state === 'open' && field('Comes after (IDs or names)', 'input', { name: 'after', value: after }),
  ];
  // Only what was edited is sent, since a new title or description also lets a fleet try again.
  const edited = (/** @type {string | undefined} */ now, /** @type {string} */ before) =>
    now?.replaceAll('\r\n', '\n') === before.replaceAll('\r\n', '\n') ? undefined : now;
  showForm('Edit this task', fields, 'Save', (answers) =>
    submitter(
      task,
      'edit',
    )({
      title: edited(answers.title, task.title),
      description: edited(answers.description, task.description),
      priority: Number(answers.priority),
      after: edited(answers.after, after)
        ?.split(/[\s,]+/)
        .filter(Boolean),
    }),
  );
}

/**
 * @param {TaskDocument} task
 * @param {string | undefined} summary
 * @param {string | false} warning Why closing it needs a reason.
 */
function askToClose(task, summary, warning) {
  const fields = [
    text('Summary', 'summary', summary),
    warning && field(`${warning} Why close it anyway?`, 'input', { name: 'override_reason', required: true }),
  ];
  showForm('Close this task', fields, 'Close task', submitter(task, 'close'));
}

/** @param {TaskDocument} task */
const askToReject = (task) =>
  showForm('Hand the work back', text('What should change', 'message'), 'Reject', submitter(task, 'reject'));

/** @param {TaskDocument} task */
function askToRecover(task) {
  const body = h('p', {}, 'Do this when its agent is gone. Work in its worktree is kept.');
  showForm('Reopen this task?', body, 'Reopen', submitter(task, 'recover'));
}

/** @param {TaskDocument} task */
function askToCancel(task) {
  showForm(
    'Give up on this task?',
    field('Reason (optional)', 'input', { name: 'reason' }),
    'Cancel task',
    ({ reason }) => submitter(task, 'cancel')({ reason: reason || null }),
  );
}

/**
 * @param {TaskDocument} task
 * @param {Assignment | undefined} assignment Its current one.
 * @param {{ commit?: string | null } | undefined} review The changes that are on screen, if that tab is.
 */
export function taskButtons(task, assignment, review) {
  const { state } = task;
  const submission = state === 'submitted' ? assignment?.submission : undefined;
  const hasCommits = !!submission?.commit && !submission.is_empty;
  const isReviewed = hasCommits && review?.commit === submission.commit;
  // Nothing is decided about a submission while an earlier one is on screen.
  if (submission?.commit && review?.commit && review.commit !== submission.commit) return [];

  const warning =
    state === 'cancelled'
      ? 'It was cancelled, and closing it releases the tasks that come after it.'
      : hasCommits && 'Its commits are not integrated.';
  const version = expected.task(task);
  return [
    !['closed', 'cancelled'].includes(state) && button('Edit', () => askToEdit(task), { version }),
    state === 'assigned' && button('Recover', () => askToRecover(task), { version }),
    ['open', 'assigned', 'submitted'].includes(state) && button('Cancel', () => askToCancel(task), { version }),
    state === 'submitted' && button('Reject', () => askToReject(task), { version }),
    ['submitted', 'integrated', 'cancelled'].includes(state) &&
      button('Close', () => askToClose(task, assignment?.submission?.summary, warning), {
        tone: warning ? undefined : 'primary',
        version,
      }),
    isReviewed && button('Integrate', () => askToIntegrate([task]), { tone: 'primary', version }),
    hasCommits && !review && h('a.button', { href: link(`tasks/${task.id}`), 'data-tone': 'primary' }, 'Review'),
  ];
}
