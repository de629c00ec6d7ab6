// Open streams, on every replica, and ending one. The home cluster lists those of the whole fleet.
import { OWN_API, fieldSelector, list, remove } from '../api/client.js';
import { clusterPath, isFleet } from '../api/clusters.js';
import { whoActed } from '../api/tokens.js';
import { confirm } from '../ui/dialog.js';
import { actions, button, h } from '../ui/dom.js';
import { field, input } from '../ui/forms.js';
import { empty, region, toast } from '../ui/states.js';
import { table } from '../ui/table.js';
import { when } from '../ui/time.js';

/** @typedef {import('../api/client.js').ApiObject} Stream */

/** @type {import('../ui/table.js').Column<Stream>} */
const CLUSTER = { title: 'Cluster', cell: ({ spec }) => spec.cluster };

/** @param {Stream} stream */
const requestOf = ({ spec }) => [spec.verb, spec.resource, spec.object].filter(Boolean).join(' ');

/** @param {string} user Empty for everyone. */
const whyNone = (user) =>
  user
    ? empty(`“${user}” has no open stream`, 'The name must match in full. Clear it to see everyone’s streams.')
    : empty('No stream is open', 'Refresh once someone runs a command such as kubectl get pods --watch.');

/** @param {import('../shell.js').Visit} visit */
export function streamsPage({ signal }) {
  const path = `${clusterPath()}${OWN_API}/streams`;
  /** @param {Stream} stream */
  const kill = (stream) =>
    confirm({
      title: 'Kill this stream?',
      text: `This ends “${requestOf(stream)}” of ${whoActed(stream)}. Their client may open another; lock the user to prevent that.`,
      verb: 'Kill',
      act: () => remove(path, stream.metadata.name),
      done() {
        toast('The stream has ended.');
        streams.reload({ quietly: true });
      },
    });

  /** @type {import('../ui/table.js').Column<Stream>[]} */
  const columns = [
    { title: 'User', cell: whoActed },
    ...(isFleet() ? [CLUSTER] : []),
    { title: 'Request', cell: requestOf },
    { title: 'Namespace', isMinor: true, cell: ({ spec }) => spec.namespace || 'all' },
    { title: 'From', isMinor: true, width: '8.5rem', cell: ({ spec }) => spec.source },
    { title: 'Opened', isMinor: true, width: '7.5rem', cell: ({ metadata }) => when(metadata.creationTimestamp) },
    { title: '', width: '4.5rem', cell: (stream) => button('Kill', () => kill(stream), { 'aria-label': `Kill ${requestOf(stream)} of ${whoActed(stream)}` }) },
  ];
  const user = input('user', { placeholder: 'Everyone', onchange: () => streams.reload() });
  const streams = region('the streams', signal, async (signal) => {
    const name = user.value.trim();
    const query = name && `?${new URLSearchParams({ fieldSelector: fieldSelector({ 'spec.user': name }) })}`;
    const { items, warning } = await list(path + query, signal);
    return [
      warning && h('p', { class: 'notice' }, warning),
      items.length > 0 ? table('Streams', columns, items.reverse()).element : whyNone(name),
    ];
  });
  return [
    h('div', { class: 'fields' }, field('User', user), actions(button('Refresh', () => streams.reload()))),
    h('section', { class: 'card flush' }, streams.element),
  ];
}
