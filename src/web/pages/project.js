// One project: its actions, its services and its queue.

import { watchDeclarations } from '../core/declarations.js';
import { h } from '../core/dom.js';
import { expected } from '../core/expected.js';
import { link } from '../core/links.js';
import { query } from '../core/live.js';
import { followLatestLines, projectName, shared, shortPath } from '../core/shared.js';
import { mutationButton } from '../parts/controls.js';
import { callout, card, empty, heading, loaded, scrollingText, tag } from '../parts/layout.js';
import { clearButton, gates, pauseButton, queueRows } from '../parts/queues.js';
import { serviceCard, serviceMutation } from '../parts/services.js';

/** @import { Declarations } from '../core/declarations.js' */
/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { Action, Path, ProjectStatus, Status } from '../types.js' */

/** @type {Page} */
export function page({ project }, signal) {
  if (!project) return () => [heading('Not found'), empty('This address names no project.')];
  /** @type {Live<Status>} */
  const status = query(signal, '/status', { project });
  const declarations = watchDeclarations(signal, project);
  followLatestLines(signal);

  return () => [
    heading(projectName(project), h('span.path', {}, shortPath(project)), [
      h('a.button', { href: link('tasks', { project }) }, 'Tasks'),
      h('a.button', { href: link('history', { project }) }, 'History'),
    ]),
    // The queue waits for what goes above it, so that it is not pushed down.
    loaded(declarations, (declared) => [
      declared.problem && callout('failed', scrollingText(declared.problem)),
      declared.actions.length > 0 && actionsCard(project, declared),
      declared.services.length > 0 && servicesCard(project, declared),
      shared.status?.data && gates(shared.status.data, project),
      loaded(status, ({ projects }) => queueCard(projects[0])),
      !(declared.problem || declared.actions.length || declared.services.length) &&
        empty(
          'This project declares no actions or services.',
          'Those in its `coyard.toml` get buttons here. `coyard init` writes one to start from.',
        ),
    ]),
  ];
}

/**
 * @param {Path} project
 * @param {Declarations} declared
 */
function actionsCard(project, { actions, revision }) {
  function entry(/** @type {Action} */ { name, description, summary }) {
    const run = { kind: 'action.run', project, request: { action: name }, expected: [expected.projectFile(revision)] };
    return h(
      'li.action',
      { key: name },
      mutationButton(name, run, { icon: 'play' }),
      h('div', {}, description && h('p', { title: description }, description), h('code', { title: summary }, summary)),
    );
  }
  return card('Actions', h('ul.actions', {}, actions.map(entry)));
}

/**
 * @param {Path} project
 * @param {Declarations} declared
 */
function servicesCard(project, { services, revision }) {
  const started = services.filter(({ state }) => state !== 'stopped');
  const stopAll = serviceMutation('down', project, started, revision);
  const cards = services.map((service) => serviceCard(service, revision));
  return card('Services', h('ul.services', {}, cards), [
    started.length > 0 && mutationButton('Stop all', stopAll, { icon: 'stop', effect: project }),
    mutationButton('Start all', serviceMutation('up', project, [], revision), { icon: 'play' }),
  ]);
}

/** @param {ProjectStatus} status */
function queueCard(status) {
  const { project, paused, running, queued, recent } = status;
  const body =
    running.length + queued.length + recent.length
      ? queueRows(status, { queued: Infinity, ended: Infinity })
      : empty('Nothing has run here yet.', 'Try `coyard run -- make test` in this directory.');
  return card('Queue', body, [paused && tag('paused'), clearButton(status), pauseButton(project, paused)]);
}
