// Keeps a button from changing while the user aims at it.
//
// The button under the pointer, and the one with the keyboard's focus, are pinned. A pinned button stays in the page,
// and so does its row: if a drawing leaves them out, they are marked as gone and do nothing. The one under the pointer
// also keeps its position. A button that arrives under the pointer, or whose version changes there, ignores presses
// for a moment.

/** Long enough to notice a change, and longer than the gap between two impatient presses. */
const GUARD_TIME = 1000;
const BUTTON = 'button, a.button, input[type=checkbox]';

/** @type {{ x: number, y: number } | undefined} */
let pointer;
/** @type {HTMLElement | undefined} */
let hovered;
/** @type {Map<Element, number>} When each guarded button takes presses again. */
const guards = new Map();
/** @type {HTMLElement[]} As they were when the drawing began. */
let pinned = [];
/** How far the page is moved down, in pixels, to keep the hovered button in place. */
let shift = 0;
let redraw = () => {};

/** Between the buttons of a group, the last one stays pinned, so that the group is still as the pointer crosses it. */
function buttonAtPointer() {
  const element = pointer && document.elementFromPoint(pointer.x, pointer.y);
  const button = /** @type {HTMLElement | null | undefined} */ (element?.closest(BUTTON));
  return button ?? (element && hovered?.closest('.controls')?.contains(element) ? hovered : undefined);
}

const isGone = (/** @type {Element} */ button) => !!button.closest('[data-gone]');

/** @param {Element} button */
function guard(button) {
  guards.set(button, performance.now() + GUARD_TIME);
  setTimeout(redraw, GUARD_TIME + 1);
}

/**
 * Calls `draw`, during which `keepPinned` has its effect.
 * @param {() => void} draw
 */
export function drawPinned(draw) {
  const focused = document.querySelector(`:is(${BUTTON}):focus-visible`);
  pinned = [hovered, focused].filter((button) => button instanceof HTMLElement);
  const versions = pinned.map((button) => button.dataset.version);
  const top = hovered?.getBoundingClientRect().top ?? 0;
  draw();

  const page = /** @type {HTMLElement | null} */ (document.querySelector('.page'));
  shift = hovered && page?.contains(hovered) ? shift + top - hovered.getBoundingClientRect().top : 0;
  if (page) page.style.top = `${shift}px`;

  const arrived = buttonAtPointer();
  if (arrived && arrived !== hovered) guard(arrived);
  hovered = arrived;
  pinned.filter((button, index) => button.dataset.version !== versions[index]).forEach(guard);
  pinned = [];

  for (const [button, until] of guards) if (performance.now() >= until) guards.delete(button);
  const marked = document.querySelectorAll('[aria-disabled], [data-gone], [data-gone] button');
  for (const button of [...marked, ...guards.keys()].filter((element) => element.matches(BUTTON)))
    button.ariaDisabled = isGone(button) || guards.has(button) ? 'true' : null;
}

/**
 * The children that `parent` is to have: those that are `wanted`, with what is pinned where it was.
 * @param {Element} parent
 * @param {ChildNode[]} wanted
 */
export function keepPinned(parent, wanted) {
  let nodes = wanted;
  for (const button of pinned.filter((button) => button !== parent && parent.contains(button))) {
    const children = [...parent.children];
    const index = children.findIndex((child) => child.contains(button));
    const child = children[index];
    // A group is aligned to the right, so only what comes before the button can change without moving it.
    const isGroup = parent.matches('.controls');
    const kept = isGroup ? children.slice(index) : [child];
    if (!isGroup && !child.matches(wanted.includes(child) ? 'li' : `li, section, ${BUTTON}`)) continue;
    for (const element of kept) element.toggleAttribute('data-gone', !wanted.includes(element));
    const others = nodes.filter((node) => !kept.includes(/** @type {Element} */ (node)));
    nodes = others.toSpliced(isGroup ? others.length : [...parent.childNodes].indexOf(child), 0, ...kept);
  }
  return nodes;
}

/**
 * @param {() => void} requestDrawing
 * @param {() => void} onIgnored Called when a press finds its button guarded.
 */
export function watchPointer(requestDrawing, onIgnored) {
  redraw = requestDrawing;
  function moveTo(/** @type {typeof pointer} */ position) {
    pointer = position;
    const before = hovered;
    hovered = buttonAtPointer();
    if (before && hovered !== before) redraw();
  }
  function onClick(/** @type {MouseEvent} */ event) {
    const button = event.target instanceof Element && event.target.closest(BUTTON);
    if (!button || !button.ariaDisabled) return;
    event.preventDefault();
    event.stopPropagation();
    if (!isGone(button) && event.detail < 2) onIgnored();
  }
  const onMove = (/** @type {PointerEvent} */ event) => moveTo({ x: event.clientX, y: event.clientY });
  addEventListener('pointermove', onMove);
  addEventListener('pointerdown', onMove);
  addEventListener('pointercancel', () => moveTo(undefined));
  addEventListener('wheel', () => requestAnimationFrame(() => moveTo(pointer)), { passive: true });
  // A finger leaves after each tap, and may come down at the same point again.
  document.documentElement.addEventListener('pointerleave', (event) => {
    if (event.pointerType !== 'touch') moveTo(undefined);
  });
  addEventListener('focusin', redraw);
  addEventListener('click', onClick, { capture: true });
}
