// Starts the page: signs in, connects, and shows whichever page the address names.

import { drawWith, redraw, render } from './core/dom.js';
import { onShortcut } from './core/keys.js';
import { here } from './core/links.js';
import { SESSION_KEY, hasToken, signIn } from './core/session.js';
import { announce, connect, connection } from './core/stream.js';
import { watchWorld, world } from './core/world.js';
import { empty, heading } from './parts/layout.js';
import { complain } from './parts/notices.js';
import { shell, signedOut } from './parts/shell.js';

/** @import { Child } from './core/dom.js' */
/** @import { Place } from './core/links.js' */

/**
 * Begins loading what a page needs, until `signal` ends it, and returns the function that describes the page.
 * @typedef {(place: Place, signal: AbortSignal) => () => Child} Page
 */

/**
 * Only the page that is asked for delays the start.
 * @type {Map<string, () => Promise<{ page: Page }>>}
 */
const PAGES = new Map([
  ['', () => import('./pages/overview.js')],
  ['timeline', () => import('./pages/timeline.js')],
  ['history', () => import('./pages/history.js')],
  ['operations/ID', () => import('./pages/operation.js')],
  ['project', () => import('./pages/project.js')],
  ['service', () => import('./pages/service.js')],
  ['tasks', () => import('./pages/tasks.js')],
  ['tasks/ID', () => import('./pages/task.js')],
  ['inbox', () => import('./pages/inbox.js')],
]);

/**
 * @param {Place} place
 * @returns {Promise<Page>}
 */
async function pageFor({ page, id }) {
  const load = PAGES.get(page + (id && '/ID'));
  if (!load) return () => () => [heading('Not found'), empty('There is no such page.')];
  return load().then(
    (module) => module.page,
    () => () => unloaded,
  );
}

/** A browser never fetches a module again that it once failed to, so the whole document must be loaded anew. */
function unloaded() {
  // Not at once, or a module that cannot be had would keep the tab spinning.
  if (connection.state === 'live' && performance.now() > 3000) location.reload();
  return [heading('Not loaded'), empty('This page loads as soon as the daemon can be reached.')];
}

const app = /** @type {HTMLElement} */ (document.getElementById('app'));
let shown = { place: here(), describe: /** @type {() => Child} */ (() => null), leaving: new AbortController() };

function draw() {
  const row = document.activeElement?.closest('li');
  render(app, connection.state === 'signed-out' ? signedOut() : shell(shown.place, shown.describe()));
  // A button that goes leaves the keyboard in its row.
  if (document.activeElement === document.body)
    /** @type {HTMLElement | null | undefined} */ (row?.querySelector('[data-row]'))?.focus({ preventScroll: true });
  const running = connection.state === 'live' && world.status?.data?.running;
  const title = `${running ? `(${running}) ` : ''}${app.querySelector('h1')?.textContent ?? '…'} · coyard`;
  if (document.title !== title) document.title = title;
}

/** False if the address has changed again meanwhile. */
async function show() {
  const [address, place] = [location.hash, here()];
  const page = await pageFor(place);
  if (address !== location.hash) return false;
  shown.leaving.abort();
  const leaving = new AbortController();
  shown = { place, leaving, describe: page(place, leaving.signal) };
  draw();
  return true;
}

/** @type {Map<string, number>} How far each address was scrolled when it was left. */
const scrolled = new Map();

/** @param {HashChangeEvent} event */
async function onNavigation({ oldURL, newURL }) {
  if (hasToken()) return location.reload();
  const before = shown.place;
  scrolled.set(oldURL, scrollY);
  if (!(await show())) return;
  // Only a visit that is returned to has a state.
  scrollTo(0, (history.state && scrolled.get(newURL)) || 0);
  history.replaceState('seen', '');
  // A changed filter keeps its focus.
  const isNewPage = before.page !== shown.place.page || before.id !== shown.place.id;
  if (isNewPage) app.querySelector('main')?.focus({ preventScroll: true });
}

if (hasToken()) await signIn().catch(complain);
history.replaceState('seen', '');
history.scrollRestoration = 'manual';
drawWith(draw);
connect();
watchWorld();
show();
// So that they can be shown while the daemon is away.
setTimeout(() => Promise.allSettled([...PAGES.values()].map((load) => load())), 2000);

addEventListener('hashchange', onNavigation);
addEventListener('keydown', onShortcut);
// Another tab has signed in.
addEventListener('storage', ({ key }) => key === SESSION_KEY && connect());
// No event tells of an edit to a project file or a worktree.
addEventListener('focus', () => connection.state === 'live' && announce());
// Elapsed times move on.
setInterval(() => document.hidden || redraw(), 1000);
