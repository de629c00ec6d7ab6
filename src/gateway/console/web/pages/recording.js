// One recording: its player, what is known of it, and whether it is intact.
import { call } from '../api/client.js';
import { MAX_CAST_MIB, RECORDINGS, castText, hasContent, isRecordingName, isTooLarge, parseCast, verify } from '../api/recordings.js';
import { whoActed } from '../api/tokens.js';
import { link } from '../router.js';
import { actions, badge, button, card, facts, h, note } from '../ui/dom.js';
import { icon } from '../ui/icons.js';
import { player } from '../ui/player.js';
import { loadEmulator } from '../ui/screen.js';
import { download, snippet } from '../ui/snippet.js';
import { empty, region } from '../ui/states.js';
import { clock, inWords, moment } from '../ui/time.js';

/** @typedef {import('../api/client.js').ApiObject} Recording */

const MAX_MARKERS = 100;
const MAX_INPUT = 100_000;

/** @param {string} word Quotes show where an argument ends. */
const quoted = (word) => (/^[^\s"']+$/.test(word) ? word : JSON.stringify(word));

/** @param {Recording} recording */
export function commandOf({ spec: { type, command = [] } }) {
  const line = command.map(quoted).join(' ');
  return type === 'Exec' && line ? line : [type, line].filter(Boolean).join(': ');
}

/** @param {Recording} recording */
export function outcomeOf({ status: { phase, exitCode } }) {
  if (phase !== 'Complete') {
    return badge(phase, phase === 'Running' ? 'accent' : 'warn');
  }
  return exitCode === undefined ? badge(phase) : badge(`Exit ${exitCode}`, exitCode === 0 ? 'good' : 'bad');
}

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function recordingPage(query, signal) {
  const [name, at] = [query.get('name') ?? '', Number.parseFloat(query.get('at') ?? '')];
  if (!isRecordingName(name)) {
    return [empty(`“${name}” is not the name of a recording`, 'Check the address, or ', link('recordings', {}, 'see the list'), '.')];
  }
  const whole = region('the recording', signal, async (signal) => {
    /** @type {Recording} */
    const recording = await call(`${RECORDINGS}/${name}`, { signal });
    const playing = hasContent(recording)
      ? region('the content', signal, (signal) => content(recording, Number.isNaN(at) ? undefined : at, signal)).element
      : note('The gateway keeps no content of a port-forward, or of the adding of a debug container.');
    const checking = isTooLarge(recording)
      ? snippet('command to verify it', `propylon recordings verify ${name}`)
      : region('the verification', signal, (signal) => verification(name, signal)).element;
    return [
      h('section', { class: 'card' }, h('h2', {}, name, ' ', outcomeOf(recording)), playing),
      h('div', { class: 'columns uneven' }, card('Details', details(recording)), card('Verification', checking)),
    ];
  });
  return [actions(link('recordings', {}, 'All recordings')), whole.element];
}

/**
 * @param {Recording} recording
 * @param {number | undefined} startAt
 * @param {AbortSignal} signal
 */
async function content(recording, startAt, signal) {
  const { metadata: { name }, spec, status } = recording;
  const text = isTooLarge(recording) ? undefined : await castText(name, signal);
  if (text === undefined) {
    return [
      h('p', { class: 'notice' }, `This recording is over ${MAX_CAST_MIB} MiB, which is too large for a browser. Play it in a terminal, or save it.`),
      snippet('command to play it', `propylon recordings play ${name}`),
      snippet('command to save it', `propylon recordings get ${name} > ${name}.cast`),
    ];
  }
  const cast = parseCast(text);
  const { element, seek } = player(await loadEmulator(), cast, { isPipe: !spec.tty, startAt }, signal);
  const markers = cast.events.filter(([, code]) => code === 'm');
  const shown = markers.slice(-MAX_MARKERS).map(([seconds, , label]) =>
    h('li', {}, note(clock(seconds)), button(label, () => seek(seconds), { class: 'link' })));
  const typed = cast.events.flatMap(([, code, data]) => (code === 'i' ? [data] : [])).join('');
  return [
    status.phase === 'Running' && h('p', { class: 'notice' }, 'This shell is still open. Reload to see more of it.'),
    element,
    shown.length > 0 && h('ol', { class: 'moments', 'aria-label': 'Markers' }, shown),
    markers.length > MAX_MARKERS && note(`These are the last ${MAX_MARKERS} markers. The download has all.`),
    typed && h('details', {}, h('summary', {}, 'What was typed'), h('pre', {}, legible(typed))),
    actions(button('Download', () => download(`${name}.cast`, text))),
  ];
}

/**
 * Writes control keys as a terminal echoes them, such as ^C.
 * @param {string} typed
 */
function legible(typed) {
  const lines = typed.slice(0, MAX_INPUT).replaceAll(/\r\n?/g, '\n');
  const keys = lines.replaceAll(/[^\n -~\u0080-\uffff]/g, (key) => `^${String.fromCharCode(key.charCodeAt(0) ^ 64)}`);
  return typed.length > MAX_INPUT ? `${keys}\n… The download has the rest.` : keys;
}

/** @param {Recording} recording */
function details(recording) {
  const { spec, status } = recording;
  /** @type {{stream: string, size: number, sha256: string}[]} */
  const binary = status.binary ?? [];
  const lasted = status.ended && (inWords((Date.parse(status.ended) - Date.parse(spec.started)) / 1000) || 'under 1 sec');
  return facts([
    ['User', whoActed(recording)],
    ['Requests', spec.accessRequests?.join(', ')],
    ['From', spec.source],
    ['Cluster', spec.cluster],
    ['Pod', `${spec.namespace}/${spec.pod}`],
    ['Container', spec.container],
    ['Image', spec.image],
    ['Type', hasContent(recording) ? `${spec.type}, ${spec.tty ? 'with a' : 'with no'} terminal` : spec.type],
    ['Command', spec.command && h('code', {}, spec.command.map(quoted).join(' '))],
    ['Started', moment(spec.started)],
    ['Lasted', lasted],
    ['Phase', [status.phase, status.message].filter(Boolean).join(': ')],
    ['Exit code', status.exitCode?.toString()],
    ['Binary', binary.map(({ stream, size, sha256 }) => `${stream}: ${size.toLocaleString('en')} bytes, SHA-256 ${sha256}`).join('\n')],
    ['Audit ID', spec.auditID],
  ]);
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function verification(name, signal) {
  const { isIntact, segments, sha256, problem } = await verify(name, signal);
  return [
    h('p', { class: `verdict ${isIntact ? 'good' : 'bad'}` }, icon(isIntact ? 'yes' : 'no'), isIntact ? 'Intact' : 'Not intact'),
    facts([
      ['Problem', problem],
      ['Segments', String(segments)],
      ['SHA-256', sha256 && h('code', {}, sha256)],
    ]),
  ];
}
