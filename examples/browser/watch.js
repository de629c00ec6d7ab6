// Watches a namespace's ConfigMaps over a websocket, and lists the latest events.

const MAX_EVENTS = 100;

const form = /** @type {HTMLFormElement} */ (document.querySelector('form'));
const output = /** @type {HTMLOutputElement} */ (document.querySelector('output'));
const events = /** @type {HTMLOListElement} */ (document.querySelector('ol'));

let current = new AbortController();

form.addEventListener('submit', (event) => {
  event.preventDefault();
  const { gateway, namespace, token } = Object.fromEntries(new FormData(form));
  const url = new URL(`/api/v1/namespaces/${encodeURIComponent(String(namespace))}/configmaps`, String(gateway));
  url.protocol = 'wss';
  // A browser cannot set Authorization on a websocket.
  url.search = String(new URLSearchParams({ watch: 'true', access_token: String(token).trim() }));

  current.abort();
  current = new AbortController();
  events.replaceChildren();
  watch(new WebSocket(url), current.signal);
});

/**
 * @param {WebSocket} socket
 * @param {AbortSignal} signal
 */
function watch(socket, signal) {
  // Nor does it tell a page why one was refused.
  let ending = `Refused. Check the token, and that ${location.origin} is in serving.allowedOrigins.`;
  output.value = 'Connecting…';
  signal.addEventListener('abort', () => socket.close());
  socket.addEventListener('close', () => (output.value = ending), { signal });
  socket.addEventListener('open', () => {
    output.value = 'Watching.';
    ending = 'The watch has ended. Start it again.';
  });
  socket.addEventListener('message', ({ data }) => {
    const { type, object } = JSON.parse(data);
    if (type === 'ERROR') {
      ending = `The watch has ended: ${object.message}`;
      return;
    }
    const line = document.createElement('li');
    line.textContent = `${type} ${object.metadata.name}`;
    events.prepend(line);
    events.children[MAX_EVENTS]?.remove();
  });
}
