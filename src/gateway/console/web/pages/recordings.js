// Recorded shells: the list, and the search of their text.
import { fieldSelector, list } from '../api/client.js';
import { isFleet } from '../api/clusters.js';
import { RECORDINGS } from '../api/recordings.js';
import { whoActed } from '../api/tokens.js';
import { link } from '../router.js';
import { h, note } from '../ui/dom.js';
import { empty, region } from '../ui/states.js';
import { table } from '../ui/table.js';
import { clock, moment } from '../ui/time.js';
import { filters, oneOf, period, place, withoutEmpty } from './filters.js';
import { commandOf, outcomeOf, recordingPage } from './recording.js';

/** @typedef {import('../api/client.js').ApiObject} Recording */

const SINCE = '168h';
const MAX_COMMAND = 120;
const MAX_FOUND = 100;

/** @param {Recording} recording */
const whereOf = ({ spec }) => [isFleet() && spec.cluster, spec.namespace, spec.pod].filter(Boolean).join('/');

/** @param {Recording} recording */
function linkTo(recording) {
  const command = commandOf(recording);
  return link('recordings', { name: recording.metadata.name }, command.length > MAX_COMMAND ? `${command.slice(0, MAX_COMMAND)}…` : command);
}

/** @type {import('../ui/table.js').Column<Recording>[]} */
const COLUMNS = [
  { title: 'Command', cell: linkTo },
  { title: 'User', cell: whoActed },
  { title: 'Pod', isMinor: true, cell: whereOf },
  { title: 'Started', isMinor: true, width: '9rem', cell: ({ spec }) => moment(spec.started) },
  { title: 'Outcome', isMinor: true, width: '7rem', cell: outcomeOf },
];

/** @param {Recording} recording */
function found(recording) {
  /** @type {{seconds: number, line: string}[]} */
  const matches = recording.matches ?? [];
  const lines = matches.map(({ seconds, line }) =>
    h('li', {}, note(clock(seconds)), link('recordings', { name: recording.metadata.name, at: String(seconds) }, h('code', {}, line))));
  return h(
    'section',
    { class: 'card' },
    h('h3', {}, linkTo(recording), ' ', outcomeOf(recording)),
    note(`${whoActed(recording)} in ${whereOf(recording)}, `, moment(recording.spec.started)),
    lines.length > 0 && h('ol', { class: 'moments' }, lines),
  );
}

/** @param {import('../shell.js').Visit} visit */
export function recordingsPage({ query, signal }) {
  if (query.has('name')) {
    return recordingPage(query, signal);
  }
  const all = [
    { name: 'search', label: 'Search', placeholder: 'Any text', isSecret: true },
    { name: 'user', label: 'User', placeholder: 'Everyone' },
    ...place(),
    { name: 'pod', label: 'Pod', placeholder: 'All' },
    oneOf('type', 'Type', ['Exec', 'Attach', 'PortForward', 'Debug']),
    oneOf('phase', 'Phase', ['Running', 'Complete', 'Cut']),
    ...period(SINCE),
  ];
  const chosen = filters(all, query, () => recordings.reload());
  const recordings = region('the recordings', signal, async (signal) => {
    const { search, since = SINCE, until, in: cluster, user, namespace, pod, type, phase } = chosen.values();
    const fields = { 'spec.user': user, 'spec.cluster': cluster, 'spec.namespace': namespace, 'spec.pod': pod, 'spec.type': type, 'status.phase': phase };
    const asked = withoutEmpty({ search, since, until, fieldSelector: fieldSelector(withoutEmpty(fields)) });
    const { items, warning } = await list(`${RECORDINGS}?${new URLSearchParams(asked)}`, signal);
    const notice = warning && h('p', { class: 'notice' }, warning);
    items.reverse();
    if (items.length === 0) {
      const title = search ? `No recording that you may read holds “${search}”` : 'There are no such recordings';
      return [notice, h('section', { class: 'card' }, empty(title, 'Look further back, or clear a filter. Names must match in full.'))];
    }
    if (!search) {
      return [notice, h('section', { class: 'card flush' }, table('Recordings', COLUMNS, items).element)];
    }
    const rest = items.length > MAX_FOUND && note(`These are the newest ${MAX_FOUND} of ${items.length}. Set Until to see older ones.`);
    return [notice, rest, ...items.slice(0, MAX_FOUND).map(found)];
  });
  return [chosen.element, recordings.element];
}
