// One task and one of its assignments: what was asked, what was done, and what to do with it.

import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { capitalized, shortCommit, shortId } from '../core/format.js';
import { link, operationLink } from '../core/links.js';
import { eventsAbout, live, query } from '../core/live.js';
import { activeOperations, failuresOf, followLatestLines, shortPath } from '../core/shared.js';
import { LogView, outputOf } from '../log/view.js';
import { button, segments } from '../parts/controls.js';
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
import { changedChecksText } from '../parts/integration.js';
import { isForTask, operationsCard } from '../parts/operations.js';
import { Review } from '../parts/review.js';
import { askForMessage, taskButtons } from '../parts/task-dialogs.js';

/** @import { Child } from '../core/dom.js' */
/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { Assignment, TaskDocument, TextPage } from '../types.js' */

const MAX_PAGE_BYTES = 4 << 20;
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
  /** @type {{ key: string, view: Review | { describe: () => Child }, controller: AbortController } | undefined} */
  let work;
  followLatestLines(signal);

  /** The changes or the transcript, whichever tab is shown. */
  function viewOf(/** @type {Assignment} */ assignment) {
    const key = showsTranscript ? assignment.operation_id : assignment.id;
    if (work?.key !== key) {
      work?.controller.abort();
      const controller = new AbortController();
      const until = AbortSignal.any([signal, controller.signal]);
      work = {
        key,
        controller,
        view: showsTranscript ? transcript(assignment, until) : new Review(assignment.id, until),
      };
    }
    return work.view;
  }

  function tabs() {
    const tab = (/** @type {string} */ text, /** @type {string | undefined} */ tab) => ({
      text,
      href: link(`tasks/${id}`, { assignment: params.assignment, tab }),
      isCurrent: params.tab === tab,
    });
    return segments('Work', [tab('Changes', undefined), tab('Transcript', 'transcript')]);
  }

  return () => [
    !answer.data && heading('Task'),
    loaded(answer, (task) => {
      const find = (/** @type {string | null | undefined} */ id) =>
        task.assignments.find((assignment) => assignment.id === id);
      const current = find(task.assignment_id);
      const shown = find(params.assignment) ?? current ?? task.assignments.at(-1);
      const view = shown && viewOf(shown);
      const review = view instanceof Review ? view : undefined;
      const summary = [
        task.attention ? stateBadge('attention', `${task.state}, needs attention`) : stateBadge(task.state),
        projectAnchor(task.project),
        task.owner && tag(`@${task.owner}`),
        since(task.updated_at),
      ];
      // The buttons act on the current attempt, so they are not offered beside another's work.
      const controls =
        current && shown !== current
          ? h('a.button', { href: link(`tasks/${id}`) }, 'Show the current attempt')
          : taskButtons(task, current, review);
      return [
        heading(task.title, summary, controls),
        review?.warning(shown?.submission?.commit),
        warnings(task, shown),
        activity(task),
        h(
          'div.split',
          {},
          h('div.stack', {}, texts(task, shown), view ? [tabs(), view.describe()] : unclaimed(task)),
          h('div.side', {}, sideCards(task, shown)),
        ),
      ];
    }),
  ];
}

/**
 * @param {TaskDocument} task
 * @param {Assignment} [assignment]
 */
function warnings({ attention, state }, assignment) {
  const { feedback, submission } = assignment ?? {};
  const failure = state === 'submitted' && !feedback && submission?.failure;
  const changedChecks = state === 'submitted' && attention?.code !== 'checks_changed' && submission?.changed_checks;
  const warning = (
    /** @type {'failed' | 'partial'} */ category,
    /** @type {string} */ title,
    /** @type {string} */ text,
  ) => callout(category, h('strong', {}, title), scrollingText(text));
  return [
    attention && warning('failed', capitalized(attention.code), attention.message),
    failure && warning('failed', 'Not integrated', `${failure.message} (${failure.operation_id})`),
    feedback && warning('partial', 'Sent back', feedback),
    changedChecks && callout('partial', changedChecksText(changedChecks)),
  ];
}

/**
 * What is queued or running for the task, whoever asked for it, and what failed while it is unfinished.
 * @param {TaskDocument} task
 */
function activity({ id, project, state }) {
  const failed = ['closed', 'cancelled'].includes(state) ? [] : failuresOf(project).items;
  // The submission itself says why its integration failed.
  const shown = [...activeOperations(), ...failed.filter(({ kind }) => kind !== 'task.integrate')];
  return operationsCard(shown.filter((operation) => isForTask(operation, id)));
}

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
  const describe = () => [
    !!runs.data?.earlier.length && h('p.muted.inline', {}, 'Earlier transcripts:', runs.data.earlier.map(run)),
    log.describe(undefined, 'There is none. Only an agent that coyard spawn started leaves a transcript.'),
  ];
  return { describe };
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
        ['Name', task.name],
        ['Priority', task.priority || null],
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
          ['Submitted', code(shortCommit(shown.submission?.commit))],
          [
            'Integrated',
            shown.integration && [
              code(shortCommit(shown.integration.candidate_commit)),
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
