// Services as cards and chips, and what can be done to them.

import { h } from '../core/dom.js';
import { expected, isActive } from '../core/expected.js';
import { elapsed, plural, size } from '../core/format.js';
import { link } from '../core/links.js';
import { mutationButton } from './controls.js';
import { icon, stateBadge, stateIcon } from './icons.js';
import { terminalText } from './layout.js';

/** @import { Path, Service } from '../types.js' */

/** For a service, `running` is success and not progress. */
const iconState = (/** @type {Service} */ { state }) => (state === 'running' ? 'up' : state);

/** @param {Service} service */
export const isFailing = ({ state }) => state === 'failed' || state === 'unhealthy';

/** @param {Service} service */
export const serviceBadge = (service) => stateBadge(iconState(service), service.state);

/** @param {Service} service */
const logLink = ({ project, name }) => link('service', { project, name });

/**
 * It does not wait for the project's queue. Only what starts services depends on the project file.
 * @param {'up' | 'down' | 'restart'} verb
 * @param {Path} project
 * @param {Service[]} services
 * @param {string} revision
 */
export const serviceMutation = (verb, project, services, revision) => ({
  kind: `service.${verb}`,
  project,
  request: { services: services.map(({ name }) => name), now: true },
  expected: [...services.map(expected.service), ...(verb === 'down' ? [] : [expected.projectFile(revision)])],
});

/**
 * @param {Service} service
 * @param {string} revision Of the project file.
 * @param {boolean} [isBare]
 */
export function serviceButtons(service, revision, isBare = false) {
  const { project, name, state } = service;
  const options = isBare ? /** @type {const} */ ({ tone: 'bare', subject: name }) : {};
  const mutation = (/** @type {'up' | 'down' | 'restart'} */ verb) =>
    serviceMutation(verb, project, [service], revision);
  return [
    // One that has ended by itself is listed until it is stopped.
    state !== 'stopped' && mutationButton('Stop', mutation('down'), { icon: 'stop', ...options }),
    isActive(service)
      ? mutationButton('Restart', mutation('restart'), { icon: 'retry', ...options })
      : mutationButton('Start', mutation('up'), { icon: 'play', ...options }),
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
  const { pid, since, restarts, needs, cpu_percent, memory_bytes } = service;
  const all = [
    isActive(service) && since && `for ${elapsed(since)}`,
    typeof cpu_percent === 'number' && `${Math.round(cpu_percent)}% CPU`,
    memory_bytes && size(memory_bytes),
    pid && `pid ${pid}`,
    restarts && plural(restarts, 'restart'),
    needs.length && `needs ${needs.join(', ')}`,
  ];
  return all.filter(Boolean).join(' · ');
}

/** @param {Service} service */
export function serviceWarning({ changed, orphaned }) {
  const text = orphaned
    ? 'Its project’s directory is gone.'
    : changed && 'Its declaration has changed. Restart applies it.';
  return text && h('span.warning', {}, text);
}

/**
 * @param {Service} service
 * @param {string} revision Of the project file.
 */
export function serviceCard(service, revision) {
  const { name, description, message, state } = service;
  return h(
    'li.service',
    { key: name },
    h(
      'div.service-head',
      {},
      h('h3', {}, name),
      serviceBadge(service),
      h('span.controls', {}, serviceButtons(service, revision, true)),
    ),
    description && h('p', {}, description),
    h('p.muted', {}, serviceFacts(service)),
    serviceWarning(service),
    message && state !== 'running' && h('p.muted.reason', {}, terminalText(message)),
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
    service.changed && h('span.tag', { 'data-category': 'partial' }, 'changed'),
  );
}
