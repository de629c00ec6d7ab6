//! The `oauth` section sets up sign-in: its identity providers, its clients and the life of its tokens.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ClaimRule, FilePath, Interval, Rate};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OAuth {
    /// Lists the [identity providers](identity-providers.md) by which people sign in. An entry has exactly
    /// one of `htpasswd`, `openID`, `github` and `ldap`. There are [examples](provider-examples.md).
    pub identity_providers: Vec<IdentityProvider>,
    /// Lists the OAuth [clients](sign-in.md#clients) besides the built-in ones.
    pub clients: Vec<OAuthClient>,
    /// A sign-in's token lasts this long. It must be at least `1s`.
    pub access_token_max_age: Interval,
    /// A robot's token may last this long at most. It must be at least `1s`, and the default is 366 days.
    pub robot_token_max_age: Interval,
    /// A provider is [asked again](identity-providers.md#asking-again) this often about someone who is signed
    /// in. It must be at least `1s`.
    pub recheck_interval: Interval,
    /// Someone's tokens get 503 once their provider has
    /// [failed to answer](identity-providers.md#when-a-provider-does-not-answer) about them for this long.
    /// It must be at least `1s`.
    pub max_unconfirmed: Interval,
    /// Writers of groups, users and robots' tokens must [hold or `bind`](tokens.md#the-escalation-check) the
    /// rights that they hand out.
    pub escalation_check: bool,
    /// These API groups of OpenShift are
    /// [left out of discovery](resources.md#charts-that-look-for-openshift), so that charts do not take the
    /// cluster for OpenShift.
    #[serde(rename = "hiddenAPIGroups")]
    pub hidden_api_groups: Vec<String>,
    /// Limits failed attempts to give a password. A reload keeps the counts of an unchanged limit.
    pub password_limits: PasswordLimits,
}

impl Default for OAuth {
    fn default() -> Self {
        Self {
            identity_providers: Vec::new(),
            clients: Vec::new(),
            access_token_max_age: Interval::seconds(24 * 3600),
            robot_token_max_age: Interval::seconds(366 * 24 * 3600),
            recheck_interval: Interval::seconds(300),
            max_unconfirmed: Interval::seconds(3600),
            escalation_check: false,
            hidden_api_groups: Vec::new(),
            password_limits: PasswordLimits::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PasswordLimits {
    /// Limits the failures of each user name. The addresses that it has [signed in from](sign-in.md#limits)
    /// are counted apart.
    pub per_user: Rate,
    /// Limits the failures of each source address.
    pub per_address: Rate,
}

impl Default for PasswordLimits {
    fn default() -> Self {
        Self {
            per_user: Rate { per_second: 0.1, burst: 10 },
            per_address: Rate { per_second: 1.0, burst: 50 },
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct IdentityProvider {
    /// This is required and unique, and has letters, digits, dashes and dots. It is part of each identity's
    /// name, so do not change it.
    pub name: String,
    /// This is put before each new user's name. It cannot hold `:`, `/` or `%`.
    pub username_prefix: String,
    /// This is put before each group's name.
    pub group_prefix: String,
    /// Checks passwords against a file.
    pub htpasswd: Option<Htpasswd>,
    /// Sends people to an OpenID Connect provider.
    #[serde(rename = "openID")]
    pub open_id: Option<OpenId>,
    /// Sends people to GitHub. On github.com it needs `organizations` or `teams`.
    pub github: Option<GitHub>,
    /// Checks passwords against an LDAP directory.
    pub ldap: Option<Ldap>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Htpasswd {
    /// Holds names with bcrypt hashes, of cost 5 to 17. It is required.
    pub file: Option<FilePath>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OpenId {
    /// This is the provider's `https` URL, for discovery. It is required.
    pub issuer: String,
    /// The gateway is registered at the provider under this ID. It is required.
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// Holds that registration's secret, as one line. It is required.
    pub client_secret_file: Option<FilePath>,
    /// Holds the CAs of the issuer's certificate. The default is the system's.
    pub ca_file: Option<FilePath>,
    /// These are requested beside `openid`. The default is those of `profile`, `email`, `groups` and
    /// `offline_access` that the provider says it has.
    pub scopes: Option<Vec<String>>,
    /// These join the authorization request, as in `{prompt: select_account}`. An empty value takes out
    /// `prompt` or `access_type`. Those that the flow rests on, such as `state`, are errors.
    pub extra_authorize_parameters: BTreeMap<String, String>,
    /// Names the claims that describe a person.
    pub claims: OpenIdClaims,
    /// The claims must pass each of these rules. They must do so at each recheck too, so use claims that a
    /// refresh brings.
    pub claim_validation_rules: Vec<ClaimRule>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GitHub {
    /// This is the OAuth app's ID. It is required.
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// Holds the app's secret, as one line. It is required.
    pub client_secret_file: Option<FilePath>,
    /// Only the members of one of these may sign in.
    pub organizations: Vec<String>,
    /// Only the members of one of these may sign in. Each is `ORGANIZATION/TEAM`. It cannot stand beside
    /// `organizations`.
    pub teams: Vec<String>,
    /// This is the host of GitHub Enterprise, in place of `github.com`. Its API is under `/api/v3`, or at
    /// `api.HOST` for a host under `ghe.com`.
    pub hostname: String,
    /// Holds the CAs of the host's certificate. The default is the system's.
    pub ca: Option<FilePath>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OpenIdClaims {
    /// This claim gives the user's name. With `email`, an `email_verified` that is present must be true.
    pub username: String,
    /// This claim gives the full name.
    pub name: String,
    /// This claim gives the groups, as a string or a list of strings. Write `""` for no groups. A name with
    /// dots is one claim's name, not a path.
    pub groups: String,
}

impl Default for OpenIdClaims {
    fn default() -> Self {
        Self {
            username: "preferred_username".to_owned(),
            name: "name".to_owned(),
            groups: "groups".to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ldap {
    /// This is `ldaps://HOST`, or `ldap://HOST` for StartTLS. It is required, and has no form without TLS.
    pub url: String,
    /// Holds the CAs of the server's certificate. The default is the system's.
    pub ca_file: Option<FilePath>,
    /// The gateway searches as this entry, and by default anonymously. It needs `bindPasswordFile`.
    #[serde(rename = "bindDN")]
    pub bind_dn: String,
    /// Holds that entry's password, as one line. It needs `bindDN`.
    pub bind_password_file: Option<FilePath>,
    /// Says how to find people. It is required.
    pub users: LdapUsers,
    /// Says how to find their groups. Without it the provider gives none.
    pub groups: Option<LdapGroups>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LdapUsers {
    /// The search covers this entry's subtree. It is required.
    #[serde(rename = "baseDN")]
    pub base_dn: String,
    /// A person's entry must fit this. Make it leave out accounts that are disabled in a way that the gateway
    /// does not know, or they keep their tokens.
    pub filter: String,
    /// This attribute gives the user's name. If several entries share a name, none can sign in.
    pub username_attribute: String,
    /// This attribute tells people apart for good, and `dn` stands for the entry's name. Prefer `entryUUID`
    /// or `objectGUID`, since a DN can change or be reused.
    pub id_attribute: String,
    /// This attribute gives the full name.
    pub name_attribute: String,
}

impl Default for LdapUsers {
    fn default() -> Self {
        Self {
            base_dn: String::new(),
            filter: "(objectClass=*)".to_owned(),
            username_attribute: "uid".to_owned(),
            id_attribute: "dn".to_owned(),
            name_attribute: "cn".to_owned(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LdapGroups {
    /// The search covers this entry's subtree. It is required.
    #[serde(rename = "baseDN")]
    pub base_dn: String,
    /// A group's entry must fit this.
    pub filter: String,
    /// This attribute of a group lists its members. Nested groups count only with Active Directory's matching
    /// rule.
    pub member_attribute: String,
    /// This attribute of a user stands in that list, such as `uid` for `memberUid`.
    pub user_attribute: String,
    /// This attribute gives the group's name.
    pub name_attribute: String,
}

impl Default for LdapGroups {
    fn default() -> Self {
        Self {
            base_dn: String::new(),
            filter: "(objectClass=*)".to_owned(),
            member_attribute: "member".to_owned(),
            user_attribute: "dn".to_owned(),
            name_attribute: "cn".to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OAuthClient {
    /// This is the `client_id`, of lower-case letters, digits, dashes and dots. It is required.
    pub name: String,
    /// Holds the client's secret, as one line. Without it the client is public, and must use PKCE (`S256` or
    /// `plain`).
    pub secret_file: Option<FilePath>,
    /// These are `https`, or `http` on loopback, and one is required without `deviceFlow`. Each covers its
    /// own path and those below it. A loopback IP address with no port covers every port.
    #[serde(rename = "redirectURIs")]
    pub redirect_uris: Vec<String>,
    /// `prompt` shows a consent page, and `auto` does not. The device flow always asks.
    pub grant_method: GrantMethod,
    /// Each [scope](authorization.md#scopes) that the client asks for must fit one of these entries. An entry
    /// has `literals` or `clusterRole`. An empty list allows any scope.
    pub scope_restrictions: Vec<ScopeRestriction>,
    /// Lets the client use the device flow.
    pub device_flow: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GrantMethod {
    /// The user is asked for consent.
    #[default]
    Prompt,
    Auto,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ScopeRestriction {
    /// These exact scopes fit.
    pub literals: Vec<String>,
    /// Says which `role:` scopes fit.
    pub cluster_role: Option<RoleRestriction>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RoleRestriction {
    /// The scope must name one of these roles. `*` fits all.
    pub role_names: Vec<String>,
    /// The scope must name one of these namespaces. `*` fits all.
    pub namespaces: Vec<String>,
    /// Lets scopes that end in `:!` fit too.
    pub allow_escalation: bool,
}
