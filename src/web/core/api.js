// Requests to the daemon.

import { withQuery } from './links.js';

/** @import { Params } from './links.js' */

export class Refusal extends Error {
  /** @param {{ code: string, message: string, details?: Record<string, unknown> }} error */
  constructor({ code, message, details = {} }) {
    // How to go on from a shell is no help here, where the page repeats and retries by itself.
    super(
      details.retry
        ? message.replace(/; (it is safe to repeat|nothing was recorded|this ID or key is spent)[^;]*$/, '')
        : message,
    );
    this.code = code;
    this.details = details;
  }

  /** No whole reply came, so the request may or may not have been acted on. */
  get isUncertain() {
    return this.code === 'unreachable';
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {string} path
 * @param {Params} [params]
 */
const address = (path, params) => withQuery(`/api/v1${path}`, params);

/**
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<any>} The envelope's `data`.
 */
async function send(url, options) {
  const envelope = await fetch(url, options)
    .then((reply) => reply.json())
    .catch(() => ({ error: { code: 'unreachable', message: 'the daemon cannot be reached' } }));
  options.signal?.throwIfAborted();
  if (envelope.error) throw new Refusal(envelope.error);
  return envelope.data;
}

/**
 * @param {string} path
 * @param {Params} [params]
 * @param {AbortSignal} [signal]
 */
export const get = (path, params, signal) => send(address(path, params), { signal });

/**
 * @param {string} path
 * @param {unknown} body
 * @param {Record<string, string>} [headers]
 */
export function post(path, body, headers) {
  return send(address(path), {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', ...headers },
    body: JSON.stringify(body),
    // Under the page's own policy, some browsers would send `Origin: null`.
    referrerPolicy: 'strict-origin',
  });
}

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

/** A browser gives all of its tabs six connections, so only this many requests may be waiting for news. */
const WAITING_PLACES = 3;

/**
 * A query that the daemon answers when it has news. A hidden tab waits until it is seen, and one that finds no
 * place free asks without waiting, after a second.
 * @param {string} path
 * @param {Params} params
 * @param {AbortSignal} signal
 */
export async function getNews(path, params, signal) {
  while (document.hidden) {
    await new Promise((resume) => document.addEventListener('visibilitychange', resume, { once: true, signal }));
  }
  for (let place = 0; place < WAITING_PLACES; place++) {
    const ask = (/** @type {Lock | null} */ lock) => lock && get(path, { ...params, wait: '20s' }, signal);
    const news = await navigator.locks.request(`waiting ${place}`, { ifAvailable: true }, ask);
    if (news) return news;
  }
  await pause(1000);
  return get(path, params, signal);
}
