// A task that needs the operator, as a row.

import { h } from '../core/dom.js';
import { humanized, singleLine } from '../core/format.js';
import { link } from '../core/links.js';
import { withoutEscapes } from '../log/ansi.js';
import { stateIcon } from './icons.js';
import { projectAnchor, since, tag, withCodeSpans } from './layout.js';

/** @import { Task } from '../types.js' */

/**
 * @param {Task} task
 * @param {boolean} [namesProject]
 */
export function attentionRow({ id, project, title, attention, updated_at }, namesProject = false) {
  const message = withoutEscapes(singleLine(attention?.message ?? ''));
  return h(
    'li.row',
    { key: id, 'data-state': 'attention' },
    stateIcon('attention', 'needs attention'),
    h(
      'div.row-text',
      {},
      h(
        'p.row-title',
        {},
        h('a.row-link', { href: link(`tasks/${id}`), 'data-row': true }, title),
        tag(humanized(attention?.code ?? '')),
      ),
      h('p.detail', { title: message }, withCodeSpans(message)),
    ),
    namesProject && h('span.row-project', {}, projectAnchor(project)),
    h('span.row-when', {}, since(updated_at)),
  );
}
