//! A stream stays open only while its credential and its decision hold.
//!
//! Each check notes what it rested on, and is repeated only when one of those things changes or its
//! time is up. The first comes after the stream is registered, so nothing can fall in between.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep_until, timeout};

use super::authorizer::{StreamAuthorizer, StreamRequest};
use crate::base::model::{CredentialKind, Dependencies, Refusal, User, Validity, instant_of, unix_now};
use crate::base::runtime::{Watched, random_part_of};
use crate::policy::{Notes, SETTLING_TIME, unsettled_life};

/// At least this long passes between two checks that no change has called for.
const PAUSE: Duration = Duration::from_millis(250);

const MAX_PAUSE_IN_DOUBT: Duration = Duration::from_secs(4);

/// A stream that has lost an access request must be found allowed without it within this time.
const WITHOUT_REQUEST_TIMEOUT: Duration = Duration::from_millis(700);

pub const REMOVED: &str = "the gateway no longer serves this cluster";

/// This is the authorizer of a cluster's configuration in force. Replacing it has every stream judged anew,
/// and taking it away ends them all.
pub type CurrentAuthorizer = Watched<Option<Arc<StreamAuthorizer>>>;

/// Completes, with the reason, when the stream may no longer be open.
pub async fn revoked(stream: &StreamRequest, current: &CurrentAuthorizer) -> Refusal {
    // The checks run side by side, so that an upstream that is slow on one does not hold up another.
    tokio::select! {
        biased;
        refusal = follow(Aspect::Credential, stream, current) => refusal,
        refusal = follow(Aspect::TemporaryGroups, stream, current) => refusal,
        refusal = follow(Aspect::Locks, stream, current) => refusal,
        refusal = follow(Aspect::Access, stream, current) => refusal,
        refusal = follow(Aspect::Veto, stream, current) => refusal,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Aspect {
    Credential,
    /// These are followed apart, so that they end on time even while the credential cannot be checked.
    TemporaryGroups,
    Locks,
    Access,
    /// The upstream may come to deny the stream outright, as only its webhooks can.
    Veto,
}

/// This is all that one aspect remembers between its checks.
struct Standing {
    validity: Validity,
    last_change: Instant,
    /// Checks have gone unanswered since this time, and may for this long.
    unverified: Option<(Instant, Duration)>,
}

async fn follow(aspect: Aspect, stream: &StreamRequest, current: &CurrentAuthorizer) -> Refusal {
    let mut standing =
        Standing { validity: Validity::default(), last_change: Instant::now(), unverified: None };
    loop {
        // The check is boxed, since a stream spends nearly all its life between checks.
        let due = match Box::pin(standing.renew(aspect, stream, current)).await {
            Ok(due) => due,
            Err(refusal) => return refusal,
        };
        tokio::select! {
            biased;
            () = standing.validity.disturbed() => standing.last_change = Instant::now(),
            Some(()) = OptionFuture::from(due.map(|due| Box::pin(sleep_until(due)))) => {}
        }
        tokio::task::coop::consume_budget().await;
    }
}

impl Standing {
    /// Checks the aspect, and returns when to do so again if nothing changes.
    async fn renew(
        &mut self,
        aspect: Aspect,
        stream: &StreamRequest,
        current: &CurrentAuthorizer,
    ) -> Result<Option<Instant>, Refusal> {
        let (verdict, dependencies, began, authorizer) = loop {
            let (mut notes, began) = (Notes::default(), Instant::now());
            notes.dependencies.is_for_stream = true;
            notes.dependencies.validity.rests_on(current.witness());
            let authorizer = Option::clone(&current.get()).ok_or_else(|| Refusal::unavailable(REMOVED))?;
            let verdict =
                unless_overtaken(pin!(check(aspect, stream, &authorizer, &mut notes)), &self.validity).await;
            match verdict {
                Some(verdict) => break (verdict, notes.dependencies, began, authorizer),
                None => (self.validity, self.last_change) = (Validity::default(), Instant::now()),
            }
        };
        let now = Instant::now();
        let due = match verdict {
            Ok(()) => {
                self.unverified = None;
                // The upstream may not yet have seen the change that we have.
                let may_lag = dependencies.is_unsettled && began < self.last_change + SETTLING_TIME;
                if may_lag {
                    Some(now + unsettled_life(now - self.last_change))
                } else {
                    dependencies.renew_at.map(|due| due.max(now + PAUSE))
                }
            }
            // Locks are in doubt only once they have been stale for as long as is allowed.
            Err(refusal) if !refusal.is_doubt() || aspect == Aspect::Locks => return Err(refusal),
            Err(refusal) => {
                let kind = stream.caller.kind;
                let rests_on_mirrors =
                    aspect == Aspect::Access || kind == CredentialKind::ServiceAccountToken;
                let (since, grace) =
                    *self.unverified.get_or_insert_with(|| (now, authorizer.grace(rests_on_mirrors)));
                if now >= since + grace {
                    return Err(refusal);
                }
                // A store that is out of reach is not even asked, so there is nothing to spare it.
                let is_store = aspect == Aspect::Credential && kind == CredentialKind::OAuthToken;
                let pause =
                    if is_store { PAUSE } else { jittered((now - since).clamp(PAUSE, MAX_PAUSE_IN_DOUBT)) };
                Some((now + pause).min(since + grace))
            }
        };
        self.validity = dependencies.validity;
        Ok(due)
    }
}

/// Each question is boxed apart, or a stream would wait with room for the largest.
async fn check(
    aspect: Aspect,
    stream: &StreamRequest,
    authorizer: &StreamAuthorizer,
    notes: &mut Notes,
) -> Result<(), Refusal> {
    let dependencies = &mut notes.dependencies;
    if aspect == Aspect::Locks {
        return authorizer.locks(stream, dependencies);
    }
    if aspect == Aspect::TemporaryGroups {
        update_temporary_groups(stream, authorizer, dependencies);
        return Ok(());
    }
    if aspect != Aspect::Credential {
        dependencies.validity.rests_on(stream.current_caller.witness());
        let caller = Arc::clone(&**stream.current_caller.get());
        return match aspect {
            Aspect::Veto if stream.record.received.elapsed() < authorizer.review_interval => {
                // The upstream has only just let the request through.
                dependencies.renew_by((stream.record.received + authorizer.review_interval).into());
                Ok(())
            }
            Aspect::Veto => {
                let (subject, interval) = (stream.subject(&caller.user), authorizer.review_interval);
                Box::pin(authorizer.authorizer.upstream_veto(subject, &stream.info, interval, dependencies))
                    .await
            }
            _ => Box::pin(check_access(stream, authorizer, &caller.user, notes)).await,
        };
    }
    let known = Arc::clone(&**stream.own_caller.get());
    // The known expiry counts even while nothing can be asked.
    known.validity.expiry().into_iter().for_each(|second| dependencies.validity.expires_at(second));
    let caller = Box::pin(authorizer.credential(stream, &known)).await?;
    dependencies.validity.include(&caller.validity);
    if let Some(end) = caller.validity.next_end(unix_now()).map(instant_of) {
        // Each check counts as a use of the token, which must come before it lapses.
        let is_extended_by_use = caller.kind == CredentialKind::OAuthToken;
        let margin = end.saturating_duration_since(Instant::now()) / 2;
        dependencies.renew_by(if is_extended_by_use { end - margin } else { end });
    }
    if (&caller.user, caller.validity.expiry()) != (&known.user, known.validity.expiry()) {
        stream.own_caller.set(caller);
    }
    Ok(())
}

fn update_temporary_groups(
    stream: &StreamRequest,
    authorizer: &StreamAuthorizer,
    dependencies: &mut Dependencies,
) {
    let authorizer = &authorizer.authorizer;
    dependencies.validity.rests_on(stream.own_caller.witness());
    if let Some(offers) = &authorizer.offers {
        dependencies.validity.rests_on(offers.witness());
    }
    let caller = authorizer.with_temporary_groups(Arc::clone(&**stream.own_caller.get()));
    if let Some(end) = caller.user.temporary_groups.iter().map(|given| given.expires).min() {
        dependencies.renew_by(instant_of(end));
    }
    if caller.user != stream.current_caller.get().user {
        stream.current_caller.set(caller);
    }
}

/// Once an access request is gone, only a prompt yes keeps the stream open. Doubt would let it outlast the request.
async fn check_access(
    stream: &StreamRequest,
    authorizer: &StreamAuthorizer,
    caller: &User,
    notes: &mut Notes,
) -> Result<(), Refusal> {
    let mut lost = stream.allowed_with.lock().clone();
    lost.retain(|given| !caller.temporary_groups.iter().any(|held| held.request == given.request));
    let verdict = Box::pin(authorizer.access(stream, caller, notes));
    if lost.is_empty() {
        verdict.await?;
    } else {
        let verdict = timeout(WITHOUT_REQUEST_TIMEOUT, verdict).await;
        let names: Vec<_> = lost.iter().map(|given| given.request.as_str()).collect();
        let why = format!("the access request {} is no longer in force", names.join(", "));
        match verdict {
            Ok(Ok(())) => {}
            // The client is to make the request again, and is then shown less.
            Ok(Err(refusal)) if refusal.code() == http::StatusCode::GONE => {
                return Err(refusal.with_advice(&why));
            }
            _ => return Err(Refusal::forbidden(&stream.info, why)),
        }
    }
    stream.allowed_with.lock().clone_from(&caller.temporary_groups);
    Ok(())
}

/// Returns between half and all of `pause`, so that streams that fail together do not retry together.
fn jittered(pause: Duration) -> Duration {
    pause / 2 + random_part_of(pause / 2)
}

/// Gives a slow check up when something changes or expires that the last one rested on.
async fn unless_overtaken<T>(check: impl Future<Output = T> + Unpin, standing: &Validity) -> Option<T> {
    let expiry = standing.expiry().filter(|second| unix_now() < *second);
    let expired = OptionFuture::from(expiry.map(|second| Box::pin(sleep_until(instant_of(second)))));
    tokio::select! {
        biased;
        verdict = check => Some(verdict),
        () = standing.disturbed(), if standing.is_undisturbed() => None,
        Some(()) = expired => None,
    }
}
