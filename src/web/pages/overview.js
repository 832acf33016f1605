// What is running, what is waiting and why, and what failed, across all projects.

import { h } from '../core/dom.js';
import { clockTime, plural } from '../core/format.js';
import { link, projectLink } from '../core/links.js';
import {
  dismissFailures,
  failuresDismissedAt,
  failuresOf,
  followLatestLines,
  projectStatuses,
  servicesOf,
  shortPath,
  shared,
} from '../core/shared.js';
import { button } from '../parts/controls.js';
import { stateBadge } from '../parts/icons.js';
import { empty, heading, loaded, projectAnchor, tag } from '../parts/layout.js';
import { failuresLink, gates, pauseButton, queueRows } from '../parts/queues.js';
import { isFailing, serviceChip } from '../parts/services.js';

/** @import { Page } from '../main.js' */
/** @import { Operation, ProjectStatus, Status } from '../types.js' */

const HOUR = 3600_000;

/** @type {Page} */
export function page(_, signal) {
  followLatestLines(signal);
  return () => [
    heading('Overview', shared.status?.data && totals(shared.status.data), dismissButton()),
    loaded(shared.status, (status) => {
      // A card keeps its place when its work ends, so that nothing jumps from under the pointer.
      const all = projectStatuses();
      const [active, quiet] = [all.filter(isActive), all.filter((project) => !isActive(project))];
      return [
        gates(status),
        !status.projects.length &&
          empty(
            'Nothing has run yet.',
            'Put `coyard run --` before any command, and it shows here as it runs: `coyard run -- make test`',
          ),
        active.length > 0 &&
          h(
            'div.cards',
            { key: 'active' },
            active.map((project) => projectCard(project, 3)),
          ),
        active.length > 0 && quiet.length > 0 && h('p.caption', {}, 'Quiet for over an hour'),
        h(
          'div.cards',
          { key: 'quiet' },
          quiet.map((project) => projectCard(project, 1)),
        ),
      ];
    }),
  ];
}

/** @param {Operation} operation */
const endedRecently = ({ finished_at }) => Date.now() - Date.parse(finished_at ?? '') < HOUR;

/** @param {ProjectStatus} status */
function isActive({ project, paused, running, queued_total, recent, attention }) {
  const count = running.length + queued_total + attention.length + servicesOf(project).length;
  return paused || count + failuresOf(project).total > 0 || !recent.length || recent.some(endedRecently);
}

/** @param {Status} status */
function totals({ running, queued }) {
  const total = (/** @type {string} */ state, /** @type {number} */ count, href = link('history', { state })) =>
    count > 0 && h('a', { key: state, href }, stateBadge(state, `${count.toLocaleString()} ${state}`));
  const services = shared.services?.data?.items ?? [];
  const failing = services.filter(isFailing);
  const dismissedAt = failuresDismissedAt();
  return [
    running + queued === 0 && (services.length ? 'No operation is running' : 'Nothing is running'),
    total('running', running),
    total('queued', queued),
    total('failed', failuresOf().total, failuresLink()),
    dismissedAt && failuresOf().total > 0 && h('span', {}, `since ${clockTime(dismissedAt)}`),
    failing.length > 0 &&
      h(
        'a',
        { href: projectLink(failing[0].project) },
        stateBadge('failed', `${plural(failing.length, 'service')} failing`),
      ),
  ];
}

function dismissButton() {
  const [latest] = failuresOf().items;
  const hint = 'They stay in the history';
  return latest && button('Dismiss failures', () => dismissFailures(latest), { version: latest.id, hint });
}

/**
 * @param {ProjectStatus} status
 * @param {number} ended How many outcomes to show.
 */
function projectCard(status, ended) {
  const { project, paused } = status;
  const services = servicesOf(project);
  return h(
    'section.card',
    { key: project },
    h(
      'header',
      {},
      h('h2', {}, projectAnchor(project)),
      h('span.path', {}, shortPath(project)),
      h('div.controls', {}, paused && tag('paused'), pauseButton(project, paused)),
    ),
    services.length > 0 && h('div.chips', {}, services.map(serviceChip)),
    queueRows(status, { queued: 3, ended }),
  );
}
