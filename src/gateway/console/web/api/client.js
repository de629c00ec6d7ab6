// Calls to the gateway's public API, with the user's token.
import { currentSession, endSession } from '../session.js';
import { apiOrigin } from '../settings.js';

export const OWN_API = '/apis/access.propylon.internal/v1';
export const TOKEN_REFUSED = 'The gateway does not accept your token: it was revoked, has expired, or never was valid.';
/** The code for an answer that no API server would give. */
export const NOT_KUBERNETES = 406;

const TIMEOUT_MS = 60_000;
const ATTEMPTS = 4;
const MAX_PAUSE_SECONDS = 5;

/**
 * @typedef {object} Metadata
 * @property {string} name
 * @property {string} [namespace]
 * @property {string} [creationTimestamp]
 * @property {string} [deletionTimestamp]
 * @property {string} [resourceVersion]
 * @property {Record<string, string>} [annotations]
 * @property {unknown} [managedFields]
 */
/** @typedef {{metadata: Metadata} & Record<string, any>} ApiObject */
/** @typedef {{method?: string, body?: object, accept?: string, signal?: AbortSignal}} Options */

export class ApiError extends Error {
  /**
   * @param {number} code An HTTP status, or 0 if there was no answer.
   * @param {string} message
   * @param {boolean} [isUpstreamDown] The gateway blames its API server.
   * @param {string[]} [offers] The caller can ask for any of these, and would then be allowed.
   */
  constructor(code, message, isUpstreamDown = false, offers = []) {
    super(message);
    this.code = code;
    this.isUpstreamDown = isUpstreamDown;
    this.offers = offers;
  }
}

/** @param {Record<string, any>} status A Kubernetes `Status`. */
export function errorOf({ code, message, details }) {
  /** @type {({reason?: string, message?: string} | null)[]} */
  const causes = Array.isArray(details?.causes) ? details.causes : [];
  const isUpstreamDown = causes.some((cause) => cause?.reason === 'UpstreamDown');
  const offers = causes.flatMap((cause) => (cause?.reason === 'AccessOffer' ? [String(cause.message)] : []));
  return new ApiError(code, String(message ?? `The gateway answered ${code}.`), isUpstreamDown, offers);
}

const noAnswer = () => new ApiError(0, 'The gateway did not answer.');

/**
 * Resolves after so long, or as soon as `signal` aborts.
 * @param {number} milliseconds
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const timer = setTimeout(finish, milliseconds);
    signal?.addEventListener('abort', finish);
  });
}

/**
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function call(path, options = {}) {
  return read(await send(path, options));
}

/** @param {Response} reply */
function read(reply) {
  return reply.json().catch((error) => {
    throw error instanceof SyntaxError ? new ApiError(NOT_KUBERNETES, 'The answer is not JSON.') : noAnswer();
  });
}

/**
 * Gives `fallback` for what an upstream that is no cluster does not serve.
 * @template T
 * @param {T} fallback
 * @returns {(error: ApiError) => T | Promise<never>}
 */
export const ifAbsent = (fallback) => (error) =>
  error.code === 404 || error.code === NOT_KUBERNETES ? fallback : Promise.reject(error);

/**
 * A list, with what the gateway warns is missing from it.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<{items: ApiObject[], warning: string, next: string}>} `next` continues a list that has a limit.
 */
export async function list(path, signal) {
  const reply = await send(path, { signal });
  const { items, metadata } = await read(reply);
  return { items: items ?? [], warning: warningsOf(reply).join(', '), next: metadata?.continue ?? '' };
}

/** @param {Record<string, string>} fields */
export const fieldSelector = (fields) =>
  Object.entries(fields).map(([field, value]) => `${field}=${value.replaceAll(/[\\,=]/g, '\\$&')}`).join(',');

/**
 * Gives an answer that is not JSON, or nothing if it is longer than `maxBytes`.
 * @param {string} path
 * @param {number} maxBytes
 * @param {Options} options
 */
export async function text(path, maxBytes, options) {
  const reader = (await send(path, options)).body?.getReader();
  const decoder = new TextDecoder();
  let [whole, size] = ['', 0];
  while (reader) {
    // This is no ApiError, so that a page does not fetch a large, damaged answer again and again.
    const { value } = await reader.read().catch(() => Promise.reject(new Error('The answer broke off before its end.')));
    if (!value) {
      break;
    }
    size += value.length;
    if (size > maxBytes) {
      await reader.cancel();
      return undefined;
    }
    whole += decoder.decode(value, { stream: true });
  }
  return whole;
}

/**
 * The answer may warn of a mistake that the gateway lets pass, such as a mistyped name.
 * @param {'POST' | 'PATCH'} method
 * @param {string} path
 * @param {object} body
 * @returns {Promise<{object: ApiObject, warnings: string[]}>}
 */
export async function write(method, path, body) {
  const reply = await send(path, { method, body });
  return { object: await read(reply), warnings: warningsOf(reply) };
}

/** @param {Response} reply */
function warningsOf(reply) {
  const quoted = (reply.headers.get('warning') ?? '').matchAll(/"((?:[^"\\]|\\.)*)"/g);
  return [...quoted].map(([, text]) => text.replaceAll(/\\(.)/g, '$1'));
}

/**
 * @param {string} collection
 * @param {string} name
 */
export function remove(collection, name) {
  return call(`${collection}/${encodeURIComponent(name)}`, { method: 'DELETE' });
}

/**
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<Response>}
 */
async function send(path, options) {
  for (let attempt = 1; ; attempt++) {
    const reply = await sendOnce(path, options);
    if (reply.ok) {
      return reply;
    }
    const status = await reply.json().catch(() => ({}));
    if (reply.status === 429 && attempt < ATTEMPTS) {
      await pause(1000 * Math.min(Number(reply.headers.get('retry-after')) || 1, MAX_PAUSE_SECONDS), options.signal);
      continue;
    }
    if (reply.status === 401 && path.startsWith('/clusters/')) {
      // A pasted token may be good at home alone. If it is not good there either, this call ends the session.
      await send(`${OWN_API}/clusters`, { signal: options.signal });
      throw new ApiError(401, 'This cluster does not accept your token. Pick another, or sign out and use the gateway’s sign-in.');
    }
    if (reply.status === 401) {
      endSession(TOKEN_REFUSED);
    }
    throw errorOf({ ...status, code: reply.status });
  }
}

/**
 * @param {string} path
 * @param {Options} options
 */
async function sendOnce(path, { body, method = body ? 'POST' : 'GET', accept = 'application/json', signal }) {
  const session = currentSession();
  if (!session) {
    throw new ApiError(401, 'You are signed out.');
  }
  const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
  try {
    return await fetch(apiOrigin() + path, {
      method,
      headers: { accept, authorization: `Bearer ${session.token}`, 'content-type': type },
      body: body && JSON.stringify(body),
      // For a gateway that requires a client certificate. The token still says who is calling.
      credentials: 'include',
      cache: 'no-store',
      redirect: 'error',
      signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
    });
  } catch {
    throw noAnswer();
  }
}
