// An operation as a row, and what can be done to one.

import { h } from '../core/dom.js';
import { expected } from '../core/expected.js';
import { clockTime, duration, elapsed, isNotDue, shortId, singleLine, waitingSince } from '../core/format.js';
import { operationLink } from '../core/links.js';
import { latestLines, terminalOf } from '../core/shared.js';
import { withoutEscapes } from '../log/ansi.js';
import { button, copyable, mutationButton } from './controls.js';
import { stateIcon } from './icons.js';
import { projectAnchor, since, tag, withCodeSpans } from './layout.js';
import { retry } from './retry.js';

/** @import { Operation } from '../types.js' */

/**
 * @param {Operation} operation
 * @param {boolean} [isBare] Icons only, as in a row.
 */
export function operationButtons(operation, isBare = false) {
  const { id: operation_id, project, state, cancel_requested } = operation;
  const options = isBare ? /** @type {const} */ ({ tone: 'bare', subject: operation.title }) : {};
  const mutation = (/** @type {string} */ verb, kill = false) => ({
    kind: `operation.${verb}`,
    project,
    request: kill ? { operation_id, kill } : { operation_id },
    expected: [expected.operation(operation)],
  });
  const isActive = state === 'queued' || state === 'running';
  const canRetry =
    !isActive && state !== 'succeeded' && !(operation.retried_by || operation.record || operation.erased);
  return [
    state === 'queued' &&
      !isNotDue(operation) &&
      mutationButton('Promote', mutation('promote'), {
        icon: 'first',
        done: 'Moved to the front of the queue',
        ...options,
      }),
    isActive &&
      (cancel_requested
        ? mutationButton('Kill', mutation('cancel', true), { icon: 'stop', tone: 'danger', ...options })
        : mutationButton('Cancel', mutation('cancel'), { icon: 'close', ...options })),
    canRetry && button('Retry', () => retry(operation), { icon: 'retry', effect: operation_id, ...options }),
  ];
}

/**
 * @param {Operation} operation
 * @param {string} taskId
 */
export const isForTask = ({ plan }, taskId) => [plan, ...(plan?.tasks ?? [])].some((it) => it?.task_id === taskId);

/**
 * When it is due, or what it waits for. The operation in its way is a link, under its title.
 * @param {Operation} operation
 */
export function waitingFor(operation) {
  const { waiting_for, due_at } = operation;
  if (due_at && isNotDue(operation))
    return `Due at ${clockTime(due_at)}, in ${duration(Date.parse(due_at) - Date.now())}`;
  if (!waiting_for) return 'About to start';
  const [, before, id, title, after] = waiting_for.message.match(/^(.*?)(co-\w{26}) \((.*)\)(.*)$/s) ?? [];
  return ['Waiting for ', id ? [before, h('a', { href: operationLink(id) }, title), after] : waiting_for.message];
}

/** @param {string} id */
export const latestLine = (id) => h('samp', {}, withoutEscapes(latestLines.get(id) ?? ''));

/**
 * How to answer a command that has a terminal with no one at it. The page itself sends no keys.
 * @param {Operation} operation
 */
export function attachHint({ id }) {
  return (
    terminalOf(id)?.attached === 0 &&
    h('p.attach', {}, 'No one is at its terminal. To answer it:', copyable(`coyard attach ${shortId(id)}`))
  );
}

/** @param {Operation} operation */
function detail(operation) {
  const { id, state, steps, failure } = operation;
  if (state === 'queued') return h('p.detail', {}, waitingFor(operation));
  if (state !== 'running') {
    const message = failure && withoutEscapes(singleLine(failure.message));
    return message && h('p.detail', { title: message }, withCodeSpans(message));
  }
  if (operation.cancel_requested) return h('p.detail', {}, 'Stopping…');
  const running = operation.kind === 'command.run' ? [] : steps.filter((step) => step.state === 'running');
  const names = running.map(({ name }) => h('span.step', {}, name));
  return [h('p.detail', {}, names, latestLine(id)), attachHint(operation)];
}

/**
 * @param {Operation} operation
 * @param {boolean} [namesProject]
 */
export function operationRow(operation, namesProject = false) {
  const { id, state, title, label, actor, started_at, finished_at } = operation;
  const start = state === 'queued' ? !isNotDue(operation) && waitingSince(operation) : started_at;
  return h(
    'li.row',
    { key: id, 'data-state': state, 'data-retried': !!operation.retried_by },
    stateIcon(state),
    h(
      'div.row-text',
      {},
      h(
        'p.row-title',
        {},
        h('a.command', { href: operationLink(id), title, 'data-row': true }, title),
        label && tag(label),
        actor !== 'operator' && tag(`@${actor}`),
        operation.retried_by && tag(operation.mended_by ? 'mended' : 'retried'),
      ),
      detail(operation),
    ),
    namesProject && h('span.row-project', {}, projectAnchor(operation.project)),
    h('span.row-when', {}, finished_at && since(finished_at)),
    h('span.row-time', {}, start && !operation.record && elapsed(start, finished_at)),
    h('span.row-buttons.controls', {}, operationButtons(operation, true)),
  );
}

/**
 * @param {Operation[]} operations
 * @param {boolean} [namesProject]
 */
export function operationsCard(operations, namesProject) {
  const rows = operations.map((operation) => operationRow(operation, namesProject));
  return rows.length > 0 && h('section.card', { key: 'operations' }, h('ul.rows', {}, rows));
}
