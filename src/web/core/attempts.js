// An operation with its other attempts. The records of work that went on through restarts of the daemon make one attempt.

import { get } from './api.js';

/** @import { AuditEntry, Operation } from '../types.js' */

/**
 * @typedef {object} Attempts
 * @property {Operation} operation The latest record of the attempt that was asked for.
 * @property {Operation[]} attempts The latest record of each, oldest first.
 * @property {Operation[]} records All of that attempt's records, oldest first.
 */

/** On either side of the one asked for. */
const MAX_ATTEMPTS = 10;

/**
 * @param {string} id
 * @returns {Promise<Operation>}
 */
const fetchRecord = async (id) => (await get(`/operations/${id}`)).operation;

/**
 * Any `wait` follows an operation to its latest record.
 * @param {string} id
 * @returns {Promise<Operation>}
 */
export const fetchOperation = async (id) => (await get(`/operations/${id}`, { wait: 0 })).operation;

/**
 * @param {string} id
 * @returns {Promise<Attempts>}
 */
export async function fetchAttempts(id) {
  const operation = await fetchOperation(id);
  const [earlier, later, records] = [/** @type {Operation[]} */ ([]), /** @type {Operation[]} */ ([]), [operation]];
  for (let record = operation; record.retry_of && earlier.length < MAX_ATTEMPTS;) {
    record = await fetchRecord(record.retry_of);
    if (!record.continued_by) earlier.unshift(record);
    else if (!earlier.length) records.unshift(record);
  }
  for (let record = operation; record.retried_by && later.length < MAX_ATTEMPTS;) {
    record = await fetchOperation(record.retried_by);
    later.push(record);
  }
  return { operation, attempts: [...earlier, operation, ...later], records };
}

/**
 * The audit trails of an attempt's records as one. At each restart, one record fails and the next is queued and run.
 * @param {Operation[]} records
 */
export async function fetchAuditTrail(records) {
  /** @type {AuditEntry[][]} */
  const trails = await Promise.all(records.map(async ({ id }) => (await get('/audit', { operation_id: id })).items));
  return trails.flatMap((entries, index) =>
    entries.flatMap((entry) => {
      if (index > 0 && ['queued', 'running'].includes(entry.action)) return [];
      const isContinued = index < trails.length - 1;
      if (isContinued && entry.action === 'erased') return [];
      return isContinued && entry.action === 'failed' ? { ...entry, action: 'went on through a restart' } : entry;
    }),
  );
}
