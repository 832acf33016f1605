// Services as cards and chips, and what can be done to them.

import { mutate } from '../core/mutations.js';
import { h } from '../core/dom.js';
import { plural, elapsed } from '../core/format.js';
import { link } from '../core/links.js';
import { button } from './controls.js';
import { icon, stateBadge, stateIcon } from './icons.js';
import { notifyAccepted } from './notices.js';

/** @import { Path, Service } from '../types.js' */

/** @param {Service} service */
const isActive = ({ state }) => !['stopped', 'exited', 'failed'].includes(state);

/** For a service, `running` is success and not progress. */
const iconState = (/** @type {Service} */ { state }) => (state === 'running' ? 'up' : state);

/** @param {Service} service */
export const serviceBadge = (service) => stateBadge(iconState(service), service.state);

/** @param {Service} service */
const logLink = ({ project, name }) => link('service', { project, name });

/**
 * @param {'up' | 'down' | 'restart'} verb
 * @param {Path} project
 * @param {string[]} services None for all.
 */
export const control =
  (verb, project, ...services) =>
  () =>
    mutate(`service.${verb}`, project, { services }).then(notifyAccepted);

/**
 * @param {Service} service
 * @param {boolean} [isBare]
 */
export function serviceButtons(service, isBare = false) {
  const { project, name, state } = service;
  const options = isBare ? /** @type {const} */ ({ tone: 'bare', subject: name }) : {};
  return [
    isActive(service)
      ? button('Restart', control('restart', project, name), { icon: 'retry', ...options })
      : button('Start', control('up', project, name), { icon: 'play', ...options }),
    // One that has ended by itself is listed until it is stopped.
    state !== 'stopped' && button('Stop', control('down', project, name), { icon: 'stop', ...options }),
  ];
}

/** @param {Service} service */
export function serviceAddress(service) {
  const { link: href, port } = service;
  // It comes from a project file, so it might be a script.
  if (!href || !/^https?:\/\//i.test(href) || !isActive(service)) return port !== null && h('span', {}, `port ${port}`);
  const text = href.replace(/^https?:\/\/|\/$/gi, '');
  return h('a.external', { href, target: '_blank', rel: 'noreferrer' }, text, icon('external'));
}

/** @param {Service} service */
export function serviceFacts(service) {
  const { pid, since, restarts, needs } = service;
  const all = [
    isActive(service) && since && `for ${elapsed(since)}`,
    pid && `pid ${pid}`,
    restarts && plural(restarts, 'restart'),
    needs.length && `needs ${needs.join(', ')}`,
  ];
  return all.filter(Boolean).join(' · ');
}

/** @param {Service} service */
export function serviceCard(service) {
  const { name, description, message, state } = service;
  return h(
    'li.service',
    { key: name },
    h(
      'div.service-head',
      {},
      h('h3', {}, name),
      serviceBadge(service),
      h('span.controls', {}, serviceButtons(service, true)),
    ),
    description && h('p', {}, description),
    h('p.muted', {}, serviceFacts(service)),
    message && state !== 'running' && h('p.muted', {}, message),
    h(
      'p.service-links',
      {},
      h('a', { href: logLink(service), 'aria-label': `Log of ${name}`, 'data-row': true }, 'Log'),
      serviceAddress(service),
    ),
  );
}

/** @param {Service} service */
export function serviceChip(service) {
  return h(
    'a.chip',
    { key: service.name, href: logLink(service) },
    stateIcon(iconState(service), service.state),
    service.name,
    service.port !== null && h('span.muted', {}, `:${service.port}`),
  );
}
