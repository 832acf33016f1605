// A log with its toolbar: search, the two ends, and download.

import { get, messageOf } from '../core/api.js';
import { h, redraw } from '../core/dom.js';
import { size } from '../core/format.js';
import { listen } from '../core/stream.js';
import { button } from '../parts/controls.js';
import { highlight } from './lines.js';
import { LogWindow } from './window.js';

/** @import { Params } from '../core/links.js' */
/** @import { FoundLine } from '../types.js' */

/**
 * @typedef {object} Source
 * @property {string} path Where its pages are.
 * @property {Params} [params]
 * @property {Params} subject Names it in a search.
 * @property {{ href: string, download: string }} [file]
 */

/**
 * @param {string} id
 * @returns {Source}
 */
export const outputOf = (id) => ({
  path: `/operations/${id}/logs`,
  subject: { operation_id: id },
  file: { href: `/api/v1/operations/${id}/output`, download: `${id}.log` },
});

const TIMES_KEY = 'coyard log times';

export class LogView {
  #source;
  #signal;
  #text = '';
  #status = '';
  /** @type {FoundLine | undefined} */
  #found;
  #searching = new AbortController();

  /**
   * @param {Source} source
   * @param {AbortSignal} signal
   */
  constructor(source, signal) {
    this.#source = source;
    this.#signal = signal;
    this.window = new LogWindow(source.path, source.params ?? {}, signal);
    this.window.onChange = () => this.#text && highlight(this.window.element, this.#text);
    // What has been erased must leave the screen too. The subject may be only the ending of an ID.
    const ending = String(source.subject.operation_id).toUpperCase();
    listen(signal, (event) => {
      if (event?.type === 'operation.erased' && event.operation_id?.toUpperCase().endsWith(ending))
        this.window.follow();
    });
    this.window.element.addEventListener('keydown', (event) => {
      if (event.key !== 'Home' && event.key !== 'End') return;
      event.preventDefault();
      if (event.key === 'Home') this.window.showFrom(0);
      else this.window.follow();
    });
  }

  /** @param {string} text */
  #type(text) {
    this.#searching.abort();
    [this.#text, this.#status, this.#found] = [text, '', undefined];
    this.window.element.querySelector('.found')?.classList.remove('found');
    highlight(this.window.element, text);
    redraw();
  }

  /**
   * Goes to the next match, and from one end of the log round to the other.
   * @param {boolean} backward
   */
  async #search(backward) {
    if (!this.#text) return;
    this.#searching.abort();
    this.#searching = new AbortController();
    const signal = AbortSignal.any([this.#searching.signal, this.#signal]);
    try {
      const from = backward ? this.#found?.start_offset : this.#found?.end_offset;
      const onward = await this.#scan(from, backward, signal);
      this.#found = onward ?? (from === undefined ? undefined : await this.#scan(undefined, backward, signal));
      this.#status = onward ? '' : this.#found ? 'Wrapped around' : 'No match';
      if (this.#found) await this.window.showFrom(this.#found.start_offset, true);
    } catch (error) {
      if (!signal.aborted) this.#status = messageOf(error);
    }
    redraw();
  }

  /**
   * @param {number | undefined} offset
   * @param {boolean} backward
   * @param {AbortSignal} signal
   * @returns {Promise<FoundLine | undefined>}
   */
  async #scan(offset, backward, signal) {
    for (;;) {
      const params = { ...this.#source.subject, text: this.#text, offset, backward };
      const { line, next_offset } = await get('/log-search', params, signal);
      if (next_offset === null) return line ?? undefined;
      offset = next_offset;
      this.#status = `Searching… ${size(next_offset)}`;
      redraw();
    }
  }

  describe(whileEmpty = 'Nothing has been printed yet.', endedEmpty = 'It printed nothing.') {
    const [log, { file }] = [this.window, this.#source];
    const showsPosition = !log.isFollowing && (log.size ?? 0) > 1 << 20;
    const failure = log.size === undefined && log.error !== undefined && messageOf(log.error);
    const note = failure || (log.size === 0 && (log.hasEnded ? endedEmpty : whileEmpty));
    const showsTimes = !!localStorage.getItem(TIMES_KEY);
    return h(
      'section.log',
      { 'aria-label': 'Log', 'data-times': showsTimes },
      h(
        'div.log-tools',
        {},
        h('input', {
          type: 'search',
          placeholder: 'Search the log',
          'aria-label': 'Search the log',
          maxlength: 250,
          value: this.#text,
          oninput: (/** @type {InputEvent} */ event) =>
            this.#type(/** @type {HTMLInputElement} */ (event.target).value),
          onkeydown: (/** @type {KeyboardEvent} */ event) =>
            void (event.key === 'Enter' && this.#search(event.shiftKey)),
        }),
        button('Previous match', () => void this.#search(true), { icon: 'up', tone: 'bare', repeats: true }),
        button('Next match', () => void this.#search(false), { icon: 'down', tone: 'bare', repeats: true }),
        h('span.log-status', { role: 'status' }, this.#status),
        h('span.log-position', {}, showsPosition && `${size(log.position)} of `, !!log.size && size(log.size)),
        button('Times', () => localStorage.setItem(TIMES_KEY, showsTimes ? '' : 'on'), { pressed: showsTimes }),
        button('Go to the start', () => void log.showFrom(0), { icon: 'first', tone: 'bare' }),
        log.hasEnded
          ? button('Go to the end', () => log.follow(), { icon: 'last', tone: 'bare' })
          : button('Follow', () => (log.isFollowing ? (log.isFollowing = false) : log.follow()), {
              icon: 'last',
              pressed: log.isFollowing,
            }),
        file && !log.isGone && h('a.button', file, 'Download'),
      ),
      note && h('p.log-note', {}, note),
      log.element,
    );
  }
}
