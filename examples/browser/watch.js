// Watches a namespace's ConfigMaps over a websocket, and lists the latest events.

const MAX_EVENTS = 100;

const form = /** @type {HTMLFormElement} */ (document.querySelector('form'));
const output = /** @type {HTMLOutputElement} */ (document.querySelector('output'));
const events = /** @type {HTMLOListElement} */ (document.querySelector('ol'));

let current = new AbortController();

form.addEventListener('submit', async (event) => {
  event.preventDefault();
  current.abort();
  current = new AbortController();
  const { signal } = current;
  const { gateway, namespace, token } = Object.fromEntries(new FormData(form));
  const url = new URL(`/api/v1/namespaces/${encodeURIComponent(String(namespace))}/configmaps`, String(gateway));
  events.replaceChildren();
  output.value = 'Connecting…';
  const ending = await follow(url, String(token).trim(), signal).catch(
    () => `Refused. Check that the gateway is up and trusted, and has ${location.origin} in serving.allowedOrigins.`,
  );
  if (!signal.aborted) {
    output.value = ending;
  }
});

/**
 * @param {URL} url
 * @param {string} token
 * @param {AbortSignal} signal
 * @returns {Promise<string>} Why it ended.
 */
async function follow(url, token, signal) {
  // A list comes first. A browser does not tell a page why a websocket was refused, and Chromium drops
  // one to a server that asks for a client certificate until a request like this has settled that question.
  const reply = await fetch(url, { headers: { authorization: `Bearer ${token}` }, credentials: 'include', signal });
  const list = await reply.json();
  if (!reply.ok) {
    return list.message;
  }
  for (const object of list.items) {
    show(`LISTED ${object.metadata.name}`);
  }

  // A browser cannot set Authorization on a websocket.
  const query = new URLSearchParams({ watch: 'true', resourceVersion: list.metadata.resourceVersion, access_token: token });
  const socket = new WebSocket(`wss://${url.host}${url.pathname}?${query}`);
  signal.addEventListener('abort', () => socket.close());
  return new Promise((resolve) => {
    socket.onopen = () => (output.value = 'Watching.');
    socket.onclose = () => resolve('The watch has ended. Start it again.');
    socket.onmessage = ({ data }) => {
      const { type, object } = JSON.parse(data);
      if (type === 'ERROR') {
        resolve(`The watch has ended: ${object.message}`);
      } else {
        show(`${type} ${object.metadata.name}`);
      }
    };
  });
}

/** @param {string} text */
function show(text) {
  const line = document.createElement('li');
  line.textContent = text;
  events.prepend(line);
  events.children[MAX_EVENTS]?.remove();
}
