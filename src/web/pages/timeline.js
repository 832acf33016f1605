// One lane for each project, in which each operation shows how long it waited and how long it ran.

import { h } from '../core/dom.js';
import { clockTime, duration, elapsed, humanized, isNotDue, waitingSince } from '../core/format.js';
import { link, operationLink } from '../core/links.js';
import { query } from '../core/live.js';
import { projectName } from '../core/shared.js';
import { button, segments } from '../parts/controls.js';
import { categoryOf } from '../parts/icons.js';
import { empty, heading, loaded, projectAnchor } from '../parts/layout.js';

/** @import { Live } from '../core/live.js' */
/** @import { Page } from '../main.js' */
/** @import { Bar } from '../types.js' */
/** @typedef {{ from: number, to: number }} Period */

const MINUTE = 60_000;
/** With the minutes that each covers, and the minutes between its ticks. */
const SPANS = [
  { name: '1m', minutes: 1, tick: 0.25 },
  { name: '5m', minutes: 5, tick: 1 },
  { name: '15m', minutes: 15, tick: 3 },
  { name: '1h', minutes: 60, tick: 15 },
  { name: '6h', minutes: 360, tick: 60 },
  { name: '24h', minutes: 1440, tick: 360 },
];
const HOUR = SPANS[3];
const FIRST_ROWS = 12;
const TICK = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const FINE_TICK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });

/** @type {Page} */
export function page({ params }, signal) {
  const chosen = SPANS.find(({ name }) => name === params.within);
  const within = (chosen ?? HOUR).name;
  /** @type {Set<string>} */
  const expanded = new Set();
  const spanLink = (/** @type {string | undefined} */ name) => ({
    text: name ?? 'Fit',
    href: link('timeline', { within: name }),
    isCurrent: name === chosen?.name,
  });
  /** @type {Live<{ items: Bar[], is_partial: boolean }>} */
  const timeline = query(
    signal,
    '/timeline',
    { within },
    (event) => event.type !== 'operation.step' && !event.payload?.record,
  );
  const key = (/** @type {string} */ category, /** @type {string} */ text) =>
    h('span.key', { 'data-category': category }, text);

  return () => [
    heading(
      'Timeline',
      [
        key('queued', 'Waiting'),
        key('running', 'Running'),
        key('succeeded', 'Succeeded'),
        key('failed', 'Failed'),
        key('cancelled', 'Cancelled'),
      ],
      segments('Span', [undefined, ...SPANS.map(({ name }) => name)].map(spanLink)),
    ),
    loaded(timeline, ({ items, is_partial }) => {
      const age = Date.now() - Date.parse(items[0]?.created_at);
      const { minutes, tick: tickMinutes } =
        chosen ?? SPANS.find(({ minutes }) => age < Math.min(minutes, HOUR.minutes) * MINUTE) ?? HOUR;
      const period = { from: Date.now() - minutes * MINUTE, to: Date.now() };
      const bars = items.filter((bar) => timesOf(bar, period).end > period.from);
      if (!bars.length)
        return empty(
          `Nothing has run in the last ${within}.`,
          'Choose a longer span, or run something with `coyard run`.',
        );
      const lanes = [...Map.groupBy(bars, (bar) => String(bar.project)).values()];
      lanes.sort((one, other) => projectName(one[0].project).localeCompare(projectName(other[0].project)));
      const ticks = ticksOf(period, tickMinutes * MINUTE);
      return [
        h(
          'div.card.timeline',
          {},
          h(
            'div.lane.axis',
            { 'aria-hidden': true },
            h('div'),
            h(
              'div.track',
              {},
              ticks.map((tick) =>
                h(
                  'span',
                  { style: { left: percent(tick - period.from, period) } },
                  (tickMinutes < 1 ? FINE_TICK : TICK).format(tick),
                ),
              ),
            ),
          ),
          lanes.map((bars) => lane(bars, period, ticks, expanded)),
        ),
        is_partial &&
          h(
            'p.muted',
            {},
            'This draws the last 1,000 to end and the newest 1,000 that are queued. ',
            h('a', { href: link('history') }, 'History has them all.'),
          ),
      ];
    }),
  ];
}

/**
 * @param {number} length
 * @param {Period} period
 */
const percent = (length, { from, to }) => `${((100 * length) / (to - from)).toFixed(2)}%`;

/**
 * Round times of the local day, clear of both edges.
 * @param {Period} period
 * @param {number} step
 */
function ticksOf({ from, to }, step) {
  const [midnight, margin] = [new Date(from).setHours(0, 0, 0, 0), (to - from) / 12];
  const first = midnight + Math.ceil((from + margin - midnight) / step) * step;
  return Array.from({ length: Math.ceil((to - margin - first) / step) }, (_, index) => first + index * step);
}

/**
 * @param {Bar} bar
 * @param {Period} period
 */
function timesOf(bar, { from, to }) {
  const times = [waitingSince(bar), bar.started_at ?? bar.finished_at, bar.finished_at];
  const [due, start, end] = times.map((time) => Math.min(to, Math.max(from, time ? Date.parse(time) : to)));
  // It may have been cancelled before it was due.
  return { due: Math.min(due, start), start, end };
}

/**
 * Puts each bar, with its wait, in the first row that is free.
 * @param {Bar[]} bars
 * @param {Period} period
 */
function pack(bars, period) {
  /** @type {number[]} */
  const busyUntil = [];
  return bars.map((bar) => {
    const { due, start, end } = timesOf(bar, period);
    // What is not due has no length, and needs a whole row for its text.
    const free = isNotDue(bar) ? -1 : busyUntil.findIndex((time) => time <= due);
    const row = free < 0 ? busyUntil.length : free;
    // What has not ended keeps its row, even if it has no length yet.
    busyUntil[row] = bar.finished_at ? end : Infinity;
    return { bar, row, from: due, start, end };
  });
}

/**
 * @param {Bar[]} bars
 * @param {Period} period
 * @param {number[]} ticks
 * @param {Set<string>} expanded The projects that show all of their rows.
 */
function lane(bars, period, ticks, expanded) {
  const key = String(bars[0].project);
  const placed = pack(bars, period).filter(({ row }) => row < FIRST_ROWS || expanded.has(key));
  const hidden = bars.length - placed.length;
  const times = bars.map((bar) => timesOf(bar, period));
  const waited = times.reduce((sum, { due, start }) => sum + start - due, 0);
  const ran = times.reduce((sum, { start, end }) => sum + end - start, 0);
  const rows = 1 + Math.max(...placed.map(({ row }) => row));
  return h(
    'section.lane',
    { key },
    h(
      'div.lane-name',
      {},
      h('h2', {}, projectAnchor(bars[0].project)),
      h('p.muted', {}, `ran ${duration(ran)} · waited ${duration(waited)}`),
      hidden > 0 && button(`Show ${hidden.toLocaleString()} more`, () => expanded.add(key)),
    ),
    h(
      'div.track',
      { style: { minHeight: `${rows * 24 + 16}px` } },
      ticks.map((tick) => h('i', { style: { left: percent(tick - period.from, period) } })),
      placed.map((place, index) => barLink(place, period, index === 0)),
    ),
  );
}

/**
 * @param {ReturnType<typeof pack>[number]} place
 * @param {Period} period
 * @param {boolean} isTabStop The others are reached with j and k.
 */
function barLink({ bar, row, from, start, end }, period, isTabStop) {
  const { id, title, state, due_at, started_at, finished_at } = bar;
  const due = due_at ? `due at ${clockTime(due_at)}, ` : '';
  const ran = started_at ? `, ran ${elapsed(started_at, finished_at)}` : '';
  const description = `${title}: ${humanized(state)}; ${due}waited ${elapsed(waitingSince(bar), started_at ?? finished_at)}${ran}`;
  const style = {
    right: percent(period.to - end, period),
    width: isNotDue(bar) ? 'auto' : percent(end - from, period),
    top: `${8 + row * 24}px`,
  };
  const isWide = (/** @type {number} */ length) => length > (period.to - period.from) / 20;
  return h(
    'a.bar',
    {
      key: id,
      href: operationLink(id),
      title: description,
      'aria-label': description,
      'data-row': true,
      tabindex: isTabStop ? 0 : -1,
      style,
    },
    due_at && isNotDue(bar)
      ? h('span.due', {}, `Due at ${clockTime(due_at)}: ${title}`)
      : h('span.wait', { style: { flexGrow: start - from } }, !isWide(end - start) && isWide(start - from) && title),
    started_at &&
      h(
        'span.run',
        { 'data-category': categoryOf(state), style: { flexGrow: end - start + 1 } },
        isWide(end - start) && title,
      ),
  );
}
