// Mutations. One wish is one operation, however often it is clicked and whatever becomes of the reply.

import { Refusal, pause, post } from './api.js';
import { session } from './session.js';

/** @import { Path, Receipt } from '../types.js' */

/**
 * The requests whose outcome is not known yet. Asking for one again uses its key again.
 * @type {Map<string, { key: string, reply?: Promise<Receipt> }>}
 */
const unsettled = new Map();

const PAUSES_BEFORE_REPEATS = [100, 400, 1500, 3000];

/**
 * @param {string} kind
 * @param {Path} project
 * @param {Record<string, unknown>} [request]
 * @returns {Promise<Receipt>}
 */
export function change(kind, project, request = {}) {
  const body = { kind, project, request };
  const wish = JSON.stringify(body);
  const attempt = unsettled.get(wish) ?? { key: `ui-${crypto.randomUUID()}` };
  unsettled.set(wish, attempt);
  attempt.reply ??= deliver(body, attempt.key).then(
    (receipt) => {
      unsettled.delete(wish);
      return receipt;
    },
    (error) => {
      attempt.reply = undefined;
      if (error.details?.retry === 'new_id') unsettled.delete(wish);
      throw error;
    },
  );
  return attempt.reply;
}

/**
 * @param {unknown} body
 * @param {string} key
 */
async function deliver(body, key) {
  for (let repeats = 0; ; repeats++) {
    try {
      return await post('/operations', body, { 'Idempotency-Key': key, 'X-CSRF-Token': session().csrf_token ?? '' });
    } catch (error) {
      if (!(error instanceof Refusal && (error.isUncertain || error.details.daemon === 'restarting'))) throw error;
      if (repeats === PAUSES_BEFORE_REPEATS.length) {
        error.message = 'the daemon did not answer, so this may or may not have happened; it is safe to try again';
        throw error;
      }
      await pause(PAUSES_BEFORE_REPEATS[repeats]);
    }
  }
}
