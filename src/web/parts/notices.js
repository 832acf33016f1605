// Short messages in the corner, about what a click did.

import { h, redraw } from '../core/dom.js';
import { operationLink } from '../core/links.js';
import { icon } from './icons.js';
import { errorText } from './layout.js';

/** @import { Child } from '../core/dom.js' */
/** @import { Receipt } from '../types.js' */
/** @typedef {{ key: number, text: Child, isError: boolean }} Notice */

/** @type {Notice[]} */
let shown = [];
let count = 0;

/** @param {number} key */
function dismiss(key) {
  shown = shown.filter((notice) => notice.key !== key);
  redraw();
}

/**
 * @param {Child} text
 * @param {boolean} [isError] It then stays until it is dismissed, or the next one comes.
 */
export function notify(text, isError = false) {
  const key = count++;
  shown = [...shown.filter((notice) => !notice.isError).slice(-2), { key, text, isError }];
  if (!isError) setTimeout(dismiss, 6000, key);
  redraw();
}

/** @param {unknown} error */
export const notifyError = (error) => notify(errorText(error), true);

/** @param {Receipt} receipt */
export function notifyAccepted({ operation }) {
  notify(['Accepted ', h('a', { href: operationLink(operation.id) }, operation.title)]);
}

export function notices() {
  const notice = (/** @type {Notice} */ { key, text, isError }) =>
    h(
      'div.notice',
      { key, 'data-category': isError ? 'failed' : 'succeeded' },
      icon(isError ? 'failed' : 'succeeded'),
      h('p', {}, text),
      h('button.button', { 'data-tone': 'bare', 'aria-label': 'Dismiss', onclick: () => dismiss(key) }, icon('close')),
    );
  return h('div.notices', { role: 'status' }, shown.map(notice));
}
