// Times, sizes, paths and IDs as people read them.

/** @import { Path } from '../types.js' */

/** @param {Path} path */
export function pathText(path) {
  return typeof path === 'string' ? path : new TextDecoder().decode(Uint8Array.from(path));
}

/**
 * @param {Path} one
 * @param {Path} other
 */
export const samePath = (one, other) => String(one) === String(other);

/** @param {string} id */
export const shortId = (id) => id.slice(-8);

/** @param {string} word `partially_succeeded` */
export const humanized = (word) => word.replaceAll('_', ' ');

/** @param {string} word */
export const capitalized = (word) => word.charAt(0).toUpperCase() + humanized(word.slice(1));

/**
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.floor(Math.max(0, milliseconds) / 1000);
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  const padded = (/** @type {number} */ count) => String(count % 60).padStart(2, '0');
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${padded(minutes)}m`;
  return minutes ? `${minutes}m ${padded(seconds)}s` : `${seconds}s`;
}

/** @param {number} milliseconds */
export function preciseDuration(milliseconds) {
  if (milliseconds >= 10_000) return duration(milliseconds);
  return milliseconds < 1000 ? `${Math.round(milliseconds)}ms` : `${(milliseconds / 1000).toFixed(1)}s`;
}

/** @type {Record<string, number | undefined>} In milliseconds. */
const UNITS = { days: 86_400_000, day: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** @param {string} text As the daemon writes one: `1m 3s 250ms 7us`. */
export const parseDuration = (text) =>
  [...text.matchAll(/(\d+)([a-z]+)/g)].reduce((sum, [, count, unit]) => sum + Number(count) * (UNITS[unit] ?? 0), 0);

/**
 * From `start` to `end`, or to now.
 * @param {string} start
 * @param {string | null} [end]
 */
export function elapsed(start, end) {
  const time = Math.max(0, (end ? Date.parse(end) : Date.now()) - Date.parse(start));
  return end ? preciseDuration(time) : duration(time);
}

/**
 * Scheduled work begins to wait when it is due.
 * @param {{ created_at: string, due_at: string | null }} operation
 */
export const waitingSince = ({ created_at, due_at }) => (due_at && due_at > created_at ? due_at : created_at);

/** @param {{ state: string, due_at: string | null }} operation */
export const isNotDue = ({ state, due_at }) => state === 'queued' && Date.parse(due_at ?? '') > Date.now();

/** @param {string} time */
export function ago(time) {
  const age = Date.now() - Date.parse(time);
  return age < 60_000 ? 'just now' : `${duration(age).split(' ')[0]} ago`;
}

/**
 * The time of day, with the date unless that is today's.
 * @param {string} time
 */
export function clockTime(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${'KMG'[power - 1]}iB` : `${bytes} B`;
}

/** @param {string | null | undefined} commit */
export const shortCommit = (commit) => commit?.slice(0, 12);

/** @param {string} text */
export const singleLine = (text) => text.replace(/\s*\n\s*/g, ' ');

/** @param {string | string[]} run A script, or a program and its arguments. */
export const commandText = (run) => (typeof run === 'string' ? run : run.join(' '));
