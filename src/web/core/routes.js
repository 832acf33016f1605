// The module of each page. The document runs this file first, so that the page's code is fetched beside the rest.

import { currentRoute } from './links.js';

/** @import { Page } from '../main.js' */
/** @import { Route } from './links.js' */

/**
 * Only the page that is asked for delays the start.
 * @type {Map<string, () => Promise<{ page: Page }>>}
 */
export const PAGES = new Map([
  ['', () => import('../pages/overview.js')],
  ['timeline', () => import('../pages/timeline.js')],
  ['history', () => import('../pages/history.js')],
  ['operations/ID', () => import('../pages/operation.js')],
  ['project', () => import('../pages/project.js')],
  ['service', () => import('../pages/service.js')],
  ['tasks', () => import('../pages/tasks.js')],
  ['tasks/ID', () => import('../pages/task.js')],
  ['inbox', () => import('../pages/inbox.js')],
]);

/** @param {Route} route */
export const loaderFor = ({ page, id }) => PAGES.get(page + (id && '/ID'));

// A failure is reported when the page is shown.
loaderFor(currentRoute())?.().catch(() => {});
