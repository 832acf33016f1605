// A project's queue, and the named gates.

import { get } from '../core/api.js';
import { expected } from '../core/expected.js';
import { mutate } from '../core/mutations.js';
import { h } from '../core/dom.js';
import { plural, samePath, shortId } from '../core/format.js';
import { link, operationLink } from '../core/links.js';
import { attentionCount, failuresOf, projectName } from '../core/shared.js';
import { attentionRow } from './attention.js';
import { button, mutationButton } from './controls.js';
import { showForm } from './dialog.js';
import { tag } from './layout.js';
import { operationRow } from './operations.js';

/** @import { Gate, Operation, Path, ProjectStatus, Status } from '../types.js' */

/**
 * @param {Path} project
 * @param {boolean} isPaused
 * @param {string} [gate]
 */
export function pauseButton(project, isPaused, gate) {
  const mutation = { kind: isPaused ? 'queue.resume' : 'queue.pause', project, request: { gate } };
  const subject = gate ? `gate ${gate}` : `the queue of ${projectName(project)}`;
  const effect = gate ?? project;
  return isPaused
    ? mutationButton('Resume', mutation, { icon: 'play', subject, effect })
    : mutationButton('Pause', mutation, {
        icon: 'pause',
        tone: 'bare',
        subject,
        effect,
        hint: 'Pause: start nothing new',
      });
}

/** @param {Path} project */
async function askToClear(project) {
  // Read before the count, so that it is never newer than what is shown.
  const { items } = await get('/operations', { project, state: 'queued', limit: 1 });
  const [{ queued_total }] = (await get('/status', { project })).projects;
  if (!items.length) return;
  const question = h('p', {}, `That is ${plural(queued_total, 'operation')} in ${projectName(project)}.`);
  showForm('Cancel all that is queued?', question, 'Cancel them', () =>
    mutate('operation.cancel', project, { state: ['queued'] }, items.map(expected.newestQueued)),
  );
}

/** @param {ProjectStatus} status */
export function clearButton({ project, queued_total }) {
  return queued_total > 1 && button('Cancel queued', () => askToClear(project));
}

/** @param {Path} [project] */
export const failuresLink = (project) => link('history', { project, state: 'unmended' });

/**
 * What runs, what waits and what ended, in one list so that a row keeps its focus as it moves on. Failures that no
 * one has dealt with come before other outcomes.
 * @param {ProjectStatus} status
 * @param {{ queued: number, ended: number }} limits
 */
export function queueRows({ project, running, queued, queued_total, recent, attention }, limits) {
  const failures = failuresOf(project);
  const [next, failed] = [queued.slice(0, limits.queued), failures.items.slice(0, limits.ended)];
  const others = recent.filter(({ id }) => !failed.some((it) => it.id === id)).slice(0, limits.ended - failed.length);
  const rows = (/** @type {Operation[]} */ operations) => operations.map((operation) => operationRow(operation));
  const more = (/** @type {number} */ count, /** @type {string} */ what, /** @type {string} */ href) =>
    count > 0 && h('li.more', { key: what }, h('a', { href }, `${count.toLocaleString()} more ${what}`));
  const tasks = attention.slice(0, limits.ended);
  return h(
    'ul.rows',
    {},
    tasks.map((task) => attentionRow(task)),
    more(attentionCount(project) - tasks.length, 'to attend to', link('tasks', { project })),
    rows([...running, ...next]),
    more(queued_total - next.length, 'queued', link('history', { project, state: 'queued' })),
    rows(failed),
    more(failures.total - failed.length, 'failed', failuresLink(project)),
    rows(others),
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
