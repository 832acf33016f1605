// Starts the page: signs in, connects, and shows whichever page the address names.

import { drawWith, redraw, render } from './core/dom.js';
import { onShortcut } from './core/keys.js';
import { currentRoute } from './core/links.js';
import { drawPinned, watchPointer } from './core/pinning.js';
import { PAGES, loaderFor } from './core/routes.js';
import { SESSION_KEY, hasToken, signIn } from './core/session.js';
import { dispatch, connect, connection } from './core/stream.js';
import { watchShared, shared } from './core/shared.js';
import { empty, heading } from './parts/layout.js';
import { notify, notifyError } from './parts/notices.js';
import { shell, signedOut } from './parts/shell.js';

/** @import { Child } from './core/dom.js' */
/** @import { Route } from './core/links.js' */

/**
 * Begins loading what a page needs, until `signal` ends it, and returns the function that describes the page.
 * @typedef {(place: Route, signal: AbortSignal) => () => Child} Page
 */

/**
 * @param {Route} route
 * @returns {Promise<Page>}
 */
async function pageFor(route) {
  const load = loaderFor(route);
  if (!load) return () => () => [heading('Not found'), empty('There is no such page.')];
  return load().then(
    (module) => module.page,
    () => () => unloaded,
  );
}

/** A browser never fetches a module again that it once failed to, so the whole document must be loaded anew. */
function unloaded() {
  // Not at once, or a module that cannot be fetched would reload the tab for ever.
  if (connection.state === 'live' && performance.now() > 3000) location.reload();
  return [heading('Not loaded'), empty('This page loads as soon as the daemon can be reached.')];
}

const app = /** @type {HTMLElement} */ (document.getElementById('app'));
let shown = {
  route: currentRoute(),
  describe: /** @type {() => Child} */ (() => null),
  controller: new AbortController(),
};

function draw() {
  const row = document.activeElement?.closest('li');
  drawPinned(() => render(app, connection.state === 'signed-out' ? signedOut() : shell(shown.route, shown.describe())));
  // A button that goes leaves the keyboard in its row.
  if (document.activeElement === document.body)
    /** @type {HTMLElement | null | undefined} */ (row?.querySelector('[data-row]'))?.focus({ preventScroll: true });
  const running = connection.state === 'live' && shared.status?.data?.running;
  const title = `${running ? `(${running}) ` : ''}${app.querySelector('h1')?.textContent ?? '…'} · coyard`;
  if (document.title !== title) document.title = title;
}

/** False if the address has changed again meanwhile. */
async function show() {
  const [address, route] = [location.hash, currentRoute()];
  const page = await pageFor(route);
  if (address !== location.hash) return false;
  shown.controller.abort();
  const controller = new AbortController();
  shown = { route, controller, describe: page(route, controller.signal) };
  draw();
  return true;
}

/** @type {Map<string, number>} How far each address was scrolled when it was left. */
const scrolled = new Map();

/** @param {HashChangeEvent} event */
async function onNavigation({ oldURL, newURL }) {
  if (hasToken()) return location.reload();
  const before = shown.route;
  scrolled.set(oldURL, scrollY);
  if (!(await show())) return;
  // Only a visit that is returned to has a state.
  scrollTo(0, (history.state && scrolled.get(newURL)) || 0);
  history.replaceState('seen', '');
  // A changed filter keeps its focus.
  const isNewPage = before.page !== shown.route.page || before.id !== shown.route.id;
  if (isNewPage) app.querySelector('main')?.focus({ preventScroll: true });
}

if (hasToken()) await signIn().catch(notifyError);
history.replaceState('seen', '');
history.scrollRestoration = 'manual';
drawWith(draw);
watchPointer(redraw, () => notify('That changed just as you pressed it, so nothing was done.', 'partial'));
connect();
watchShared();
show();
// So that they can be shown while the daemon is away.
setTimeout(() => Promise.allSettled([...PAGES.values()].map((load) => load())), 2000);

addEventListener('hashchange', onNavigation);
addEventListener('keydown', onShortcut);
// Another tab has signed in, or dismissed failures.
addEventListener('storage', ({ key }) => (key === SESSION_KEY ? connect() : shared.failures?.refresh()));
// No event tells of an edit to a project file or a worktree.
addEventListener('focus', () => connection.state === 'live' && dispatch());
// Elapsed times move on.
setInterval(() => document.hidden || redraw(), 1000);
