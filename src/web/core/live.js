// Queries that reload on events while their page is shown.

import { ApiError, get, sleep } from './api.js';
import { redraw } from './dom.js';
import { withQuery } from './links.js';
import { connection, listen } from './stream.js';

/** @import { JournalEvent } from '../types.js' */
/** @import { Params } from './links.js' */
/** @typedef {(event: JournalEvent) => boolean} EventFilter */

/**
 * @template T
 * @typedef {{ data?: T, error?: unknown, refresh: () => void }} Live
 */

/**
 * The latest answers, so that going back to a page shows it at once.
 * @type {Map<string, unknown>}
 */
const cache = new Map();
const MAX_CACHED = 30;

/**
 * Loads now, and again after each event that passes `filter`.
 * @template T
 * @param {AbortSignal} signal Ends it.
 * @param {(last?: T) => Promise<T>} load
 * @param {EventFilter} [filter]
 * @returns {Live<T>}
 */
export function live(signal, load, filter = () => true) {
  let [isLoading, isStale] = [false, false];
  /** @type {Live<T>} */
  const answer = { refresh };

  async function refresh() {
    isStale = true;
    if (isLoading) return;
    isLoading = true;
    for (let round = 0; isStale && !signal.aborted; round++) {
      // A few events are shown at once, and a flood of them four times a second.
      if (round > 2) await sleep(document.hidden ? 2000 : 250);
      isStale = false;
      try {
        Object.assign(answer, { data: await load(answer.data), error: undefined });
      } catch (error) {
        answer.error = error;
        // The last answer stays only while the page says that the daemon is away.
        if (!(error instanceof ApiError && error.isDaemonAway)) answer.data = undefined;
      }
      redraw();
    }
    isLoading = false;
  }

  listen(signal, (event) => (!event || filter(event)) && refresh());
  // Connecting ends in a refresh of everything.
  if (connection.state !== 'connecting') refresh();
  return answer;
}

/**
 * One query, kept current.
 * @param {AbortSignal} signal
 * @param {string} path
 * @param {Params} [params]
 * @param {EventFilter} [filter]
 * @returns {Live<any>}
 */
export function query(signal, path, params, filter) {
  const key = withQuery(path, params);
  const load = async () => {
    // Not aborted with the page: that would cost the connection, and the answer is quick.
    const data = await get(path, params);
    cache.delete(key);
    cache.set(key, data);
    if (cache.size > MAX_CACHED) cache.delete([...cache.keys()][0]);
    return data;
  };
  return Object.assign(live(signal, load, filter), { data: cache.get(key) });
}

/**
 * Events of these nouns, and those of the operations whose kinds have them.
 * @param {string[]} nouns
 * @returns {EventFilter}
 */
export function eventsAbout(...nouns) {
  return (event) => [event.type, String(event.payload?.kind)].some((name) => nouns.includes(name.split('.')[0]));
}

/**
 * Calls `step` until it returns false or `signal` ends it, backing off after a failure.
 * @param {AbortSignal} signal
 * @param {() => Promise<boolean>} step
 */
export async function repeat(signal, step) {
  let failures = 0;
  while (!signal.aborted) {
    try {
      if (!(await step())) return;
      failures = 0;
    } catch {
      await sleep(Math.min(3000, 200 * 2 ** failures++));
    }
  }
}
