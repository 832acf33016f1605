// The task board.

import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { capitalized, plural, shortId } from '../core/format.js';
import { navigate, link, operationLink } from '../core/links.js';
import { eventsAbout, live, query } from '../core/live.js';
import { projectName, projectsWithTasks } from '../core/shared.js';
import { button, projectChoice } from '../parts/controls.js';
import { stateIcon } from '../parts/icons.js';
import { empty, heading, loaded, since, tag } from '../parts/layout.js';
import { askForMessage, askForTask } from '../parts/task-dialogs.js';

/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { Agent, Page as PageOf, Task } from '../types.js' */

const COLUMNS = ['open', 'assigned', 'submitted', 'integrated', 'closed,cancelled'];
const MAX_PAGE_SIZE = 1000;

/** @type {Page} */
export function page({ project }, signal) {
  const limits = COLUMNS.map(() => 30);
  /** @type {Live<PageOf<Task>[]>} */
  const board = live(
    signal,
    () => Promise.all(COLUMNS.map((state, index) => get('/tasks', { project, state, limit: limits[index] }))),
    eventsAbout('task', 'assignment'),
  );
  /** @type {Live<PageOf<Agent>>} */
  const agents = query(signal, '/agents', { project }, eventsAbout('agent'));

  function column(/** @type {PageOf<Task>} */ { items, has_more }, /** @type {number} */ index) {
    const [state] = COLUMNS[index].split(',');
    const showMore = () => {
      limits[index] = Math.min(MAX_PAGE_SIZE, limits[index] * 4);
      board.refresh();
    };
    return h(
      'section.column',
      { key: state },
      h('h2', {}, stateIcon(state), capitalized(state), h('span.muted', {}, items.length, has_more && '+')),
      h(
        'ul',
        {},
        items.map((task) => taskCard(task, !project)),
      ),
      has_more && limits[index] < MAX_PAGE_SIZE && button('Show more', showMore),
    );
  }

  return () => [
    heading('Tasks', null, [
      projectChoice(project, (project) => navigate(link('tasks', { project })), projectsWithTasks()),
      button('New task', () => askForTask(project), { icon: 'plus', tone: 'primary' }),
    ]),
    !!agents.data?.items.length && h('ul.gates', { 'aria-label': 'Agents' }, agents.data.items.map(agentChip)),
    loaded(board, (pages) =>
      pages.some(({ items }) => items.length)
        ? h('div.board', {}, pages.map(column))
        : empty(
            'There are no tasks yet.',
            'An agent claims a task, works in a worktree of its own, and submits the result for you to integrate. Add one here, or with `coyard task create`.',
          ),
    ),
  ];
}

/** @param {Agent} agent */
function agentChip({ name, role, project, provider, operation_id }) {
  return h(
    'li.gate',
    { key: name },
    h('strong', {}, operation_id ? h('a', { href: operationLink(operation_id) }, name) : name),
    h('span.muted', {}, role, provider && ` · ${provider}`),
    button('Message', () => askForMessage(project, name), { icon: 'message', tone: 'bare', subject: name }),
  );
}

/**
 * @param {Task} task
 * @param {boolean} namesProject
 */
function taskCard({ id, project, title, state, waiting_on, owner, has_feedback, updated_at }, namesProject) {
  return h(
    'li.task',
    { key: id, 'data-state': state },
    h('a', { href: link(`tasks/${id}`), 'data-row': true }, title),
    h(
      'p.tags',
      {},
      owner && tag(`@${owner}`),
      state === 'open' && tag(waiting_on ? `after ${plural(waiting_on, 'task')}` : 'ready'),
      state === 'cancelled' && tag('cancelled'),
      has_feedback && h('span.tag', { 'data-category': 'partial' }, 'sent back'),
    ),
    h('p.task-foot', {}, h('span', {}, namesProject ? projectName(project) : shortId(id)), since(updated_at)),
  );
}
