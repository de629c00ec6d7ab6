//! A TokenReview asks the upstream about a token that the gateway cannot fully check itself.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::Failure;
use super::opaque::Life;
use super::tokens::{Token, TokenAuthenticator, Vouched};
use crate::base::config::{self, Interval};
use crate::base::model::{CredentialKind, User, Validity, extra, unix_now};
use crate::cluster::Api;

pub struct Reviewer {
    pub api: Api,
    /// Nothing tells us when the upstream changes its mind, so it is asked again this often.
    pub interval: Interval,
}

#[derive(Deserialize)]
struct Review {
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    authenticated: bool,
    user: User,
    audiences: Vec<String>,
    error: String,
}

impl Reviewer {
    /// With no `audiences` the token must be for the upstream itself.
    pub async fn review(
        &self,
        token: &str,
        audiences: &[String],
        validity: &mut Validity,
    ) -> Result<User, Failure> {
        validity.ends_by(unix_now() + self.interval.whole_seconds());
        let question = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenReview",
            "spec": {"token": token, "audiences": audiences},
        });
        // The upstream's words go to the log, and its webhooks may quote the token.
        let without_token = |text: &str| text.replace(token, "[token]");
        let answer =
            self.api.review::<Review>("/apis/authentication.k8s.io/v1/tokenreviews", &question).await;
        let status = answer
            .map_err(|error| Failure::Unavailable(without_token(&format!("TokenReview: {error}"))))?
            .status;
        // A refusal is a 401 even if it carries an error. Only a call that fails is an outage.
        if !status.authenticated {
            let why = without_token(&status.error);
            return Err(Failure::Invalid(format!("the upstream refused the token: {why:.300}")));
        }
        if !audiences.is_empty() && !status.audiences.iter().any(|audience| audiences.contains(audience)) {
            return Err(Failure::invalid("the upstream did not confirm the token's audience"));
        }
        Ok(status.user)
    }
}

/// This authenticator comes last, and claims every token that no other has.
pub struct ReviewedTokens {
    pub reviewer: Reviewer,
    pub config: config::TokenReview,
}

#[async_trait]
impl TokenAuthenticator for ReviewedTokens {
    fn claims(&self, _: &Token<'_>) -> bool {
        true
    }

    fn is_for_cluster_tokens(&self) -> bool {
        true
    }

    async fn authenticate(&self, token: &Token<'_>, validity: &mut Validity) -> Result<Vouched, Failure> {
        let life = match &token.jws {
            Some(jws) => jws.time("exp").ok().flatten().map_or(Life::UntilRefused, Life::EndsAt),
            None => Life::of_opaque(token.text),
        };
        let user = match self.reviewer.review(token.text, &self.config.audiences, validity).await {
            Err(Failure::Invalid(why)) if life == Life::Unknown => return Err(Failure::PerhapsExpired(why)),
            verdict => verdict?,
        };
        // The upstream has accepted the token, and so the time that is written in it.
        if let Life::EndsAt(expiry) = life {
            validity.expires_at(expiry.max(unix_now() + 1));
        }
        let credential_id = user.extra.get(extra::CREDENTIAL_ID).map(|ids| ids.join(",")).unwrap_or_default();
        Ok(Vouched::new(user, CredentialKind::ReviewedToken, credential_id))
    }
}
