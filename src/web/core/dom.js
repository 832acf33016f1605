// Describes elements and brings the document into line with the description. An element that is still wanted is
// kept, so focus, selection and scroll position survive. Data only ever becomes a text node or an attribute's value.

import { keepPinned } from './pinning.js';

/** @typedef {Record<string, unknown>} Props */
/** @typedef {{ selector: string, props: Props, children: Child[] }} Description */
/** @typedef {Description | Element | string | number | false | null | undefined} One */
/** @typedef {One | Children} Child */
/** @typedef {Child[]} Children */

const SVG_TAGS = new Set(['svg', 'path']);

/** @type {WeakMap<Node, { identity: string, props: Props }>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag and its classes: `a.row`.
 * @param {Props} [props] Attributes, `on…` handlers, `style` as an object, and `key` to tell siblings apart.
 * @param {Child[]} children
 * @returns {Description}
 */
export function h(selector, props = {}, ...children) {
  return { selector, props, children };
}

/**
 * Makes `children` all that `parent` holds. An `Element` among them is placed, and its children are left alone.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  /** @type {Map<string | Node, ChildNode[]>} */
  const spare = new Map();
  for (let node = parent.lastChild; node; node = node.previousSibling) {
    const identity = node instanceof Text ? '' : (drawn.get(node)?.identity ?? node);
    spare.get(identity)?.push(node) ?? spare.set(identity, [node]);
  }
  const wanted = flatten(children).map((child) => reuse(child, spare));
  const nodes = keepPinned(parent, wanted);
  for (const node of [...spare.values()].flat()) if (nodes === wanted || !nodes.includes(node)) node.remove();

  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving an element would take its focus away, so the others move around it.
    const stays = node === next || (node.parentNode === parent && node.contains(document.activeElement));
    if (stays) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * An element that is drawn once, for what is too large to compare at each update.
 * @param {string} className
 * @param {Child[]} children
 */
export function fixed(className, ...children) {
  const element = Object.assign(document.createElement('div'), { className });
  render(element, children);
  return element;
}

/**
 * @param {Child} child
 * @returns {(Description | Element | string)[]}
 */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  return typeof child === 'number' ? [String(child)] : child ? [child] : [];
}

/**
 * @param {Description | Element | string} child
 * @param {Map<string | Node, ChildNode[]>} spare
 * @returns {ChildNode}
 */
function reuse(child, spare) {
  if (child instanceof Element) {
    spare.delete(child);
    return child;
  }
  if (typeof child === 'string') {
    const text = spare.get('')?.pop() ?? new Text();
    if (text.nodeValue !== child) text.nodeValue = child;
    return text;
  }
  const { selector, props, children } = child;
  const identity = `${selector} ${props.key ?? ''}`;
  const element = /** @type {HTMLElement} */ (spare.get(identity)?.pop() ?? create(selector));
  element.removeAttribute('data-gone');
  render(element, children);
  const before = drawn.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    if (props[name] !== before[name]) assign(element, name, props[name]);
  }
  drawn.set(element, { identity, props });
  return element;
}

/** @param {string} selector */
function create(selector) {
  const [tag, ...classes] = selector.split('.');
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 */
function assign(element, name, value) {
  if (name === 'key') return;
  if (name.startsWith('on') || name === 'value' || name === 'checked') Object.assign(element, { [name]: value });
  else if (name === 'style') Object.assign(element.style, value);
  else if (value === false || value === null || value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}

let draw = () => {};
let isScheduled = false;

/** @param {() => void} drawAll What `redraw` calls. */
export function drawWith(drawAll) {
  draw = drawAll;
}

/** Draws the page again, at most once per task. */
export function redraw() {
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(() => {
    isScheduled = false;
    draw();
  });
}
