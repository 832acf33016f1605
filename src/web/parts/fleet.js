// A project's fleet: its workers, and starting and stopping it.

import { get } from '../core/api.js';
import { fetchDeclarations } from '../core/declarations.js';
import { h } from '../core/dom.js';
import { expected } from '../core/expected.js';
import { elapsed, plural } from '../core/format.js';
import { link, operationLink } from '../core/links.js';
import { mutate } from '../core/mutations.js';
import { activeOperations, projectName } from '../core/shared.js';
import { button, mutationButton } from './controls.js';
import { checkbox, field, showForm } from './dialog.js';
import { stateBadge, stateIcon } from './icons.js';
import { callout, projectAnchor, scrollingText, tag } from './layout.js';
import { isForTask, latestLine } from './operations.js';

/** @import { FleetStatus, Path, TaskProjects, Worker } from '../types.js' */

/**
 * @param {Path} project
 * @returns {Promise<FleetStatus>}
 */
const fetchFleet = async (project) => ({ project, ...(await get('/fleet', { project })) });

/**
 * The fleet of a project or, without one, those that are not stopped or have tasks ready.
 * @param {Path | undefined} project
 * @param {FleetStatus[]} shown These stay, so that one that stops is seen to.
 */
export async function fetchFleets(project, shown = []) {
  if (project) return [await fetchFleet(project)];
  /** @type {TaskProjects} */
  const { items } = await get('/task-projects');
  const wanted = [...shown, ...items.filter((it) => it.has_fleet || it.ready)].map((it) => it.project);
  return Promise.all([...new Map(wanted.map((path) => [String(path), path])).values()].map(fetchFleet));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {number} value
 */
const count = (label, name, value) => field(label, 'input', { name, value, type: 'number', min: 1, required: true });

/** @param {Path} project */
async function askToStart(project) {
  const { revision, problem } = await fetchDeclarations(project);
  if (problem) throw new Error(problem);
  const { fleet, providers } = await fetchFleet(project);
  if (!providers.length) throw new Error('no provider is installed or declared: add one to `coyard.toml`');
  const options = providers.map((name) => h('option', { value: name, selected: name === fleet?.provider }, name));
  const body = [
    h(
      'p.muted',
      {},
      'It keeps agents working on the tasks that are ready, each in its own worktree, until it is stopped.',
    ),
    field('Provider', 'select', { name: 'provider' }, options),
    count('Agents at once', 'agents', fleet?.agents ?? 3),
    count('Attempts at each task', 'attempts', fleet?.attempts ?? 3),
    checkbox('Integrate submissions without my review', { name: 'integrate', checked: !!fleet?.integrate }),
    checkbox('Push what is integrated that way', { name: 'push', checked: !!fleet?.push }),
  ];
  showForm(`Start a fleet in ${projectName(project)}`, body, 'Start fleet', (answers) => {
    const request = {
      provider: answers.provider,
      agents: Number(answers.agents),
      attempts: Number(answers.attempts),
      timeout: fleet?.timeout,
      integrate: !!answers.integrate,
      push: !!answers.integrate && !!answers.push,
    };
    return mutate('fleet.start', project, request, [expected.fleet(fleet), expected.projectFile(revision)]);
  });
}

/** @param {FleetStatus} status */
function fleetButtons({ project, fleet }) {
  const state = fleet?.state ?? 'stopped';
  const stop = (/** @type {boolean} */ now) => ({
    kind: 'fleet.stop',
    project,
    request: { now },
    expected: [expected.fleet(fleet)],
  });
  return [
    ['stopped', 'paused'].includes(state) &&
      button(state === 'paused' ? 'Resume fleet' : 'Start fleet', () => askToStart(project), { icon: 'play' }),
    ['running', 'paused'].includes(state) &&
      mutationButton('Stop fleet', stop(false), { icon: 'stop', hint: 'Start no more agents, and let these finish' }),
    state === 'stopping' &&
      mutationButton('Stop its agents', stop(true), { tone: 'danger', hint: 'Cancel those that are still working' }),
  ];
}

/** @param {Worker} worker */
function workerRow({ task, agent, operation_id, attempt, started_at }) {
  // After a restart of the daemon, its spawn goes on under another ID.
  const spawn = activeOperations().find((it) => it.kind === 'agent.spawn' && isForTask(it, task.id));
  return h(
    'li.row',
    { key: operation_id, 'data-state': 'running' },
    stateIcon('running'),
    h(
      'div.row-text',
      {},
      h(
        'p.row-title',
        {},
        h('a.row-link', { href: link(`tasks/${task.id}`), 'data-row': true }, task.title),
        h('a.tag', { href: operationLink(operation_id) }, `@${agent}`),
        attempt > 1 && tag(`attempt ${attempt}`),
      ),
      h('p.detail', {}, latestLine(spawn?.id ?? operation_id)),
    ),
    h('span.row-time', {}, started_at && elapsed(started_at)),
  );
}

/** @param {FleetStatus} status */
export function fleetCard(status) {
  const { project, fleet, workers, counts } = status;
  const settings = fleet &&
    fleet.state !== 'stopped' && [
      `${fleet.provider}, ${plural(fleet.agents, 'agent')}`,
      fleet.integrate && (fleet.push ? 'integrates and pushes' : 'integrates'),
      `${counts.landed} landed`,
    ];
  const facts = [...(settings || []), `${counts.ready} ready`].filter(Boolean).join(' · ');
  return h(
    'section.card.fleet',
    { key: project },
    h(
      'header',
      {},
      h('h2', {}, 'Fleet of ', projectAnchor(project)),
      stateBadge(fleet?.state ?? 'stopped'),
      h('span.path', {}, facts),
      h('div.controls', {}, fleetButtons(status)),
    ),
    fleet?.state !== 'stopped' && fleet?.pause && callout('failed', scrollingText(fleet.pause.message)),
    h('ul.rows', {}, workers.map(workerRow)),
  );
}
