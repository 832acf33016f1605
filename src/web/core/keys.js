// Keyboard shortcuts. Everything can also be reached with Tab.

import { h } from './dom.js';
import { navigate, link } from './links.js';
import { showMessage } from '../parts/dialog.js';

/** Each page's name, address and the key that follows `g`. */
export const SECTIONS = [
  { name: 'Overview', page: '', key: 'o' },
  { name: 'Timeline', page: 'timeline', key: 'l' },
  { name: 'History', page: 'history', key: 'h' },
  { name: 'Tasks', page: 'tasks', key: 't' },
  { name: 'Inbox', page: 'inbox', key: 'i' },
];

export function showShortcuts() {
  const rows = [
    ...SECTIONS.map(({ name, key }) => [`g ${key}`, `Go to ${name}`]),
    ['j k', 'Next and previous row'],
    ['/', 'Search the log, or filter the history'],
    ['Enter', 'Next match; with Shift, the previous one'],
    ['Esc', 'Leave a search box or filter'],
    ['Home End', 'In a log: its start, and its end'],
    ['?', 'This list'],
  ];
  const row = (/** @type {string[]} */ [keys, effect]) => [
    h(
      'dt',
      {},
      keys.split(' ').map((key) => h('kbd', {}, key)),
    ),
    h('dd', {}, effect),
  ];
  showMessage('Keyboard shortcuts', h('dl.facts', {}, rows.map(row)));
}

/** @param {number} step */
function focusRow(step) {
  const rows = /** @type {HTMLElement[]} */ ([...document.querySelectorAll('main [data-row]')]);
  const current = document.activeElement?.closest('[data-row], li, tr');
  const index = rows.findIndex((row) => current?.contains(row));
  rows[index < 0 ? 0 : index + step]?.focus();
}

/** @type {Record<string, (() => void) | undefined>} */
const ACTIONS = {
  j: () => focusRow(1),
  k: () => focusRow(-1),
  '/': () => /** @type {HTMLElement | null} */ (document.querySelector('main [type=search]'))?.focus(),
  '?': showShortcuts,
};

let previousKey = '';

/** @param {KeyboardEvent} event */
export function onShortcut(event) {
  const field = event.target instanceof Element && event.target.closest('input, textarea, select, dialog');
  const main = field && field.closest('main');
  if (main && event.key === 'Escape') {
    event.preventDefault();
    main.focus({ preventScroll: true });
  }
  if (field || event.ctrlKey || event.metaKey || event.altKey) return;
  const section = previousKey === 'g' && SECTIONS.find(({ key }) => key === event.key);
  const action = section ? () => navigate(link(section.page)) : ACTIONS[event.key];
  previousKey = event.key;
  if (!action) return;
  event.preventDefault();
  action();
}
