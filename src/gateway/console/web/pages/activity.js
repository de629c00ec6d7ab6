// What people did, newest first, across clusters and replicas.
import { OWN_API, list } from '../api/client.js';
import { isFleet } from '../api/clusters.js';
import { whoActed } from '../api/tokens.js';
import { link } from '../router.js';
import { badge, fill, h, note } from '../ui/dom.js';
import { form } from '../ui/forms.js';
import { empty, region } from '../ui/states.js';
import { table } from '../ui/table.js';
import { moment } from '../ui/time.js';
import { filters, oneOf, period, place, withoutEmpty } from './filters.js';

/** @typedef {import('../api/client.js').ApiObject} Activity */

const SINCE = '24h';
const PAGE_SIZE = '200';
const MAX_ROWS = 50_000;
/** @type {Record<string, Parameters<typeof badge>[1]>} */
const TONES = { Allowed: 'good', Refused: 'bad', Failed: 'warn' };
/** @type {Record<string, string>} */
const TYPES = { SignIn: 'Sign-in', AccessRequest: 'Access request' };

/** @param {string | undefined} text */
const small = (text) => text && h('small', {}, text);

/** @type {import('../ui/table.js').Column<Activity>[]} */
const COLUMNS = [
  { title: 'Time', width: '9.5rem', cell: ({ spec }) => moment(spec.time) },
  { title: 'User', width: '16%', cell: (activity) => [whoActed(activity), small(activity.spec.source)] },
  {
    title: 'Request',
    cell: ({ spec }) => [[spec.verb, spec.resource, spec.object, spec.path].filter(Boolean).join(' '), small(spec.message)],
  },
  { title: 'Where', isMinor: true, width: '14%', cell: ({ spec }) => [isFleet() && spec.cluster, spec.namespace].filter(Boolean).join('/') },
  {
    title: 'Type',
    isMinor: true,
    width: '6rem',
    cell: ({ spec }) => [TYPES[spec.type] ?? spec.type, spec.recording && h('small', {}, link('recordings', { name: spec.recording }, 'Recording'))],
  },
  { title: 'Outcome', isMinor: true, width: '7.5rem', cell: ({ spec }) => badge([spec.outcome, spec.code].filter(Boolean).join(' '), TONES[spec.outcome]) },
];

/** @param {import('../shell.js').Visit} visit */
export function activityPage({ query, signal }) {
  /** @type {import('./filters.js').Filter[]} */
  const all = [
    { name: 'user', label: 'User', placeholder: 'Everyone' },
    ...place(),
    { name: 'resource', label: 'Resource', placeholder: 'All' },
    { name: 'verb', label: 'Verb', placeholder: 'Any' },
    oneOf('outcome', 'Outcome', Object.keys(TONES)),
    { name: 'reads', label: 'Show reads', choices: [['', 'No'], ['true', 'Yes']] },
    ...period(SINCE),
  ];
  const chosen = filters(all, query, () => activity.reload());
  const activity = region('the activity', signal, (signal) => {
    const { in: cluster, ...rest } = chosen.values();
    return timeline({ since: SINCE, ...rest, cluster, order: 'newest', limit: PAGE_SIZE }, signal);
  });
  return [chosen.element, activity.element];
}

/**
 * @param {Record<string, string>} asked
 * @param {AbortSignal} signal
 */
async function timeline(asked, signal) {
  /** @type {Activity[]} */
  const items = [];
  let next = '';
  const [rows, notice, count] = [table('Activity', COLUMNS, items), h('p', { class: 'notice' }), note()];
  count.role = 'status';

  async function loadMore() {
    const page = await list(`${OWN_API}/activities?${new URLSearchParams(withoutEmpty({ ...asked, continue: next }))}`, signal);
    items.push(...page.items);
    next = page.next;
    rows.show(items);
    notice.textContent = page.warning || notice.textContent;
    notice.hidden = !notice.textContent;
    const isFull = items.length >= MAX_ROWS;
    const rest = isFull ? ' Set Until to see older ones.' : ' There may be older ones.';
    fill(count, `${items.length.toLocaleString('en')} ${items.length === 1 ? 'event' : 'events'}.`, next && rest);
    if ((!next || isFull) && more.contains(document.activeElement)) {
      rows.element.focus({ preventScroll: true });
    }
    more.hidden = !next || isFull;
  }
  const more = form(loadMore, h('div', {}, h('button', { class: 'plain' }, 'Show more')));
  await loadMore();
  if (items.length === 0 && !next) {
    const advice = 'Look further back, show reads, or clear a filter. An event takes up to 10 seconds to appear.';
    return [notice, h('section', { class: 'card' }, empty('There is no such activity', advice))];
  }
  return [notice, h('section', { class: 'card flush' }, h('header', {}, count), rows.element), more];
}
