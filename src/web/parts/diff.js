// The files that a task changed, as git lists them. A file's patch is fetched when it is opened.

import { get, messageOf } from '../core/api.js';
import { fixed, h, render } from '../core/dom.js';
import { pathText, plural } from '../core/format.js';

/** @import { ChangedFile, Changes, Path } from '../types.js' */
/** @typedef {{ kind: string, text: string, before?: number, after?: number }} DiffLine */

/** The first files start open, as far as these allow. */
const [MAX_OPEN_FILES, MAX_OPEN_LINES] = [20, 2000];
/** A longer patch is drawn in parts, on request. */
const LINES_PER_PART = 3000;
const FILES_PER_GROUP = 100;

/** @type {Record<string, string | undefined>} */
const KINDS = { '+': 'added', '-': 'removed', ' ': 'same' };
/** @type {Record<string, string | undefined>} */
const MODES = { 100644: 'file', 100755: 'executable', 120000: 'symbolic link', 160000: 'submodule' };

/** @param {string} patch Of one file. If its type changed, git gives it two headers. */
function parse(patch) {
  /** @type {DiffLine[]} */
  const lines = [];
  let [before, after, isInHeader] = [0, 0, true];
  for (const text of patch.split('\n')) {
    const hunk = text.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (hunk) [before, after, isInHeader] = [Number(hunk[1]), Number(hunk[2]), false];
    else if (text.startsWith('diff --git ')) isInHeader = true;
    if (isInHeader || !text) continue;
    const kind = KINDS[text[0]] ?? 'hunk';
    const [isOld, isNew] = [['removed', 'same'].includes(kind), ['added', 'same'].includes(kind)];
    lines.push({ kind, text, before: isOld ? before++ : undefined, after: isNew ? after++ : undefined });
  }
  return lines;
}

/** @param {{ added: number | null, removed: number | null }} counts */
export function tally({ added, removed }) {
  return added !== null && h('span.tally', {}, h('ins', {}, `+${added}`), h('del', {}, `−${removed}`));
}

/** @param {Changes} changes */
export const totals = (changes) => [`${plural(changes.files.length, 'file')} changed `, tally(changes)];

/** @param {Path} path Quoted if it holds a control character, which would not be seen. */
const nameOf = (path) => (/\p{Cc}/u.test(pathText(path)) ? JSON.stringify(pathText(path)) : pathText(path));

/** @param {ChangedFile} file */
function notesOn({ status, old_path, old_mode, new_mode, added }) {
  const [before, after] = [old_mode, new_mode].map((mode) => mode && (MODES[mode] ?? mode));
  const type = after ?? before;
  const notes = [
    old_path ? `renamed from ${nameOf(old_path)}` : ['added', 'deleted'].includes(status) && status,
    before && after && before !== after ? `${before} → ${after}` : type !== 'file' && type,
    added === null && 'binary',
  ];
  return notes.map((note) => note && h('span.tag', {}, note));
}

/**
 * @param {DiffLine[]} lines
 * @returns {Element}
 */
function linesElement(lines) {
  const rest = lines.slice(LINES_PER_PART);
  const showMore = (/** @type {Event} */ event) =>
    /** @type {Element} */ (event.currentTarget).replaceWith(...linesElement(rest).children);
  const line = (/** @type {DiffLine} */ { kind, text, before, after }) =>
    h('div', { 'data-kind': kind, 'data-before': before, 'data-after': after }, h('span', {}, text));
  return fixed(
    'diff-lines',
    lines.slice(0, LINES_PER_PART).map(line),
    rest.length > 0 &&
      h('button.button', { onclick: showMore }, `Show more of the last ${plural(rest.length, 'line')}`),
  );
}

/**
 * @param {Changes} changes
 * @param {ChangedFile} file
 */
async function fetchBody({ assignment_id, to_commit }, { path, old_path }) {
  const patch = await get(`/tasks/${assignment_id}/patch`, { path, old_path });
  if (patch.to_commit !== to_commit) throw new Error('Other work has been submitted since this list was read.');
  const lines = parse(patch.text);
  return [
    lines.length ? linesElement(lines) : h('p.diff-note', {}, 'There are no changed lines to show.'),
    patch.truncated && h('p.diff-note', {}, 'This is the first 4 MiB. Use git in the task’s worktree for the rest.'),
  ];
}

/**
 * @param {Changes} changes
 * @param {ChangedFile} file
 * @param {boolean} open
 */
function fileCard(changes, file, open) {
  async function ontoggle(/** @type {Event} */ event) {
    const details = /** @type {HTMLDetailsElement} */ (event.target);
    details.children[1]?.remove();
    if (!details.open) return;
    const body = details.appendChild(fixed('diff-body', h('p.loading', {}, 'Loading…')));
    render(body, await fetchBody(changes, file).catch((error) => h('p.diff-note', {}, messageOf(error))));
  }
  const summary = h('summary', {}, h('code', {}, nameOf(file.path)), notesOn(file), tally(file));
  return h('details.card', { open, ontoggle }, summary);
}

/** @param {Changes} changes */
export function diffElement(changes) {
  let [openFiles, openLines] = [0, 0];
  function card(/** @type {ChangedFile} */ file) {
    const lines = (file.added ?? 0) + (file.removed ?? 0);
    const open = lines > 0 && openFiles < MAX_OPEN_FILES && openLines + lines <= MAX_OPEN_LINES;
    if (open) [openFiles, openLines] = [openFiles + 1, openLines + lines];
    return fileCard(changes, file, open);
  }
  const element = fixed('diff', h('p.muted', {}, totals(changes)));
  // A group at a time, so that a long list is usable at once. The browser lays out only those that are in view.
  function addGroup(/** @type {number} */ start) {
    const end = start + FILES_PER_GROUP;
    element.append(fixed('diff-group', changes.files.slice(start, end).map(card)));
    if (end < changes.files.length) requestAnimationFrame(() => setTimeout(addGroup, 0, end));
  }
  addGroup(0);
  return element;
}
