// The user's own OAuth tokens.
import { OWN_API, write } from './client.js';

export const OWN_TOKENS = '/apis/oauth.openshift.io/v1/useroauthaccesstokens';

/** @typedef {{name: string, token: string, user: string, scopes: string[], clusters?: string[], agent?: string, expires?: string, warnings: string[]}} Minted */

/**
 * With no scopes or clusters it has those of the user's own token, and with no `ttl` it lasts as long as it can.
 * An agent's only reads, in its `namespaces`, unless its scopes add to that.
 * @param {{scopes?: string[], clusters?: string[], agent?: string, namespaces?: string[], ttl?: string, description: string}} spec
 * @returns {Promise<Minted>}
 */
export async function mint(spec) {
  const { object, warnings } = await write('POST', `${OWN_API}/tokenrequests`, { spec });
  return { ...object.status, name: object.metadata.name, warnings };
}

/**
 * A name is a hash, so its start is enough to find it in `propylon token list`.
 * @param {string} name
 */
export const shortName = (name) => `${name.slice(0, 'sha256~'.length + 8)}…`;

/** @param {import('./access.js').User} user */
export const scopesOf = (user) => user.extra?.['scopes.authorization.openshift.io'] ?? [];

/** @param {import('./access.js').User} user */
export const agentOf = (user) => user.extra?.['access.propylon.internal/agent']?.[0];

/** @type {(user: string, agent?: string) => string} */
export const withAgent = (user, agent) => (agent ? `${user} (agent ${agent})` : user);

/** @param {import('./client.js').ApiObject} object It is a stream, a recording or an activity. */
export const whoActed = ({ spec: { user = '', actingAs, agent } }) => withAgent(actingAs ? `${user} as ${actingAs}` : user, agent);

/**
 * The namespaces that the scopes of roles and agents name. A token with such scopes can seldom list projects.
 * @param {string[]} scopes
 */
export const namespacesIn = (scopes) =>
  [...new Set(scopes.flatMap((scope) => /^(?:role:.+|agent:read):([a-z0-9-]+)(?::!)?$/.exec(scope)?.[1] ?? []))];
