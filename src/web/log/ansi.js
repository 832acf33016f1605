// Turns what a program wrote for a terminal into lines of styled text. Colours, and moves within a line or to
// another, are obeyed. Every other control sequence is dropped.

/**
 * A colour is a number below 16 for one of the palette's, and otherwise CSS.
 * @typedef {{ color?: number | string, background?: number | string, bold?: boolean, dim?: boolean, italic?: boolean, underline?: boolean }} Style
 */
/** @typedef {{ text: string, style: Style }[]} Line */

/**
 * What one piece of output leaves for the next.
 * @typedef {object} ParserState
 * @property {Style} style
 * @property {Line} line Not ended yet.
 * @property {boolean} hasReturned The next text replaces the line.
 * @property {string} escape The start of a control sequence.
 */

/** @type {ParserState} */
export const INITIAL_STATE = { style: {}, line: [], hasReturned: false, escape: '' };

/** A longer line is broken, since browsers lay long ones out slowly. */
const MAX_LINE_LENGTH = 4096;

/* eslint-disable no-control-regex */
const CONTROL = /\x1b\[([ -?]*)([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|[\0-\x08\x0a-\x1f\x7f]/g;
const UNFINISHED = /\x1b(?:\[[ -?]{0,64}|\][^\x07\x1b\n]{0,1024}|[ -/]?)$/;
/* eslint-enable no-control-regex */

/** @param {string} text */
export const withoutEscapes = (text) => text.replace(CONTROL, '');

/**
 * @param {ParserState} carry
 * @param {string} output
 * @returns {{ lines: Line[], ends: number[], carry: ParserState }} The lines that `output` ends, and where in it.
 */
export function parse(carry, output) {
  const whole = carry.escape + output;
  const escape = whole.slice(-1100).match(UNFINISHED)?.[0] ?? '';
  const text = whole.slice(0, whole.length - escape.length);
  /** @type {Line[]} */
  const lines = [];
  /** @type {number[]} */
  const ends = [];
  let written = 0;
  let { style, hasReturned } = carry;
  let line = [...carry.line];
  let length = line.reduce((sum, span) => sum + span.text.length, 0);

  function endLine() {
    lines.push(line);
    ends.push(written - carry.escape.length);
    [line, length, hasReturned] = [[], 0, false];
  }

  function write(/** @type {string} */ rest) {
    if (rest && hasReturned) [line, length, hasReturned] = [[], 0, false];
    while (rest) {
      if (length >= MAX_LINE_LENGTH) endLine();
      const room = MAX_LINE_LENGTH - length;
      const part = rest.slice(0, (rest.codePointAt(room - 1) ?? 0) > 0xffff ? room + 1 : room);
      line.push({ text: part, style });
      length += part.length;
      rest = rest.slice(part.length);
    }
  }

  function backspace() {
    const last = line.pop();
    if (last && last.text.length > 1) line.push({ ...last, text: last.text.replace(/.$/su, '') });
  }

  for (const { 0: control, 1: parameters, 2: command, index } of text.matchAll(CONTROL)) {
    write(text.slice(written, index));
    written = index + control.length;
    // A full-screen program moves the cursor to another row where others would print a newline.
    if (control === '\n' || (/^[HfdBE]$/.test(command) && line.length)) endLine();
    else if (control === '\b') backspace();
    else if (command === 'C') write(' '.repeat(Math.min(MAX_LINE_LENGTH, Math.max(1, Number(parameters) || 1))));
    else if (control === '\r' || (command === 'G' && Number(parameters) <= 1)) hasReturned = true;
    else if (command === 'm') style = restyled(style, parameters);
  }
  write(text.slice(written));
  return { lines, ends, carry: { style, line, hasReturned, escape } };
}

/** @param {string} text All of some output. */
export function linesOf(text) {
  const { lines, carry } = parse(INITIAL_STATE, text);
  return carry.line.length ? [...lines, carry.line] : lines;
}

/** @type {Record<number, Style | undefined>} */
const SWITCHES = {
  1: { bold: true },
  2: { dim: true },
  3: { italic: true },
  4: { underline: true },
  22: { bold: false, dim: false },
  23: { italic: false },
  24: { underline: false },
  39: { color: undefined },
  49: { background: undefined },
};

/**
 * @param {Style} before
 * @param {string} parameters
 */
function restyled(before, parameters) {
  let style = { ...before };
  // Every shape of underline is drawn the same.
  const plain = parameters.replace(/(?<=^|;)4:(\d)/g, (_, shape) => (shape === '0' ? '24' : '4'));
  const codes = plain.replaceAll('::', ':').split(/[;:]/).map(Number);
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    const [tens, units] = [Math.floor(code / 10), code % 10];
    const layer = tens === 3 || tens === 9 ? 'color' : 'background';
    if (code === 0) style = {};
    else if (code === 38 || code === 48)
      style[layer] = codes.shift() === 5 ? indexed(codes.shift() ?? 0) : rgb(codes.splice(0, 3));
    else if (code === 58) codes.splice(0, codes[0] === 5 ? 2 : 4);
    else if ([3, 4, 9, 10].includes(tens) && units < 8) style[layer] = units + (tens > 4 ? 8 : 0);
    else Object.assign(style, SWITCHES[code]);
  }
  return style;
}

/** @param {number[]} levels */
const rgb = (levels) => `rgb(${levels.join(' ')})`;

/** @param {number} index Of xterm's 256: the palette, a cube of 6 levels, then greys. */
function indexed(index) {
  if (index < 16) return index;
  if (index > 231) return rgb(Array(3).fill(8 + 10 * (index - 232)));
  return rgb([36, 6, 1].map((unit) => Math.floor((index - 16) / unit) % 6).map((level) => level && 55 + 40 * level));
}
