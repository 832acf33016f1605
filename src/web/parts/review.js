// An assignment's changes. A commit that is on screen stays there until the reader asks for the next one.

import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { shortCommit } from '../core/format.js';
import { live } from '../core/live.js';
import { button } from './controls.js';
import { diffElement } from './diff.js';
import { callout, empty, loaded } from './layout.js';

/** @import { Changes } from '../types.js' */

export class Review {
  /** @type {{ changes: Changes, element: Element } | undefined} */
  #shown;
  #latest;

  /**
   * @param {string} assignmentId
   * @param {AbortSignal} signal
   */
  constructor(assignmentId, signal) {
    const load = async () => {
      /** @type {Changes} */
      const changes = await get(`/tasks/${assignmentId}/changes`);
      const isSame = JSON.stringify(changes) === JSON.stringify(this.#shown?.changes);
      if (!isSame && !this.#isAnotherCommit(changes)) this.#show(changes);
      return changes;
    };
    this.#latest = live(signal, load, ({ type, payload }) => {
      const isOthers = payload.assignment_id && payload.assignment_id !== assignmentId;
      return /^(task|assignment)\./.test(type) && !isOthers;
    });
  }

  /** The commit whose changes are on screen. */
  get commit() {
    return this.#latest.data && this.#shown?.changes.to_commit;
  }

  /** @param {Changes} changes */
  #isAnotherCommit({ to_commit }) {
    const shown = this.#shown?.changes.to_commit;
    return !!shown && !!to_commit && shown !== to_commit;
  }

  /** @param {Changes} changes */
  #show(changes) {
    this.#shown = { changes, element: diffElement(changes) };
  }

  /**
   * Says that what is on screen has been replaced. Integration may rewrite a commit too, which is no replacement.
   * @param {string | null} [submitted] The commit that was submitted last.
   */
  warning(submitted) {
    const latest = this.#latest.data;
    if (!latest || !this.#isAnotherCommit(latest) || submitted === this.commit) return null;
    const [before, now] = [this.commit, submitted ?? latest.to_commit].map((commit) =>
      h('code', {}, shortCommit(commit)),
    );
    const show = button('Show the new changes', () => this.#show(latest), { version: latest.to_commit });
    return callout(
      'partial',
      h(
        'p.inline',
        {},
        h('span', {}, 'It was submitted again, as ', now, '. This page still shows ', before, '.'),
        show,
      ),
    );
  }

  describe() {
    const refresh = () => {
      this.#shown = undefined;
      this.#latest.data = undefined;
      this.#latest.refresh();
    };
    return loaded(this.#latest, () => [
      !this.commit &&
        h(
          'p.muted.inline',
          {},
          'This is work in progress, with what is not committed yet.',
          button('Refresh', refresh, { icon: 'retry' }),
        ),
      this.#shown?.changes.files.length ? this.#shown.element : empty('Nothing has changed.'),
    ]);
  }
}
