// The filters of the pages about the past. They are kept in the address.
import { isFleet } from '../api/clusters.js';
import { remember } from '../router.js';
import { actions, button, h } from '../ui/dom.js';
import { field, input, options } from '../ui/forms.js';
import { clusterChoices } from './clusters.js';

/**
 * @typedef {object} Filter
 * @property {string} name
 * @property {string} label
 * @property {string} [placeholder]
 * @property {boolean} [isSecret] It stays out of the address, and so out of the history and of logs.
 * @property {[string, string][]} [choices] Each is a value and its text.
 */

/**
 * @param {string} usual
 * @returns {Filter[]}
 */
export const period = (usual) => [
  { name: 'since', label: 'Since', placeholder: usual },
  { name: 'until', label: 'Until', placeholder: 'Now' },
];

/**
 * The address's `cluster` is the picker's, and these pages cover the whole fleet.
 * @returns {Filter[]}
 */
export const place = () => [
  ...(isFleet() ? [{ name: 'in', label: 'In cluster', choices: [anything('All'), ...clusterChoices()] }] : []),
  { name: 'namespace', label: 'Namespace', placeholder: 'All' },
];

/** @type {(text: string) => [string, string]} */
const anything = (text) => ['', text];

/** @type {(name: string, label: string, values: string[]) => Filter} */
export const oneOf = (name, label, values) => ({
  name,
  label,
  choices: [anything('Any'), ...values.map((value) => /** @type {[string, string]} */ ([value, value]))],
});

/** @param {Record<string, string | undefined>} values */
export const withoutEmpty = (values) =>
  Object.fromEntries(Object.entries(values).flatMap(([name, value]) => (value ? [[name, value]] : [])));

/**
 * @param {Filter[]} all
 * @param {URLSearchParams} query
 * @param {() => void} reload
 */
export function filters(all, query, reload) {
  const values = () => withoutEmpty(Object.fromEntries(controls.map(({ name, value }) => [name, value.trim()])));
  const onchange = () => {
    const secrets = all.filter(({ isSecret }) => isSecret).map(({ name }) => [name, '']);
    remember(withoutEmpty({ ...values(), ...Object.fromEntries(secrets) }));
    reload();
  };
  const controls = all.map(({ name, placeholder, choices, isSecret }) => {
    const value = isSecret ? '' : (query.get(name) ?? '');
    // Without this the browser would drop a filter that the address names, such as a cluster that is gone.
    const unknown = !choices?.some(([known]) => known === value) && options([[value, value]], value);
    return choices ? h('select', { name, onchange }, options(choices, value), unknown) : input(name, { value, placeholder, onchange });
  });
  const fields = controls.map((control, index) => field(all[index].label, control));
  const hint = h('span', { class: 'note' }, 'A time says how long ago, such as 90m, or is written as 2026-12-30T08:00:00Z.');
  const element = h('div', { class: 'stack' }, h('div', { class: 'filters' }, fields), actions(button('Refresh', reload), hint));
  return { element, values };
}
