// One project: its actions, its services and its queue.

import { ApiError } from '../core/api.js';
import { mutate } from '../core/mutations.js';
import { h } from '../core/dom.js';
import { samePath } from '../core/format.js';
import { link } from '../core/links.js';
import { eventsAbout, query } from '../core/live.js';
import { followLatestLines, projectName, shortPath, shared } from '../core/shared.js';
import { button } from '../parts/controls.js';
import { callout, card, empty, heading, loaded, scrollingText, withCodeSpans, tag } from '../parts/layout.js';
import { notifyAccepted } from '../parts/notices.js';
import { clearButton, gates, pauseButton, queueRows } from '../parts/queues.js';
import { control, serviceCard } from '../parts/services.js';

/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { Action, Path, ProjectStatus, Service, ServicePage, Status } from '../types.js' */

/** @type {Page} */
export function page({ project }, signal) {
  if (!project) return () => [heading('Not found'), empty('This address names no project.')];
  /** @type {Live<Status>} */
  const status = query(signal, '/status', { project });
  /** @type {Live<{ items: Action[] }>} */
  const actions = query(
    signal,
    '/actions',
    { project, limit: 1000 },
    (event) => eventsAbout('project')(event) && samePath(event.project, project),
  );
  /** @type {Live<ServicePage>} */
  const services = query(signal, '/services', { project, limit: 1000 }, eventsAbout('service', 'project'));
  followLatestLines(signal);

  return () => {
    const [declared, known] = [actions.error ? [] : actions.data?.items, services.data?.items];
    const problem =
      actions.error instanceof ApiError && actions.error.code === 'invalid_configuration' && actions.error;
    return [
      heading(projectName(project), h('span.path', {}, shortPath(project)), [
        h('a.button', { href: link('tasks', { project }) }, 'Tasks'),
        h('a.button', { href: link('history', { project }) }, 'History'),
      ]),
      problem && callout('failed', scrollingText(withCodeSpans(problem.message))),
      !!declared?.length && actionsCard(project, declared),
      !!known?.length && servicesCard(project, known),
      shared.status?.data && gates(shared.status.data, project),
      loaded(status, ({ projects }) => queueCard(projects[0])),
      declared?.length === 0 &&
        known?.length === 0 &&
        !problem &&
        empty(
          'This project declares no actions or services.',
          'Those in its `coyard.toml` get buttons here. `coyard init` writes one to start from.',
        ),
    ];
  };
}

/**
 * @param {Path} project
 * @param {Action[]} actions
 */
function actionsCard(project, actions) {
  const entry = (/** @type {Action} */ { name, description, summary }) =>
    h(
      'li.action',
      { key: name },
      button(name, () => mutate('action.run', project, { action: name }).then(notifyAccepted), {
        icon: 'play',
        hint: summary,
      }),
      h('span.muted', { title: description ?? summary }, description ?? h('code', {}, summary)),
    );
  return card('Actions', h('ul.actions', {}, actions.map(entry)));
}

/**
 * @param {Path} project
 * @param {Service[]} services
 */
function servicesCard(project, services) {
  return card('Services', h('ul.services', {}, services.map(serviceCard)), [
    button('Start all', control('up', project), { icon: 'play' }),
    services.some(({ state }) => state !== 'stopped') && button('Stop all', control('down', project), { icon: 'stop' }),
  ]);
}

/** @param {ProjectStatus} status */
function queueCard(status) {
  const { project, paused, running, queued, recent } = status;
  const body =
    running.length + queued.length + recent.length
      ? queueRows(status, { queued: Infinity, recent: Infinity })
      : empty('Nothing has run here yet.', 'Try `coyard run -- make test` in this directory.');
  return card('Queue', body, [paused && tag('paused'), pauseButton(project, paused), clearButton(status)]);
}
