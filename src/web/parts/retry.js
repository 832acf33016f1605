// Retrying an operation, and the questions that may come first.

import { ApiError, get } from '../core/api.js';
import { fetchRevision } from '../core/declarations.js';
import { h } from '../core/dom.js';
import { expected } from '../core/expected.js';
import { commandText } from '../core/format.js';
import { currentRoute, navigate, operationLink } from '../core/links.js';
import { mutate } from '../core/mutations.js';
import { showForm } from './dialog.js';
import { callout, errorText, withCodeSpans } from './layout.js';
import { notifyAccepted } from './notices.js';

/** @import { Operation, Plan, Receipt } from '../types.js' */
/** @typedef {{ revision: string, plan: Plan | null, is_changed: boolean }} CurrentPlan */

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

/** @param {Receipt} receipt */
function onAccepted(receipt) {
  if (currentRoute().page === 'operations') navigate(operationLink(receipt.operation.id));
  else notifyAccepted(receipt);
}

/**
 * @param {Operation} operation
 * @param {Record<string, boolean>} [flags]
 * @returns {Promise<void>}
 */
async function retryAsItWas(operation, flags = {}) {
  const request = { operation_id: operation.id, ...flags };
  try {
    onAccepted(await mutate('operation.retry', operation.project, request, [expected.operation(operation)]));
  } catch (error) {
    const flag = error instanceof ApiError ? String(error.details.needs) : '';
    const [why, verb = ''] = RETRY_FLAGS[flag] ?? [];
    if (!why) throw error;
    showForm('Retry this operation?', [h('pre', {}, operation.title), h('p', {}, why)], verb, () =>
      retryAsItWas(operation, { ...flags, [flag]: true }),
    );
  }
}

/**
 * @param {Operation} operation
 * @returns {Promise<CurrentPlan>}
 */
async function fetchCurrentPlan({ id, project }) {
  const revision = await fetchRevision(project);
  return { revision, ...(await get(`/operations/${id}/current-plan`)) };
}

/**
 * Each command in part of a plan, however deep, after the name of its step or service.
 * @param {any} part
 * @param {string} key
 * @returns {string[]}
 */
function commandsIn(part, key) {
  if (part?.run) return [`${part.name ?? key}: ${commandText(part.run)}`];
  return typeof part === 'object' ? Object.entries(part ?? {}).flatMap(([key, inner]) => commandsIn(inner, key)) : [];
}

/** @param {Plan | null} plan */
const commandsOf = (plan) => commandsIn(plan, '').join('\n');

/**
 * @param {Operation} operation
 * @param {CurrentPlan} current
 */
function offerCurrent(operation, { revision, plan }) {
  const { kind, project, request, title } = operation;
  const [before, now] = [commandsOf(operation.plan), commandsOf(plan)];
  const body = [
    h('p', {}, 'A retry keeps the declaration that the operation was accepted with:'),
    h('pre', {}, before),
    h('p', {}, now === before ? 'The commands are the same now, but other settings differ.' : 'It now declares:'),
    now !== before && h('pre', {}, now),
  ];
  const old = { verb: 'Retry the old one', submit: () => retryAsItWas(operation) };
  if (request.args) {
    const hint = `The page cannot pass arguments. For the current one, run \`coyard ${title}\`.`;
    return showForm('The project file has changed', [body, h('p', {}, withCodeSpans(hint))], old.verb, old.submit);
  }
  // It is a new operation, which comes after nothing and is due now.
  const again = { ...request, after: undefined, at: undefined };
  const runCurrent = () => mutate(kind, project, again, [expected.projectFile(revision)]).then(onAccepted);
  showForm('The project file has changed', body, 'Run the current one', runCurrent, old);
}

/** @param {Operation} operation */
export async function retry(operation) {
  if (!/^(action|service)\./.test(operation.kind) || operation.kind === 'service.down') return retryAsItWas(operation);
  let current;
  try {
    current = await fetchCurrentPlan(operation);
  } catch (error) {
    if (!(error instanceof ApiError) || error.isDaemonAway) throw error;
    const body = [
      callout('failed', errorText(error)),
      h('p', {}, 'A retry keeps the declaration that the operation was accepted with:'),
      h('pre', {}, commandsOf(operation.plan)),
    ];
    return showForm('The project file has changed', body, 'Retry the old one', () => retryAsItWas(operation));
  }
  return current.is_changed ? offerCurrent(operation, current) : retryAsItWas(operation);
}
