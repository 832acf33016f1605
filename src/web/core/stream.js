// The connection that brings events. It heals by itself, asking for what it missed.

import { Refusal, get } from './api.js';
import { redraw } from './dom.js';
import { withQuery } from './links.js';

/** @import { JournalEvent } from '../types.js' */

/** @typedef {'connecting' | 'live' | 'lost' | 'stopped' | 'signed-out'} State */

/** @type {{ state: State }} */
export const connection = { state: 'connecting' };

/**
 * Each is called with every event, and with none when anything may have changed.
 * @type {Set<(event?: JournalEvent) => void>}
 */
export const listeners = new Set();

const DAEMON_STOPPED = 1001;

/** @type {number | undefined} */
let lastSequence;
/** @type {WebSocket | undefined} */
let socket;
let failures = 0;
let timer = 0;

/** @param {JournalEvent} [event] */
export function announce(event) {
  for (const listener of listeners) listener(event);
}

/** @param {State} state */
function become(state) {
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
    if (connection.state === 'live') become(code === DAEMON_STOPPED ? 'stopped' : 'lost');
    recover();
  };
}

/** @param {JournalEvent} message */
function receive(message) {
  const head = Number(message.payload?.head);
  if (message.type === 'system.connected') {
    lastSequence ??= head;
    failures = 0;
    become('live');
    announce();
  } else if (message.type === 'system.refresh_required') {
    lastSequence = head;
    announce();
  } else {
    lastSequence = message.sequence;
    announce(message);
  }
}

/** A WebSocket does not say why it was refused, so a query finds out. */
async function recover() {
  const error = await get('/daemon').catch((/** @type {unknown} */ error) => error);
  if (socket) return;
  if (error instanceof Refusal && error.code === 'unauthenticated') return become('signed-out');
  if (connection.state === 'connecting') announce();
  if (connection.state !== 'stopped') become('lost');
  timer = setTimeout(connect, Math.min(3000, 100 * 2 ** failures++));
}
