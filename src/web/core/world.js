// What every page shows something of: the status, the projects, the services that are up and the unread messages.

import { getNews, pause } from './api.js';
import { redraw } from './dom.js';
import { pathText, samePath } from './format.js';
import { about, query, repeat } from './live.js';
import { session } from './session.js';

/** @import { Inboxes, Path, ProjectStatus, ServicePage, Status } from '../types.js' */
/** @import { Live } from './live.js' */

/**
 * @type {{
 *   status?: Live<Status>,
 *   projects?: Live<{ items: Path[], home: Path | null, worktrees: Path }>,
 *   services?: Live<ServicePage>,
 *   inboxes?: Live<Inboxes>,
 * }}
 */
export const world = {};

export function watchWorld() {
  const { signal } = new AbortController();
  const isKnown = (/** @type {Path} */ project) => world.projects?.data?.items.map(String).includes(String(project));
  world.status = query(signal, '/status');
  world.projects = query(signal, '/projects', {}, (event) => !isKnown(event.project));
  world.services = query(signal, '/services', { limit: 1000 }, about('service'));
  world.inboxes = query(signal, '/inboxes', {}, about('message', 'inbox'));
}

/** @type {{ from?: Path[], home?: string, names: Map<string, { project: Path, name: string }> }} */
let named = { names: new Map() };

/** Each project goes by its directory's name, with its parent's too if another has the same. */
function names() {
  const [from, { project: home }] = [world.projects?.data?.items, session()];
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
  const worktrees = world.projects?.data?.worktrees;
  return allProjects().filter((project) => !worktrees || !pathText(project).startsWith(`${pathText(worktrees)}/`));
}

/** @param {Path} project */
export const projectName = (project) => names().get(String(project))?.name ?? ending(project, 1);

/** @param {Path} path */
export function shortPath(path) {
  const [text, home] = [pathText(path), world.projects?.data?.home];
  return home && text.startsWith(`${pathText(home)}/`) ? `~${text.slice(pathText(home).length)}` : text;
}

/** @param {Path} project Its services that are not stopped. */
export const servicesOf = (project) =>
  world.services?.data?.items.filter((service) => samePath(service.project, project)) ?? [];

/** The status of every project that is busy, ran something lately or has services, by name. */
export function projectStatuses() {
  // A task's worktree is a project too, even if nothing ever runs in it.
  const hasNews = (/** @type {ProjectStatus} */ { paused, running, queued_total, recent }) =>
    paused || running.length + queued_total + recent.length > 0;
  const statuses = new Map(
    world.status?.data?.projects.filter(hasNews).map((status) => [String(status.project), status]),
  );
  const others = [session().project, ...(world.services?.data?.items ?? []).map((service) => service.project)];
  for (const project of others) {
    if (!project || statuses.has(String(project))) continue;
    statuses.set(String(project), { project, paused: false, running: [], queued: [], queued_total: 0, recent: [] });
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
    const { items, revision } = await getNews('/latest-lines', { after }, signal);
    after = revision;
    latestLines.clear();
    for (const { operation_id, line } of items) latestLines.set(operation_id, line);
    redraw();
    await pause(250);
    return true;
  });
}
