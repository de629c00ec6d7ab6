//! This provider signs people in with OpenID Connect, by the authorization-code flow with PKCE.

mod client;
mod request;

use std::sync::Arc;

use bytes::Bytes;
use client::{Client, Grant, Reply};
use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use request::Request;
use serde_json::Value;
use url::Url;

use super::remote::{Handshake, Remote, Trip, code_refused, unavailable};
use super::{Outcome, Profile, UserStatus};
use crate::base::config::{self, OpenIdClaims};
use crate::base::model::secret::is_same;
use crate::base::model::stored::StoredIdentity;
use crate::base::runtime::Setup;
use crate::identity::authn::claims::{ClaimRules, Claims, placeholder_for, texts_of};
use crate::identity::authn::{Failure, IdTokens, KeyCache, OpenIdDocument};
use crate::identity::oauth::error::{Error, Result};
use crate::identity::oauth::seal;

pub struct OpenId {
    issuer: IdTokens,
    remote: Remote,
    client: Client,
    request: Request,
    claims: OpenIdClaims,
    rules: ClaimRules,
}

impl OpenId {
    pub fn new(config: &config::OpenId, field: &str, keys: &KeyCache, setup: &mut Setup) -> Option<Self> {
        if config.client_id.is_empty() {
            setup.faults.add(format!("{field}.clientID"), "is required");
        }
        let secret = setup.secret(format!("{field}.clientSecretFile"), config.client_secret_file.as_ref());
        let authority =
            config.ca_file.as_ref().map(|file| file.source(format!("{field}.caFile"), &setup.folder));
        Some(Self {
            request: Request::new(config, field, &mut setup.faults),
            rules: ClaimRules::new(&config.claim_validation_rules, field, &mut setup.faults),
            issuer: IdTokens::new(
                &config.issuer,
                &format!("{field}.issuer"),
                authority.clone(),
                keys,
                setup,
            )?,
            remote: Remote::new(authority, setup)?,
            client: Client::new(config.client_id.clone(), secret?),
            claims: config.claims.clone(),
        })
    }

    async fn document(&self) -> Result<Arc<OpenIdDocument>> {
        self.issuer.document().await.map_err(|cause| unavailable(cause.as_str()))
    }

    pub async fn authorization_url(&self, handshake: &Handshake) -> Result<Url> {
        self.request.url(&*self.document().await?, &self.client.id, handshake)
    }

    pub async fn finish(&self, code: &str, handshake: &Handshake) -> Result<Outcome> {
        let reply = match self.exchange(&handshake.form(code)).await? {
            Grant::Given(reply) => reply,
            Grant::Refused { at_second_try: true } if handshake.trip == Trip::First => {
                return Ok(Outcome::Again(Trip::ForNewCode));
            }
            Grant::Refused { .. } => return Err(code_refused()),
        };
        let claims = self.verified(reply.id_token.as_deref().unwrap_or_default()).await?;
        if !is_same(text(&claims, "nonce"), &handshake.nonce) {
            return Err(Error::denied("The identity provider's answer belongs to another sign-in."));
        }
        let claims = self.merged(self.user_info(&claims, &reply).await?, claims)?;
        let profile = self.profile(&claims)?;
        if profile.login.is_empty() {
            return Err(Error::denied(format_args!(
                "The identity provider sent no {} claim to name you by.",
                self.claims.username
            )));
        }
        if !self.claims.groups.is_empty() && !has(&claims, &self.claims.groups) {
            let (login, claim) = (&profile.login, &self.claims.groups);
            tracing::info!(login, claim, "the provider sent no claim of groups, so it gives none");
        }
        Ok(Outcome::Known(Profile { sealed_refresh_token: self.sealed(&profile.id, &reply), ..profile }))
    }

    /// Decides on a sign-in that brought no refresh token. `earlier` is what is left of the person's last one.
    pub async fn without_refresh_token(
        &self,
        profile: Profile,
        earlier: Option<StoredIdentity>,
        trip: Trip,
    ) -> Result<Outcome> {
        if earlier.as_ref().is_some_and(|earlier| earlier.link.sealed_refresh_token.is_some()) {
            return Ok(Outcome::Known(profile));
        }
        let document = self.document().await?;
        let is_expected = self.request.expects_refresh_token(&document);
        // A provider that may never give one does not get to ask for consent at every sign-in.
        if (is_expected || earlier.is_none()) && self.request.may_gain_by_consent(&document, trip) {
            return Ok(Outcome::Again(Trip::ForConsent));
        }
        // Otherwise someone could avoid the rechecks by editing the request in their browser.
        if is_expected {
            return Err(Error::denied(
                "The identity provider gave no refresh token. If it never does, an administrator must \
                 allow that there, or list openID.scopes without offline_access.",
            ));
        }
        tracing::info!(
            login = profile.login,
            "the provider gave no refresh token, without which it cannot be asked again"
        );
        Ok(Outcome::Known(profile))
    }

    /// Rechecks a user with their `sealed` refresh token, and also returns its replacement if there is one.
    pub async fn refresh(&self, id: &str, sealed: &str) -> (Option<String>, Result<UserStatus>) {
        // After a change of the client secret nothing can vouch for them until they sign in again.
        let Some(token) = self.opened(id, sealed) else {
            return (None, Ok(UserStatus::Gone));
        };
        match self.exchange(&[("grant_type", "refresh_token"), ("refresh_token", &token)]).await {
            Ok(Grant::Given(reply)) => {
                // A provider that does not rotate it may send it back, which is not worth a write.
                let is_new = reply.refresh_token.as_ref() != Some(&token);
                (self.sealed(id, &reply).filter(|_| is_new), self.status(id, &reply).await)
            }
            Ok(Grant::Refused { .. }) => (None, Ok(UserStatus::Gone)),
            Err(error) => (None, Err(error)),
        }
    }

    async fn status(&self, id: &str, reply: &Reply) -> Result<UserStatus> {
        let claims = match &reply.id_token {
            Some(token) => self.verified(token).await.map_err(unavailable)?,
            None if self.document().await?.userinfo_endpoint.is_empty() => return Ok(UserStatus::Unknown),
            None => Claims::from_iter([("sub".to_owned(), Value::from(id))]),
        };
        if text(&claims, "sub") != id {
            return Ok(UserStatus::Gone);
        }
        let user_info = match self.user_info(&claims, reply).await {
            Err(error) if error.is_denial() => {
                tracing::warn!(id, cause = error.description, "only the ID token's claims and groups count");
                None
            }
            answer => answer?,
        };
        UserStatus::of(id, self.merged(user_info, claims).and_then(|claims| self.profile(&claims)))
    }

    pub fn opened(&self, id: &str, sealed: &str) -> Option<String> {
        seal::open(&self.client.secret.get(), id, sealed)
    }

    fn sealed(&self, id: &str, reply: &Reply) -> Option<String> {
        seal::seal(&self.client.secret.get(), id, reply.refresh_token.as_ref().filter(|it| !it.is_empty())?)
    }

    async fn exchange(&self, form: &[(&str, &str)]) -> Result<Grant> {
        self.client.exchange(&self.remote, &*self.document().await?, form).await
    }

    async fn verified(&self, id_token: &str) -> Result<Claims> {
        self.issuer.verify(id_token, &self.client.id).await.map_err(untrusted)
    }

    /// Asks the UserInfo endpoint if claims are missing, since many ID tokens hold only `sub`. Returns `None`
    /// if it refuses.
    async fn user_info(&self, claims: &Claims, reply: &Reply) -> Result<Option<Claims>> {
        let (endpoint, id) = (&self.document().await?.userinfo_endpoint, text(claims, "sub"));
        let is_complete = [&self.claims.username, &self.claims.groups]
            .into_iter()
            .chain(self.rules.names())
            .all(|name| name.is_empty() || has(claims, name));
        if endpoint.is_empty() || is_complete {
            return Ok(Some(Claims::new()));
        }
        let answer = self.remote.get(endpoint, &reply.access_token).await?;
        let status = answer.status();
        let may_pass = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        // Asking again would not help: ADFS, for one, takes only tokens that were made for this endpoint.
        if status.is_client_error() && !may_pass {
            let status = status.as_u16();
            tracing::warn!(id, status, "UserInfo refused, so only the ID token's claims and groups count");
            return Ok(None);
        }
        if status != StatusCode::OK {
            return Err(unavailable(format!("{endpoint:.200} answered {status}")));
        }
        let all = self.user_info_in(&answer).await?;
        if text(&all, "sub") != id {
            return Err(untrusted(Failure::Invalid("its UserInfo is about someone else".to_owned())));
        }
        Ok(Some(all))
    }

    /// Lays the ID token's `claims` over those of UserInfo.
    fn merged(&self, user_info: Option<Claims>, claims: Claims) -> Result<Claims> {
        let Some(mut all) = user_info else {
            // A rule such as `!has(claims.guest)` would pass for want of the claim.
            let missing = self.rules.names().find(|name| !has(&claims, name)).cloned();
            return missing.map_or(Ok(claims), |name| {
                Err(Error::denied(format_args!(
                    "A rule reads your {name} claim, which the ID token lacks, and the identity provider's \
                     UserInfo cannot be used. An administrator must have the claim put in the ID token."
                )))
            });
        };
        // Each may have its own list of the claims that are elsewhere.
        if texts_of(&claims, &self.claims.groups).is_ok_and(|groups| groups.is_empty()) {
            self.check_groups_are_here(&all)?;
        }
        all.extend(claims.into_iter().filter(|(_, value)| !value.is_null()));
        Ok(all)
    }

    async fn user_info_in(&self, answer: &Response<Bytes>) -> Result<Claims> {
        let kind = answer.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if kind.to_ascii_lowercase().starts_with("application/jwt") {
            let token = str::from_utf8(answer.body()).unwrap_or_default().trim();
            return self.issuer.verify_user_info(token, &self.client.id).await.map_err(untrusted);
        }
        serde_json::from_slice(answer.body()).map_err(|_| unavailable("its UserInfo is not a JSON object"))
    }

    /// Refuses groups that are only pointed to. Without them a rule that denies a group would not apply.
    fn check_groups_are_here(&self, claims: &Claims) -> Result<()> {
        let name = &self.claims.groups;
        match placeholder_for(claims, name).filter(|_| !name.is_empty()) {
            Some(placeholder) => Err(Error::denied(format_args!(
                "The identity provider sent {placeholder} in place of your {name} claim, as Entra ID does \
                 past 200 groups. An administrator must have it send only the groups that are assigned to \
                 this application, or name another claim in openID.claims.groups."
            ))),
            None => Ok(()),
        }
    }

    fn profile(&self, claims: &Claims) -> Result<Profile> {
        self.rules
            .check(claims)
            .map_err(|why| Error::denied(format_args!("You may not sign in here: {why}.")))?;
        let is_unverified =
            claims.get("email_verified").is_some_and(|verified| *verified != true && *verified != "true");
        if self.claims.username == "email" && is_unverified {
            return Err(Error::denied("Your e-mail address has not been verified at the identity provider."));
        }
        self.check_groups_are_here(claims)?;
        let groups = texts_of(claims, &self.claims.groups).map_err(|why| {
            Error::denied(format_args!(
                "Your groups cannot be read: {why}. An administrator must have the identity provider send \
                 their names, or name another claim in openID.claims.groups."
            ))
        })?;
        Ok(Profile {
            id: text(claims, "sub").to_owned(),
            login: text(claims, &self.claims.username).to_owned(),
            full_name: text(claims, &self.claims.name).to_owned(),
            groups: groups.into_iter().map(str::to_owned).collect(),
            sealed_refresh_token: None,
        })
    }
}

fn untrusted(failure: Failure) -> Error {
    match failure {
        Failure::Unavailable(cause) => unavailable(cause),
        other => Error::denied(format_args!("The identity provider's answer cannot be trusted: {other}.")),
    }
}

fn has(claims: &Claims, name: &str) -> bool {
    claims.get(name).is_some_and(|value| !value.is_null())
}

fn text<'c>(claims: &'c Claims, name: &str) -> &'c str {
    claims.get(name).and_then(Value::as_str).unwrap_or_default()
}
