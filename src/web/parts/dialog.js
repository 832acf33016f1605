// Questions that need an answer before anything is changed.

import { h, redraw, render } from '../core/dom.js';
import { callout, errorText } from './layout.js';

/** @import { Child, Props } from '../core/dom.js' */
/** @typedef {(answers: Record<string, string>) => Promise<unknown>} Submit Given the fields by name. */

/** @param {string} title */
function createDialog(title) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  dialog.ariaLabel = title;
  dialog.onclose = () => {
    dialog.remove();
    redraw();
  };
  return dialog;
}

/**
 * The focus starts where Enter submits nothing, since the key that opened the dialog may be pressed again.
 * @param {HTMLDialogElement} dialog
 */
function show(dialog) {
  dialog.showModal();
  const isSafe = (/** @type {Element} */ element) => element.matches('textarea, input:invalid, .dialog-body');
  const fields = [...dialog.querySelectorAll('input, textarea'), dialog.children[0]];
  /** @type {HTMLElement} */ (fields.find(isSafe)).focus();
  redraw();
}

/**
 * @param {string} title
 * @param {Child} body
 */
export function showMessage(title, body) {
  const dialog = createDialog(title);
  const done = h('button.button', { onclick: () => dialog.close() }, 'Close');
  render(dialog, h('div.dialog-body', { tabindex: -1 }, h('h2', {}, title), body, h('div.controls', {}, done)));
  show(dialog);
}

/**
 * Stays open if `submit` fails, so that nothing typed is lost.
 * @param {string} title
 * @param {Child} body
 * @param {string} verb
 * @param {Submit} submit
 * @param {{ verb: string, submit: Submit }} [alternative]
 */
export function showForm(title, body, verb, submit, alternative) {
  const dialog = createDialog(title);
  let isBusy = false;

  async function send(/** @type {Submit} */ chosen) {
    if (isBusy) return;
    const fields = [...new FormData(/** @type {HTMLFormElement} */ (dialog.children[0]))];
    draw(true);
    try {
      await chosen(Object.fromEntries(fields.map(([name, value]) => [name, String(value)])));
      dialog.close();
    } catch (error) {
      draw(false, error);
    }
  }

  function onsubmit(/** @type {SubmitEvent} */ event) {
    event.preventDefault();
    send(submit);
  }

  function draw(/** @type {boolean} */ busy, /** @type {unknown} */ error = undefined) {
    isBusy = busy;
    const controls = [
      h('button.button', { type: 'button', onclick: () => dialog.close() }, 'Back'),
      alternative && h('button.button', { type: 'button', onclick: () => send(alternative.submit) }, alternative.verb),
      h('button.button', { 'data-tone': 'primary', 'aria-busy': busy }, verb),
    ];
    // An error goes last, so that it does not move the buttons.
    const alert = h('div', { role: 'alert' }, error !== undefined && callout('failed', errorText(error)));
    const parts = [h('h2', {}, title), body, h('div.controls', {}, controls), alert];
    render(dialog, h('form.dialog-body', { onsubmit, tabindex: -1 }, parts));
  }

  draw(false);
  show(dialog);
}

/**
 * @param {string} label
 * @param {'input' | 'textarea' | 'select'} control
 * @param {Props} props
 * @param {Child[]} children
 */
export function field(label, control, props, ...children) {
  return h('label.field', {}, h('span', {}, label), h(control, props, children));
}

/**
 * @param {string} label
 * @param {Props} props
 */
export const checkbox = (label, props) => h('label.check', {}, h('input', { type: 'checkbox', ...props }), label);
