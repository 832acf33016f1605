// All operations, newest first, with filters.

import { h } from '../core/dom.js';
import { capitalized, samePath } from '../core/format.js';
import { navigate, currentRoute, link } from '../core/links.js';
import { query } from '../core/live.js';
import { followLatestLines } from '../core/shared.js';
import { choice, projectChoice } from '../parts/controls.js';
import { empty, heading, loaded } from '../parts/layout.js';
import { operationsCard } from '../parts/operations.js';

/** @import { Params } from '../core/links.js' */
/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { Operation, Page as PageOf } from '../types.js' */

const STATES = ['queued', 'running', 'succeeded', 'partially_succeeded', 'failed', 'cancelled'];
const UNMENDED = { state: 'failed,partially_succeeded', unmended: true };
const STATE_OPTIONS = [
  ['', 'Any state'],
  ...STATES.map((state) => [state, capitalized(state)]),
  ['unmended', 'Failed, and not mended'],
];

/** @type {Page} */
export function page({ project, params: { state = '', label = '', records, after = '' } }, signal) {
  const filters = { project, state, label, records };
  // The cursor of each page that led here, so that there is a way back.
  const trail = after.split(',').filter(Boolean);
  /** @type {Live<PageOf<Operation>>} */
  const answer = query(
    signal,
    '/operations',
    { project, ...(state === 'unmended' ? UNMENDED : { state }), label, work_only: !records, after: trail.at(-1) },
    (event) => !project || samePath(event.project, project),
  );
  followLatestLines(signal);

  // A field that is half typed reports its change as the page is left, which must not lead back here.
  const filter = (/** @type {Params} */ changes) =>
    currentRoute().page === 'history' && navigate(link('history', { ...filters, ...changes }));
  const input = (/** @type {Event} */ event) => /** @type {HTMLInputElement} */ (event.target);
  const turn = (/** @type {string} */ text, /** @type {string[]} */ cursors) =>
    h('a.button', { key: text, href: link('history', { ...filters, after: cursors.join(',') }) }, text);

  return () => [
    heading('History', null, [
      projectChoice(project, (project) => filter({ project })),
      choice('State', STATE_OPTIONS, state, (state) => filter({ state })),
      h('input', {
        type: 'search',
        placeholder: 'Label',
        'aria-label': 'Label',
        value: label,
        onchange: (/** @type {Event} */ event) => filter({ label: input(event).value }),
        // Its clear button reports no change.
        oninput: (/** @type {Event} */ event) => void (input(event).value || filter({ label: '' })),
      }),
      h(
        'label.check',
        { title: 'Operations that only write to the database, such as cancelling or sending a message' },
        h('input', {
          type: 'checkbox',
          checked: !!records,
          onchange: (/** @type {Event} */ event) => filter({ records: input(event).checked }),
        }),
        'Records too',
      ),
    ]),
    loaded(answer, ({ items, next_cursor, has_more }) => [
      items.length
        ? operationsCard(items, !project)
        : project || state || label
          ? empty(
              'No operation matches these filters.',
              label && 'A label must match as a whole, as it was given to `--label`.',
            )
          : empty('Nothing has run yet.', 'Every `coyard run`, action and integration is kept here.'),
      (has_more || trail.length > 0) &&
        h(
          'nav.pager',
          { 'aria-label': 'Pages' },
          h('span.muted', {}, `Page ${trail.length + 1}`),
          trail.length > 1 && turn('Newest', []),
          trail.length > 0 && turn('Newer', trail.slice(0, -1)),
          has_more && turn('Older', [...trail, next_cursor]),
        ),
    ]),
  ];
}
