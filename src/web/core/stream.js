// The WebSocket of events. It reconnects, and asks for what it missed.

import { ApiError, get } from './api.js';
import { redraw } from './dom.js';
import { withQuery } from './links.js';

/** @import { JournalEvent } from '../types.js' */

/** @typedef {'connecting' | 'live' | 'lost' | 'stopped' | 'signed-out'} State */

/** @type {{ state: State }} */
export const connection = { state: 'connecting' };

/** @typedef {(event?: JournalEvent) => void} Listener Called with every event, and with none when anything may have changed. */

/** @type {Set<Listener>} */
const listeners = new Set();

const DAEMON_STOPPED = 1001;

/** @type {number | undefined} */
let lastSequence;
/** @type {WebSocket | undefined} */
let socket;
let failures = 0;
let timer = 0;

/**
 * @param {AbortSignal} signal Ends it.
 * @param {Listener} listener
 */
export function listen(signal, listener) {
  listeners.add(listener);
  signal.addEventListener('abort', () => listeners.delete(listener));
}

/** @param {JournalEvent} [event] */
export function dispatch(event) {
  for (const listener of listeners) listener(event);
}

/** @param {State} state */
function setState(state) {
  connection.state = state;
  redraw();
}

/** Does nothing while there is a connection. */
export function connect() {
  if (socket) return;
  clearTimeout(timer);
  socket = new WebSocket(withQuery(`ws://${location.host}/ws/v1/events`, { after: lastSequence }));
  socket.onmessage = ({ data }) => receive(JSON.parse(data));
  socket.onclose = ({ code }) => {
    socket = undefined;
    if (connection.state === 'live') setState(code === DAEMON_STOPPED ? 'stopped' : 'lost');
    recover();
  };
}

/** @param {JournalEvent} message */
function receive(message) {
  const head = Number(message.payload?.head);
  if (message.type === 'system.connected') {
    lastSequence ??= head;
    failures = 0;
    setState('live');
    dispatch();
  } else if (message.type === 'system.refresh_required') {
    lastSequence = head;
    dispatch();
  } else {
    lastSequence = message.sequence;
    dispatch(message);
  }
}

/** A WebSocket does not say why it was refused, so a query finds out. */
async function recover() {
  const error = await get('/daemon').catch((/** @type {unknown} */ error) => error);
  if (socket) return;
  if (error instanceof ApiError && error.code === 'unauthenticated') return setState('signed-out');
  if (connection.state === 'connecting') dispatch();
  if (connection.state !== 'stopped') setState('lost');
  timer = setTimeout(connect, Math.min(3000, 100 * 2 ** failures++));
}
