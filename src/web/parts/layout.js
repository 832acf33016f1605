// The pieces that every page is laid out with.

import { messageOf } from '../core/api.js';
import { h } from '../core/dom.js';
import { ago, clockTime, pathText, shortId } from '../core/format.js';
import { operationLink, projectLink } from '../core/links.js';
import { projectName } from '../core/shared.js';
import { linesOf } from '../log/ansi.js';
import { spanProps } from '../log/lines.js';

/** @import { Child } from '../core/dom.js' */
/** @import { Live } from '../core/live.js' */
/** @import { Line } from '../log/ansi.js' */
/** @import { Path } from '../types.js' */

/**
 * @param {Child} title
 * @param {Child} [summary]
 * @param {Child} [controls]
 */
export function heading(title, summary, controls) {
  return h(
    'header.heading',
    {},
    h('div.heading-text', {}, h('h1', {}, title), summary && h('div.summary', {}, summary)),
    h('div.controls', {}, controls),
  );
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child} [controls]
 */
export function card(title, body, controls) {
  return h('section.card', { key: title }, h('header', {}, h('h2', {}, title), h('div.controls', {}, controls)), body);
}

/**
 * Text from the daemon or the page, in which `this` is something to type.
 * @param {string} text
 */
export const withCodeSpans = (text) =>
  text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h('code', {}, part) : part));

/** @param {unknown} error */
export const errorText = (error) =>
  withCodeSpans(messageOf(error).replace(/^(?!coyard)[a-z](?=[a-z]* )/, (first) => first.toUpperCase()));

/**
 * @param {string} fact
 * @param {string} [hint] What to do about it.
 */
export function empty(fact, hint) {
  return h('div.empty', {}, h('p', {}, fact), hint && h('p.muted', {}, withCodeSpans(hint)));
}

/**
 * @param {'failed' | 'partial' | 'queued'} category
 * @param {Child[]} text
 */
export const callout = (category, ...text) => h('div.callout', { 'data-category': category }, text);

/** @param {string} text */
const withLinks = (text) =>
  text
    .split(/\b(co-\w{26})\b/)
    .map((part, index) => (index % 2 ? h('a', { href: operationLink(part) }, shortId(part)) : withCodeSpans(part)));

/**
 * A message that may name operations, and quote output in colour.
 * @param {string} text
 */
export function terminalText(text) {
  const span = (/** @type {Line[number]} */ { text, style }) => h('span', spanProps(style), withLinks(text));
  return linesOf(text).map((line, index) => [index > 0 && '\n', line.map(span)]);
}

/**
 * Such a message, which scrolls if it is long.
 * @param {string} text
 */
export const scrollingText = (text) => h('pre.message-text', { tabindex: 0 }, terminalText(text));

/**
 * What `draw` makes of an answer, once there is one.
 * @template T
 * @param {Live<T> | undefined} answer
 * @param {(data: T) => Child} draw
 * @returns {Child}
 */
export function loaded(answer, draw) {
  const { data, error } = answer ?? {};
  if (data !== undefined) return draw(data);
  return error ? callout('failed', errorText(error)) : h('p.loading', {}, 'Loading…');
}

/** @param {[string, Child][]} pairs One without a value is left out. */
export function facts(pairs) {
  const row = (/** @type {[string, Child]} */ [name, value]) => [
    h('dt', { key: name }, name),
    h('dd', { key: name }, value),
  ];
  return h('dl.facts', {}, pairs.filter(([, value]) => value || value === 0).map(row));
}

/** @param {string} time */
export const since = (time) => h('time', { datetime: time, title: clockTime(time) }, ago(time));

/** @param {Child} text */
export const tag = (text) => h('span.tag', {}, text);

/** @param {Path} project */
export function projectAnchor(project) {
  return h('a', { href: projectLink(project), title: pathText(project) }, projectName(project));
}
