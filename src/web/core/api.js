// Requests to the daemon.

import { withQuery } from './links.js';

/** @import { Params } from './links.js' */

export class ApiError extends Error {
  /** @param {{ code: string, message: string, details?: Record<string, unknown> }} error */
  constructor({ code, message, details = {} }) {
    super(message);
    this.code = code;
    this.details = details;
  }

  /** No whole reply came, so the request may or may not have been acted on. */
  get isUncertain() {
    return this.code === 'unreachable';
  }

  /** It says nothing of what was asked about. */
  get isDaemonAway() {
    return this.isUncertain || !!this.details.daemon;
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
  if (envelope.error) throw new ApiError(envelope.error);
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
export const sleep = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

/** A browser gives all of its tabs six connections, so only this many requests may be long polls. */
const LONG_POLL_SLOTS = 3;

/**
 * A query that the daemon holds until its answer changes. A hidden tab first waits until it is visible. With no slot
 * free, it polls after a second instead.
 * @param {string} path
 * @param {Params} params
 * @param {AbortSignal} signal
 */
export async function longPoll(path, params, signal) {
  while (document.hidden) {
    await new Promise((resume) => document.addEventListener('visibilitychange', resume, { once: true, signal }));
  }
  for (let slot = 0; slot < LONG_POLL_SLOTS; slot++) {
    const ask = (/** @type {Lock | null} */ lock) => lock && get(path, { ...params, wait: '20s' }, signal);
    const reply = await navigator.locks.request(`waiting ${slot}`, { ifAvailable: true }, ask);
    if (reply) return reply;
  }
  await sleep(1000);
  return get(path, params, signal);
}
