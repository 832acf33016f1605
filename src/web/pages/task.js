// One task and one of its assignments: what was asked, what was done, and what to do with it.

import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { shortId } from '../core/format.js';
import { link, operationLink } from '../core/links.js';
import { eventsAbout, live, query } from '../core/live.js';
import { followLatestLines, shortPath, shared } from '../core/shared.js';
import { LogView, outputOf } from '../log/view.js';
import { button, segments } from '../parts/controls.js';
import { diffElement } from '../parts/diff.js';
import { stateBadge, stateIcon } from '../parts/icons.js';
import {
  callout,
  card,
  empty,
  facts,
  heading,
  loaded,
  scrollingText,
  projectAnchor,
  since,
  tag,
} from '../parts/layout.js';
import { operationRow } from '../parts/operations.js';
import { askForMessage, taskButtons } from '../parts/task-dialogs.js';

/** @import { Child } from '../core/dom.js' */
/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { Assignment, Diff, Operation, Receipt, TaskDocument, TextPage } from '../types.js' */

const MAX_PAGE_BYTES = 4 << 20;
const MAX_DIFF_BYTES = 1 << 20;
const isAboutTasks = eventsAbout('task', 'assignment');

/**
 * @param {string} id
 * @returns {Promise<TaskDocument>}
 */
async function fetchTask(id) {
  /** @type {TextPage} */
  let page = await get(`/tasks/${id}`, { limit: MAX_PAGE_BYTES });
  let text = page.text;
  while (!page.eof) {
    page = await get(`/tasks/${id}`, { limit: MAX_PAGE_BYTES, offset: page.next_offset, revision: page.revision });
    text += page.text;
  }
  return JSON.parse(text);
}

/** @type {Page} */
export function page({ id, params }, signal) {
  const answer = live(signal, () => fetchTask(id), isAboutTasks);
  const showsTranscript = params.tab === 'transcript';
  /** @type {{ key: string, describe: () => Child, controller: AbortController } | undefined} */
  let work;
  /** @type {Live<{ operation: Operation }> | undefined} The last thing asked for here that takes time. */
  let pending;
  followLatestLines(signal);

  function onAccepted(/** @type {Receipt} */ { operation }) {
    if (!operation.record) pending = query(signal, `/operations/${operation.id}`);
  }

  function workOf(/** @type {Assignment} */ assignment) {
    const key = showsTranscript ? assignment.operation_id : assignment.id;
    if (work?.key !== key) {
      work?.controller.abort();
      const controller = new AbortController();
      work = {
        key,
        controller,
        describe: (showsTranscript ? transcript : changes)(assignment, AbortSignal.any([signal, controller.signal])),
      };
    }
    const tab = (/** @type {string} */ text, /** @type {string | undefined} */ tab) => ({
      text,
      href: link(`tasks/${id}`, { assignment: params.assignment, tab }),
      isCurrent: params.tab === tab,
    });
    return [segments('Work', [tab('Changes', undefined), tab('Transcript', 'transcript')]), work.describe()];
  }

  return () => [
    !answer.data && heading('Task'),
    loaded(answer, (task) => {
      const find = (/** @type {string | null | undefined} */ id) =>
        task.assignments.find((assignment) => assignment.id === id);
      const current = find(task.assignment_id);
      const shown = find(params.assignment) ?? current ?? task.assignments.at(-1);
      const summary = [
        stateBadge(task.state),
        projectAnchor(task.project),
        task.owner && tag(`@${task.owner}`),
        since(task.updated_at),
      ];
      // The buttons act on the current attempt, so they are not offered beside another's work.
      const controls =
        current && shown !== current
          ? h('a.button', { href: link(`tasks/${id}`) }, 'Show the current attempt')
          : taskButtons(task, current, () => fetchTask(id), onAccepted);
      return [
        heading(task.title, summary, controls),
        activity(task, pending?.data?.operation),
        shown?.feedback && callout('partial', h('strong', {}, 'Sent back'), scrollingText(withLinks(shown.feedback))),
        h(
          'div.split',
          {},
          h('div.stack', {}, texts(task, shown), shown ? workOf(shown) : unclaimed(task)),
          h('div.side', {}, sideCards(task, shown)),
        ),
      ];
    }),
  ];
}

/**
 * What is queued or running for the task, whoever asked for it.
 * @param {TaskDocument} task
 * @param {Operation} [asked] Shown after it has ended too.
 */
function activity(task, asked) {
  const active = shared.status?.data?.projects.flatMap(({ running, queued }) => [...running, ...queued]) ?? [];
  const others = active.filter(({ id, plan }) => plan?.task_id === task.id && id !== asked?.id);
  const rows = [...(asked ? [asked] : []), ...others].map((operation) => operationRow(operation));
  return rows.length > 0 && h('div.card', {}, h('ul.rows', {}, rows));
}

/** @param {string} text */
const withLinks = (text) =>
  text
    .split(/\b(co-\w{26})\b/)
    .map((part, index) => (index % 2 ? h('a', { href: operationLink(part) }, shortId(part)) : part));

/** @param {TaskDocument} task */
function unclaimed({ id, state, after }) {
  if (state !== 'open') return empty('No one claimed it.');
  if (after.some((earlier) => earlier.state !== 'closed'))
    return empty('It is not ready.', 'It can be claimed once the tasks that it comes after are closed.');
  return empty('No one has claimed it.', `An agent can, or give it one: \`coyard spawn claude --task ${shortId(id)}\``);
}

/**
 * @param {Assignment} assignment
 * @param {AbortSignal} signal
 */
function transcript({ id, operation_id }, signal) {
  const log = new LogView(outputOf(operation_id), signal);
  /** @type {Live<{ earlier: string[] }>} */
  const runs = query(signal, `/assignments/${id}/transcript`, {}, () => false);
  const run = (/** @type {string} */ id) => h('a.command', { href: operationLink(id) }, shortId(id));
  return () => [
    !!runs.data?.earlier.length && h('p.muted.inline', {}, 'Earlier transcripts:', runs.data.earlier.map(run)),
    log.describe(undefined, 'There is none. Only an agent that coyard spawn started leaves a transcript.'),
  ];
}

/**
 * @param {Assignment} assignment
 * @param {AbortSignal} signal
 */
function changes({ id }, signal) {
  /** @type {Live<Diff & { element: Element }>} */
  const diff = live(
    signal,
    async () => {
      /** @type {Diff} */
      const page = await get(`/tasks/${id}/diff`, { limit: MAX_DIFF_BYTES });
      return { ...page, element: diff.data?.revision === page.revision ? diff.data.element : diffElement(page.text) };
    },
    (event) => /^(task|assignment)\./.test(event.type),
  );
  return () =>
    loaded(diff, ({ text, element, eof, truncated, to_commit }) => [
      !to_commit &&
        h(
          'p.muted.inline',
          {},
          'This is work in progress, with what is not committed yet.',
          button('Refresh', diff.refresh, { icon: 'retry' }),
        ),
      (!eof || truncated) &&
        callout(
          'partial',
          'Only the first MiB of the patch is shown. ',
          h('code', {}, 'coyard task diff'),
          ' prints more.',
        ),
      text ? element : empty('Nothing has changed.'),
    ]);
}

/**
 * @param {TaskDocument} task
 * @param {Assignment} [assignment]
 */
function texts({ description, closure }, assignment) {
  const text = (/** @type {string} */ title, /** @type {string | null | undefined} */ body) =>
    body && card(title, h('p.text', {}, body));
  return [
    text('Description', description),
    text(`Submitted by ${assignment?.owner}`, assignment?.submission?.summary),
    closure && text(`Ended by ${closure.by}`, [closure.summary, closure.override_reason].filter(Boolean).join('\n\n')),
  ];
}

/**
 * @param {TaskDocument} task
 * @param {Assignment} [shown]
 */
function sideCards(task, shown) {
  const code = (/** @type {string | null | undefined} */ text) => text && h('code', {}, text);
  const entry = (
    /** @type {string} */ state,
    /** @type {string} */ href,
    /** @type {string} */ text,
    /** @type {Child} */ note,
  ) => h('li', { key: href }, stateIcon(state), h('div', {}, h('a', { href }, text)), h('span.muted', {}, note));
  const canMessage = shown && shown.id === task.assignment_id && shown.owner !== 'operator';
  return [
    card(
      'Details',
      facts([
        ['ID', code(task.id)],
        ['Created', [since(task.created_at), ` by ${task.created_by}`]],
        ['Base', code(task.base)],
      ]),
    ),
    shown &&
      card(
        'Assignment',
        facts([
          ['ID', code(shown.id)],
          ['State', shown.state],
          ['Owner', shown.owner],
          ['Branch', code(shown.branch)],
          ['Worktree', shown.worktree_removed ? 'removed' : shown.worktree && code(shortPath(shown.worktree))],
          ['Submitted', code(shown.submission?.commit?.slice(0, 12))],
          [
            'Integrated',
            shown.integration && [
              code(shown.integration.candidate_commit?.slice(0, 12)),
              ` by ${shown.integration.strategy}`,
            ],
          ],
        ]),
        canMessage && button('Message', () => askForMessage(task.project, shown.owner), { subject: shown.owner }),
      ),
    task.after.length > 0 &&
      card(
        'Comes after',
        h(
          'ul.list',
          {},
          task.after.map(({ id, title, state }) => entry(state, link(`tasks/${id}`), title, null)),
        ),
      ),
    task.assignments.length > 1 &&
      card(
        'Attempts',
        h(
          'ol.list',
          {},
          task.assignments.map(({ id, state, owner, created_at }) =>
            entry(
              state,
              link(`tasks/${task.id}`, { assignment: id }),
              owner,
              id === shown?.id ? 'this one' : since(created_at),
            ),
          ),
        ),
      ),
  ];
}
