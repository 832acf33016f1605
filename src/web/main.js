// Starts the page: signs in, connects, and shows whichever page the address names.

import { drawWith, redraw, render } from './core/dom.js';
import { onShortcut } from './core/keys.js';
import { here } from './core/links.js';
import { SESSION_KEY, hasToken, signIn } from './core/session.js';
import { announce, connect, connection } from './core/stream.js';
import { watchWorld, world } from './core/world.js';
import { historyPage } from './pages/history.js';
import { inboxPage } from './pages/inbox.js';
import { operationPage } from './pages/operation.js';
import { overviewPage } from './pages/overview.js';
import { projectPage } from './pages/project.js';
import { servicePage } from './pages/service.js';
import { taskPage } from './pages/task.js';
import { boardPage } from './pages/tasks.js';
import { timelinePage } from './pages/timeline.js';
import { empty, heading } from './parts/layout.js';
import { complain } from './parts/notices.js';
import { shell, signedOut } from './parts/shell.js';

/** @import { Child } from './core/dom.js' */
/** @import { Place } from './core/links.js' */

/**
 * Begins loading what a page needs, until `signal` ends it, and returns the function that describes the page.
 * @typedef {(place: Place, signal: AbortSignal) => () => Child} Page
 */

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ['', overviewPage],
  ['timeline', timelinePage],
  ['history', historyPage],
  ['operations/ID', operationPage],
  ['project', projectPage],
  ['service', servicePage],
  ['tasks', boardPage],
  ['tasks/ID', taskPage],
  ['inbox', inboxPage],
]);

/** @type {Page} */
const missingPage = () => () => [heading('Not found'), empty('There is no such page.')];

const app = /** @type {HTMLElement} */ (document.getElementById('app'));
let shown = { place: here(), describe: /** @type {() => Child} */ (() => null), leaving: new AbortController() };

function draw() {
  render(app, connection.state === 'signed-out' ? signedOut() : shell(shown.place, shown.describe()));
  const running = connection.state === 'live' && world.status?.data?.running;
  const title = `${running ? `(${running}) ` : ''}${app.querySelector('h1')?.textContent ?? '…'} · coyard`;
  if (document.title !== title) document.title = title;
}

function show() {
  shown.leaving.abort();
  const [place, leaving] = [here(), new AbortController()];
  const page = PAGES.get(place.page + (place.id && '/ID')) ?? missingPage;
  shown = { place, leaving, describe: page(place, leaving.signal) };
  draw();
}

/** @type {Map<string, number>} How far each address was scrolled when it was left. */
const scrolled = new Map();

/** @param {HashChangeEvent} event */
function onNavigation({ oldURL, newURL }) {
  if (hasToken()) return location.reload();
  const before = shown.place;
  scrolled.set(oldURL, scrollY);
  show();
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

addEventListener('hashchange', onNavigation);
addEventListener('keydown', onShortcut);
// Another tab has signed in.
addEventListener('storage', ({ key }) => key === SESSION_KEY && connect());
// No event tells of an edit to a project file or a worktree.
addEventListener('focus', () => connection.state === 'live' && announce());
// Elapsed times move on.
setInterval(() => document.hidden || redraw(), 1000);
