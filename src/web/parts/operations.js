// An operation as a row, and what can be done to one.

import { ApiError } from '../core/api.js';
import { mutate } from '../core/mutations.js';
import { h } from '../core/dom.js';
import { elapsed } from '../core/format.js';
import { navigate, currentRoute, operationLink } from '../core/links.js';
import { latestLines } from '../core/shared.js';
import { withoutEscapes } from '../log/ansi.js';
import { button } from './controls.js';
import { showForm } from './dialog.js';
import { stateIcon } from './icons.js';
import { projectAnchor, withCodeSpans, since, tag } from './layout.js';
import { notifyAccepted } from './notices.js';

/** @import { Operation } from '../types.js' */

/** @type {Record<string, string[] | undefined>} For each flag that a retry may need: why, and the button's text. */
const RETRY_FLAGS = {
  rerun: [
    'It was interrupted, and coyard cannot tell how far it got. Check what it did before you run it again.',
    'Run it again',
  ],
  current_env: [
    'It ended over a day ago, so its environment is erased. It can use the one that coyard ui had.',
    'Use that environment',
  ],
  no_input: ['It was given standard input, which is not stored. It can run with empty input.', 'Run without input'],
};

/**
 * @param {Operation} operation
 * @param {Record<string, boolean>} [flags]
 * @returns {Promise<void>}
 */
async function retry(operation, flags = {}) {
  try {
    const receipt = await mutate('operation.retry', operation.project, { operation_id: operation.id, ...flags });
    if (currentRoute().page === 'operations') navigate(operationLink(receipt.operation.id));
    else notifyAccepted(receipt);
  } catch (error) {
    const flag = error instanceof ApiError ? String(error.details.needs) : '';
    const [why, verb = ''] = RETRY_FLAGS[flag] ?? [];
    if (!why) throw error;
    showForm('Retry this operation?', [h('pre', {}, operation.title), h('p', {}, why)], verb, () =>
      retry(operation, { ...flags, [flag]: true }),
    );
  }
}

/**
 * @param {Operation} operation
 * @param {boolean} [isBare] Icons only, as in a row.
 */
export function operationButtons(operation, isBare = false) {
  const { id: operation_id, project, state } = operation;
  const options = isBare ? /** @type {const} */ ({ tone: 'bare', subject: operation.title }) : {};
  const cancel = (/** @type {boolean} */ kill) => () => mutate('operation.cancel', project, { operation_id, kill });
  if (state === 'queued') {
    const promote = () => mutate('operation.promote', project, { operation_id });
    return [
      button('Promote', promote, { icon: 'first', key: 'promote', ...options }),
      button('Cancel', cancel(false), { icon: 'close', ...options }),
    ];
  }
  if (state === 'running') {
    return operation.cancel_requested
      ? button('Kill', cancel(true), { icon: 'stop', tone: 'danger', ...options })
      : button('Cancel', cancel(false), { icon: 'close', ...options });
  }
  const canRetry = state !== 'succeeded' && !operation.retried_by && !operation.record;
  return canRetry && button('Retry', () => retry(operation), { icon: 'retry', ...options });
}

/**
 * The operation in its way is a link, under its title.
 * @param {Operation} operation
 */
export function waitingFor({ waiting_for }) {
  if (!waiting_for) return 'About to start';
  const [, before, id, title, after] = waiting_for.message.match(/^(.*?)(co-\w{26}) \((.*)\)(.*)$/s) ?? [];
  return ['Waiting for ', id ? [before, h('a', { href: operationLink(id) }, title), after] : waiting_for.message];
}

/** @param {Operation} operation */
function detail(operation) {
  const { id, state, steps, failure } = operation;
  if (state === 'queued') return h('p.detail', {}, waitingFor(operation));
  if (state !== 'running') return failure && h('p.detail', { title: failure.message }, withCodeSpans(failure.message));
  if (operation.cancel_requested) return h('p.detail', {}, 'Stopping…');
  const step = operation.kind !== 'command.run' && steps.findLast((step) => step.state === 'running');
  return h(
    'p.detail',
    {},
    step && h('span.step', {}, step.name),
    h('samp', {}, withoutEscapes(latestLines.get(id) ?? '')),
  );
}

/**
 * @param {Operation} operation
 * @param {boolean} [namesProject]
 */
export function operationRow(operation, namesProject = false) {
  const { id, state, title, label, actor, created_at, started_at, finished_at } = operation;
  const start = state === 'queued' ? created_at : started_at;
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
        operation.retried_by && tag('retried'),
      ),
      detail(operation),
    ),
    namesProject && h('span.row-project', {}, projectAnchor(operation.project)),
    h('span.row-when', {}, finished_at && since(finished_at)),
    h('span.row-time', {}, start && !operation.record && elapsed(start, finished_at)),
    h('span.row-buttons', {}, operationButtons(operation, true)),
  );
}
