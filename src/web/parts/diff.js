// A patch from git, file by file.

import { fixed, h } from '../core/dom.js';
import { plural } from '../core/format.js';

/** @typedef {{ kind: string, text: string, before?: number, after?: number }} DiffLine */
/** @typedef {{ name: string, note: string, lines: DiffLine[] }} DiffFile */

/** Files start closed, and are drawn only when opened, once this many lines are showing. */
const MAX_OPEN_LINES = 2000;

/** @type {Record<string, string | undefined>} */
const KINDS = { '+': 'added', '-': 'removed', ' ': 'same' };

/** A name may itself contain ` b/`, so the line is split where its halves agree. A rename's name comes later. */
const nameIn = (/** @type {string} */ header) => header.match(/^diff --git "?a\/(.*)"? "?b\/\1"?$/s)?.[1] ?? header;

/** @param {string} patch */
function parse(patch) {
  /** @type {DiffFile[]} */
  const files = [];
  let [before, after] = [0, 0];
  for (const text of patch.split('\n')) {
    const [file, hunk] = [files.at(-1), text.match(/^@@ -(\d+)\S* \+(\d+)/)];
    if (text.startsWith('diff --git ')) {
      files.push({ name: nameIn(text), note: '', lines: [] });
    } else if (file && hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      file.lines.push({ kind: 'hunk', text });
    } else if (file?.lines.length && text) {
      const kind = KINDS[text[0]] ?? 'hunk';
      const [isOld, isNew] = [['removed', 'same'].includes(kind), ['added', 'same'].includes(kind)];
      file.lines.push({ kind, text, before: isOld ? before++ : undefined, after: isNew ? after++ : undefined });
    } else if (file) {
      file.name = text.match(/^(?:rename|copy) to (.*)/s)?.[1] ?? file.name;
      file.note = text.match(/^(new file|deleted|rename from .*|Binary|new mode \d+)/)?.[1] ?? file.note;
    }
  }
  return files;
}

/** @param {DiffLine[]} lines */
function tally(lines) {
  const count = (/** @type {string} */ kind) => lines.filter((line) => line.kind === kind).length;
  return h('span.tally', {}, h('ins', {}, `+${count('added')}`), h('del', {}, `−${count('removed')}`));
}

/** @param {DiffLine[]} lines */
function body(lines) {
  return fixed(
    'diff-lines',
    lines.map(({ kind, text, before, after }) =>
      h('div', { 'data-kind': kind, 'data-before': before, 'data-after': after }, h('span', {}, text)),
    ),
  );
}

/** @param {string} patch */
export function diffElement(patch) {
  const files = parse(patch);
  let showing = 0;
  const file = (/** @type {DiffFile} */ { name, note, lines }) => {
    const open = showing + lines.length <= MAX_OPEN_LINES;
    if (open) showing += lines.length;
    const ontoggle = (/** @type {Event} */ event) => {
      const details = /** @type {HTMLElement} */ (event.target);
      if (details.children.length === 1) details.append(body(lines));
    };
    return h(
      'details.card',
      { open, ontoggle },
      h('summary', {}, h('code', {}, name), note && h('span.tag', {}, note), tally(lines)),
      open && body(lines),
    );
  };
  const total = h(
    'p.muted',
    {},
    `${plural(files.length, 'file')} changed `,
    tally(files.flatMap(({ lines }) => lines)),
  );
  return fixed('diff', total, files.map(file));
}
