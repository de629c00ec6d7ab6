// Runs oidc-provider over TLS on loopback, and prints its issuer URL.
// usage: node provider.js CERT_FILE KEY_FILE [GATEWAY_CALLBACK]
//
// Anyone may sign in, under any name. POST /rotate starts signing with a new key, and
// POST /retire withdraws all the older ones. POST /accounts/NAME/GROUP... sets an account's groups,
// and with no group disables it.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

import Provider from 'oidc-provider';

/** @type {Map<string, string[]>} */
const groupsByName = new Map();

/** @returns {import('oidc-provider').JWK} */
function newKey() {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  return { ...privateKey.export({ format: 'jwk' }), kid: randomUUID() };
}

/**
 * A provider's keys are fixed, so each change of keys takes a new one. It signs with the first.
 * @param {string} issuer
 * @param {import('oidc-provider').JWK[]} keys
 */
function handler(issuer, keys) {
  const provider = new Provider(issuer, {
    jwks: { keys },
    clients: ['kubernetes', 'wiki', 'gateway'].map((id) => ({
      client_id: id,
      client_secret: 'secret',
      grant_types: ['authorization_code', 'refresh_token'],
      redirect_uris: [(id === 'gateway' && process.argv[4]) || `${issuer}/signed-in`],
    })),
    claims: { openid: ['sub', 'email', 'email_verified', 'groups', 'team'], profile: ['preferred_username'] },
    rotateRefreshToken: true,
    conformIdTokenClaims: false,
    findAccount: (_, name) => {
      const groups = groupsByName.get(name) ?? ['dev', 'ops'];
      const claims = {
        sub: name,
        preferred_username: name,
        email: `${name}@example.com`,
        email_verified: name !== 'unverified',
        groups,
        team: 'storage',
      };
      return groups.length ? { accountId: name, claims: () => claims } : undefined;
    },
  });
  return provider.callback();
}

const [cert, key] = process.argv.slice(2, 4).map((file) => readFileSync(file));
const server = createServer({ cert, key }).listen(0, '127.0.0.1');
await once(server, 'listening');
const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
const issuer = `https://127.0.0.1:${port}`;

let keys = [newKey()];
let handle = handler(issuer, keys);
server.on('request', (request, response) => {
  if (request.method === 'POST' && (request.url === '/rotate' || request.url === '/retire')) {
    keys = request.url === '/rotate' ? [newKey(), ...keys] : keys.slice(0, 1);
    handle = handler(issuer, keys);
    response.end();
  } else if (request.method === 'POST' && request.url?.startsWith('/accounts/')) {
    const [name, ...groups] = request.url.split('/').slice(2).map(decodeURIComponent);
    groupsByName.set(name, groups);
    response.end();
  } else {
    handle(request, response);
  }
});
console.log(`issuer ${issuer}`);
