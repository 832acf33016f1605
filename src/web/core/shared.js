// The data that all pages share: the status, the projects, the services that are up, failures and messages.

import { get, longPoll, sleep } from './api.js';
import { redraw } from './dom.js';
import { pathText, samePath } from './format.js';
import { eventsAbout, live, query, repeat } from './live.js';
import { session } from './session.js';

/** @import { Failures, Inboxes, Operation, Path, ProjectStatus, ServicePage, Status, TaskProject, TaskProjects } from '../types.js' */
/** @import { Live } from './live.js' */

/**
 * @type {{
 *   status?: Live<Status>,
 *   projects?: Live<{ items: Path[], home: Path | null, worktrees: Path }>,
 *   services?: Live<ServicePage>,
 *   failures?: Live<Failures>,
 *   taskProjects?: Live<TaskProjects>,
 *   inboxes?: Live<Inboxes>,
 * }}
 */
export const shared = {};

export function watchShared() {
  const { signal } = new AbortController();
  const isKnown = (/** @type {Path} */ project) => shared.projects?.data?.items.map(String).includes(String(project));
  shared.status = query(signal, '/status');
  shared.projects = query(signal, '/projects', {}, (event) => !isKnown(event.project));
  shared.services = query(signal, '/services', { limit: 1000 }, eventsAbout('service'));
  shared.inboxes = query(signal, '/inboxes', {}, eventsAbout('message', 'inbox'));
  shared.taskProjects = query(signal, '/task-projects', {}, eventsAbout('task', 'assignment', 'fleet'));
  const fetchFailures = () => get('/failures', { since: failuresDismissedAt() });
  shared.failures = live(signal, fetchFailures, ({ type }) =>
    /^operation\.(failed|erased|(partially_)?succeeded)$/.test(type),
  );
}

const DISMISSED_KEY = 'coyard failures dismissed';

/** Failures that ended by then are no longer pointed out. */
export const failuresDismissedAt = () => localStorage.getItem(DISMISSED_KEY);

/** @param {Operation} latest It, and all that ended before it. */
export function dismissFailures({ finished_at }) {
  localStorage.setItem(DISMISSED_KEY, finished_at ?? '');
  shared.failures?.refresh();
}

/**
 * The failures that are neither mended nor dismissed: how many, and the latest.
 * @param {Path} [project]
 */
export function failuresOf(project) {
  const { projects = [] } = shared.failures?.data ?? {};
  const chosen = projects.filter((it) => !project || samePath(it.project, project));
  const items = chosen.flatMap(({ items }) => items);
  items.sort((one, other) => String(other.finished_at).localeCompare(String(one.finished_at)));
  return { total: chosen.reduce((sum, { total }) => sum + total, 0), items };
}

/**
 * @param {Path | undefined} project Without it, all.
 * @param {(counts: TaskProject) => number | undefined} pick
 */
export function countTasks(project, pick) {
  const chosen = shared.taskProjects?.data?.items.filter((it) => !project || samePath(it.project, project)) ?? [];
  return chosen.reduce((sum, counts) => sum + (pick(counts) ?? 0), 0);
}

/** @param {Path} [project] How many of its tasks need attention. */
export const attentionCount = (project) => countTasks(project, ({ attention }) => attention);

export const activeOperations = () =>
  shared.status?.data?.projects.flatMap(({ running, queued }) => [...running, ...queued]) ?? [];

/** @param {string} id */
export const terminalOf = (id) =>
  shared.status?.data?.projects.flatMap(({ running }) => running).find((it) => it.id === id)?.terminal;

/** @type {{ from?: Path[], home?: string, names: Map<string, { project: Path, name: string }> }} */
let named = { names: new Map() };

/** Each project is shown by its directory's name, with its parent's too if another has the same. */
function names() {
  const [from, { project: home }] = [shared.projects?.data?.items, session()];
  if (named.from === from && named.home === String(home)) return named.names;
  const projects = [...new Map([...(from ?? []), ...(home ? [home] : [])].map((it) => [String(it), it])).values()];
  const plain = projects.map((project) => ending(project, 1));
  const entries = projects.map((project, index) => {
    const isShared = plain.indexOf(plain[index]) !== plain.lastIndexOf(plain[index]);
    return { project, name: isShared ? ending(project, 2) : plain[index] };
  });
  entries.sort((one, other) => one.name.localeCompare(other.name));
  named = { from, home: String(home), names: new Map(entries.map((entry) => [String(entry.project), entry])) };
  return named.names;
}

/**
 * @param {Path} project
 * @param {number} parts
 */
const ending = (project, parts) => pathText(project).split('/').slice(-parts).join('/') || '/';

/** By name, with the one in which `coyard ui` was run. */
export const allProjects = () => [...names().values()].map(({ project }) => project);

/** Without the worktrees of tasks, which share the tasks of their repository. */
export function projectsWithTasks() {
  const worktrees = shared.projects?.data?.worktrees;
  return allProjects().filter((project) => !worktrees || !pathText(project).startsWith(`${pathText(worktrees)}/`));
}

/** @param {Path} project */
export const projectName = (project) => names().get(String(project))?.name ?? ending(project, 1);

/** @param {Path} path */
export function shortPath(path) {
  const [text, home] = [pathText(path), shared.projects?.data?.home];
  return home && text.startsWith(`${pathText(home)}/`) ? `~${text.slice(pathText(home).length)}` : text;
}

/** @param {Path} project Its services that are not stopped. */
export const servicesOf = (project) =>
  shared.services?.data?.items.filter((service) => samePath(service.project, project)) ?? [];

/** The status of every project that is busy, ran something lately or has services, by name. */
export function projectStatuses() {
  // A task's worktree is a project too, even if nothing ever runs in it.
  const hasActivity = (/** @type {ProjectStatus} */ { paused, running, queued_total, recent, attention }) =>
    paused || running.length + queued_total + recent.length + attention.length > 0;
  const statuses = new Map(
    shared.status?.data?.projects.filter(hasActivity).map((status) => [String(status.project), status]),
  );
  const listed = [...(shared.services?.data?.items ?? []), ...(shared.failures?.data?.projects ?? [])];
  const others = [session().project, ...listed.map(({ project }) => project)];
  for (const project of others) {
    if (!project || statuses.has(String(project))) continue;
    statuses.set(String(project), {
      project,
      paused: false,
      running: [],
      queued: [],
      queued_total: 0,
      recent: [],
      attention: [],
    });
  }
  const nameOf = (/** @type {ProjectStatus} */ status) => projectName(status.project);
  return [...statuses.values()].sort((one, other) => nameOf(one).localeCompare(nameOf(other)));
}

/**
 * What each running operation printed last, by its ID.
 * @type {Map<string, string>}
 */
export const latestLines = new Map();

/** @param {AbortSignal} signal */
export function followLatestLines(signal) {
  let after = '';
  repeat(signal, async () => {
    const { items, revision } = await longPoll('/latest-lines', { after }, signal);
    after = revision;
    latestLines.clear();
    for (const { operation_id, line } of items) latestLines.set(operation_id, line);
    redraw();
    await sleep(250);
    return true;
  });
}
