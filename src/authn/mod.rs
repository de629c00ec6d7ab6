//! The authenticate stage: the union authenticator, the group adder and the anonymous fallback.

mod jws;
mod key_set;
mod oauth;
mod presented;
mod public_key;
mod reserved;
mod review;
mod service_account;
pub mod subprotocol;
mod tokens;
mod x509;

use std::sync::Arc;

use presented::Presented;
use reserved::ReservedNames;
use tokens::{TokenAuthenticator, Tokens};
use x509::Certificates;

use crate::cluster::Cluster;
use crate::config;
use crate::model::{
    Authenticated, Connection, CredentialKind, Exchange, Identity, Refusal, Stage, User, Validity, unix_now,
};
use crate::runtime::Setup;
use crate::store::Directory;

/// Why a credential gave no user. The text is for the log, and never quotes the credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Invalid(String),
    /// The credential may well be good.
    #[error("{0}")]
    Unavailable(String),
}

impl Failure {
    fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }

    fn into_refusal(self) -> Refusal {
        match self {
            Self::Invalid(cause) => Refusal::unauthenticated(cause),
            Self::Unavailable(cause) => {
                Refusal::unavailable("the credential cannot be checked now").because(cause)
            }
        }
    }
}

/// Every authenticator's user passes through here.
fn identity(
    mut user: User,
    kind: CredentialKind,
    credential_id: String,
    validity: Validity,
) -> Result<Arc<Identity>, Failure> {
    user.check_fits_headers().map_err(Failure::invalid)?;
    user.add_authenticated_group();
    Ok(Arc::new(Identity::new(user, kind, credential_id, validity)))
}

pub struct Authenticate {
    tokens: Tokens,
    certificates: Option<Certificates>,
    anonymous: Option<Arc<Identity>>,
}

impl Authenticate {
    pub fn new(
        config: &config::Authentication,
        cluster: &Cluster,
        directory: Option<Arc<Directory>>,
        setup: &mut Setup,
    ) -> Self {
        let reserved = ReservedNames::new(&config.allowed_system_names, &mut setup.faults);
        let mut authenticators: Vec<Box<dyn TokenAuthenticator>> = Vec::new();
        if let Some(accounts) = &config.service_accounts {
            let authenticator =
                service_account::ServiceAccounts::new(accounts, config.review_interval, cluster, setup);
            authenticators.extend(authenticator.map(|authenticator| Box::new(authenticator) as _));
        }
        if let Some(directory) = directory {
            authenticators.push(Box::new(oauth::OAuthTokens::new(
                &config.oauth_tokens,
                directory,
                reserved,
                setup,
            )));
        }
        let anonymous =
            Identity::new(User::anonymous(), CredentialKind::Anonymous, String::new(), Validity::default());
        Self {
            tokens: Tokens::new(authenticators, &setup.metrics),
            certificates: config.x509.as_ref().and_then(|x509| Certificates::new(x509, setup)),
            anonymous: config.anonymous.enabled.then(|| Arc::new(anonymous)),
        }
    }

    /// The first credential to give a user wins. One that cannot be checked ends the search, or an
    /// outage would turn the caller into somebody else.
    async fn identify(
        &self,
        presented: &Presented,
        connection: &Connection,
    ) -> Result<Arc<Identity>, Failure> {
        let now = unix_now();
        let mut first_failure = None;
        for token in presented.tokens() {
            let verdict = match token {
                Ok(token) => self.tokens.authenticate(token, now).await,
                Err(failure) => Err(failure),
            };
            match verdict {
                Err(failure @ Failure::Invalid(_)) => drop(first_failure.get_or_insert(failure)),
                decided => return decided,
            }
        }
        let from_certificate = self
            .certificates
            .as_ref()
            .and_then(|certificates| certificates.authenticate(connection, now).transpose());
        match (from_certificate, first_failure) {
            (Some(Err(Failure::Invalid(_))) | None, Some(failure)) => Err(failure),
            (Some(verdict), _) => verdict,
            (None, None) => self
                .anonymous
                .clone()
                .ok_or_else(|| Failure::invalid("no credential, and anonymous access is off")),
        }
    }
}

impl Stage<Box<Exchange>> for Authenticate {
    type Out = Authenticated;

    async fn run(&self, mut exchange: Box<Exchange>) -> Result<Authenticated, Refusal> {
        let presented = Presented::take_from(&mut exchange)?;
        let caller =
            self.identify(&presented, &exchange.record.connection).await.map_err(Failure::into_refusal)?;
        let _ = exchange.record.caller.set(caller.clone());
        Ok(Authenticated { exchange, caller })
    }
}
