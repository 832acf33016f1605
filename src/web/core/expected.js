// The versions of what is shown. Each request carries them, and the daemon refuses it if one has changed.

/** @import { Fleet, Operation, Service, Task } from '../types.js' */
/** @typedef {Record<string, unknown>} Expected */

/** @param {Service} service */
export const isActive = ({ state }) => !['stopped', 'exited', 'failed'].includes(state);

export const expected = {
  operation: (/** @type {Operation} */ { id, state }) => ({ operation: { id, state } }),
  newestQueued: (/** @type {Operation} */ { id }) => ({ newest_queued: id }),
  task: (/** @type {Task} */ { id, updated_at }) => ({ task: { id, updated_at } }),
  service: (/** @type {Service} */ service) => ({ service: { name: service.name, is_active: isActive(service) } }),
  fleet: (/** @type {Fleet | null} */ fleet) => ({ fleet: fleet?.state ?? 'stopped' }),
  projectFile: (/** @type {string} */ revision) => ({ project_file: revision }),
};
