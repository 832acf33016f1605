// Mutations. Each keeps its idempotency key until its outcome is known, so a repeat never makes a second operation.

import { ApiError, sleep, post } from './api.js';
import { session } from './session.js';
import { dispatch } from './stream.js';

/** @import { Expected } from './expected.js' */
/** @import { Path, Receipt } from '../types.js' */

/**
 * The requests whose outcome is not known yet. Asking for one again uses its key again.
 * @type {Map<string, { key: string, reply?: Promise<Receipt> }>}
 */
const pending = new Map();

const RETRY_DELAYS = [100, 400, 1500, 3000];

/**
 * @param {string} kind
 * @param {Path} project
 * @param {Record<string, unknown>} [request]
 * @param {Expected[]} [expected] What was shown.
 * @returns {Promise<Receipt>}
 */
export function mutate(kind, project, request = {}, expected = []) {
  const body = { kind, project, request, expected };
  const identity = JSON.stringify([kind, project, request]);
  const attempt = pending.get(identity) ?? { key: `ui-${crypto.randomUUID()}` };
  pending.set(identity, attempt);
  attempt.reply ??= postWithRetries(body, attempt.key).then(
    (receipt) => {
      pending.delete(identity);
      return receipt;
    },
    (error) => {
      attempt.reply = undefined;
      if (error.details?.retry === 'new_id') pending.delete(identity);
      if (error.details?.expected) dispatch();
      throw error;
    },
  );
  return attempt.reply;
}

/**
 * @param {unknown} body
 * @param {string} key
 */
async function postWithRetries(body, key) {
  for (let repeats = 0; ; repeats++) {
    try {
      return await post('/operations', body, { 'Idempotency-Key': key, 'X-CSRF-Token': session().csrf_token ?? '' });
    } catch (error) {
      if (!(error instanceof ApiError && (error.isUncertain || error.details.daemon === 'restarting'))) throw error;
      if (repeats === RETRY_DELAYS.length) {
        error.message = 'the daemon did not answer, so this may or may not have happened; it is safe to try again';
        throw error;
      }
      await sleep(RETRY_DELAYS[repeats]);
    }
  }
}
