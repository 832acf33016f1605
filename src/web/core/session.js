// Signing in. The CSRF token lives in local storage, which other tabs share and, unlike cookies, other ports do not.

import { post } from './api.js';

/** @import { Path } from '../types.js' */
/** @typedef {{ csrf_token?: string, project?: Path | null }} Session */

export const SESSION_KEY = 'coyard session';

export function session() {
  return /** @type {Session} */ (JSON.parse(localStorage.getItem(SESSION_KEY) ?? '{}'));
}

export const hasToken = () => location.hash.startsWith('#token=');

/** Exchanges the token in the address, which is first taken out of the browser's history. */
export async function signIn() {
  const token = location.hash.slice('#token='.length);
  history.replaceState(null, '', '#/');
  localStorage.setItem(SESSION_KEY, JSON.stringify(await post('/session', { token })));
}
