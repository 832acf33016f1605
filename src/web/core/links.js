// The page's addresses. The whole route is in the fragment, so it survives a reload and can be copied.

/** @import { Path } from '../types.js' */
/** @typedef {Record<string, Path | number | boolean | null | undefined>} Params */
/** @typedef {{ page: string, id: string, project?: Path, params: Record<string, string | undefined> }} Route */

/**
 * Leaves out what is not set.
 * @param {string} path
 * @param {Params} params
 */
export function withQuery(path, params = {}) {
  const pairs = Object.entries(params)
    .filter(([, value]) => value || value === 0)
    .map(([name, value]) => `${name}=${encode(value)}`);
  return pairs.length ? `${path}?${pairs.join('&')}` : path;
}

/** @param {Params[string]} value */
function encode(value) {
  if (Array.isArray(value)) return value.map((byte) => `%${byte.toString(16).padStart(2, '0')}`).join('');
  return encodeURIComponent(String(value)).replaceAll('%2F', '/');
}

/**
 * @param {string} text
 * @returns {Path}
 */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    const parts = text.match(/%[0-9a-f]{2}|./gi) ?? [];
    return parts.map((part) => (part.length === 3 ? parseInt(part.slice(1), 16) : part.charCodeAt(0)));
  }
}

/** @returns {Route} */
export function currentRoute() {
  const [path, query = ''] = location.hash.replace(/^#\/?/, '').split('?');
  const [page, id = ''] = path.split('/');
  const pairs = query.split('&').map((pair) => pair.split('='));
  const project = pairs.find(([name]) => name === 'project')?.[1];
  const params = Object.fromEntries(pairs.map(([name, value = '']) => [name, String(decode(value))]));
  // An ID goes into the path of a request.
  return { page, id: id.replace(/[^\w-]/g, ''), project: project ? decode(project) : undefined, params };
}

/**
 * @param {string} page
 * @param {Params} [params]
 */
export const link = (page, params) => withQuery(`#/${page}`, params);

/** @param {string} id */
export const operationLink = (id) => link(`operations/${id}`);

/** @param {Path} project */
export const projectLink = (project) => link('project', { project });

/** @param {string} address */
export function navigate(address) {
  location.hash = address;
}
