// Questions that need an answer before anything is changed.

import { h, render } from '../core/dom.js';
import { callout, errorText } from './layout.js';

/** @import { Child, Props } from '../core/dom.js' */

/** @param {string} title */
function open(title) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  return dialog;
}

/**
 * @param {string} title
 * @param {Child} body
 */
export function showMessage(title, body) {
  const dialog = open(title);
  const done = h('button.button', { onclick: () => dialog.close() }, 'Close');
  render(dialog, h('div.dialog-body', {}, h('h2', {}, title), body, h('div.controls', {}, done)));
  dialog.showModal();
}

/**
 * Stays open if `submit` fails, so that nothing typed is lost.
 * @param {string} title
 * @param {Child} body
 * @param {string} verb
 * @param {(answers: Record<string, string>) => Promise<unknown>} submit Given the fields by name.
 */
export function showForm(title, body, verb, submit) {
  const dialog = open(title);
  let isBusy = false;

  async function onsubmit(/** @type {SubmitEvent} */ event) {
    event.preventDefault();
    if (isBusy) return;
    const fields = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
    draw(true);
    try {
      await submit(Object.fromEntries(fields.map(([name, value]) => [name, String(value)])));
      dialog.close();
    } catch (error) {
      draw(false, error);
    }
  }

  function draw(/** @type {boolean} */ busy, /** @type {unknown} */ error = undefined) {
    isBusy = busy;
    render(
      dialog,
      h(
        'form.dialog-body',
        { onsubmit },
        h('h2', {}, title),
        body,
        h('div', { role: 'alert' }, error !== undefined && callout('failed', errorText(error))),
        h(
          'div.controls',
          {},
          h('button.button', { type: 'button', onclick: () => dialog.close() }, 'Back'),
          h('button.button', { 'data-tone': 'primary', 'aria-busy': busy }, verb),
        ),
      ),
    );
  }

  draw(false);
  dialog.showModal();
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
