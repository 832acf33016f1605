// Buttons and choices.

import { h, redraw } from '../core/dom.js';
import { pathText } from '../core/format.js';
import { mutate } from '../core/mutations.js';
import { allProjects, projectName } from '../core/shared.js';
import { icon } from './icons.js';
import { dismiss, notify, notifyAccepted, notifyError } from './notices.js';

/** @import { Expected } from '../core/expected.js' */
/** @import { IconName } from './icons.js' */
/** @import { Path } from '../types.js' */

/**
 * @typedef {object} ButtonOptions
 * @property {IconName} [icon]
 * @property {'primary' | 'danger' | 'bare'} [tone] A bare button shows only its icon.
 * @property {string} [subject] What it acts on, for screen readers.
 * @property {string} [hint]
 * @property {unknown} [effect] With the label and subject, its identity: another effect makes another button.
 * @property {unknown} [version] The state of what it acts on.
 * @property {boolean} [pressed]
 * @property {boolean} [repeats] It changes nothing, so every click of a series counts.
 */

/**
 * A button that is busy until `act` has finished, and reports its failure.
 * @param {string} label
 * @param {() => unknown} act
 * @param {ButtonOptions} [options]
 */
export function button(label, act, { icon: name, tone, subject, hint, effect, version, pressed, repeats } = {}) {
  const key = JSON.stringify([label, subject, effect]);
  const onclick = async (/** @type {MouseEvent} */ event) => {
    const element = /** @type {HTMLElement} */ (event.currentTarget);
    if ((event.detail > 1 && !repeats) || element.ariaBusy) return;
    element.ariaBusy = 'true';
    dismiss(key);
    try {
      await act();
    } catch (error) {
      notifyError(error, key);
    }
    element.ariaBusy = null;
    redraw();
  };
  const isBare = tone === 'bare';
  return h(
    'button.button',
    {
      key,
      type: 'button',
      onclick,
      onkeydown: (/** @type {KeyboardEvent} */ event) => !(event.repeat && event.key === 'Enter'),
      'data-tone': tone,
      'data-version': JSON.stringify(version),
      'aria-label': subject ? `${label} ${subject}` : isBare && label,
      'aria-pressed': pressed === undefined ? null : String(pressed),
      title: hint ?? (isBare && label),
    },
    name && icon(name),
    !isBare && label,
  );
}

/**
 * A button that sends one mutation, which is its effect. What the mutation expects is its version.
 * @param {string} label
 * @param {{ kind: string, project: Path, request?: Record<string, unknown>, expected?: Expected[] }} mutation
 * @param {ButtonOptions & { done?: string }} [options] `done` is said afterwards, if the page may not show the effect.
 */
export function mutationButton(label, { kind, project, request, expected }, { done, ...options } = {}) {
  async function act() {
    const receipt = await mutate(kind, project, request, expected);
    if (done) notify(done);
    else if (!receipt.operation.record) notifyAccepted(receipt);
  }
  return button(label, act, { effect: [kind, project, request], version: expected, ...options });
}

/**
 * A command to run in a terminal, with a button that copies it.
 * @param {string} command
 */
export function copyable(command) {
  const copy = () => navigator.clipboard.writeText(command).then(() => notify('Copied'));
  return h(
    'span.copyable',
    {},
    h('code', {}, command),
    button('Copy', copy, { icon: 'copy', tone: 'bare', subject: command }),
  );
}

/**
 * @param {string} label
 * @param {string[][]} options Each value, and its text.
 * @param {string} value
 * @param {(value: string) => void} choose
 */
export function choice(label, options, value, choose) {
  const onchange = (/** @type {Event} */ event) => choose(/** @type {HTMLSelectElement} */ (event.target).value);
  return h(
    'select',
    { 'aria-label': label, value, onchange },
    options.map(([option, text]) => h('option', { key: option, value: option }, text)),
  );
}

/**
 * @param {Path | undefined} project
 * @param {(project?: Path) => void} choose
 * @param {Path[]} [among]
 */
export function projectChoice(project, choose, among = allProjects()) {
  const projects = new Map([...among, ...(project ? [project] : [])].map((path) => [pathText(path), path]));
  const options = [...projects].map(([text, path]) => [text, projectName(path)]);
  return choice('Project', [['', 'All projects'], ...options], pathText(project ?? ''), (text) =>
    choose(projects.get(text)),
  );
}

/**
 * Links of which one is the current.
 * @param {string} label
 * @param {{ text: string, href: string, isCurrent: boolean }[]} links
 */
export function segments(label, links) {
  return h(
    'nav.segments',
    { 'aria-label': label },
    links.map(({ text, href, isCurrent }) => h('a', { href, 'aria-current': isCurrent }, text)),
  );
}
