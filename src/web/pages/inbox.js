// The operator's unacknowledged messages, project by project.

import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { plural } from '../core/format.js';
import { eventsAbout, live } from '../core/live.js';
import { button, mutationButton } from '../parts/controls.js';
import { empty, heading, loaded, projectAnchor, since } from '../parts/layout.js';
import { askForMessage } from '../parts/task-dialogs.js';

/** @import { Page } from '../main.js' */
/** @import { Inboxes, Message, Page as PageOf, Path } from '../types.js' */
/** @typedef {PageOf<Message> & { project: Path, unread: number }} Inbox */

/** @returns {Promise<Inbox[]>} */
async function fetchInboxes() {
  /** @type {Inboxes} */
  const { items } = await get('/inboxes');
  return Promise.all(items.map(async (inbox) => ({ ...inbox, ...(await get('/inbox', { project: inbox.project })) })));
}

/** @type {Page} */
export function page(_, signal) {
  const inboxes = live(signal, fetchInboxes, eventsAbout('message', 'inbox'));
  return () => [
    heading('Inbox'),
    loaded(inboxes, (all) =>
      all.length
        ? all.map(inboxCard)
        : empty(
            'No unread messages.',
            'Agents write to you with `coyard send operator TEXT`. A message stays here until you acknowledge it.',
          ),
    ),
  ];
}

/** @param {Inbox} inbox */
function inboxCard({ project, unread, items, next_cursor }) {
  const message = (/** @type {Message} */ { id, from, text, sent_at }) =>
    h(
      'li.message',
      { key: id },
      h(
        'p.inline',
        {},
        h('strong', {}, from),
        h('span.muted', {}, since(sent_at)),
        from !== 'operator' &&
          h(
            'span.controls',
            {},
            button('Reply', () => askForMessage(project, from), { subject: `to ${from}` }),
          ),
      ),
      h('p.text', {}, text),
    );
  // The cursor covers only what is shown, so a message that arrives meanwhile stays unread.
  const mutation = { kind: 'inbox.ack', project, request: { cursor: next_cursor } };
  const acknowledge = mutationButton('Acknowledge', mutation, { effect: items[0]?.id, version: next_cursor });
  return h(
    'section.card.inbox',
    { key: project },
    h(
      'header',
      {},
      h('h2', {}, projectAnchor(project)),
      h('span.muted', {}, items.length < unread && `the oldest ${items.length} of `, plural(unread, 'message')),
      h('div.controls', {}, acknowledge),
    ),
    h('ol', {}, items.map(message)),
  );
}
