// Times as "5 minutes ago" or "4 min 59 sec left", which keep themselves true.
import { h } from './dom.js';

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
];
const WORDS = new Intl.RelativeTimeFormat('en', { style: 'short' });
const MOMENT = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });
const REFRESH_MS = 15_000;
const TICK_MS = 1000;
/** @type {Record<string, number>} */
const SECONDS = { h: 3600, m: 60, s: 1, ms: 0.001 };

/** @param {string} timestamp */
function relative(timestamp) {
  const seconds = (Date.parse(timestamp) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? UNITS[2];
  if (!(Math.abs(seconds) >= 60)) {
    return seconds > 5 ? 'in a moment' : 'just now';
  }
  return WORDS.format(Math.round(seconds / size), unit);
}

/**
 * @param {string | undefined} timestamp
 * @param {string} [otherwise]
 */
export function when(timestamp, otherwise = '') {
  return timestamp
    ? h('time', { datetime: timestamp, title: new Date(timestamp).toLocaleString() }, relative(timestamp))
    : otherwise;
}

/** @param {string} timestamp It is shown by this device's clock, for where the order of events matters. */
export const moment = (timestamp) => h('span', { title: timestamp }, MOMENT.format(new Date(timestamp)));

/** @param {number} seconds They are shown as in 1:05. */
export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, '0')}`;

setInterval(() => {
  for (const time of document.querySelectorAll('time')) {
    time.textContent = relative(time.dateTime);
  }
}, REFRESH_MS);

/** @param {string} [duration] As in 1h30m. */
export const secondsIn = (duration = '') =>
  [...duration.matchAll(/([\d.]+)(ms|h|m|s)/g)].reduce((sum, [, count, unit]) => sum + Number(count) * SECONDS[unit], 0);

/** @param {number} seconds */
export function inWords(seconds) {
  const parts = { hr: seconds / 3600, min: (seconds % 3600) / 60, sec: seconds % 60 };
  return Object.entries(parts).flatMap(([unit, count]) => (count >= 1 ? [`${Math.floor(count)} ${unit}`] : [])).join(' ');
}

/** @param {string} timestamp */
function left(timestamp) {
  const words = inWords((Date.parse(timestamp) - Date.now()) / 1000);
  // This device's clock may be wrong, so only the gateway says that the time is over.
  return words ? `${words} left` : 'Due to end';
}

/** @param {string} timestamp */
export const timeLeft = (timestamp) =>
  h('span', { role: 'timer', 'data-until': timestamp, title: new Date(timestamp).toLocaleString() }, left(timestamp));

setInterval(() => {
  for (const timer of document.querySelectorAll('[data-until]')) {
    timer.textContent = left(timer.getAttribute('data-until') ?? '');
  }
}, TICK_MS);
