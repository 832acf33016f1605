// The part of a log that is in the document. It slides as the reader scrolls, so a log of any size costs the same.
//
// Each block holds the lines that end within its bytes. A block that starts mid-line leaves out the rest of that
// line, and the block before it supplies it.

import { get, longPoll, sleep } from '../core/api.js';
import { redraw } from '../core/dom.js';
import { size } from '../core/format.js';
import { repeat } from '../core/live.js';
import { INITIAL_STATE, parse } from './ansi.js';
import { lineElement, timesOf } from './lines.js';

/** @import { Params } from '../core/links.js' */
/** @import { LogPage } from '../types.js' */
/** @import { ParserState, Line } from './ansi.js' */

/** @typedef {{ offset: number, after?: string, carry: ParserState, startsMidLine: boolean }} Start How reading goes on. */
/** @typedef {{ line: Line, time: string }} TimedLine With the time at which it was ended. */
/** @typedef {{ start: Start, element: HTMLElement, weight: number }} Block */

const PAGE_BYTES = 16 << 10;
const PAGE_PARAMS = { max_bytes: PAGE_BYTES, limit: 1000, timestamps: true };
/** The document holds about this much, counting each line and each span as a few characters more. */
const MAX_WEIGHT = 300_000;
/** A follower that is further behind than this skips to the end. */
const MAX_LAG = 256 << 10;
/** More is loaded when the reader comes within this many pixels of an edge. */
const MARGIN = 600;
const MAX_SKIP = 4096;

const div = (/** @type {string} */ className) => Object.assign(document.createElement('div'), { className });
const textOf = (/** @type {LogPage} */ page) => page.items.map((item) => item.text).join('');
const firstLineOf = (/** @type {string} */ text) => text.slice(0, text.slice(0, MAX_SKIP).indexOf('\n') + 1);

/**
 * @param {Start} start
 * @param {string} text
 * @param {LogPage['items']} items Those that `text` was joined from.
 */
function timedLines({ carry: before, startsMidLine }, text, items) {
  const [skipped, timeAt] = [startsMidLine ? firstLineOf(text).length : 0, timesOf(items)];
  const { lines, ends, carry } = parse(before, text.slice(skipped));
  const timed = lines.map((line, index) => ({ line, time: timeAt(Math.max(1, skipped + ends[index])) }));
  return { lines: timed, carry, lastTime: timeAt(Infinity) };
}

export class LogWindow {
  element = div('log-lines');
  /** It keeps to the end as more is printed. */
  isFollowing = true;
  /** No more will be printed. */
  hasEnded = false;
  /** @type {number | undefined} How much has been printed. */
  size;
  /** @type {unknown} */
  error;
  onChange = () => {};

  #unfinished = div('log-unfinished');
  /** @type {Block[]} */
  #blocks = [];
  /** @type {Start} */
  #next = { offset: 0, carry: INITIAL_STATE, startsMidLine: false };
  /** Nothing before this is kept. */
  #floor = 0;
  #reading = new AbortController();
  /** Ends a wait for output that would no longer come next. */
  #readingOn = new AbortController();
  #isReadingBack = false;
  #lastScroll = 0;
  #lastTime = '';
  /** @type {(value?: unknown) => void} */
  #onScrolled = () => {};
  #path;
  #params;
  #signal;

  /**
   * @param {string} path
   * @param {Params} params
   * @param {AbortSignal} signal
   */
  constructor(path, params, signal) {
    this.#path = path;
    this.#params = params;
    this.#signal = signal;
    Object.assign(this.element, { tabIndex: 0, role: 'region', ariaLabel: 'Output' });
    this.element.addEventListener('scroll', () => this.#scrolled());
    const resizes = new ResizeObserver(() => this.#settle());
    resizes.observe(this.element);
    signal.addEventListener('abort', () => {
      resizes.disconnect();
      this.#reading.abort();
    });
    this.follow();
  }

  /** The offset at which the block at the top of the view starts. */
  get position() {
    const top = this.element.scrollTop;
    return (this.#blocks.findLast(({ element }) => element.offsetTop <= top) ?? this.#blocks[0])?.start.offset ?? 0;
  }

  /** Something was printed, and none of it is kept. */
  get isGone() {
    return this.#floor > 0 && this.#floor === this.size;
  }

  /** Shows the end, and keeps to it. */
  follow() {
    this.isFollowing = true;
    this.#open({ tail_bytes: PAGE_BYTES });
  }

  /**
   * @param {number} offset The start of a line.
   * @param {boolean} [isFound] That line is marked.
   */
  async showFrom(offset, isFound = false) {
    this.isFollowing = false;
    if (!(await this.#open({ offset }))) return;
    const line = this.element.querySelector('.log-block > div, .log-unfinished > div');
    if (isFound) line?.classList.add('found');
    await this.#readBack();
    if (line instanceof HTMLElement) this.#scrollTo(line.offsetTop - (isFound ? this.element.clientHeight / 3 : 0));
  }

  /**
   * Replaces all that is shown, then reads on. False if another call came first.
   * @param {{ offset?: number, tail_bytes?: number }} where
   */
  async #open(where) {
    this.#reading.abort();
    if (this.#signal.aborted) return false;
    const { signal } = (this.#reading = new AbortController());
    await repeat(signal, async () => {
      const page = await this.#read(get, where, signal);
      const offset = where.offset ?? page.start_offset - page.dropped_bytes;
      [this.#blocks, this.#next] = [
        [],
        { offset, carry: INITIAL_STATE, startsMidLine: where.offset === undefined && offset > 0 },
      ];
      this.element.replaceChildren(this.#unfinished);
      this.#append(page);
      if (!this.isFollowing) this.#scrollTo(0);
      return false;
    });
    repeat(signal, () => this.#readOn(signal));
    return !signal.aborted;
  }

  /**
   * @param {typeof longPoll} ask
   * @param {Params} params
   * @param {AbortSignal} signal
   * @returns {Promise<LogPage>}
   */
  async #read(ask, params, signal) {
    try {
      const page = await ask(this.#path, { ...this.#params, ...PAGE_PARAMS, ...params }, signal);
      [this.size, this.error] = [page.size, undefined];
      return page;
    } catch (error) {
      if (!signal.aborted) this.error = error;
      throw error;
    } finally {
      redraw();
    }
  }

  /** @param {AbortSignal} signal */
  async #readOn(signal) {
    const [start, lag] = [this.#next, (this.size ?? 0) - this.#next.offset];
    if ((this.hasEnded && lag <= 0) || (!this.isFollowing && this.#roomBelow > MARGIN)) {
      await new Promise((resume) => (this.#onScrolled = resume));
    } else if (this.isFollowing && lag > MAX_LAG) {
      await sleep(100);
      if (!signal.aborted && this.isFollowing) this.follow();
    } else {
      this.#readingOn = new AbortController();
      const where = { after: start.after, offset: start.offset };
      const page = await this.#read(lag > 0 ? get : longPoll, where, AbortSignal.any([signal, this.#readingOn.signal]));
      this.#append(page);
      if (!page.has_more) await sleep(30);
    }
    return true;
  }

  /** @param {LogPage} page */
  #append(page) {
    const start = page.dropped_bytes ? { ...this.#next, carry: INITIAL_STATE, startsMidLine: false } : this.#next;
    const { lines, carry, lastTime } = timedLines(start, textOf(page), page.items);
    let block = this.#blocks.at(-1);
    if (!block || block.weight > PAGE_BYTES / 2) {
      this.#blocks.push((block = { start, element: div('log-block'), weight: 0 }));
      this.#unfinished.before(block.element);
    }
    this.#lastTime = lastTime || this.#lastTime;
    const wasFound = this.#unfinished.querySelector('.found');
    const [first] = this.#fill(block, lines, page);
    this.#unfinished.replaceChildren(...(carry.line.length ? [lineElement(carry.line, this.#lastTime)] : []));
    if (wasFound) (first ?? this.#unfinished.firstElementChild)?.classList.add('found');
    this.#next = { offset: page.end_offset, after: page.next_cursor, carry, startsMidLine: false };
    this.hasEnded ||= page.eof;

    const isAbove = (/** @type {Block} */ { element }) =>
      this.isFollowing || element.offsetTop + element.offsetHeight < this.element.scrollTop - MARGIN;
    while (this.#isOverWeight && isAbove(this.#blocks[0]))
      this.#keepingView(() => this.#blocks.shift()?.element.remove());
    this.#settle();
  }

  /**
   * @param {Block} block
   * @param {TimedLine[]} lines
   * @param {LogPage} page
   */
  #fill(block, lines, { dropped_bytes, start_offset }) {
    if (dropped_bytes) {
      this.#floor = start_offset;
      const what = this.isGone ? 'Its output' : `Earlier output, up to ${size(start_offset)},`;
      block.element.append(Object.assign(document.createElement('p'), { textContent: `${what} is no longer kept.` }));
    }
    const elements = lines.map(({ line, time }) => lineElement(line, time));
    block.element.append(...elements);
    block.weight += lines
      .flatMap(({ line }) => line)
      .reduce((sum, span) => sum + span.text.length + 10, 20 * lines.length);
    return elements;
  }

  /** Adds the block before the first, if the reader is near the top. */
  async #readBack() {
    const [{ signal }, following] = [this.#reading, this.#blocks[0]];
    if (this.#isReadingBack || !following || following.start.offset <= this.#floor) return;
    if (this.element.scrollTop > MARGIN || !this.element.isConnected) return;
    this.#isReadingBack = true;
    try {
      const block = await this.#blockBefore(following.start, signal);
      if (following !== this.#blocks[0]) return;
      this.#keepingView(() => this.element.prepend(block.element));
      // Output that only redraws one line makes empty blocks.
      if (following.weight === 0 && this.#blocks.length > 1) this.#blocks.shift()?.element.remove();
      this.#blocks.unshift(block);
      this.#trimBelow();
    } catch {
      return;
    } finally {
      this.#isReadingBack = false;
    }
    this.#settle();
  }

  /**
   * @param {Start} following
   * @param {AbortSignal} signal
   * @returns {Promise<Block>}
   */
  async #blockBefore(following, signal) {
    const offset = Math.max(0, following.offset - PAGE_BYTES);
    const first = await this.#read(get, { offset, max_bytes: following.offset - offset }, signal);
    let [page, text] = [first, first.start_offset < following.offset ? textOf(first) : ''];
    const items = [...first.items];
    while (page.end_offset < following.offset && page.has_more) {
      page = await this.#read(get, { after: page.next_cursor, max_bytes: following.offset - page.end_offset }, signal);
      text += textOf(page);
      items.push(...page.items);
    }
    // A page that began in a gap reaches into the following block.
    const excess = Math.max(0, page.end_offset - following.offset);
    if (excess && text) text = new TextDecoder().decode(new TextEncoder().encode(text).slice(0, -excess));
    if (following.startsMidLine)
      text += await this.#leftOutAt(following.offset, excess ? null : page.next_cursor, signal);

    const start = { offset, carry: INITIAL_STATE, startsMidLine: offset > 0 && !first.dropped_bytes };
    const { lines, carry, lastTime } = timedLines(start, text, items);
    // A block that began afresh in the middle of a long line does not have its start.
    const isRedrawn = carry.hasReturned || text.lastIndexOf('\r') > text.lastIndexOf('\n');
    if (following.carry === INITIAL_STATE && carry.line.length && !isRedrawn)
      lines.push({ line: carry.line, time: lastTime });
    const block = { start, element: div('log-block'), weight: 0 };
    this.#fill(block, lines, first);
    return block;
  }

  /**
   * What a block that starts mid-line leaves out: the rest of that line or, if it is long, the rest of a character.
   * @param {number} offset
   * @param {string | null} after The cursor there, which holds the start of that character.
   * @param {AbortSignal} signal
   */
  async #leftOutAt(offset, after, signal) {
    const seen = textOf(await this.#read(get, { offset, after }, signal));
    if (firstLineOf(seen)) return firstLineOf(seen);
    return seen.slice(0, seen.length - textOf(await this.#read(get, { offset }, signal)).length);
  }

  #trimBelow() {
    const limit = this.element.scrollTop + this.element.clientHeight + 2 * MARGIN;
    for (let last; this.#isOverWeight && (last = this.#blocks.at(-1)) && last.element.offsetTop > limit;) {
      this.#blocks.pop();
      last.element.remove();
      this.#unfinished.replaceChildren();
      this.#next = last.start;
      this.#readingOn.abort();
    }
  }

  get #isOverWeight() {
    return this.#blocks.length > 2 && this.#blocks.reduce((sum, block) => sum + block.weight, 0) > MAX_WEIGHT;
  }

  get #roomBelow() {
    return this.element.scrollHeight - this.element.scrollTop - this.element.clientHeight;
  }

  /** @param {() => void} changeAbove */
  #keepingView(changeAbove) {
    if (this.isFollowing) return changeAbove();
    const fromBottom = this.element.scrollHeight - this.element.scrollTop;
    changeAbove();
    this.#scrollTo(this.element.scrollHeight - fromBottom);
  }

  /** @param {number} top */
  #scrollTo(top) {
    this.element.scrollTop = top;
    this.#lastScroll = this.element.scrollTop;
  }

  #settle() {
    if (this.isFollowing) this.#scrollTo(this.element.scrollHeight);
    this.#onScrolled();
    this.#readBack();
    this.onChange();
  }

  /** Scrolling up stops following, and scrolling down to the very end starts it again. */
  #scrolled() {
    const [moved, isAtEnd] = [this.element.scrollTop - this.#lastScroll, this.#roomBelow < 4];
    this.#lastScroll = this.element.scrollTop;
    if (moved < 0 && !isAtEnd) this.isFollowing = false;
    if (moved > 0 && isAtEnd && this.#next.offset >= (this.size ?? 0)) this.isFollowing = true;
    this.#onScrolled();
    this.#readBack();
    redraw();
  }
}
