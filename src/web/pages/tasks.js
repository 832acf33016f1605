// The task board: what needs attention, the fleets, and every task by state.

import { get } from '../core/api.js';
import { h, redraw } from '../core/dom.js';
import { capitalized, humanized, plural, samePath, shortId } from '../core/format.js';
import { link, navigate, operationLink } from '../core/links.js';
import { eventsAbout, live } from '../core/live.js';
import {
  activeOperations,
  countTasks,
  failuresOf,
  followLatestLines,
  projectName,
  projectsWithTasks,
} from '../core/shared.js';
import { attentionRow } from '../parts/attention.js';
import { button, projectChoice } from '../parts/controls.js';
import { fetchFleets, fleetCard } from '../parts/fleet.js';
import { stateIcon } from '../parts/icons.js';
import { askToIntegrate } from '../parts/integration.js';
import { card, empty, heading, loaded, since, tag } from '../parts/layout.js';
import { isForTask, operationsCard } from '../parts/operations.js';
import { askForMessage, askForTask } from '../parts/task-dialogs.js';

/** @import { Params } from '../core/links.js' */
/** @import { Page } from '../main.js' */
/** @import { Agent, FleetStatus, Page as PageOf, Path, Task } from '../types.js' */
/** @typedef {{ items: Task[], has_more: boolean }} List */
/** @typedef {{ fleets: FleetStatus[], agents: Agent[], lists: List[] }} Board */

const COLUMNS = ['open', 'assigned', 'submitted', 'integrated', 'closed,cancelled'];
const MAX_PAGE_SIZE = 1000;
/** What one integration can take. */
const MAX_SELECTED = 100;

/**
 * @param {Params} params
 * @param {number} count
 * @returns {Promise<List>}
 */
async function fetchTasks(params, count) {
  /** @type {Task[]} */
  const items = [];
  for (let after; ;) {
    /** @type {PageOf<Task>} */
    const page = await get('/tasks', { ...params, after, limit: Math.min(MAX_PAGE_SIZE, count - items.length) });
    items.push(...page.items);
    if (!page.has_more || items.length >= count) return { items, has_more: page.has_more };
    after = page.next_cursor;
  }
}

/** The submitted tasks that are ticked. One that changes afterwards is no longer ticked. */
class Selection {
  /** @type {Map<string, string>} The `updated_at` of each, in the order in which they were ticked. */
  #ticked = new Map();
  /** @type {Task[]} */
  #tasks = [];

  /** @param {Task[]} submitted */
  update(submitted) {
    const current = (/** @type {[string, string]} */ [id, updatedAt]) =>
      submitted.find((task) => task.id === id && task.updated_at === updatedAt) ?? [];
    this.#tasks = [...this.#ticked].flatMap(current);
  }

  /** @param {Task} task */
  checkbox(task) {
    const [first = task] = this.#tasks;
    const checked = this.#tasks.includes(task);
    const fits = samePath(first.project, task.project) && first.base === task.base && this.#tasks.length < MAX_SELECTED;
    const onchange = () => {
      this.#ticked.delete(task.id);
      if (!checked) this.#ticked.set(task.id, task.updated_at);
      redraw();
    };
    return h('input', {
      type: 'checkbox',
      checked,
      onchange,
      disabled: !checked && !fits,
      title: !checked && !fits && `One integration takes up to ${MAX_SELECTED} tasks of one project and base`,
      'aria-label': `Select ${task.title}`,
      'data-version': task.updated_at,
    });
  }

  button() {
    const tasks = this.#tasks;
    const integrate = () => askToIntegrate(tasks, ({ operation }) => navigate(operationLink(operation.id)));
    const version = tasks.map(({ id }) => id);
    return (
      tasks.length > 0 && button(`Integrate ${plural(tasks.length, 'task')}`, integrate, { tone: 'primary', version })
    );
  }
}

/** @type {Page} */
export function page({ project }, signal) {
  const filters = [{ attention: true }, ...COLUMNS.map((state) => ({ state }))];
  const counts = filters.map((_, index) => (index ? 30 : 10));
  const selection = new Selection();

  /**
   * All at once, so that no part pushes another down a moment later.
   * @param {Board} [shown]
   * @returns {Promise<Board>}
   */
  async function fetchBoard(shown) {
    const [fleets, agents, ...lists] = await Promise.all([
      fetchFleets(project, shown?.fleets),
      get('/agents', { project, limit: MAX_PAGE_SIZE }),
      ...filters.map((filter, index) => fetchTasks({ project, ...filter }, counts[index])),
    ]);
    return { fleets, agents: agents.items, lists };
  }
  const board = live(signal, fetchBoard, eventsAbout('task', 'assignment', 'fleet', 'agent'));
  followLatestLines(signal);

  function moreButton(/** @type {List} */ { has_more }, /** @type {number} */ index) {
    const showMore = () => {
      counts[index] *= 4;
      board.refresh();
    };
    return has_more && button('Show more', showMore);
  }

  function column(/** @type {List} */ list, /** @type {number} */ index) {
    const states = COLUMNS[index].split(',');
    const [state] = states;
    // The address may name a worktree, whose tasks are its repository's.
    const countIn = (/** @type {string} */ state) =>
      countTasks(project && list.items[0].project, (it) => it.states[state]);
    const total = list.has_more ? states.reduce((sum, state) => sum + countIn(state), 0) : list.items.length;
    const count = h('span.muted', {}, total.toLocaleString());
    const cards = list.items.map((task) => taskCard(task, !project, selection));
    return h(
      'section.column',
      { key: state },
      h('h2', {}, stateIcon(state), capitalized(state), count),
      h('ul', {}, cards),
      moreButton(list, index + 1),
    );
  }

  return () => {
    const submitted = board.data?.lists[1 + COLUMNS.indexOf('submitted')] ?? { items: [], has_more: false };
    selection.update(submitted.items);
    return [
      heading('Tasks', null, [
        selection.button(),
        projectChoice(project, (project) => navigate(link('tasks', { project })), projectsWithTasks()),
        button('New task', () => askForTask(project), { icon: 'plus', tone: 'primary' }),
      ]),
      loaded(board, ({ fleets, agents, lists: [attention, ...columns] }) => {
        const inFleets = fleets.flatMap(({ workers }) => workers.map(({ agent }) => agent));
        const others = agents.filter(({ name }) => !inFleets.includes(name));
        const rows = attention.items.map((task) => attentionRow(task, !project));
        return [
          rows.length > 0 && card('Needs attention', h('ul.rows', {}, rows), moreButton(attention, 0)),
          fleets.map(fleetCard),
          operationsCard(integrations(submitted, project), !project),
          others.length > 0 && h('ul.gates', { 'aria-label': 'Agents' }, others.map(agentChip)),
          columns.some(({ items }) => items.length)
            ? h('div.board', {}, columns.map(column))
            : empty(
                'There are no tasks yet.',
                'An agent claims a task, works in a worktree of its own, and submits the result for you to integrate. Add one here, or with `coyard task create`.',
              ),
        ];
      }),
    ];
  };
}

/**
 * Those that are under way, and those that failed while one of their tasks may still be waiting.
 * @param {List} submitted
 * @param {Path} [project]
 */
function integrations({ items, has_more }, project) {
  const failed = failuresOf().items.filter((operation) => has_more || items.some(({ id }) => isForTask(operation, id)));
  return [...activeOperations(), ...failed].filter(
    (operation) => operation.kind === 'task.integrate' && (!project || samePath(operation.project, project)),
  );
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
 * @param {Selection} selection
 */
function taskCard(task, namesProject, selection) {
  const { id, project, title, name, priority, state, waiting_on, owner, has_feedback, attention, base } = task;
  const warning = attention ? humanized(attention.code) : has_feedback && 'sent back';
  return h(
    'li.task',
    { key: id, 'data-state': state },
    h(
      'div.task-title',
      {},
      h('a', { href: link(`tasks/${id}`), 'data-row': true }, title),
      state === 'submitted' && base && attention?.code !== 'empty_submission' && selection.checkbox(task),
    ),
    h(
      'p.tags',
      {},
      owner && tag(`@${owner}`),
      state === 'open' && tag(waiting_on ? `after ${plural(waiting_on, 'task')}` : 'ready'),
      state === 'cancelled' && tag('cancelled'),
      !!priority && tag(`priority ${priority}`),
      warning && h('span.tag', { 'data-category': attention ? 'failed' : 'partial' }, warning),
    ),
    h(
      'p.task-foot',
      {},
      h('span', {}, namesProject ? projectName(project) : (name ?? shortId(id))),
      since(task.updated_at),
    ),
  );
}
