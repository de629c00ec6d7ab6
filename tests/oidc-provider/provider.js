// Runs oidc-provider over TLS on loopback, and prints its issuer URL.
// usage: node provider.js CERT_FILE KEY_FILE
//
// Anyone may sign in, under any name. POST /rotate starts signing with a new key, and
// POST /retire withdraws all the older ones.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

import Provider from 'oidc-provider';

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
    clients: ['kubernetes', 'wiki'].map((id) => ({
      client_id: id,
      client_secret: 'secret',
      redirect_uris: [`${issuer}/signed-in`],
    })),
    claims: { openid: ['sub', 'email', 'email_verified', 'groups', 'team'] },
    conformIdTokenClaims: false,
    findAccount: (_, name) => ({
      accountId: name,
      claims: () => ({
        sub: name,
        email: `${name}@example.com`,
        email_verified: name !== 'unverified',
        groups: ['dev', 'ops'],
        team: 'storage',
      }),
    }),
  });
  return provider.callback();
}

const [cert, key] = process.argv.slice(2).map((file) => readFileSync(file));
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
  } else {
    handle(request, response);
  }
});
console.log(`issuer ${issuer}`);
