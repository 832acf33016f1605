// One operation: its log, steps, attempts and audit trail.

import { fetchAttempts, fetchAuditTrail, fetchOperation } from '../core/attempts.js';
import { h } from '../core/dom.js';
import {
  capitalized,
  elapsed,
  clockTime,
  parseDuration,
  plural,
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
  terminalText,
  withCodeSpans,
} from '../parts/layout.js';
import { integrationResults } from '../parts/integration.js';
import { attachHint, operationButtons, waitingFor } from '../parts/operations.js';

/** @import { Attempts } from '../core/attempts.js' */
/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { AuditEntry, JournalEvent, Operation, Path, PlannedStep, Step } from '../types.js' */

/** @type {Record<string, string | undefined>} */
const DOORS = { cli: 'the CLI', browser: 'the browser', http: 'HTTP', mcp: 'MCP' };
/** A batch may have 100,000 commands. */
const [MAX_JSON_LENGTH, MAX_BATCH_LINKS] = [50_000, 200];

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
            ? (batchCard(operation) ?? card('Result', jsonText(operation.result)))
            : log.describe(operation.state === 'queued' ? 'It has not started yet.' : undefined),
          h('div.side', {}, sideCards({ operation, attempts, records }, trail, log)),
        ),
      ),
    ),
  ];
}

/** @param {unknown} value */
function jsonText(value) {
  const text = JSON.stringify(value, null, 2);
  const rest = text.length > MAX_JSON_LENGTH && '\n… coyard op show --json has the rest.';
  return h('pre.json', {}, text.slice(0, MAX_JSON_LENGTH), rest);
}

/**
 * A batch succeeds as soon as its operations are accepted, so the page leads on to them.
 * @param {Operation} operation
 */
function batchCard({ project, request, result }) {
  const ids = /** @type {{ operation_ids?: string[] } | null} */ (result)?.operation_ids;
  if (!ids) return undefined;
  const label = typeof request.label === 'string' ? request.label : undefined;
  const links = ids
    .slice(0, MAX_BATCH_LINKS)
    .map((id) => h('a', { href: operationLink(id) }, h('code', {}, shortId(id))));
  const more =
    ids.length > links.length && h('span.muted', {}, `and ${(ids.length - links.length).toLocaleString()} more`);
  const history = h('a.button', { href: link('history', { project, label }) }, 'History');
  return card(`Accepted ${plural(ids.length, 'operation')}`, h('p.text.inline', {}, links, more), history);
}

/** @param {Operation} operation */
const erasure = ({ kind }) =>
  `\`coyard op erase\` has removed ${kind === 'command.batch' ? 'command lines from this batch' : 'its command line and output'}.`;

/**
 * @param {PlannedStep[]} steps
 * @returns {string[]}
 */
const commandNames = (steps = []) =>
  steps.flatMap((step) => ('actions' in step ? step.actions.flatMap(({ steps }) => commandNames(steps)) : step.name));

/**
 * @param {Attempts} chain
 * @param {AuditEntry[]} trail
 * @param {LogView} log
 */
function sideCards({ operation, attempts, records }, trail, log) {
  const planned = operation.kind === 'action.run' ? commandNames(operation.plan?.steps) : [];
  const ahead = planned.filter((name) => !operation.steps.some((step) => step.name === name));
  const steps = [
    ...operation.steps.map((_, index) => stepRow(operation.steps, index, log)),
    ...ahead.map((name) => h('li', { key: name }, stateIcon('queued', 'not started'), h('div.ahead', {}, name))),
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
  // A step that has ended says where its output ends. Those that ran beside this one ended too late to count.
  const before = steps
    .slice(0, index)
    .filter((it) => it.finished_at && it.finished_at <= (started_at ?? it.finished_at));
  const onclick = () => log.window.showFrom(Math.max(0, ...before.map((it) => it.output_offset)));
  return h(
    'li',
    { key: name },
    stateIcon(state),
    h(
      'div',
      {},
      h('button.plain', { onclick, title: 'Show its output' }, name),
      attempts > 1 && tag(`${attempts} tries`),
      message && h('p.muted', {}, terminalText(message)),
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
    Object.keys(value ?? {}).length > 0 && h('details', { key: name }, h('summary', {}, name), jsonText(value));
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
