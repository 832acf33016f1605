// What is running, what is waiting and why, and what failed, across all projects.

import { h } from '../core/dom.js';
import { plural } from '../core/format.js';
import { link, projectLink } from '../core/links.js';
import { followLatestLines, projectStatuses, servicesOf, shortPath, shared } from '../core/shared.js';
import { stateBadge } from '../parts/icons.js';
import { empty, heading, loaded, projectAnchor, tag } from '../parts/layout.js';
import { gates, pauseButton, queueRows } from '../parts/queues.js';
import { serviceChip } from '../parts/services.js';

/** @import { Page } from '../main.js' */
/** @import { Operation, ProjectStatus, Status } from '../types.js' */

const HOUR = 3600_000;

/** @type {Page} */
export function page(_, signal) {
  followLatestLines(signal);
  return () => [
    heading('Overview', shared.status?.data && totals(shared.status.data)),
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
function isActive(status) {
  const { paused, running, queued_total, recent } = status;
  return (
    paused ||
    running.length + queued_total + servicesOf(status.project).length > 0 ||
    !recent.length ||
    recent.some(endedRecently)
  );
}

/** @param {Status} status */
function totals({ running, queued, projects }) {
  const needsAttention = (/** @type {Operation} */ operation) =>
    operation.state === 'failed' && !operation.retried_by && endedRecently(operation);
  const failed = projects.flatMap(({ recent }) => recent.filter(needsAttention)).length;
  const total = (/** @type {string} */ state, /** @type {number} */ count, word = state) =>
    count > 0 &&
    h('a', { key: state, href: link('history', { state }) }, stateBadge(state, `${count.toLocaleString()} ${word}`));
  const services = shared.services?.data?.items ?? [];
  const down = services.filter(({ state }) => state === 'failed');
  return [
    running + queued === 0 && (services.length ? 'No operation is running' : 'Nothing is running'),
    total('running', running),
    total('queued', queued),
    total('failed', failed, 'failed lately'),
    down.length > 0 &&
      h('a', { href: projectLink(down[0].project) }, stateBadge('failed', `${plural(down.length, 'service')} failed`)),
  ];
}

/**
 * @param {ProjectStatus} status
 * @param {number} recent
 */
function projectCard(status, recent) {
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
    queueRows(status, { queued: 3, recent }),
  );
}
