// A terminal's screen. xterm.js works out the cells away from the page, and here they become text nodes, so no
// escape sequence can make a link, reach the clipboard or set a title.
import { fill, h } from './dom.js';

/** @typedef {import('@xterm/headless').IBufferCell} Cell */
/** @typedef {typeof import('@xterm/headless').Terminal} Emulator */

const [MAX_COLUMNS, MAX_ROWS, SCROLLBACK] = [500, 200, 1000];
/** xterm.js repeats these control sequences as often as they ask, which could hang the tab. */
const REPEATING = [...'ILMSTZb'];
const [INK, PAPER] = ['var(--ink)', 'var(--paper)'];
const BASIC = '000000 e5534b 57ab5a c69026 539bf5 b083f0 39c5cf c9ced8 768090 ff938a 6bc46d daaa3f 6cb6ff dcbdfb 56d4dd ffffff'.split(' ');

/** @returns {Promise<Emulator>} */
export async function loadEmulator() {
  const { Terminal } = await import(new URL('../vendor/xterm-headless.js', import.meta.url).href).catch(() => {
    throw new Error('The player did not load. Reload the page.');
  });
  return Terminal;
}

/**
 * @param {number} value
 * @param {boolean} isRgb Otherwise the value is one of xterm's 256 colours.
 */
function colour(value, isRgb) {
  if (isRgb || value < 16) {
    return `#${isRgb ? value.toString(16).padStart(6, '0') : BASIC[value]}`;
  }
  const cube = [36, 6, 1].map((step) => Math.floor((value - 16) / step) % 6).map((level) => level && 55 + 40 * level);
  return `rgb(${value < 232 ? cube : Array(3).fill(8 + 10 * (value - 232))})`;
}

/**
 * Concealed text is shown, since whoever reviews a shell wants to see it.
 * @param {Cell} cell
 * @param {boolean} hasCursor
 */
function lookOf(cell, hasCursor) {
  const ink = cell.isFgDefault() ? INK : colour(cell.getFgColor(), cell.isFgRGB());
  const paper = cell.isBgDefault() ? PAPER : colour(cell.getBgColor(), cell.isBgRGB());
  const [front, back] = Boolean(cell.isInverse()) === hasCursor ? [ink, paper] : [paper, ink];
  const traits = [
    front !== INK && `color:${front}`,
    back !== PAPER && `background:${back}`,
    cell.isBold() && 'font-weight:700',
    cell.isDim() && 'opacity:0.7',
    cell.isItalic() && 'font-style:italic',
    cell.isUnderline() && 'text-decoration:underline',
    cell.getWidth() === 2 && 'display:inline-block;width:2ch',
  ];
  return traits.filter(Boolean).join(';');
}

/**
 * @param {import('@xterm/headless').IBufferLine | undefined} line
 * @param {number} columns
 * @param {number} cursor The cursor's column, or -1.
 */
function drawLine(line, columns, cursor) {
  /** @type {{look: string, text: string}[]} */
  const runs = [];
  for (let x = 0, cell; x < columns && (cell = line?.getCell(x, cell)); x += cell.getWidth() || 1) {
    const [look, text, last] = [lookOf(cell, x === cursor), cell.getChars() || ' ', runs.at(-1)];
    if (last?.look === look && cell.getWidth() !== 2) {
      last.text += text;
    } else {
      runs.push({ look, text });
    }
  }
  const spans = runs.map(({ look, text }, index) => {
    const span = h('span', {}, !look && index === runs.length - 1 ? text.trimEnd() : text);
    span.style.cssText = look;
    return span;
  });
  return h('div', {}, spans);
}

/**
 * @param {Emulator} Terminal
 * @param {boolean} isPipe A pipe has no terminal driver to put a carriage return before each line feed.
 */
export function screen(Terminal, isPipe) {
  const lines = h('div');
  const element = h('div', { class: 'screen', tabindex: 0, role: 'group', 'aria-label': 'Terminal' }, lines);
  /** @type {import('@xterm/headless').Terminal} */
  let terminal;

  /** @type {(columns: number, rows: number) => void} */
  const resize = (columns, rows) =>
    terminal.resize(Math.min(Math.trunc(columns) || 80, MAX_COLUMNS), Math.min(Math.trunc(rows) || 24, MAX_ROWS));

  return {
    element,
    resize,
    /**
     * A new terminal forgets even a sequence that was half read.
     * @type {typeof resize}
     */
    reset(columns, rows) {
      terminal?.dispose();
      terminal = new Terminal({ allowProposedApi: true, convertEol: isPipe, logLevel: 'off', scrollback: SCROLLBACK });
      REPEATING.forEach((final) => terminal.parser.registerCsiHandler({ final }, ([count]) => Number(count) > MAX_COLUMNS));
      resize(columns, rows);
    },
    /** @type {(text: string) => Promise<void>} */
    write: (text) => new Promise((resolve) => terminal.write(text, resolve)),
    /** @param {boolean} hasScrollback That is too slow to draw in every frame. */
    draw(hasScrollback) {
      const { cols, rows, buffer: { active } } = terminal;
      const drawn = [];
      for (let y = hasScrollback ? 0 : active.baseY; y < active.baseY + rows; y++) {
        drawn.push(drawLine(active.getLine(y), cols, !isPipe && y === active.baseY + active.cursorY ? active.cursorX : -1));
      }
      element.style.cssText = `--columns:${cols};--rows:${rows}`;
      fill(lines, drawn);
      element.scrollTop = element.scrollHeight;
    },
  };
}
