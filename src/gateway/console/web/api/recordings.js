// Recorded shells, and their content.
import { OWN_API, call, text } from './client.js';

/** @typedef {[seconds: number, code: string, data: string]} CastEvent */
/** @typedef {{width: number, height: number, events: CastEvent[]}} Cast */

export const RECORDINGS = `${OWN_API}/recordings`;
export const MAX_CAST_MIB = 32;
const MAX_CAST_BYTES = MAX_CAST_MIB * 2 ** 20;

/**
 * A name comes from the address, and goes into paths and into commands to copy.
 * @param {string} name
 */
export const isRecordingName = (name) => /^\d[\da-f-]*$/.test(name);

/** @param {import('./client.js').ApiObject} recording */
export const hasContent = ({ spec }) => spec.type === 'Exec' || spec.type === 'Attach';

/** @param {import('./client.js').ApiObject} recording */
export const isTooLarge = ({ status }) => status.size > MAX_CAST_BYTES;

/**
 * @param {string} name
 * @param {AbortSignal} signal
 * @returns {Promise<{isIntact: boolean, segments: number, sha256: string, problem?: string}>}
 */
export const verify = (name, signal) => call(`${RECORDINGS}/${name}?format=verification`, { signal });

/**
 * Gives nothing if it is too large. Only its stream tells the size of a recording that is running or cut.
 * @param {string} name
 * @param {AbortSignal} signal
 */
export const castText = (name, signal) =>
  text(`${RECORDINGS}/${name}?format=asciicast`, MAX_CAST_BYTES, { accept: 'application/x-asciicast, application/json', signal });

/**
 * @param {string} asciicast
 * @returns {Cast}
 */
export function parseCast(asciicast) {
  const [{ width, height }, ...events] = asciicast.split('\n').filter(Boolean).map((line) => JSON.parse(line));
  return { width, height, events };
}
