// One operation: its log, steps, attempts and audit trail.

import { fetchAttempts, fetchAuditTrail, fetchOperation } from '../core/attempts.js';
import { h } from '../core/dom.js';
import {
  capitalized,
  elapsed,
  clockTime,
  parseDuration,
  preciseDuration,
  shortId,
  size,
  waitingSince,
} from '../core/format.js';
import { link, operationLink } from '../core/links.js';
import { live } from '../core/live.js';
import { shortPath } from '../core/shared.js';
import { LogView, outputOf } from '../log/view.js';
import { stateBadge, stateIcon } from '../parts/icons.js';
import {
  callout,
  card,
  facts,
  heading,
  loaded,
  scrollingText,
  projectAnchor,
  since,
  tag,
  withCodeSpans,
} from '../parts/layout.js';
import { integrationResults } from '../parts/integration.js';
import { attachHint, operationButtons, waitingFor } from '../parts/operations.js';

/** @import { Attempts } from '../core/attempts.js' */
/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { AuditEntry, JournalEvent, Operation, Path, Step } from '../types.js' */

/** @type {Record<string, string | undefined>} */
const DOORS = { cli: 'the CLI', browser: 'the browser', http: 'HTTP', mcp: 'MCP' };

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
  const load = async () => {
    const found = await fetchAttempts(id);
    return { ...found, trail: await fetchAuditTrail(found.records) };
  };
  /** @type {Live<Attempts & { trail: AuditEntry[] }>} */
  const chain = live(signal, load, filter);
  const log = new LogView(outputOf(id), signal);

  return () => [
    !chain.data && heading('Operation'),
    loaded(chain, ({ operation, attempts, records, trail }) =>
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
        operation.erased && callout('queued', withCodeSpans(erasure(operation))),
        operation.output_lost && callout('partial', 'Some of its output could not be written to disk.'),
        h(
          'div.split',
          {},
          operation.record
            ? card('Result', h('pre.json', {}, JSON.stringify(operation.result, null, 2)))
            : log.describe(operation.state === 'queued' ? 'It has not started yet.' : undefined),
          h('div.side', {}, sideCards({ operation, attempts, records }, trail, log)),
        ),
      ),
    ),
  ];
}

/** @param {Operation} operation */
const erasure = ({ kind }) =>
  `\`coyard op erase\` has removed ${kind === 'command.batch' ? 'command lines from this batch' : 'its command line and output'}.`;

/**
 * @param {Attempts} chain
 * @param {AuditEntry[]} trail
 * @param {LogView} log
 */
function sideCards({ operation, attempts, records }, trail, log) {
  const hasBegun = (/** @type {string} */ name) =>
    operation.steps.some((step) => `${step.name}/`.startsWith(`${name}/`));
  const ahead = (operation.kind === 'action.run' && operation.plan?.steps?.filter(({ name }) => !hasBegun(name))) || [];
  const steps = [
    ...operation.steps.map((_, index) => stepRow(operation.steps, index, log)),
    ...ahead.map(({ name }) => h('li', { key: name }, stateIcon('queued', 'not started'), h('div.ahead', {}, name))),
  ];
  const rows = attempts.map((attempt) => attemptRow(attempt, operation));
  return [
    steps.length > 0 && card('Steps', h('ol.list', {}, steps)),
    rows.length > 1 && card('Attempts', h('ol.list', {}, rows)),
    card('Details', details(operation, records[0])),
    card('Audit trail', h('ol.list', {}, trail.map(auditRow))),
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

/**
 * @param {Operation} operation
 * @param {Operation} first Its first record, which has the key that it was asked for under.
 */
function details(operation, first) {
  const { id, request, plan, started_at, record, cpu_time, peak_memory_bytes } = operation;
  const code = (/** @type {string} */ text) => h('code', {}, text);
  const json = (/** @type {string} */ name, /** @type {unknown} */ value) =>
    Object.keys(value ?? {}).length > 0 &&
    h('details', { key: name }, h('summary', {}, name), h('pre.json', {}, JSON.stringify(value, null, 2)));
  const [cwd, task] = [/** @type {Path | undefined} */ (request.cwd), plan?.task_id ?? request.task_id];
  return [
    facts([
      ['ID', code(id)],
      ['Kind', code(operation.kind)],
      ['Asked by', operation.actor],
      ['Task', typeof task === 'string' && h('a', { href: link(`tasks/${task}`) }, shortId(task))],
      ['Key', first.idempotency_key !== first.id && code(first.idempotency_key)],
      ['Directory', cwd && code(shortPath(cwd))],
      ['Gates', operation.gates.join(', ')],
      ['Due', operation.due_at && clockTime(operation.due_at)],
      ['Waited', started_at && !record && elapsed(waitingSince(operation), started_at)],
      ['CPU time', cpu_time && preciseDuration(parseDuration(cpu_time))],
      ['Peak memory', peak_memory_bytes ? size(peak_memory_bytes) : null],
      ['Exit status', operation.exit_code],
    ]),
    json('Request', request),
    json('Plan', plan),
    !record && json('Result', operation.result),
  ];
}
