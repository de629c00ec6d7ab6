//! The `authentication` section says which credentials the gateway accepts.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{FilePath, Interval, Jwt, Rate};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Authentication {
    /// Accepts service accounts' tokens. It is off unless present.
    pub service_accounts: Option<ServiceAccounts>,
    /// Governs the tokens in the store.
    pub oauth_tokens: OAuthTokens,
    /// Accepts client certificates. It is off unless present.
    pub x509: Option<X509>,
    /// Lists the OIDC issuers whose tokens are accepted. An entry has the form that Kubernetes'
    /// AuthenticationConfiguration gives it. A reload keeps the keys of an unchanged issuer.
    pub jwt: Vec<Jwt>,
    /// Accepts the tokens that a file lists. It is off unless present.
    pub static_tokens: Option<StaticTokens>,
    /// Asks the cluster about other tokens. It is off unless present, and needs a cluster.
    pub token_review: Option<TokenReview>,
    /// Governs requests that have no credential.
    pub anonymous: Anonymous,
    /// Limits the [failed authentications](authentication.md#failure-limits) of each source address. A reload
    /// starts the counts afresh.
    pub failure_limit: Rate,
    /// An issuer, an identity provider, the store or the signer may give these exact `system:`, `kubeadm:`
    /// and `propylon:` names.
    pub allowed_system_names: Vec<String>,
    /// A TokenReview's answer is reused for this long, in whole seconds.
    pub review_interval: Interval,
}

impl Default for Authentication {
    fn default() -> Self {
        Self {
            service_accounts: None,
            oauth_tokens: OAuthTokens::default(),
            x509: None,
            jwt: Vec::new(),
            static_tokens: None,
            token_review: None,
            failure_limit: Rate { per_second: 20.0, burst: 200 },
            anonymous: Anonymous::default(),
            allowed_system_names: Vec::new(),
            review_interval: Interval::seconds(10),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ServiceAccounts {
    /// These are the API server's `--service-account-issuer` values. One is required.
    pub issuers: Vec<String>,
    /// A token that names audiences must name one of these. The default is the issuers.
    pub audiences: Vec<String>,
    /// These files hold PEM public keys, certificates or private keys. By default the keys come from the
    /// cluster's `/openid/v1/jwks`.
    pub key_files: Vec<FilePath>,
    /// Checks that the account and any bound object exist. It needs a cluster.
    pub lookup: bool,
}

impl Default for ServiceAccounts {
    fn default() -> Self {
        Self { issuers: Vec::new(), audiences: Vec::new(), key_files: Vec::new(), lookup: true }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OAuthTokens {
    /// A use extends a token that has an [inactivity timeout](store.md#inactivity-timeouts) by this much,
    /// unless its client says otherwise.
    pub inactivity_timeout: Interval,
}

impl Default for OAuthTokens {
    fn default() -> Self {
        // The shortest that OpenShift allows, so the default never loosens a cluster's setting.
        Self { inactivity_timeout: Interval::seconds(300) }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct X509 {
    /// Holds the CAs that may sign users' certificates. It is required.
    #[serde(rename = "clientCAFile")]
    pub client_ca_file: Option<FilePath>,
    /// These files hold revocation lists, in PEM or DER.
    pub crl_files: Vec<FilePath>,
    /// Holds the SHA-256 fingerprints of certificates to refuse.
    pub deny_list_file: Option<FilePath>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StaticTokens {
    /// Holds the tokens, in Kubernetes' token CSV. It is required.
    pub file: Option<FilePath>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TokenReview {
    /// The gateway asks about these audiences. The default is the API server's own.
    pub audiences: Vec<String>,
    /// Ends shells, logs and port-forwards once the cluster refuses their
    /// [opaque token](revocation.md#opaque-tokens), even if it only expired.
    pub strict_revocation: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Anonymous {
    /// Lets a request have no credential.
    pub enabled: bool,
    /// Lists the only paths that are open to such requests. An empty list opens all.
    pub conditions: Vec<AnonymousCondition>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AnonymousCondition {
    /// This exact path is open.
    pub path: String,
}

impl Default for Anonymous {
    fn default() -> Self {
        Self { enabled: true, conditions: Vec::new() }
    }
}
