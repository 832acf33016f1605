// Lines of a log as elements. There are too many to describe and compare, so they are built directly.

/** @import { Line, Style } from './ansi.js' */

/** @param {Line} line */
export function lineElement(line) {
  const element = document.createElement('div');
  element.append(...line.map(({ text, style }) => styled(text, style)));
  return element;
}

/**
 * @param {string} text
 * @param {Style} style
 */
function styled(text, { color, background, ...switches }) {
  const classes = Object.entries(switches).flatMap(([name, isOn]) => (isOn ? [name] : []));
  if (color === undefined && background === undefined && !classes.length) return text;
  const span = Object.assign(document.createElement('span'), { textContent: text, className: classes.join(' ') });
  const css = (/** @type {number | string} */ it) => (typeof it === 'number' ? `var(--ansi-${it})` : it);
  // The palette is light, to be read on the dark. So its black is grey, and as a background it suits only true black.
  const isBadge = color === 0 && !!background;
  if (color !== undefined) span.style.color = isBadge ? 'black' : css(color);
  if (background !== undefined) {
    const isFaded = typeof background === 'number' && !isBadge;
    span.style.background = isFaded ? `color-mix(in srgb, ${css(background)} 35%, transparent)` : css(background);
  }
  return span;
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
