// Icons, and the category of each state. A state has a shape of its own as well as a colour.

import { h } from '../core/dom.js';
import { humanized } from '../core/format.js';

const RING = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5z';

const PATHS = {
  overview: 'M2.5 2.5h4.5v4.5h-4.5zM9.5 2.5h4v4.5h-4zM2.5 9.5h4.5v4h-4.5zM9.5 9.5h4v4h-4z',
  timeline: 'M2 4h7M5.5 8h8.5M3.5 12h6',
  history: `${RING}M8 4.75V8l2.25 1.5`,
  tasks: 'M2 4.25l1.25 1.25L5.5 3M2 11.25l1.25 1.25L5.5 10M8 4.5h6M8 11.5h6',
  inbox: 'M2 9l1.75-6h8.5L14 9v4H2zM2 9h3.5l.75 1.5h3.5L10.5 9H14',
  play: 'M5 3.25v9.5L12.5 8z',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  stop: 'M4 4h8v8H4z',
  close: 'M4 4l8 8M12 4l-8 8',
  retry: 'M13 8a5 5 0 1 1-1.6-3.65L13 5.75M13 2.5v3.25H9.75',
  first: 'M3.5 2.5h9M8 13.5V6M4.75 9L8 5.75L11.25 9',
  last: 'M3.5 13.5h9M8 2.5V10M4.75 7L8 10.25L11.25 7',
  up: 'M4 10l4-4 4 4',
  down: 'M4 6l4 4 4-4',
  message: 'M2.5 3h11v8h-6l-3 2.5V11h-2z',
  copy: 'M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3',
  plus: 'M8 3.5v9M3.5 8h9',
  external: 'M6.5 3.5h-3v9h9v-3M9.5 3h3.5v3.5M13 3L7.5 8.5',
  queued: RING,
  running: `${RING}M8 6.25a1.75 1.75 0 1 0 0 3.5a1.75 1.75 0 1 0 0-3.5zM8 7.5a.5.5 0 1 0 0 1a.5.5 0 1 0 0-1z`,
  succeeded: `${RING}M5.25 8.25l1.9 1.9l3.6-4`,
  failed: `${RING}M5.75 5.75l4.5 4.5M10.25 5.75l-4.5 4.5`,
  partial: `${RING}M8 4.75v3.75M8 11.1v.1`,
  cancelled: `${RING}M5.25 8h5.5`,
};

/** @typedef {keyof typeof PATHS} IconName */

/** @type {Partial<Record<IconName, string[]>>} The states of operations, steps, services, tasks and assignments. */
const CATEGORIES = {
  running: ['running', 'starting', 'stopping', 'assigned', 'preparing', 'working'],
  succeeded: ['succeeded', 'up', 'exited', 'integrated', 'closed'],
  failed: ['failed', 'interrupted', 'unhealthy'],
  partial: ['partially_succeeded', 'restarting', 'submitted', 'rejected', 'paused', 'attention'],
  cancelled: ['cancelled', 'skipped', 'stopped', 'released', 'abandoned'],
};

/** @param {string} state */
export function categoryOf(state) {
  return /** @type {IconName} */ (
    Object.entries(CATEGORIES).find(([, states]) => states.includes(state))?.[0] ?? 'queued'
  );
}

/** @param {IconName} name */
export function icon(name) {
  return h('svg.icon', { viewBox: '0 0 16 16', 'aria-hidden': true, 'data-icon': name }, h('path', { d: PATHS[name] }));
}

/**
 * @param {string} state
 * @param {string} [word] What it is called, if not that.
 */
export function stateIcon(state, word = humanized(state)) {
  return h(
    'span.state-icon',
    { 'data-category': categoryOf(state), role: 'img', 'aria-label': word, title: word },
    icon(categoryOf(state)),
  );
}

/**
 * @param {string} state
 * @param {string} [word]
 */
export function stateBadge(state, word = humanized(state)) {
  return h('span.badge', { 'data-category': categoryOf(state) }, icon(categoryOf(state)), word);
}
