//! OpenShift's OAuth access tokens, `sha256~…`, from the store.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use futures_util::StreamExt;
use tokio::sync::mpsc;

use super::Failure;
use super::reserved::ReservedNames;
use super::tokens::{Token, TokenAuthenticator, Vouched};
use crate::config;
use crate::model::stored::{AccessToken, token_object_name};
use crate::model::{CredentialKind, User, Validity, extra, names, unix_now};
use crate::runtime::Setup;
use crate::store::Directory;

/// Uses waiting to be written back. One that finds no room is reported again by the token's next use.
const USE_QUEUE: usize = 4096;
const CONCURRENT_WRITES: usize = 8;
/// A token's uses are reported at most this often, in seconds.
const MAX_REPORT_INTERVAL: i64 = 10;

pub struct OAuthTokens {
    directory: Arc<Directory>,
    reserved: ReservedNames,
    /// A token's name, and when it was used.
    uses: mpsc::Sender<(String, i64)>,
}

impl OAuthTokens {
    pub fn new(
        config: &config::OAuthTokens,
        directory: Arc<Directory>,
        reserved: ReservedNames,
        setup: &mut Setup,
    ) -> Self {
        let window = config.inactivity_timeout.whole_seconds();
        if window == 0 {
            setup.faults.add("authentication.oauthTokens.inactivityTimeout", "must be at least 1s");
        }
        let (uses, mut used) = mpsc::channel::<(String, i64)>(USE_QUEUE);
        let store = directory.clone();
        setup.job(async move {
            let store = &store;
            let write_back = |(name, at): (String, i64)| async move {
                if let Err(error) = store.extend_token(&name, at, window).await {
                    tracing::warn!(token_name = name, %error, "cannot extend a token's inactivity timeout");
                }
            };
            futures_util::stream::poll_fn(|cx| used.poll_recv(cx))
                .for_each_concurrent(CONCURRENT_WRITES, write_back)
                .await;
        });
        Self { directory, reserved, uses }
    }

    /// Reports uses often enough that the token never lapses between two reports.
    fn use_reporter(&self, name: String, lapses: i64) -> Box<dyn Fn(i64) + Send + Sync> {
        let (uses, next_report) = (self.uses.clone(), AtomicI64::new(0));
        Box::new(move |now| {
            if now >= next_report.load(Ordering::Relaxed) && uses.try_send((name.clone(), now)).is_ok() {
                next_report
                    .store(now + ((lapses - now) / 10).clamp(1, MAX_REPORT_INTERVAL), Ordering::Relaxed);
            }
        })
    }
}

#[async_trait]
impl TokenAuthenticator for OAuthTokens {
    fn claims(&self, token: &Token<'_>) -> bool {
        token.text.starts_with("sha256~")
    }

    async fn authenticate(&self, token: &Token<'_>, validity: &mut Validity) -> Result<Vouched, Failure> {
        let name = token_object_name(token.text).ok_or_else(|| Failure::invalid("not an OAuth token"))?;
        let stored = self.directory.token(&name, validity).await.map_err(Failure::unavailable)?;
        let stored = stored.ok_or_else(|| Failure::invalid("the OAuth token is not in the store"))?;
        let refused =
            |why: &str| Failure::invalid(format_args!("OAuth token {name} of {:?}: {why}", stored.user_name));
        let lapses = check_times(&stored, unix_now(), validity).map_err(refused)?;

        let owner = self.directory.user(&stored.user_name, validity).await.map_err(Failure::unavailable)?;
        let (owner, groups) = owner.ok_or_else(|| refused("the user does not exist"))?;
        if owner.uid != stored.user_uid {
            return Err(refused("the user was recreated after the token was issued"));
        }
        self.reserved.check(&owner.name).map_err(|why| refused(&why))?;

        let mut user = User {
            name: owner.name,
            uid: owner.uid,
            groups: self.reserved.filter(groups),
            ..User::default()
        };
        user.groups.push(names::AUTHENTICATED_OAUTH.to_owned());
        if !stored.scopes.is_empty() {
            user.extra.insert(extra::SCOPES.to_owned(), stored.scopes);
        }
        let on_use = lapses.map(|lapses| self.use_reporter(name.clone(), lapses));
        Ok(Vouched { user, kind: CredentialKind::OAuthToken, credential_id: name, on_use })
    }
}

/// Gives the second at which the token lapses if it is not used, if it has an inactivity timeout.
fn check_times(token: &AccessToken, now: i64, validity: &mut Validity) -> Result<Option<i64>, &'static str> {
    if token.deleting {
        return Err("it is being deleted");
    }
    // Both count from creation: the inactivity timeout is a deadline that each use moves.
    let deadline = |seconds: i64| (seconds != 0).then(|| token.created.saturating_add(seconds));
    let lapses = deadline(token.inactivity_timeout_seconds.into());
    let expiry = deadline(token.expires_in);
    for (end, why) in [(expiry, "it has expired"), (lapses, "it has timed out from inactivity")] {
        if end.is_some_and(|end| now >= end) {
            return Err(why);
        }
    }
    expiry.into_iter().for_each(|second| validity.expires_at(second));
    lapses.into_iter().for_each(|second| validity.ends_by(second));
    Ok(lapses)
}
