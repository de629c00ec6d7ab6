//! Each entry of `authentication.jwt` has the form that Kubernetes' AuthenticationConfiguration gives it.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Jwt {
    /// Names the issuer and the audiences. It is required.
    pub issuer: Issuer,
    /// A token's claims must pass each of these rules.
    pub claim_validation_rules: Vec<ClaimRule>,
    /// Makes a user from the claims. It is required.
    pub claim_mappings: ClaimMappings,
    /// The user must pass each of these rules.
    pub user_validation_rules: Vec<UserRule>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Issuer {
    /// The token's `iss` must equal this. It is required, and must be `https` and unique among all issuers.
    pub url: String,
    /// The discovery document is at this URL. The default is `url` followed by
    /// `/.well-known/openid-configuration`.
    #[serde(rename = "discoveryURL")]
    pub discovery_url: String,
    /// Holds the CAs of the issuer's certificate, as PEM text and not as a path. The default is the system's.
    pub certificate_authority: String,
    /// The token's `aud` must hold one of these. One is required.
    pub audiences: Vec<String>,
    /// This must be `MatchAny` if there are several audiences.
    pub audience_match_policy: String,
    /// This is `controlplane` or `cluster`, and only logs a warning. There is no egress selector, and the
    /// issuer is reached [directly or by proxy](networks.md#forward-proxies).
    pub egress_selector_type: String,
}

/// A rule has `claim` and `requiredValue`, or `expression` and `message`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClaimRule {
    /// The token must have this claim.
    pub claim: String,
    /// The claim must have this value.
    pub required_value: String,
    /// This CEL expression over `claims` must be true.
    pub expression: String,
    /// Says what is wrong when the expression is false.
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClaimMappings {
    /// Gives the user's name. It is required.
    pub username: ClaimMapping,
    /// Gives the user's groups.
    pub groups: ClaimMapping,
    /// Gives the user's UID. It cannot have `prefix`.
    pub uid: ClaimMapping,
    /// Gives the user's extras.
    pub extra: Vec<ExtraMapping>,
}

/// A mapping has `claim` and `prefix`, or `expression`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClaimMapping {
    /// This claim holds the value.
    pub claim: String,
    /// This is put before the claim's value. Write `""` for none.
    pub prefix: Option<String>,
    /// This CEL expression over `claims` gives the value.
    pub expression: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ExtraMapping {
    /// This is the extra's key, such as `example.com/team`.
    pub key: String,
    /// This CEL expression over `claims` gives its values.
    pub value_expression: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UserRule {
    /// This CEL expression over `user` must be true.
    pub expression: String,
    /// Says what is wrong when the expression is false.
    pub message: String,
}
