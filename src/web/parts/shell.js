// What surrounds every page: the navigation, the state of the connection, and warnings about the daemon.

import { h } from '../core/dom.js';
import { capitalized, pathText, samePath, shortId } from '../core/format.js';
import { SECTIONS, showShortcuts } from '../core/keys.js';
import { link, operationLink, projectLink } from '../core/links.js';
import { connection } from '../core/stream.js';
import { attentionCount, failuresOf, projectName, projectStatuses, servicesOf, shared } from '../core/shared.js';
import { icon, categoryOf } from './icons.js';
import { callout, withCodeSpans } from './layout.js';
import { notices } from './notices.js';
import { isFailing } from './services.js';

/** @import { Child } from '../core/dom.js' */
/** @import { Route } from '../core/links.js' */
/** @import { ProjectStatus } from '../types.js' */
/** @import { IconName } from './icons.js' */

const brand = () => [h('img', { src: '/icon.svg', alt: '', width: 22, height: 22 }), 'coyard'];

/**
 * @param {Route} route
 * @param {Child} page
 */
export function shell(route, page) {
  const skip = () => document.querySelector('main')?.focus();
  return h(
    'div.shell',
    { 'data-connection': connection.state },
    h(
      'header.sidebar',
      {},
      h('button.button.skip', { onclick: skip }, 'Skip to the page'),
      h('a.brand', { href: link('') }, brand()),
      h(
        'nav.sections',
        { 'aria-label': 'Sections' },
        SECTIONS.map((section) => sectionLink(section, route)),
      ),
      h(
        'nav.projects',
        { 'aria-label': 'Projects' },
        h('p.caption', {}, 'Projects'),
        projectStatuses().map((status) => projectEntry(status, route)),
      ),
      h(
        'div.sidebar-foot',
        {},
        h('span.connection', {}, capitalized(connection.state)),
        h('button.shortcuts', { onclick: showShortcuts }, 'Shortcuts', h('kbd', {}, '?')),
      ),
    ),
    h(
      'main',
      { tabindex: -1 },
      h('div.warnings', { role: 'alert' }, warnings()),
      h('div.page', { key: `${route.page}/${route.id}` }, page),
      notices(),
    ),
  );
}

/** @type {Record<string, (() => [number | undefined, string]) | undefined>} What waits for the user in a section. */
const COUNTS = {
  '': () => [failuresOf().total, 'failed'],
  tasks: () => [attentionCount(), 'to attend to'],
  inbox: () => [shared.inboxes?.data?.items.reduce((sum, inbox) => sum + inbox.unread, 0), 'unread'],
};

/**
 * @param {typeof SECTIONS[number]} section
 * @param {Route} route
 */
function sectionLink({ name, page }, route) {
  const [count, what] = COUNTS[page]?.() ?? [];
  return h(
    'a',
    { href: link(page), 'aria-current': route.page === page && 'page' },
    icon(/** @type {IconName} */ (page || 'overview')),
    h('span.name', {}, name),
    !!count &&
      h('span.counter', { 'data-of': what }, count.toLocaleString(), h('span.visually-hidden', {}, ` ${what}`)),
  );
}

/**
 * @param {ProjectStatus} status
 * @param {Route} route
 */
function projectEntry({ project, paused, running, queued_total }, route) {
  const active = running.length + queued_total;
  const latest = failuresOf(project).total || servicesOf(project).some(isFailing) ? 'failed' : 'idle';
  const state = paused ? 'paused' : running.length ? 'running' : active ? 'queued' : latest;
  const isCurrent = ['project', 'service'].includes(route.page) && samePath(project, route.project ?? '');
  return h(
    'a',
    { key: project, href: projectLink(project), title: pathText(project), 'aria-current': isCurrent && 'page' },
    h('span.dot', { 'data-category': paused ? 'partial' : categoryOf(state), role: 'img', 'aria-label': state }),
    h('span.name', {}, projectName(project)),
    active > 0 && h('span.count', {}, active.toLocaleString()),
  );
}

function warnings() {
  const status = shared.status?.data;
  return [
    connection.state === 'lost' &&
      callout(
        'partial',
        withCodeSpans(
          'The connection to the daemon is lost. Reconnecting… If it has died, `coyard daemon start` brings it back.',
        ),
      ),
    connection.state === 'stopped' &&
      callout('partial', withCodeSpans('The daemon has been stopped. Run `coyard ui` to start it and sign in again.')),
    status?.disk_full &&
      callout('failed', 'The disk that holds coyard’s data is full. New work is refused until there is space.'),
    status?.leftovers.map(({ operation_id, project, pids }) =>
      callout(
        'partial',
        'Processes left by ',
        h('a', { href: operationLink(operation_id) }, shortId(operation_id)),
        ` in ${projectName(project)} are still alive, and still hold its gates: ${pids.join(', ')}`,
      ),
    ),
  ];
}

export function signedOut() {
  return h(
    'main.signed-out',
    {},
    h('p.brand', {}, brand()),
    h('h1', {}, 'Sign in from a terminal'),
    h('p.muted', {}, 'This browser is not signed in, or its sign-in has expired. Run this, and the page carries on:'),
    h('pre', {}, 'coyard ui'),
    h('p.muted', {}, 'Its link works once, within a minute, and signs you in for eight hours.'),
  );
}
