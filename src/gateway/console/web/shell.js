// The frame around the signed-in pages: navigation, the user's name, and the page that the address names.
import { pause } from './api/client.js';
import { clusterPath, isFleet } from './api/clusters.js';
import { askToOffer } from './api/offers.js';
import { hasOffers } from './api/requests.js';
import { keepTrying } from './api/retry.js';
import { signOut } from './oauth.js';
import { accessPage } from './pages/access.js';
import { activityPage } from './pages/activity.js';
import { atPickedCluster, clustersPage, drawPicker, picker } from './pages/clusters.js';
import { guardrailsPage } from './pages/guardrails.js';
import { homePage } from './pages/home.js';
import { livePage } from './pages/live.js';
import { locksPage } from './pages/locks.js';
import { recordingsPage } from './pages/recordings.js';
import { requestsPage } from './pages/requests.js';
import { streamsPage } from './pages/streams.js';
import { tokensPage } from './pages/tokens.js';
import { upstreamsPage } from './pages/upstreams.js';
import { currentPage, link, wantedCluster } from './router.js';
import { currentSession } from './session.js';
import { confirm } from './ui/dialog.js';
import { button, fill, h } from './ui/dom.js';
import { icon } from './ui/icons.js';
import { empty, refill, toasts } from './ui/states.js';

/** @typedef {{caller: import('./api/access.js').Caller, query: URLSearchParams, signal: AbortSignal}} Visit */
/**
 * @typedef {object} Page
 * @property {string} path
 * @property {string} title
 * @property {string} summary
 * @property {import('./ui/icons.js').IconName} icon
 * @property {(visit: Visit) => import('./ui/dom.js').Child[]} content
 * @property {string} [lists] The gateway's resource that one must be allowed to list, to be offered the page.
 * @property {(signal: AbortSignal) => Promise<boolean>} [isOfUse] The page is offered once this says so.
 * @property {boolean} [isOfCluster] It follows the picker. The others ask the home cluster.
 */

/** The links come with the first page if their answers are quick. A hung API server makes them slow. */
const NAV_WAIT_MS = 1000;

/** @type {Page[]} */
const PAGES = [
  { path: '', title: 'Home', icon: 'home', content: homePage, isOfCluster: true, summary: 'Who you are here, and how to connect.' },
  { path: 'clusters', title: 'Clusters', icon: 'clusters', content: clustersPage, summary: 'The clusters that you may know of, as the replica that answers sees them.' },
  { path: 'tokens', title: 'Tokens', icon: 'key', content: tokensPage, summary: 'Every token that can act as you.' },
  { path: 'access', title: 'Access', icon: 'shield', content: accessPage, isOfCluster: true, summary: 'What the gateway allows. Choose a cell to see why.' },
  { path: 'requests', title: 'Requests', icon: 'clock', content: requestsPage, isOfUse: hasOffers, summary: 'Ask for access for a while, and answer those who ask.' },
  { path: 'live', title: 'Live', icon: 'pulse', content: livePage, isOfCluster: true, summary: 'Watch a resource as it changes.' },
  { path: 'streams', title: 'Streams', icon: 'streams', content: streamsPage, isOfCluster: true, lists: 'streams', summary: 'The watches, logs and shells that are open through the gateway.' },
  { path: 'recordings', title: 'Recordings', icon: 'terminal', content: recordingsPage, lists: 'recordings', summary: 'What happened in shells. Searching and playing are audited.' },
  { path: 'activity', title: 'Activity', icon: 'list', content: activityPage, lists: 'activities', summary: 'Writes, refusals, sign-ins, access requests and shells, newest first.' },
  { path: 'locks', title: 'Locks', icon: 'lock', content: locksPage, lists: 'userlocks', summary: 'Users who are shut out, whatever their credential.' },
  { path: 'guardrails', title: 'Guardrails', icon: 'barred', content: guardrailsPage, lists: 'guardrails', summary: 'Rules that hold whatever RBAC allows, and whom each has met at the replica that answers.' },
  { path: 'upstreams', title: 'Upstreams', icon: 'server', content: upstreamsPage, isOfCluster: true, lists: 'upstreams', summary: 'The API servers behind the gateway, as the replica that answers sees them.' },
];

/** @type {Omit<Page, 'path' | 'icon'>} */
const NOT_FOUND = {
  title: 'Not found',
  summary: '',
  content: () => [empty('The console has no such page', 'Check the address, or ', link('', {}, 'go home'), '.')],
};

/**
 * The list of clusters must be loaded first.
 * @param {import('./api/access.js').Caller} caller
 * @param {AbortSignal} signal
 */
export async function shell(caller, signal) {
  const hasPicker = isFleet();
  const pages = PAGES.filter(({ content }) => hasPicker || content !== clustersPage);
  const ofPicked = pages.filter((page) => hasPicker && page.isOfCluster && page.lists);
  const [main, nav] = [h('main', { tabindex: -1 }), h('nav', { 'aria-label': 'Pages' })];
  let [visit, stay] = [new AbortController(), new AbortController()];
  /** @type {string | undefined} */
  let cluster;
  const offered = new Set(pages.filter(({ lists, isOfUse }) => !lists && !isOfUse));
  const drawNav = () => refill(nav, navigation(pages.filter((page) => offered.has(page))));
  /** @type {(page: Page, prefix: () => string, signal: AbortSignal) => Promise<void> | undefined} */
  const consider = (page, prefix, signal) => {
    /** @param {boolean} isOffered */
    const offer = (isOffered) => {
      offered[isOffered ? 'add' : 'delete'](page);
      drawNav();
    };
    const { lists, isOfUse } = page;
    if (isOfUse) {
      return keepTrying(() => isOfUse(signal).then(offer), () => {}, signal);
    }
    return lists ? askToOffer(lists, prefix, offer, signal) : undefined;
  };
  const answers = pages.filter((page) => !ofPicked.includes(page)).map((page) => consider(page, () => '', signal));
  await Promise.race([Promise.all(answers), pause(NAV_WAIT_MS, signal)]);

  /** Nothing waits for the answers, so that a slow cluster can always be left. */
  function enterCluster() {
    stay.abort();
    [stay, cluster] = [new AbortController(), wantedCluster()];
    drawPicker();
    for (const page of ofPicked) {
      offered.delete(page);
      consider(page, clusterPath, AbortSignal.any([signal, stay.signal]));
    }
  }
  function open() {
    visit.abort();
    visit = new AbortController();
    if (cluster !== wantedCluster()) {
      enterCluster();
    }
    drawNav();
    const page = pages.find(({ path }) => path === currentPage()) ?? NOT_FOUND;
    document.title = `${page.title} · Propylon`;
    const its = { caller, query: new URLSearchParams(location.search), signal: AbortSignal.any([signal, visit.signal]) };
    const content = page.isOfCluster ? atPickedCluster(page.content, its) : page.content(its);
    fill(main, h('header', {}, h('h1', {}, page.title), h('p', {}, page.summary)), content);
  }
  const navigated = () => {
    open();
    // The arrow keys go on moving through the picker.
    if (!picker.contains(document.activeElement)) {
      main.focus({ preventScroll: true });
    }
    scrollTo(0, 0);
  };
  addEventListener('popstate', navigated, { signal });
  open();
  const { username } = caller.user;
  const account = h('div', { class: 'account' }, h('span', { title: username }, username), button('Sign out', askToSignOut));
  const sidebar = h('header', { class: 'sidebar' }, h('p', { class: 'brand' }, 'Propylon'), hasPicker && picker, nav, account);
  const skip = button('Skip to the content', () => main.focus(), { class: 'skip' });
  return [skip, h('div', { class: 'shell' }, sidebar, main), toasts];
}

/** @param {Page[]} pages */
function navigation(pages) {
  /** @param {Page} page */
  const anchor = (page) => {
    const element = link(page.path, {}, icon(page.icon), page.title);
    element.ariaCurrent = page.path === currentPage() ? 'page' : null;
    return element;
  };
  const [everyones, administration] = [pages.filter(({ lists }) => !lists), pages.filter(({ lists }) => lists)];
  return [...everyones.map(anchor), administration.length > 0 && h('p', {}, 'Administration'), ...administration.map(anchor)];
}

function askToSignOut() {
  if (!currentSession()?.isOwn) {
    return signOut();
  }
  confirm({
    title: 'Sign out?',
    text: 'This also revokes the tokens and kubeconfigs that you made during this sign-in, except those for agents.',
    verb: 'Sign out',
    act: signOut,
  });
}
