// Lines of a log as elements. There are too many to describe and compare, so they are built directly.

/** @import { LogPage } from '../types.js' */
/** @import { Line, Style } from './ansi.js' */

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });

/**
 * Says when each part of the items' joined text was printed.
 * @param {LogPage['items']} items
 * @returns {(index: number) => string} Given indices that only grow.
 */
export function timesOf(items) {
  let [next, end, time] = [0, 0, ''];
  return (index) => {
    const before = next;
    while (next < items.length && end < index) end += items[next++].text.length;
    const printedAt = next > before && items[next - 1].printed_at;
    return printedAt ? (time = TIME.format(new Date(printedAt))) : time;
  };
}

/**
 * @param {Line} line
 * @param {string} time
 */
export function lineElement(line, time) {
  const element = document.createElement('div');
  element.dataset.time = time;
  element.append(...line.map(({ text, style }) => styled(text, style)));
  return element;
}

/**
 * @param {string} text
 * @param {Style} style
 */
function styled(text, style) {
  const props = spanProps(style);
  if (!props.class && !props.style.color && !props.style.background) return text;
  const span = Object.assign(document.createElement('span'), { textContent: text, className: props.class });
  Object.assign(span.style, props.style);
  return span;
}

/** @param {Style} style */
export function spanProps({ color, background, ...switches }) {
  const css = (/** @type {number | string} */ it = '') => (typeof it === 'number' ? `var(--ansi-${it})` : it);
  // The palette is made for text. So its black is grey, and as a background it suits only true black.
  const isBadge = color === 0 && !!background;
  const isFaded = typeof background === 'number' && !isBadge;
  return {
    class: Object.entries(switches)
      .flatMap(([name, isOn]) => (isOn ? [name] : []))
      .join(' '),
    style: {
      color: isBadge ? 'black' : css(color),
      background: isFaded ? `color-mix(in srgb, ${css(background)} 35%, transparent)` : css(background),
    },
  };
}

const MAX_HIGHLIGHTS = 2000;

/**
 * Highlights `text` in the lines of `container`, without touching their elements.
 * @param {Element} container
 * @param {string} text
 */
export function highlight(container, text) {
  const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'gi');
  /** @type {Range[]} */
  const ranges = [];
  for (const line of text ? container.querySelectorAll('.log-block > div, .log-unfinished > div') : []) {
    if (ranges.length > MAX_HIGHLIGHTS && !line.matches('.found')) continue;
    for (const { index } of (line.textContent ?? '').matchAll(pattern)) {
      const range = new Range();
      range.setStart(...pointAt(line, index));
      range.setEnd(...pointAt(line, index + text.length));
      ranges.push(range);
    }
  }
  CSS.highlights?.set('found', new Highlight(...ranges));
}

/**
 * @param {Element} line
 * @param {number} index
 * @returns {[Node, number]}
 */
function pointAt(line, index) {
  for (const part of line.childNodes) {
    const length = part.textContent?.length ?? 0;
    if (index <= length) return [part.firstChild ?? part, index];
    index -= length;
  }
  return [line, line.childNodes.length];
}
