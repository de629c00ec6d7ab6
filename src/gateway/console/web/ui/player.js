// Plays a cast on a screen, with controls to pause, seek and change speed.
import { button, h } from './dom.js';
import { options } from './forms.js';
import { screen } from './screen.js';
import { clock } from './time.js';

/** A longer silence is skipped. */
const MAX_IDLE_SECONDS = 2;
/** The page answers its user between batches. */
const BATCH_CHARACTERS = 64 * 1024;
const SPEEDS = ['0.5', '1', '2', '4', '8'];
const SLIDER_STEPS = 200;

/**
 * @param {import('./screen.js').Emulator} Terminal
 * @param {import('../api/recordings.js').Cast} cast
 * @param {{isPipe: boolean, startAt?: number}} how With `startAt` it waits at that second, and otherwise it plays.
 * @param {AbortSignal} signal
 */
export function player(Terminal, { width, height, events }, { isPipe, startAt }, signal) {
  const view = screen(Terminal, isPipe);
  const duration = events.at(-1)?.[0] ?? 0;
  // The screen has had the events before `next`.
  let [position, next, frame] = [0, 0, 0];
  let [isPlaying, isWriting] = [false, false];

  const toggle = button('Play', () => (isPlaying ? seek(position) : play()), { class: undefined });
  const oninput = () => moveTo(duration * (slider.valueAsNumber / SLIDER_STEPS));
  /** @type {HTMLInputElement} */
  const slider = h('input', { type: 'range', name: 'position', max: SLIDER_STEPS, 'aria-label': 'Position', oninput });
  const speed = h('select', { name: 'speed', 'aria-label': 'Speed' }, options(SPEEDS.map((times) => [times, `${times}×`]), '1'));
  const time = h('span', { class: 'note' });

  const isDue = () => next < events.length && events[next][0] <= position;
  const isAhead = () => next > 0 && events[next - 1][0] > position;

  async function writeBatch() {
    let [output, size] = ['', ''];
    while (isDue() && !size && output.length < BATCH_CHARACTERS) {
      const [, code, data] = events[next++];
      output += code === 'o' ? data : '';
      size = code === 'r' ? data : '';
    }
    await view.write(output);
    if (size) {
      const [columns, rows] = size.split('x').map(Number);
      view.resize(columns, rows);
    }
  }
  async function catchUp() {
    if (isWriting) {
      return;
    }
    [isWriting, view.element.ariaBusy] = [true, 'true'];
    while (!signal.aborted && (isAhead() || isDue())) {
      if (isAhead()) {
        view.reset(width, height);
        next = 0;
      }
      await writeBatch();
    }
    [isWriting, view.element.ariaBusy] = [false, null];
    view.draw(!isPlaying);
  }
  /** @param {number} seconds */
  function moveTo(seconds) {
    position = Math.max(0, Math.min(seconds, duration));
    isPlaying &&= position < duration;
    toggle.textContent = isPlaying ? 'Pause' : 'Play';
    slider.valueAsNumber = duration && (position / duration) * SLIDER_STEPS;
    time.textContent = slider.ariaValueText = `${clock(position)} of ${clock(duration)}`;
    if (!isPlaying || isAhead() || isDue()) {
      catchUp();
    }
  }
  /** @param {number} seconds It pauses there. */
  function seek(seconds) {
    isPlaying = false;
    moveTo(seconds);
  }
  function play() {
    let before = performance.now();
    const tick = () => {
      if (!isPlaying || signal.aborted) {
        return;
      }
      // A hidden tab gets no frames, and that time does not count.
      const elapsed = Math.min(performance.now() - before, 250) / 1000;
      before = performance.now();
      const afterSilence = isWriting ? 0 : (events[next]?.[0] ?? 0) - MAX_IDLE_SECONDS;
      moveTo(Math.max(position + elapsed * Number(speed.value), afterSilence));
      frame = requestAnimationFrame(tick);
    };
    isPlaying = true;
    moveTo(position < duration ? position : 0);
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(tick);
  }

  view.reset(width, height);
  view.draw(false);
  if (startAt === undefined) {
    play();
  } else {
    seek(startAt);
  }
  return { seek, element: h('div', { class: 'player' }, view.element, h('div', { class: 'actions' }, toggle, slider, time, speed)) };
}
