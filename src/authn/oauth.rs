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
use crate::model::stored::{AccessToken, MAX_ANCESTORS, token_object_name};
use crate::model::{CredentialKind, User, Validity, extra, names, unix_now};
use crate::runtime::Setup;
use crate::store::{Directory, StoreError};

/// Uses waiting to be written back. One that finds no room is reported again by the token's next use.
const USE_QUEUE: usize = 4096;
const CONCURRENT_WRITES: usize = 8;
/// A token's uses are reported at most this often, in seconds.
const MAX_REPORT_INTERVAL: i64 = 10;

/// A token's last use is written down at most this often, in seconds.
const LAST_USE_INTERVAL: i64 = 60;

pub struct OAuthTokens {
    directory: Arc<Directory>,
    reserved: ReservedNames,
    /// Whether the store is ours. In OpenShift's there are no robots, and we write only what we must.
    has_sign_in: bool,
    uses: mpsc::Sender<Use>,
}

struct Use {
    token_name: String,
    at: i64,
    /// Whether it is due to be written down as the last, beyond moving the inactivity deadline.
    is_noted: bool,
}

impl OAuthTokens {
    pub fn new(
        config: &config::OAuthTokens,
        has_sign_in: bool,
        directory: Arc<Directory>,
        reserved: ReservedNames,
        setup: &mut Setup,
    ) -> Self {
        let window = config.inactivity_timeout.whole_seconds();
        if window == 0 {
            setup.faults.add("authentication.oauthTokens.inactivityTimeout", "must be at least 1s");
        }
        let (uses, mut used) = mpsc::channel(USE_QUEUE);
        let store = directory.clone();
        setup.job(async move {
            let store = &store;
            let write_back = |Use { token_name, at, is_noted }| async move {
                let extended = store.extend_token(&token_name, at, window).await;
                let noted = if is_noted { store.note_use(&token_name, at).await } else { Ok(()) };
                if let Err(error) = extended.and(noted) {
                    tracing::warn!(token_name, %error, "cannot write down a token's use");
                }
            };
            futures_util::stream::poll_fn(|cx| used.poll_recv(cx))
                .for_each_concurrent(CONCURRENT_WRITES, write_back)
                .await;
        });
        Self { directory, reserved, has_sign_in, uses }
    }

    /// Reports uses often enough that the token never lapses between two reports.
    fn use_reporter(&self, token: &AccessToken) -> Option<Box<dyn Fn(i64) + Send + Sync>> {
        let note_from = self.has_sign_in.then(|| token.last_used.map_or(0, |last| last + LAST_USE_INTERVAL));
        let (name, lapse, uses) = (token.name.clone(), token.lapse(), self.uses.clone());
        let next_report = AtomicI64::new(lapse.map(|_| 0).or(note_from)?);
        Some(Box::new(move |now| {
            let report = || Use {
                token_name: name.clone(),
                at: now,
                is_noted: note_from.is_some_and(|from| now >= from),
            };
            if now >= next_report.load(Ordering::Relaxed) && uses.try_send(report()).is_ok() {
                let pause = lapse
                    .map_or(LAST_USE_INTERVAL, |lapse| ((lapse - now) / 10).clamp(1, MAX_REPORT_INTERVAL));
                next_report.store(now + pause, Ordering::Relaxed);
            }
        }))
    }

    /// Passes while every token that `child` was minted through is good.
    async fn check_ancestors(
        &self,
        child: &AccessToken,
        validity: &mut Validity,
    ) -> Result<Result<(), &'static str>, StoreError> {
        let (mut name, mut room) = (child.parent.clone(), 0..MAX_ANCESTORS);
        while !name.is_empty() {
            let parent = self.directory.token(&name, validity).await?.filter(|_| room.next().is_some());
            match parent.filter(|parent| check_times(parent, validity).is_ok()) {
                Some(parent) => name = parent.parent,
                None => return Ok(Err("the token that it was minted from has ended")),
            }
        }
        Ok(Ok(()))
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
        check_times(&stored, validity).map_err(refused)?;
        self.check_ancestors(&stored, validity).await.map_err(Failure::unavailable)?.map_err(refused)?;

        let owner = self.directory.user(&stored.user_name, validity).await.map_err(Failure::unavailable)?;
        let (owner, groups) = owner.ok_or_else(|| refused("the user does not exist"))?;
        if owner.uid != stored.user_uid {
            return Err(refused("the user was recreated after the token was issued"));
        }
        let is_robot = self.has_sign_in && names::is_robot(&owner.name);
        if !is_robot {
            self.reserved.check(&owner.name).map_err(|why| refused(&why))?;
        }
        let on_use = self.use_reporter(&stored);

        let mut user = User {
            name: owner.name,
            uid: owner.uid,
            groups: self.reserved.filter(groups),
            ..User::default()
        };
        user.groups.extend(is_robot.then(|| names::ROBOTS.to_owned()));
        user.groups.push(names::AUTHENTICATED_OAUTH.to_owned());
        if !stored.scopes.is_empty() {
            user.extra.insert(extra::SCOPES.to_owned(), stored.scopes);
        }
        Ok(Vouched { user, kind: CredentialKind::OAuthToken, credential_id: name, on_use })
    }
}

fn check_times(token: &AccessToken, validity: &mut Validity) -> Result<(), &'static str> {
    token.check_times(unix_now())?;
    token.expiry().into_iter().for_each(|second| validity.expires_at(second));
    token.lapse().into_iter().for_each(|second| validity.ends_by(second));
    Ok(())
}
