// One service, and its log.

import { eventsAbout, query } from '../core/live.js';
import { LogView } from '../log/view.js';
import { h } from '../core/dom.js';
import { callout, heading, projectAnchor } from '../parts/layout.js';
import { serviceAddress, serviceBadge, serviceButtons, serviceFacts } from '../parts/services.js';

/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { ServicePage } from '../types.js' */

/** @type {Page} */
export function page({ project = '', params: { name = '' } }, signal) {
  /** @type {Live<ServicePage>} */
  const services = query(signal, '/services', { project, limit: 1000 }, eventsAbout('service'));
  const subject = { project, service: name };
  const log = new LogView({ path: '/services/logs', params: subject, subject }, signal);

  return () => {
    const service = services.data?.items.find((service) => service.name === name);
    const summary = [
      service && serviceBadge(service),
      projectAnchor(project),
      service && [serviceAddress(service), h('span', {}, serviceFacts(service))],
    ];
    return h(
      'div.filling',
      {},
      heading(name, summary, service && serviceButtons(service)),
      service?.message && ['failed', 'restarting'].includes(service.state) && callout('failed', service.message),
      log.describe(),
    );
  };
}
