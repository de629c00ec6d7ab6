//! Keeps a stream tied to its credential and its decision.
//!
//! Each check notes what it rested on, and is repeated only when one of those things changes or its
//! time is up. The first comes after the stream is registered, so nothing can fall in between.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use super::judge::{Admitted, Judge};
use crate::authz::{SETTLING_TIME, unsettled_life};
use crate::model::{CredentialKind, Grounds, Identity, Refusal, Validity, instant_of, unix_now};
use crate::runtime::Watched;

/// The least time between two checks that no change has called for.
const PAUSE: Duration = Duration::from_millis(250);

/// The judge of the configuration in force.
pub type Bench = Watched<Option<Arc<Judge>>>;

/// Completes, with the reason, when the stream may no longer be open.
pub async fn revoked(stream: &Admitted, bench: &Bench) -> Refusal {
    let watch = Watch { stream, bench, caller: Watched::new(stream.caller.clone()) };
    // Side by side, so that an upstream that is slow to answer one does not hold up the other.
    tokio::select! {
        biased;
        refusal = watch.follow(Aspect::Credential) => refusal,
        refusal = watch.follow(Aspect::Access) => refusal,
    }
}

#[derive(Clone, Copy)]
enum Aspect {
    Credential,
    Access,
}

struct Watch<'w> {
    stream: &'w Admitted,
    bench: &'w Bench,
    /// Whom the credential named when it could last be checked.
    caller: Arc<Watched<Arc<Identity>>>,
}

impl Watch<'_> {
    async fn follow(&self, aspect: Aspect) -> Refusal {
        let mut standing = Validity::default();
        let mut last_change = Instant::now();
        let mut benefit_of_doubt = None;
        loop {
            let mut grounds = Grounds::default();
            grounds.validity.rests_on(self.bench.witness());
            let Some(judge) = Option::clone(&self.bench.get()) else {
                return Refusal::unavailable("the gateway has not started");
            };
            // Boxed, since a stream spends nearly all its life between checks.
            let check = Box::pin(self.check(aspect, &judge, &mut grounds));
            let Some(verdict) = unless_overtaken(check, &standing).await else {
                (standing, last_change) = (Validity::default(), Instant::now());
                continue;
            };
            let now = Instant::now();
            let due = match verdict {
                Ok(()) => {
                    benefit_of_doubt = None;
                    // The upstream may not yet have seen the change that we have.
                    let may_lag = grounds.is_unsettled && now < last_change + SETTLING_TIME;
                    if may_lag {
                        Some(now + unsettled_life(now - last_change))
                    } else {
                        grounds.renew_at.map(|due| due.max(now + PAUSE))
                    }
                }
                Err(refusal) if !refusal.is_doubt() => return refusal,
                Err(refusal) => {
                    if now >= *benefit_of_doubt.get_or_insert_with(|| now + judge.patience()) {
                        return refusal;
                    }
                    // Its recovery may be as late as any change.
                    last_change = now;
                    Some(now + 2 * PAUSE)
                }
            };
            drop(judge);
            standing = grounds.validity;
            tokio::select! {
                biased;
                () = standing.disturbed() => last_change = Instant::now(),
                Some(()) = OptionFuture::from(due.map(sleep_until)) => {}
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn check(&self, aspect: Aspect, judge: &Judge, grounds: &mut Grounds) -> Result<(), Refusal> {
        if let Aspect::Access = aspect {
            grounds.validity.rests_on(self.caller.witness());
            let caller = Arc::clone(&**self.caller.get());
            return judge.access(self.stream, &caller.user, grounds).await;
        }
        let known = Arc::clone(&**self.caller.get());
        // It counts even while nothing can be asked.
        known.validity.expiry().into_iter().for_each(|second| grounds.validity.expires_at(second));
        let caller = judge.credential(self.stream, &known).await?;
        grounds.validity.include(&caller.validity);
        if let Some(end) = caller.validity.next_end(unix_now()).map(instant_of) {
            // Each check counts as a use of the token, which must come before it lapses.
            let is_extended_by_use = caller.kind == CredentialKind::OAuthToken;
            let margin = end.saturating_duration_since(Instant::now()) / 2;
            grounds.renew_by(if is_extended_by_use { end - margin } else { end });
        }
        if (&caller.user, caller.validity.expiry()) != (&known.user, known.validity.expiry()) {
            self.caller.set(caller);
        }
        Ok(())
    }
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
