// Short messages in the corner, about what a press did.

import { messageOf } from '../core/api.js';
import { h, redraw } from '../core/dom.js';
import { operationLink } from '../core/links.js';
import { icon } from './icons.js';
import { errorText } from './layout.js';

/** @import { Child } from '../core/dom.js' */
/** @import { Receipt } from '../types.js' */
/** @typedef {{ text: Child, category: 'succeeded' | 'partial' | 'failed' }} Notice */

const MAX_PASSING = 3;

/** @type {Map<string | number, Notice>} */
const shown = new Map();
let count = 0;

/** @param {string | number} key */
export function dismiss(key) {
  if (shown.delete(key)) redraw();
}

/**
 * A message that goes after a few seconds.
 * @param {Child} text
 * @param {Notice['category']} [category]
 */
export function notify(text, category = 'succeeded') {
  shown.delete(count - MAX_PASSING);
  shown.set(count, { text, category });
  setTimeout(dismiss, 6000, count++);
  redraw();
}

/**
 * It stays until it is dismissed.
 * @param {unknown} error
 * @param {string} [key] Names what failed, so that trying that again can dismiss it.
 */
export function notifyError(error, key = messageOf(error)) {
  shown.set(key, { text: errorText(error), category: 'failed' });
  redraw();
}

/** @param {Receipt} receipt */
export function notifyAccepted({ operation }) {
  notify(['Accepted ', h('a', { href: operationLink(operation.id) }, operation.title)]);
}

export function notices() {
  const notice = (/** @type {[string | number, Notice]} */ [key, { text, category }]) =>
    h(
      'div.notice',
      { key, 'data-category': category },
      icon(category),
      h('p', {}, text),
      h('button.button', { 'data-tone': 'bare', 'aria-label': 'Dismiss', onclick: () => dismiss(key) }, icon('close')),
    );
  return h('div.notices', { role: 'status' }, [...shown].map(notice));
}
