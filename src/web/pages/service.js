// One service, and its log.

import { watchDeclarations } from '../core/declarations.js';
import { h } from '../core/dom.js';
import { isActive } from '../core/expected.js';
import { LogView } from '../log/view.js';
import { copyable } from '../parts/controls.js';
import { callout, errorText, heading, projectAnchor, scrollingText } from '../parts/layout.js';
import {
  isFailing,
  serviceAddress,
  serviceBadge,
  serviceButtons,
  serviceFacts,
  serviceWarning,
} from '../parts/services.js';

/** @import { Page } from '../main.js' */

/** @type {Page} */
export function page({ project = '', params: { name = '' } }, signal) {
  const declarations = watchDeclarations(signal, project);
  const subject = { project, service: name };
  const log = new LogView({ path: '/services/logs', params: subject, subject }, signal);

  return () => {
    const { services = [], revision = '', problem } = declarations.data ?? {};
    const service = services.find((service) => service.name === name);
    const summary = [
      service && serviceBadge(service),
      projectAnchor(project),
      service && [serviceAddress(service), h('span', {}, serviceFacts(service)), serviceWarning(service)],
    ];
    const reason = service && (isFailing(service) || service.state === 'restarting') && service.message;
    return h(
      'div.filling',
      {},
      heading(name, summary, service && serviceButtons(service, revision)),
      !declarations.data && !!declarations.error && callout('failed', errorText(declarations.error)),
      [problem, reason].map((text) => text && callout('failed', scrollingText(text))),
      service?.has_terminal &&
        isActive(service) &&
        h('p.attach.muted', {}, 'To type at its terminal, in its project:', copyable(`coyard attach ${name}`)),
      log.describe(),
    );
  };
}
