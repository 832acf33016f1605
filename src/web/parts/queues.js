// A project's queue, and the named gates.

import { mutate } from '../core/mutations.js';
import { h } from '../core/dom.js';
import { plural, samePath, shortId } from '../core/format.js';
import { link, operationLink } from '../core/links.js';
import { projectName } from '../core/shared.js';
import { button } from './controls.js';
import { showForm } from './dialog.js';
import { tag } from './layout.js';
import { operationRow } from './operations.js';

/** @import { Gate, Path, ProjectStatus, Status } from '../types.js' */

/**
 * @param {Path} project
 * @param {boolean} isPaused
 * @param {string} [gate]
 */
export function pauseButton(project, isPaused, gate) {
  const act = () => mutate(isPaused ? 'queue.resume' : 'queue.pause', project, { gate });
  const subject = gate ? `gate ${gate}` : `the queue of ${projectName(project)}`;
  return isPaused
    ? button('Resume', act, { icon: 'play', subject })
    : button('Pause', act, { icon: 'pause', tone: 'bare', subject, hint: 'Pause: start nothing new' });
}

/** @param {ProjectStatus} status */
export function clearButton({ project, queued_total }) {
  const question = h(
    'p',
    {},
    `Nothing that is queued in ${projectName(project)} by then will start. Just now that is ${plural(queued_total, 'operation')}.`,
  );
  const clear = () => mutate('operation.cancel', project, { state: ['queued'] });
  return (
    queued_total > 1 &&
    button('Cancel queued', () => showForm('Cancel all that is queued?', question, 'Cancel them', clear))
  );
}

/**
 * What runs, what waits and what ended, in one list so that a row keeps its focus as it moves on.
 * @param {ProjectStatus} status
 * @param {{ queued: number, recent: number }} most
 */
export function queueRows({ project, running, queued, queued_total, recent }, most) {
  const shown = queued.slice(0, most.queued);
  const rest = queued_total - shown.length;
  return h(
    'ul.rows',
    {},
    [...running, ...shown].map((operation) => operationRow(operation)),
    rest > 0 &&
      h(
        'li.more',
        {},
        h('a', { href: link('history', { project, state: 'queued' }) }, `${rest.toLocaleString()} more queued`),
      ),
    recent.slice(0, most.recent).map((operation) => operationRow(operation)),
  );
}

/**
 * @param {Status} status
 * @param {Path} [only] A project, whose gates alone are shown.
 */
export function gates({ gates, projects }, only) {
  const active = projects.flatMap(({ running, queued }) => [...running, ...queued]);
  const isUsed = (/** @type {Gate} */ { name }) =>
    !only || active.some(({ project, gates }) => samePath(project, only) && gates.includes(name));
  // A gate belongs to no project, but the operation that pauses it must.
  const projectFor = (/** @type {string} */ name) =>
    (active.find(({ gates }) => gates.includes(name)) ?? projects[0])?.project ?? '/';

  const gate = (/** @type {Gate} */ { name, paused, slots, holders, waiting }) =>
    h(
      'li.gate',
      { key: name },
      h('span.muted', {}, 'Gate'),
      h('strong', {}, name),
      h(
        'span.slots',
        {},
        holders.map(({ slot, operation_id: id }) => {
          const title = `Slot ${slot}: ${active.find((operation) => operation.id === id)?.title ?? shortId(id)}`;
          return h('a.slot', { key: id, href: operationLink(id), title, 'aria-label': title });
        }),
        Array.from({ length: Math.min(8, slots - holders.length) }, () => h('span.slot')),
      ),
      h('span.muted', {}, `${holders.length} of ${slots}`, waiting > 0 && ` · ${waiting.toLocaleString()} waiting`),
      paused && tag('paused'),
      pauseButton(projectFor(name), paused, name),
    );
  const shown = gates.filter(isUsed);
  return shown.length > 0 && h('ul.gates', { 'aria-label': 'Gates' }, shown.map(gate));
}
