// Line drawings on a grid of 20.

const PATHS = {
  home: 'M3 9.5 10 3l7 6.5M5 8v9h10V8M8.5 17v-5h3v5',
  key: 'M10 13.5a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0zM9 11l8-8M14.5 5.5 17 8M12 8l2 2',
  shield: 'M10 2.5 16.5 5v5c0 3.5-2.7 6.2-6.5 7.5C6.2 16.2 3.5 13.5 3.5 10V5zM7.3 10l2 2 3.5-4',
  pulse: 'M2 10h3.5L8 4l4 12 2.5-6H18',
  streams: 'M3 6.5h13l-3-3M17 13.5H4l3 3',
  lock: 'M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3M10 12v2',
  server: 'M3 3.5h14v5.5H3zM3 11h14v5.5H3zM6 6.25h.5M6 13.75h.5',
  clusters: 'M7.5 3h5v5h-5zM2.5 12h5v5h-5zM12.5 12h5v5h-5zM10 8v2M5 12v-2h10v2',
  clock: 'M17 10a7 7 0 1 1-14 0 7 7 0 0 1 14 0zM10 6v4l2.5 2',
  barred: 'M17 10a7 7 0 1 1-14 0 7 7 0 0 1 14 0zM5 5l10 10',
  terminal: 'M2.5 4h15v12h-15zM6 8l2.5 2L6 12M10.5 12.5H14',
  list: 'M3.5 5H4M3.5 10H4M3.5 15H4M7.5 5h9M7.5 10h9M7.5 15h9',
  yes: 'm4.5 10.5 3.5 3.5 7.5-8',
  no: 'm6 6 8 8M14 6l-8 8',
  alert: 'M10 3 18 16.5H2zM10 8v4M10 14.2v.1',
  empty: 'M3 11l2.5-7h9l2.5 7v5H3zM3 11h4l1 2h4l1-2h4',
};

/** @typedef {keyof typeof PATHS} IconName */

const SVG = 'http://www.w3.org/2000/svg';

/** @param {IconName} name */
export function icon(name) {
  const [drawing, path] = [document.createElementNS(SVG, 'svg'), document.createElementNS(SVG, 'path')];
  drawing.setAttribute('viewBox', '0 0 20 20');
  drawing.setAttribute('class', 'icon');
  drawing.setAttribute('aria-hidden', 'true');
  path.setAttribute('d', PATHS[name]);
  drawing.append(path);
  return drawing;
}
