// Integrating tasks: the question before it, and each task's result after it.

import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { expected } from '../core/expected.js';
import { humanized, shortCommit } from '../core/format.js';
import { link } from '../core/links.js';
import { mutate } from '../core/mutations.js';
import { checkbox, field, showForm } from './dialog.js';
import { totals } from './diff.js';
import { stateIcon } from './icons.js';
import { card, scrollingText } from './layout.js';

/** @import { Changes, Operation, Receipt, Task, TaskResult } from '../types.js' */

/** @param {string[]} names */
export const changedChecksText = (names) =>
  `It changes ${names.join(' and ')} in coyard.toml, which later tasks are checked with.`;

/**
 * @param {Task} task
 * @param {Changes} changes
 */
function entry({ id, title }, changes) {
  return h(
    'li',
    { key: id },
    h('strong', {}, title),
    h('p.muted', {}, h('code', {}, shortCommit(changes.to_commit)), ' · ', totals(changes)),
    changes.changed_checks && h('p.warning', {}, changedChecksText(changes.changed_checks)),
  );
}

/**
 * @param {Task[]} tasks As they were shown. They have one project and one base.
 * @param {(receipt: Receipt) => void} [onAccepted]
 */
export async function askToIntegrate(tasks, onAccepted) {
  /** @type {Changes[]} */
  const changes = await Promise.all(tasks.map(({ id }) => get(`/tasks/${id}/changes`)));
  const [{ project, base }] = tasks;
  const body = [
    h(
      'ol.submissions',
      { tabindex: 0 },
      tasks.map((task, index) => entry(task, changes[index])),
    ),
    h('p.muted', {}, 'If coyard.toml names a check as “verify”, the branch moves only once the result passes it.'),
    field(
      'Strategy',
      'select',
      { name: 'strategy' },
      h('option', { value: 'rebase' }, 'Rebase: replay the commits'),
      h('option', { value: 'merge' }, 'Merge: add a merge commit'),
      h('option', { value: 'squash' }, 'Squash: make one commit'),
    ),
    checkbox(tasks.length > 1 ? 'Close those that land' : 'Close the task afterwards', { name: 'close' }),
  ];
  showForm(`Integrate into ${base}`, body, 'Integrate', async ({ strategy, close }) => {
    const named = tasks.map(({ id }, index) => ({ task_id: id, expected_commit: changes[index].to_commit }));
    const request = { tasks: named, strategy, close: !!close };
    const receipt = await mutate('task.integrate', project, request, tasks.map(expected.task));
    onAccepted?.(receipt);
  });
}

/** @type {Record<TaskResult['outcome'], string>} */
const ICON_STATES = {
  integrated: 'integrated',
  already_applied: 'integrated',
  handed_back: 'failed',
  not_integrated: 'rejected',
};

/** @param {TaskResult} result */
function resultRow({ task_id, title, submitted_commit, outcome, failure }) {
  return h(
    'li',
    { key: task_id, 'data-outcome': outcome },
    stateIcon(ICON_STATES[outcome], humanized(outcome)),
    h(
      'div',
      {},
      h('a', { href: link(`tasks/${task_id}`) }, title),
      failure && h('div.muted', {}, scrollingText(failure.message)),
    ),
    h('span.muted', {}, humanized(outcome), ' · ', h('code', {}, shortCommit(submitted_commit))),
  );
}

/** @param {Operation} operation */
export function integrationResults({ kind, result }) {
  const tasks = kind === 'task.integrate' && /** @type {{ tasks?: TaskResult[] } | null} */ (result)?.tasks;
  return tasks && card('Tasks', h('ol.list.results', { tabindex: 0 }, tasks.map(resultRow)));
}
