// A project's actions and services, with the revision of the file that declares them.

import { ApiError, get } from './api.js';
import { eventsAbout, live } from './live.js';

/** @import { Action, Path, Service, ServicePage } from '../types.js' */
/** @typedef {{ revision: string, actions: Action[], services: Service[], problem?: string }} Declarations */

/** No event tells of an edit to the file, or of a service's CPU and memory. */
const REFRESH_INTERVAL = 2000;

/**
 * Read it before what the file declares, so that it is never newer than what is shown.
 * @param {Path} project
 * @returns {Promise<string>}
 */
export const fetchRevision = async (project) => (await get('/project-file', { project })).revision;

/**
 * @param {Path} project
 * @returns {Promise<Declarations>}
 */
export async function fetchDeclarations(project) {
  /** @type {Declarations} */
  const found = { revision: '', actions: [], services: [] };
  try {
    found.revision = await fetchRevision(project);
    /** @type {ServicePage} */
    const { items, problem } = await get('/services', { project, limit: 1000 });
    [found.services, found.problem] = [items, problem?.message];
    if (!problem) found.actions = (await get('/actions', { project, limit: 1000 })).items;
    if (found.revision !== (await fetchRevision(project))) return await fetchDeclarations(project);
  } catch (error) {
    if (!(error instanceof ApiError && error.code === 'invalid_configuration')) throw error;
    found.problem = error.message;
  }
  return found;
}

/**
 * @param {AbortSignal} signal
 * @param {Path} project
 */
export function watchDeclarations(signal, project) {
  const answer = live(signal, () => fetchDeclarations(project), eventsAbout('service', 'project'));
  const timer = setInterval(() => document.hidden || answer.refresh(), REFRESH_INTERVAL);
  signal.addEventListener('abort', () => clearInterval(timer));
  return answer;
}
