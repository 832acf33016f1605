// One operation: its log, steps, attempts and audit trail.

import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { capitalized, elapsed, clockTime, shortId } from '../core/format.js';
import { link, operationLink } from '../core/links.js';
import { live, query } from '../core/live.js';
import { shortPath } from '../core/shared.js';
import { LogView, outputOf } from '../log/view.js';
import { stateBadge, stateIcon } from '../parts/icons.js';
import { callout, card, facts, heading, loaded, scrollingText, projectAnchor, since, tag } from '../parts/layout.js';
import { integrationResults } from '../parts/integration.js';
import { attachHint, operationButtons, waitingFor } from '../parts/operations.js';

/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { AuditEntry, JournalEvent, Operation, Path, Step } from '../types.js' */

/** On either side of the one shown. */
const MAX_ATTEMPTS = 10;

/** @type {Record<string, string | undefined>} */
const DOORS = { cli: 'the CLI', browser: 'the browser', http: 'HTTP', mcp: 'MCP' };

/**
 * @param {string} id
 * @returns {Promise<Operation>}
 */
const fetchOperation = async (id) => (await get(`/operations/${id}`)).operation;

/** @param {string} id */
async function fetchAttempts(id) {
  const operation = await fetchOperation(id);
  const attempts = [operation];
  for (let count = 0; count < MAX_ATTEMPTS; count++) {
    const [earlier, later] = [attempts[0].retry_of, attempts.at(-1)?.retried_by];
    if (earlier) attempts.unshift(await fetchOperation(earlier));
    if (later) attempts.push(await fetchOperation(later));
  }
  return { operation, attempts };
}

/**
 * Resolves `last` once, so that all parts of the page show the same operation.
 * @param {AbortSignal} signal
 */
function redirectToLatest(signal) {
  const latest = live(signal, async () => {
    const { id } = await fetchOperation('last');
    if (!signal.aborted) location.replace(operationLink(id));
  });
  return () => [heading('Operation'), loaded(latest, () => null)];
}

/** @type {Page} */
export function page({ id }, signal) {
  if (id.toLowerCase() === 'last') return redirectToLatest(signal);
  /** Any event may unblock a queued operation, and any new operation of the same kind may be a retry. */
  const filter = (/** @type {JournalEvent} */ event) => {
    const { operation, attempts } = chain.data ?? {};
    if (!operation || operation.state === 'queued') return true;
    const mayBeRetry = event.type === 'operation.queued' && event.payload.kind === operation.kind;
    return mayBeRetry || !!attempts?.some((attempt) => attempt.id === event.operation_id);
  };
  /** @type {Live<{ operation: Operation, attempts: Operation[] }>} */
  const chain = live(signal, () => fetchAttempts(id), filter);
  /** @type {Live<{ items: AuditEntry[] }>} */
  const audit = query(
    signal,
    '/audit',
    { operation_id: id },
    (event) => !!event.operation_id?.toUpperCase().endsWith(id.toUpperCase()),
  );
  const log = new LogView(outputOf(id), signal);

  return () => [
    !chain.data && heading('Operation'),
    loaded(chain, ({ operation, attempts }) =>
      h(
        'div.filling',
        {},
        heading(
          h('span.command', { title: operation.title }, operation.title),
          summary(operation),
          operationButtons(operation),
        ),
        operation.failure &&
          callout('failed', h('strong', {}, operation.failure.code), scrollingText(operation.failure.message)),
        operation.state === 'queued' && callout('queued', h('p', {}, waitingFor(operation))),
        attachHint(operation) && callout('partial', attachHint(operation)),
        integrationResults(operation),
        operation.output_lost && callout('partial', 'Some of its output could not be written to disk.'),
        h(
          'div.split',
          {},
          operation.record
            ? card('Result', h('pre.json', {}, JSON.stringify(operation.result, null, 2)))
            : log.describe(operation.state === 'queued' ? 'It has not started yet.' : undefined),
          h('div.side', {}, sideCards(operation, attempts, audit, log)),
        ),
      ),
    ),
  ];
}

/**
 * @param {Operation} operation
 * @param {Operation[]} attempts
 * @param {Live<{ items: AuditEntry[] }>} audit
 * @param {LogView} log
 */
function sideCards(operation, attempts, audit, log) {
  const hasBegun = (/** @type {string} */ name) =>
    operation.steps.some((step) => `${step.name}/`.startsWith(`${name}/`));
  const ahead = (operation.kind === 'action.run' && operation.plan?.steps?.filter(({ name }) => !hasBegun(name))) || [];
  const steps = [
    ...operation.steps.map((_, index) => stepRow(operation.steps, index, log)),
    ...ahead.map(({ name }) => h('li', { key: name }, stateIcon('queued', 'not started'), h('div.ahead', {}, name))),
  ];
  const chain = attempts.map((attempt) => attemptRow(attempt, operation));
  const trail = loaded(audit, ({ items }) => h('ol.list', {}, items.map(auditRow)));
  return [
    steps.length > 0 && card('Steps', h('ol.list', {}, steps)),
    chain.length > 1 && card('Attempts', h('ol.list', {}, chain)),
    card('Details', details(operation)),
    card('Audit trail', trail),
  ];
}

/** @param {Operation} operation */
function summary({ state, cancel_requested, project, label, started_at, finished_at, record }) {
  return [
    stateBadge(state, state === 'running' && cancel_requested ? 'stopping' : undefined),
    projectAnchor(project),
    label && h('a', { href: link('history', { label }) }, tag(label)),
    started_at && !record && h('span', {}, `${finished_at ? 'ran' : 'for'} ${elapsed(started_at, finished_at)}`),
    finished_at && since(finished_at),
  ];
}

/**
 * @param {Step[]} steps
 * @param {number} index
 * @param {LogView} log
 */
function stepRow(steps, index, log) {
  const { name, state, attempts, message, started_at, finished_at } = steps[index];
  // A step that has ended says where its output ends, which is where the next one's starts.
  const onclick = () => log.window.showFrom(steps[index - 1]?.output_offset ?? 0);
  return h(
    'li',
    { key: name },
    stateIcon(state),
    h(
      'div',
      {},
      h('button.plain', { onclick, title: 'Show its output' }, name),
      attempts > 1 && tag(`${attempts} tries`),
      message && h('p.muted', {}, message),
    ),
    h('span.muted', {}, started_at && elapsed(started_at, finished_at)),
  );
}

/**
 * @param {Operation} attempt
 * @param {Operation} shown
 */
function attemptRow({ id, state, created_at }, shown) {
  return h(
    'li',
    { key: id },
    stateIcon(state),
    h(
      'div',
      {},
      h('a.command', { href: operationLink(id), 'aria-current': id === shown.id && 'page' }, shortId(id)),
      id === shown.id && tag('this one'),
    ),
    h('span.muted', {}, since(created_at)),
  );
}

/** @param {AuditEntry} entry */
function auditRow({ occurred_at, action, actor, door }) {
  return h(
    'li',
    {},
    h(
      'div',
      {},
      capitalized(action),
      door !== 'daemon' && h('p.muted', {}, `by ${actor}, through ${DOORS[door] ?? door}`),
    ),
    h('time.muted', { datetime: occurred_at }, clockTime(occurred_at)),
  );
}

/** @param {Operation} operation */
function details({
  id,
  kind,
  actor,
  idempotency_key,
  request,
  plan,
  result,
  gates,
  exit_code,
  created_at,
  started_at,
  record,
}) {
  const code = (/** @type {string} */ text) => h('code', {}, text);
  const json = (/** @type {string} */ name, /** @type {unknown} */ value) =>
    Object.keys(value ?? {}).length > 0 &&
    h('details', { key: name }, h('summary', {}, name), h('pre.json', {}, JSON.stringify(value, null, 2)));
  const [cwd, task] = [/** @type {Path | undefined} */ (request.cwd), plan?.task_id ?? request.task_id];
  return [
    facts([
      ['ID', code(id)],
      ['Kind', code(kind)],
      ['Asked by', actor],
      ['Task', typeof task === 'string' && h('a', { href: link(`tasks/${task}`) }, shortId(task))],
      ['Key', idempotency_key !== id && code(idempotency_key)],
      ['Directory', cwd && code(shortPath(cwd))],
      ['Gates', gates.join(', ')],
      ['Waited', started_at && !record && elapsed(created_at, started_at)],
      ['Exit status', exit_code],
    ]),
    json('Request', request),
    json('Plan', plan),
    !record && json('Result', result),
  ];
}
